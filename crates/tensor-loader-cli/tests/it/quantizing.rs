//! `convert --quantize`.

use crate::support::{Scratch, fixture, run};

#[test]
fn a_folder_is_quantized_and_its_cost_is_told() {
    let (scratch, source) = (Scratch::new(), fixture("quantizing/llama"));
    let [small, again] = ["small/", "again/"].map(|name| scratch.path(name));
    let dry = run(&["convert", &source, &small, "--quantize", "int8", "--dry-run"])
        .exits(0)
        .says("bits per weight");
    assert!(!dry.stderr.contains("relative error") && scratch.names().is_empty());
    run(&["convert", &source, &small, "--quantize", "int8", "--tensor-type", "down_proj=nvfp4"])
        .exits(0)
        .says("bits per weight, with a relative error of")
        .says("down_proj.weight_packed (nvfp4)");
    run(&["convert", &small, &again, "--quantize", "fp8"]).exits(1).says("--dequantize");
    run(&["convert", &small, &again, "--quantize", "fp8", "--dequantize"]).exits(0);
}

#[test]
fn a_target_or_a_flag_that_does_not_fit_the_type_is_wrong_usage() {
    let (scratch, source) = (Scratch::new(), fixture("quantizing/llama"));
    let says = |target: &str, flags: &[&str], message: &str| {
        run(&[&["convert", &source, &scratch.path(target)], flags].concat()).exits(2).says(message);
    };
    says("a.safetensors", &["--quantize", "Q4_K_M"], "only GGUF");
    says("a.safetensors", &["--quantize", "int8"], "a folder");
    says("a/", &["--quantize", "Q9"], "fp8-block");
    says("a/", &["--quantize", "fp8", "--tensor-type", "up=Q8_0"], "no type for a weight of fp8");
    says("a/", &["--tensor-type", "up=int8"], "--quantize");
    let ctranslate2 = fixture("ct2/seq2seq-folder");
    run(&["convert", &ctranslate2, &scratch.path("a"), "--quantize", "int8", "--filter", "*"]).exits(2);
    assert!(scratch.names().is_empty());
    run(&["convert", &ctranslate2, &scratch.path("a"), "--quantize", "int8"])
        .exits(0)
        .says("a model in int8");
}
