//! Programs depend on the JSON keys, so a change to them must show in review.

use std::collections::BTreeSet;
use std::{env, fs};

use serde_json::Value;

use crate::support::{Scratch, fixture, run, vector};

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/api/command-json.txt");

/// Objects whose keys are names from the file.
const BY_NAME: [&str; 3] = ["inspect .aliases", "inspect .classes", "inspect .metadata"];

fn collect_keys(path: String, value: &Value, keys: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_keys(format!("{path}[]"), item, keys)),
        Value::Object(entries) if BY_NAME.contains(&path.as_str()) => {
            entries.values().for_each(|item| collect_keys(format!("{path}.NAME"), item, keys));
        }
        Value::Object(entries) => {
            for (key, item) in entries {
                keys.insert(format!("{path}.{key}\n"));
                collect_keys(format!("{path}.{key}"), item, keys);
            }
        }
        _ => {}
    }
}

#[test]
fn json_keys_match_the_snapshot() {
    let [mlp, nested, values, folder] =
        ["torch/mlp.pt", "torch/nested-torch2.pt", "torch/values-protocol-4-torch2.pt", "ct2/seq2seq-folder"]
            .map(fixture);
    let scratch = Scratch::new();
    let (other, bytes) = (
        scratch.save("a.pt", &[vector("plain", &[1u8])]),
        scratch.write("b.pkl", b"\x80\x03}Vb\nC\x01\xffs."),
    );
    let [seconds, days] = ["s", "D"].map(|unit| crate::measures::dates(&scratch, unit));
    let [quantized, part] =
        ["quantized/fp8-blocks", "split/zero3/global_step7/zero_pp_rank_0_mp_rank_00_model_states.pt"]
            .map(fixture);
    let mut keys = BTreeSet::new();
    for arguments in [
        &["inspect", "--sha256", &nested][..],
        &["inspect", &values],
        &["inspect", &folder],
        &["inspect", "--stats", &mlp],
        &["inspect", &days],
        &["inspect", &quantized],
        &["inspect", &part],
        &["show", &mlp, "model.mlp.2.bias"],
        &["show", &bytes, "b"],
        &["show", &folder, "config.json"],
        &["diff", &nested, &other],
        &["diff", &seconds, &days],
        &["scan", &mlp],
    ] {
        collect_keys(
            format!("{} ", arguments[0]),
            &run(&[arguments, &["--json"]].concat()).json(),
            &mut keys,
        );
    }
    let current: String = keys.into_iter().collect();
    if env::var_os("UPDATE_SNAPSHOT").is_some() {
        fs::write(SNAPSHOT, &current).unwrap();
    }
    assert_eq!(current, fs::read_to_string(SNAPSHOT).unwrap(), "if this is intended, set UPDATE_SNAPSHOT=1");
}
