//! What each module of the facade may know. `docs/architecture.md` gives the reasons.

use std::collections::BTreeSet;

use super::tree::{Use, short};

/// Modules that all may use. Among themselves they only must form no circle.
const BASE: &[&str] = &[
    "context", "dtype", "element", "error", "format", "hub", "limits", "notice", "offsets", "options",
    "threads",
];

/// A module may use only those of the lines above its own.
const LAYERS: &[&[&str]] = &[
    BASE,
    &["source"],
    &["container"],
    &["kernels"],
    &["view"],
    &["catalog"],
    &["formats"],
    &["tensor"],
    &["read"],
    &["derive"],
    &["tree", "weights"],
    &["inbox", "steps"],
    &["layout"],
    &["measure"],
    &["merge", "quantize"],
    &["write", "scan"],
];

const FORMAT_CRATES: &[&str] = &[
    "ct2_format",
    "gguf_format",
    "hdf5_format",
    "npy_format",
    "onnx_format",
    "orbax_format",
    "pickle_vm",
    "protoview",
    "safetensors",
    "tensorflow_format",
    "zipview",
];
const ARCHITECTURES: &[&str] = &["model_layouts"];
const FILES: &[&str] = &["container", "memmap2", "std::fs"];
const THREADS: &[&str] = &["rayon", "std::thread", "threads"];

/// What a module must not use, although it lies in a layer below or in another crate.
const NEVER: &[(&str, &[&str])] = &[
    ("source", FORMAT_CRATES),
    ("container", &["dtype", "element"]),
    ("kernels", FORMAT_CRATES),
    ("kernels", FILES),
    ("view", FORMAT_CRATES),
    ("view", FILES),
    ("catalog", FORMAT_CRATES),
    ("catalog", &["memmap2", "std::fs"]),
    ("view", ARCHITECTURES),
    ("catalog", ARCHITECTURES),
    ("formats", ARCHITECTURES),
    ("tensor", ARCHITECTURES),
    ("read", ARCHITECTURES),
    ("formats", THREADS),
    ("formats::python", &["npy_format"]),
    ("read", FORMAT_CRATES),
    ("read", &["formats"]),
    ("derive", FILES),
    ("write", &["formats"]),
    // A writer is given a model, and must not work out which steps made it.
    ("write", &["derive::merge", "merge", "std::ptr", "std::sync::Arc::ptr_eq"]),
];

/// The modules of `formats` that are no format, but the vocabulary that all formats share.
const SHARED_BY_FORMATS: &[&str] = &["open", "python", "ranks"];
/// The one module of `formats` that knows every format.
const TABLE: &str = "table";

/// What a module may use in spite of the rules above.
const EXCEPTIONS: &[(&str, &[&str])] = &[
    // One pickle can hold the arrays of several libraries, each of which supplies a hook.
    ("formats::pickle", &["formats::numpy::hook", "formats::numpy::joblib", "formats::torch::hook"]),
    ("formats::torch", &["formats::numpy::hook"]),
    // A side file, such as a config, is an entry of the catalog.
    ("derive", &["container::side_file::SideFile"]),
    // A format's writer and its reader agree on its names for types and errors.
    ("write::ctranslate2", &["formats::ct2::convert_error"]),
    ("write::formats::pytorch", &["formats::torch::storage::CLASSIC"]),
    ("write::formats::safetensors", &["formats::safetensors::DTYPES"]),
];

pub(super) fn broken(uses: &BTreeSet<Use>) -> Vec<String> {
    let faults: BTreeSet<_> = uses.iter().filter_map(fault).collect();
    faults.into_iter().collect()
}

/// A front end goes through the facade, which alone knows what bytes and names mean.
pub(super) fn broken_by_front_end(uses: &BTreeSet<Use>) -> Vec<String> {
    let is_below_facade =
        |each: &&Use| FORMAT_CRATES.contains(&&*each.home[0]) || each.home[0] == "model_layouts";
    uses.iter().filter(is_below_facade).map(|each| format!("{each}, but must ask the facade")).collect()
}

fn fault(each: &Use) -> Option<String> {
    // The crate's root only re-exports.
    let top = each.user.get(1)?;
    let Some(own_layer) = layer(top) else { return Some(format!("{top} has no place among the layers")) };
    let (user, used) = (short(&each.user), each.used());
    if listed(EXCEPTIONS, &user, &used).is_some() {
        return None;
    }
    if let Some(unknown) = listed(NEVER, &user, &used) {
        return Some(format!("{each}, but must not know {unknown}"));
    }
    if each.home[0] != each.user[0] {
        return None;
    }
    match (&each.user[1..], &each.home[1..]) {
        (_, [used, ..]) if used != top && layer(used)? >= own_layer.max(1) => {
            Some(format!("{each}, but {used} is not below {top}"))
        }
        ([_, own, ..], [used, other, ..]) if top == "formats" && used == top && own != other => {
            let is_allowed = own == TABLE || SHARED_BY_FORMATS.contains(&other.as_str());
            (!is_allowed).then(|| format!("{each}, but must not know the insides of {other}"))
        }
        _ => None,
    }
}

/// The path in `table` that stands beside a module around `user`, and holds `used`.
fn listed<'t>(table: &[(&str, &[&'t str])], user: &str, used: &str) -> Option<&'t str> {
    let rows = table.iter().filter(|(module, _)| is_within(user, module));
    rows.flat_map(|(_, paths)| paths.iter().copied()).find(|path| is_within(used, path))
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}
