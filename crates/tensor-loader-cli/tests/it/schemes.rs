//! Model folders in which a quantized layer is several tensors.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, column, fixture, inspect, run};

const GPTQ: &str = "quantized/gptq-4bit-act-order";

/// The folder, and the values that its producer reads from it.
fn case(name: &str) -> [String; 2] {
    [fixture(name), fixture(&format!("{name}.dequantized.safetensors"))]
}

fn entry<'l>(listing: &'l Value, name: &str) -> &'l Value {
    listing["tensors"].as_array().unwrap().iter().find(|tensor| tensor["name"] == name).unwrap()
}

#[test]
fn inspect_lists_what_is_stored_and_says_what_it_stands_for() {
    let listing = inspect(&fixture(GPTQ));
    let codes = entry(&listing, "mlp.up.qweight");
    assert_eq!(
        json!([codes["shape"], codes["scheme"], codes["value_name"], codes["value_shape"]]),
        json!([[12, 32], "gptq int4", "mlp.up.weight", [32, 96]])
    );
    // Four bits, 20 for each group of 32, and an index of 32 bits for each column of 32.
    assert_eq!(codes["bits_per_weight"], 4.0 + 20.0 / 32.0 + 1.0);
    assert_eq!(listing["quantization"]["parameters"], 32 * 96 + 64 * 32 + 32 + 4 + 3 + 6);
    run(&["inspect", &fixture(GPTQ)])
        .prints("gptq int4 [32, 96], 5.62 bits per weight")
        .prints("2 layers, 5,120 parameters")
        .prints("5,165 parameters");
}

#[test]
fn inspect_counts_no_scale_of_an_activation_as_a_parameter() {
    let [folder, real] = case("quantized/modelopt-nvfp4");
    let len = |tensor: &Value| {
        tensor["shape"].as_array().unwrap().iter().filter_map(Value::as_u64).product::<u64>()
    };
    let parameters: u64 = inspect(&real)["tensors"].as_array().unwrap().iter().map(len).sum();
    assert_eq!(inspect(&folder)["quantization"]["parameters"], parameters);
}

#[test]
fn selection_applies_to_the_dequantized_names() {
    let flags = ["--dequantize", "--subtree", "mlp", "--filter", "*.weight"];
    let listing = run(&[&["inspect", "--json", &fixture(GPTQ)], &flags[..]].concat()).exits(0).json();
    assert_eq!(column(&listing["tensors"], "name"), ["up.weight", "down.weight"]);
    assert_eq!(column(&listing["tensors"], "dtype"), ["float32"; 2]);
}

#[test]
fn converted_folder_has_the_producers_values() {
    let (scratch, [folder, real]) = (Scratch::new(), case("quantized/fp8-blocks"));
    run(&["convert", "--dequantize", &folder, &scratch.path("a.safetensors")]).exits(0);
    run(&["diff", &scratch.path("a.safetensors"), &real]).exits(0);
}

#[test]
fn diff_compares_real_values_across_formats() {
    let (scratch, [folder, real]) = (Scratch::new(), case(GPTQ));
    run(&["convert", &real, &scratch.path("a.pt"), "--dtype", "float64"]).exits(0);
    run(&["diff", &folder, &scratch.path("a.pt")]).exits(1);
    run(&["diff", "--dequantize", &folder, &scratch.path("a.pt")]).exits(0);
    run(&["diff", "--dequantize", &folder, &fixture("quantized/awq-gemm")]).exits(1).prints("mlp.up.weight");
    let [integers, floats] = ["ct2/seq2seq-int8.bin", "ct2/seq2seq-float32.bin"].map(fixture);
    run(&["diff", "--dequantize", "--atol", "0.02", &integers, &floats]).exits(0);
}

#[test]
fn show_finds_a_layer_by_either_name() {
    let [folder, real] = case(GPTQ);
    let expected = run(&["show", "--json", &real, "mlp.up.weight[3]"]).json()["values"].clone();
    for name in ["mlp.up.weight[3]", "mlp.up.qweight[3]"] {
        assert_eq!(
            run(&["show", "--json", "--dequantize", &folder, name]).exits(0).json()["values"],
            expected
        );
    }
}

#[test]
fn unknown_method_lists_but_does_not_dequantize() {
    let scratch = Scratch::new();
    fs::copy(fixture("quantized/awq-gemm/model.safetensors"), scratch.path("model.safetensors")).unwrap();
    scratch.write("config.json", r#"{"quantization_config": {"quant_method": "aqlm"}}"#);
    let (folder, target) = (scratch.path(""), Scratch::new());
    run(&["inspect", &folder]).exits(0).prints("mlp.up.qweight").says("aqlm");
    run(&["convert", "--dequantize", &folder, &target.path("a.pt")]).exits(1).says("aqlm");
    assert!(target.names().is_empty());
}

#[test]
fn codes_are_not_cast_as_if_they_were_weights() {
    let scratch = Scratch::new();
    for name in ["bitsandbytes-nf4-in-bfloat16", "fp8-blocks"] {
        let (source, target) = (fixture(&format!("quantized/{name}")), scratch.path(&format!("{name}/")));
        run(&["convert", &source, &target, "--dtype", "float32"]).exits(0).says("still quantized");
        run(&["diff", &source, &target, "--dequantize"]).exits(0);
    }
}
