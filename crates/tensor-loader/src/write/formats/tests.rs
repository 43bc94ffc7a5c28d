//! What a format keeps of its source beyond the listing.

use crate::catalog::Setting;
use crate::{DType, SaveFormat, SaveOptions, Value, Weights};

/// The version of each module after the tensors of a state dict were renamed.
fn versions(rename: impl Fn(&str) -> String) -> Vec<(String, i64)> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/state-dict-torch2.pt");
    let source = Weights::open(path).unwrap();
    let (options, mut bytes) =
        (SaveOptions::new().format(SaveFormat::PyTorch).dtype(DType::Float16), Vec::new());
    options.plan_model_stream(&source.renamed(rename).unwrap()).unwrap().write(&mut bytes).unwrap();
    let written = Weights::from_bytes(bytes).unwrap();
    let modules = written.catalog().notes.state.modules.iter();
    let version = |setting: &Setting| match setting {
        Setting::Dict(entries) => match &entries[..] {
            [(key, Setting::Value(Value::Int(version)))] if key == "version" => *version,
            other => panic!("{other:?}"),
        },
        other => panic!("{other:?}"),
    };
    modules.map(|(path, setting)| (path.to_owned(), version(setting))).collect()
}

#[track_caller]
fn assert_versions(found: Vec<(String, i64)>, expected: &[(&str, i64)]) {
    assert_eq!(found.iter().map(|(path, version)| (path.as_str(), *version)).collect::<Vec<_>>(), expected);
}

#[test]
fn versions_of_modules_follow_their_tensors() {
    assert_versions(
        versions(str::to_owned),
        &[("", 1), ("layers", 1), ("layers.0", 1), ("layers.1", 2), ("layers.2", 1)],
    );
    assert_versions(
        versions(|name| format!("net.{name}")),
        &[("net", 1), ("net.layers", 1), ("net.layers.0", 1), ("net.layers.1", 2), ("net.layers.2", 1)],
    );
    assert_versions(
        versions(|name| name.replace("layers.1", "norm")),
        &[("", 1), ("layers", 1), ("layers.0", 1), ("norm", 2), ("layers.2", 1)],
    );
    assert_versions(
        versions(|name| name.replace(".0.", ".x.").replace(".1.", ".0.").replace(".x.", ".1.")),
        &[("", 1), ("layers", 1), ("layers.1", 1), ("layers.0", 2), ("layers.2", 1)],
    );
}
