//! `convert SOURCE FOLDER/`.

use std::fs;

use tensor_loader::Tensor;

use crate::support::{Run, Scratch, column, fixture, inspect, run};

const CONFIG: &str = r#"{
  "model_type": "toy",
  "note": "a \"dtype\": {, in a string",
  "limit": [0.0, Infinity],
  "text_config": {
    "dtype": "float32",
    "eps": 1e-05
  },
  "tie_word_embeddings": true,
  "torch_dtype": "float32"
}
"#;

fn matrix(name: &str, value: f32) -> Tensor {
    Tensor::from_slice(name, &[value; 8], &[4, 2]).unwrap()
}

/// A trainer's folder, whose output layer is `head`.
fn checkpoint(head: impl Fn(&Tensor) -> Tensor) -> Scratch {
    let (source, embedding) = (Scratch::new(), matrix("model.embed_tokens.weight", 1.0));
    let head = head(&embedding).with_name("lm_head.weight");
    source.save("pytorch_model.bin", &[embedding, matrix("model.mlp.weight", 2.0), head]);
    source.save("optimizer.pt", &[matrix("moment", 0.0)]);
    source.write("config.json", CONFIG);
    for name in ["tokenizer.json", "LICENSE", "trainer_state.json", "zero_to_fp32.py", ".gitattributes"] {
        source.write(name, name);
    }
    source
}

fn convert(source: &Scratch, target: &Scratch, flags: &[&str]) -> Run {
    run(&[&["convert", &source.path(""), &target.path("")], flags].concat())
}

fn read(folder: &Scratch, name: &str) -> String {
    fs::read_to_string(folder.path(name)).unwrap()
}

#[test]
fn folder_gets_weights_and_side_files_but_no_training_state() {
    let (source, target) = (checkpoint(Tensor::clone), Scratch::new());
    convert(&source, &target, &["--filter", "*.weight"]).exits(0).says("side files left behind");
    assert_eq!(target.names(), ["LICENSE", "config.json", "model.safetensors", "tokenizer.json"]);
    assert_eq!([read(&target, "config.json"), read(&target, "tokenizer.json")], [CONFIG, "tokenizer.json"]);

    convert(&source, &target, &["--force", "--dtype", "bfloat16"]).exits(0);
    assert_eq!(read(&target, "config.json"), CONFIG.replace("float32", "bfloat16"));
}

#[test]
fn missing_folder_is_made_and_nothing_lands_beside_it() {
    let (source, parent) = (checkpoint(Tensor::clone), Scratch::new());
    let target = parent.path("out/");
    run(&["convert", &source.path(""), &target, "--max-shard-size", "32", "--filter", "!LICENSE"]).exits(0);
    assert_eq!(parent.names(), ["out"]);
    let report = inspect(&target);
    assert_eq!(report["format"], "shards");
    assert_eq!(column(&report["files"], "name"), ["config.json", "tokenizer.json"]);
}

#[test]
fn tied_output_layer_is_left_out_only_if_it_is_the_embedding() {
    let names = |source: Scratch, flags: &[&str]| {
        let target = Scratch::new();
        convert(&source, &target, flags).exits(0);
        inspect(&target.path(""))["tensors"].as_array().unwrap().len()
    };
    assert_eq!(names(checkpoint(Tensor::clone), &[]), 2);
    assert_eq!(names(checkpoint(|_| matrix("", 1.0)), &[]), 2);
    assert_eq!(names(checkpoint(|_| matrix("", 3.0)), &[]), 3);
    assert_eq!(names(checkpoint(Tensor::clone), &["--format", "pytorch"]), 3);
    let untied = checkpoint(Tensor::clone);
    untied.write("config.json", CONFIG.replace("true", "false"));
    assert_eq!(names(untied, &[]), 3);
}

#[test]
fn old_model_goes_as_a_whole_and_other_files_stay() {
    let (source, target) = (checkpoint(Tensor::clone), Scratch::new());
    for name in ["model.safetensors", "adapter_config.json", "quantize_config.json", "merges.txt", "notes.md"]
    {
        target.write(name, "old");
    }
    convert(&source, &target, &["--format", "pytorch"]).exits(1).says("--force");
    convert(&source, &target, &["--format", "pytorch", "--force"])
        .exits(0)
        .says("left as they are: \"notes.md\"");
    assert_eq!(target.names(), ["LICENSE", "config.json", "notes.md", "pytorch_model.bin", "tokenizer.json"]);
}

#[test]
fn subfolders_are_copied_if_loading_reads_them_and_named_otherwise() {
    let (source, target) = (checkpoint(Tensor::clone), Scratch::new());
    for folder in ["1_Pooling", "onnx"] {
        fs::create_dir(source.path(folder)).unwrap();
        source.write(&format!("{folder}/config.json"), folder);
    }
    for _ in 0..2 {
        let done = convert(&source, &target, &["--force"]).exits(0).says("folders left behind: \"onnx\"\n");
        assert!(!done.stderr.contains("left as they are"));
        assert_eq!(
            [read(&target, "1_Pooling/config.json"), read(&target, "config.json")],
            ["1_Pooling", CONFIG]
        );
    }
}

#[test]
fn quantized_model_keeps_its_scheme_or_loses_it_with_the_settings() {
    let source = fixture("quantized/fp8-blocks");
    let (kept, plain) = (Scratch::new(), Scratch::new());
    run(&["convert", &source, &kept.path(""), "--dtype", "float16"]).exits(0).says("not cast");
    run(&["convert", &source, &plain.path(""), "--dequantize"]).exits(0);
    let is_quantized = |folder| read(folder, "config.json").contains("quantization_config");
    assert_eq!([is_quantized(&kept), is_quantized(&plain)], [true, false]);
    assert!(column(&inspect(&kept.path(""))["tensors"], "dtype").contains(&"float8_e4m3fn"));
    run(&["diff", "--dequantize", &source, &plain.path("")]).exits(0);
}

#[test]
fn source_folder_is_no_target() {
    let source = checkpoint(Tensor::clone);
    let before = source.names();
    convert(&source, &source, &["--force", "--dtype", "float16"]).exits(1).says("replace the source");
    assert_eq!((source.names(), read(&source, "config.json")), (before, CONFIG.into()));
}

#[test]
fn source_without_a_configuration_says_so() {
    let (source, target) = (Scratch::new(), Scratch::new());
    let file = source.save("weights.pt", &[matrix("w", 1.0)]);
    run(&["convert", &file, &target.path("")]).exits(0).says("no config.json");
    assert_eq!(target.names(), ["model.safetensors"]);
}

#[test]
fn filter_and_rename_see_the_names_that_the_folder_gets() {
    let (source, target) = (fixture("torch/mlp.pt"), Scratch::new());
    run(&["convert", &source, &target.path(""), "--filter", "mlp.0.*", "--rename", "^=module."]).exits(0);
    let written = tensor_loader::Weights::open(target.path("")).unwrap();
    assert_eq!(Vec::from_iter(written.names()), ["module.mlp.0.weight", "module.mlp.0.bias"]);
}
