//! What each module of the facade may know. `docs/architecture.md` gives the reasons.

use std::collections::BTreeSet;

use super::tree::{Use, short};

/// Modules that all may use. Among themselves they only must form no circle.
const BASE: &[&str] = &["context", "dtype", "element", "error", "limits", "options"];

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
    &["weights"],
    &["write", "scan"],
];

const FORMAT_CRATES: &[&str] =
    &["ct2_format", "gguf_format", "npy_format", "pickle_vm", "safetensors", "zipview"];
const FILES: &[&str] = &["container", "memmap2", "std::fs"];
const THREADS: &[&str] = &["rayon", "std::thread"];

/// What a module must not use, although it lies in a layer below or in another crate.
const NEVER: &[(&str, &[&str])] = &[
    ("source", FORMAT_CRATES),
    ("container", &["dtype", "element"]),
    ("kernels", FORMAT_CRATES),
    ("kernels", FILES),
    ("view", FORMAT_CRATES),
    ("view", FILES),
    ("catalog", FORMAT_CRATES),
    ("catalog", FILES),
    ("formats", THREADS),
    ("formats::python", &["npy_format"]),
    ("read", FORMAT_CRATES),
    ("read", &["formats"]),
    ("derive", FILES),
    ("write", &["formats"]),
];

/// The modules of `formats` that are no format, but the vocabulary that all formats share.
const SHARED_BY_FORMATS: &[&str] = &["python"];
/// The one module of `formats` that knows every format.
const TABLE: &str = "table";

pub(super) fn broken(uses: &BTreeSet<Use>) -> Vec<String> {
    let faults: BTreeSet<_> = uses.iter().filter_map(fault).collect();
    faults.into_iter().collect()
}

fn fault(each: &Use) -> Option<String> {
    // The crate's root only re-exports.
    let top = each.user.get(1)?;
    let Some(own_layer) = layer(top) else { return Some(format!("{top} has no place among the layers")) };
    let (user, home) = (short(&each.user), short(&each.home));
    let never = NEVER.iter().filter(|(module, _)| is_within(&user, module));
    if let Some(unknown) = never.flat_map(|(_, unknown)| *unknown).find(|unknown| is_within(&home, unknown)) {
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

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}
