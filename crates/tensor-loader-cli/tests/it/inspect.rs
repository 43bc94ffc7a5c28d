use serde_json::json;
use tensor_loader::{SaveOptions, Tensor, Value};

use crate::support::{Scratch, column, fixture, inspect, run, vector};

#[test]
fn table_marks_ties_and_counts_them_once() {
    let expected = "\
name                dtype    shape         size
model.embed.weight  float32  [100, 16]  6.40 kB
model.mlp.0.weight  float32  [64, 16]   4.10 kB
model.mlp.0.bias    float32  [64]         256 B
model.mlp.2.weight  float32  [16, 64]   4.10 kB
model.mlp.2.bias    float32  [16]          64 B
model.head.weight   float32  [100, 16]  6.40 kB  tied to model.embed.weight

metadata
  epoch  3
  loss   0.4172

pytorch: 6 tensors (1 tied), 3,728 parameters, 14.91 kB
";
    let mlp = fixture("torch/mlp.pt");
    assert_eq!(run(&["inspect", &mlp]).exits(0).stdout, expected);
    assert_eq!(inspect(&mlp)["tied"], json!([["model.embed.weight", "model.head.weight"]]));
}

#[test]
fn tree_sums_each_module() {
    let expected = "\
model                 5,328  21.31 kB
├─ embed.weight       1,600   6.40 kB  float32  [100, 16]
├─ mlp                2,128   8.51 kB
│  ├─ 0               1,088   4.35 kB
│  │  ├─ weight       1,024   4.10 kB  float32  [64, 16]
│  │  └─ bias            64     256 B  float32  [64]
│  └─ 2               1,040   4.16 kB
│     ├─ weight       1,024   4.10 kB  float32  [16, 64]
│     └─ bias            16      64 B  float32  [16]
└─ head.weight        1,600   6.40 kB  float32  [100, 16]  tied to model.embed.weight
";
    let mlp = fixture("torch/mlp.pt");
    run(&["inspect", "--tree", &mlp]).exits(0).prints(expected);
    assert!(
        !run(&["inspect", "--tree", "--depth", "2", &mlp]).exits(0).prints("├─ mlp").stdout.contains("bias")
    );
}

#[test]
fn tree_takes_names_that_are_prefixes_of_each_other() {
    let scratch = Scratch::new();
    let names = ["a", "a.", "a..", "a.b", "a/b", "", ".", "é.x", "è.x"];
    let file = scratch.save("odd.safetensors", &names.map(|name| vector(name, &[1u8])));
    assert_eq!(run(&["inspect", "--tree", &file]).exits(0).stdout.matches("uint8").count(), names.len());
}

#[test]
fn tree_of_names_with_100_000_dots_is_as_long_as_they_are() {
    let (scratch, stem) = (Scratch::new(), "a.".repeat(100_000));
    let file =
        scratch.save("deep.safetensors", &["x", "y"].map(|end| vector(&format!("{stem}{end}"), &[1u8])));
    assert!(run(&["inspect", "--tree", &file]).exits(0).prints("└─ y").stdout.len() < stem.len() + 1000);
}

#[test]
fn long_name_widens_only_its_own_row() {
    let (scratch, long) = (Scratch::new(), "n".repeat(100_000));
    let first = vector(&long, &[1u8]);
    let tied = (0..100).map(|index| first.with_name(&index.to_string()));
    let file = scratch.save("long.pt", &[first.clone()].into_iter().chain(tied).collect::<Vec<_>>());
    assert!(run(&["inspect", "--json", &file]).exits(0).prints(&long).stdout.len() < 3 * long.len());
    for flag in ["--all", "--tree"] {
        let cut = format!("\n{}…", &long[..2000]);
        assert!(run(&["inspect", flag, &file]).exits(0).prints(&cut).stdout.len() < 20_000);
    }
}

#[test]
fn wide_characters_stay_aligned() {
    let scratch = Scratch::new();
    let file = scratch.save("wide.pt", &[vector("重み", &[1u8]), vector("biases", &[1u8])]);
    run(&["inspect", &file]).exits(0).prints("重み    uint8").prints("biases  uint8");
}

#[test]
fn filters_include_and_exclude() {
    let mlp = fixture("torch/mlp.pt");
    let report =
        run(&["inspect", "--json", &mlp, "--filter", "*.mlp.?.*", "--filter", "!*bias"]).exits(0).json();
    assert_eq!(column(&report["tensors"], "name"), ["model.mlp.0.weight", "model.mlp.2.weight"]);
    assert_eq!(report["metadata"], json!({}));
}

#[test]
fn a_filter_does_not_turn_scales_into_parameters() {
    let folder = fixture("quantized/awq-gemm");
    run(&["inspect", &folder, "--filter", "*.scales"]).exits(0).prints(", 0 parameters");
    run(&["inspect", &folder, "--filter", "mlp.up.qweight"]).exits(0).prints("1 layer, 3,072 parameters");
}

#[test]
fn digests_are_given_only_on_request() {
    let mlp = fixture("torch/mlp.pt");
    let digest = inspect(&mlp)["tensors"][0]["sha256"].as_str().unwrap().to_owned();
    run(&["inspect", "--sha256", &mlp]).exits(0).prints(&digest);
    assert!(!run(&["inspect", "--json", &mlp]).exits(0).stdout.contains("sha256"));
}

#[test]
fn skipped_entries_are_shown_with_their_reason() {
    let listed = run(&["inspect", &fixture("torch/nested-torch2.pt")]).exits(0);
    listed.prints("skipped\n  strided").prints("nested tensor").prints(", 2 skipped\n");
}

#[test]
fn ctranslate2_model_shows_its_header_aliases_and_files() {
    let listed = run(&["inspect", &fixture("ct2/seq2seq-folder")]).exits(0);
    listed
        .prints("binary_version")
        .prints("TransformerSpec")
        .prints("quantized, alias of")
        .prints("config.json");
}

#[test]
fn long_sections_are_cut_unless_all_is_asked_for() {
    let module = fixture("torch/module-torch2.pt");
    assert!(
        !run(&["inspect", &module]).exits(0).prints("which --all lists").stdout.contains("layers.2.training")
    );
    run(&["inspect", "--all", &module]).exits(0).prints("layers.2.training");
}

#[test]
fn json_metadata_loses_nothing() {
    let scratch = Scratch::new();
    let path = scratch.path("values.pt");
    let options = SaveOptions::default()
        .metadata("big", Value::BigInt("-1208925819614629174706177".into()))
        .metadata("bytes", Value::Bytes(vec![0xfe, 0]))
        .metadata("floats", Value::List([1.0, f64::NAN, f64::NEG_INFINITY].map(Value::Float).to_vec()));
    options.save(&path, [] as [Tensor; 0]).unwrap();
    let expected = r#"{"big":-1208925819614629174706177,"bytes":{"hex":"fe00"},"floats":[1.0,"nan","-inf"]}"#;
    run(&["inspect", "--json", &path]).exits(0).prints(expected);
}

#[test]
fn enormous_integer_is_a_hexadecimal_string() {
    let scratch = Scratch::new();
    let pickle = scratch
        .write("long.pkl", [&b"\x80\x02}Vn\n\x8b\x00\x20\x00\x00"[..], &[0x11; 0x2000], b"s."].concat());
    assert_eq!(inspect(&pickle)["metadata"]["n"], format!("0x{}", "11".repeat(0x2000)));
}
