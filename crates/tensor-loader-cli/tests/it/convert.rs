use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use tensor_loader::half::bf16;

use crate::support::{Run, Scratch, column, fixture, inspect, run, vector};

fn convert(source: &str, target: &str, flags: &[&str]) -> Run {
    run(&[&["convert", source, target], flags].concat())
}

/// What `inspect` says about the fixture once it is converted.
fn converted(source: &str, target: &str, flags: &[&str]) -> Value {
    let scratch = Scratch::new();
    assert_eq!(convert(&fixture(source), &scratch.path(target), flags).exits(0).stdout, "");
    inspect(&scratch.path(target))
}

/// Also checks that the refusal leaves nothing behind.
fn refused(source: &str, target: &str, flags: &[&str]) -> Run {
    let scratch = Scratch::new();
    let refusal = convert(source, &scratch.path(target), flags).exits(1);
    assert_eq!(scratch.names(), [""; 0]);
    refusal
}

fn digests(report: &Value) -> BTreeMap<&str, &str> {
    column(&report["tensors"], "name").into_iter().zip(column(&report["tensors"], "sha256")).collect()
}

#[test]
fn extension_or_flag_chooses_the_format() {
    let original = inspect(&fixture("torch/mlp.pt"));
    for (target, flags, format) in [
        ("a.safetensors", &[][..], "safetensors"),
        ("a.pth", &[], "pytorch"),
        ("a.npz", &[], "npz"),
        ("a.pt", &["--format", "npz"], "npz"),
    ] {
        let report = converted("torch/mlp.pt", target, flags);
        assert_eq!(report["format"], format);
        assert_eq!(digests(&report), digests(&original));
    }
}

#[test]
fn npy_takes_one_tensor() {
    refused(&fixture("torch/mlp.pt"), "a.npy", &[]).says("--filter");
    assert_eq!(
        converted("torch/mlp.pt", "a.npy", &["--filter", "*0.bias"])["tensors"][0]["shape"],
        json!([64])
    );
}

#[test]
fn checkpoint_keeps_ties_and_metadata() {
    let (original, copy) = (inspect(&fixture("torch/mlp.pt")), converted("torch/mlp.pt", "a.pt", &[]));
    assert_eq!((&copy["tied"], &copy["metadata"]), (&original["tied"], &original["metadata"]));
}

#[test]
fn state_dict_in_a_checkpoint_gets_no_further_keys() {
    assert_eq!(converted("torch/module-torch2.pt", "a.pt", &["--state-dict"])["metadata"], json!({}));
    let scratch = Scratch::new();
    let source = scratch.save("a.safetensors", &[vector("w", &[1u8])]);
    convert(&source, &scratch.path("a.pt"), &[]).exits(0).says("__metadata__.format");
    assert_eq!(inspect(&scratch.path("a.pt"))["metadata"], json!({}));
}

#[test]
fn what_is_left_behind_is_reported() {
    let scratch = Scratch::new();
    let done =
        convert(&fixture("torch/nemo-plain-torch2.nemo"), &scratch.path("a.safetensors"), &[]).exits(0);
    done.says("metadata left behind: \"step\"").says("side files left behind: \"model_config.yaml\"");
}

#[test]
fn dtype_casts_only_floats() {
    let scratch = Scratch::new();
    let source = scratch.save("a.pt", &[vector("w", &[1.5f64]), vector("steps", &[7i64])]);
    convert(&source, &scratch.path("b.pt"), &["--dtype", "bfloat16"]).exits(0);
    assert_eq!(column(&inspect(&scratch.path("b.pt"))["tensors"], "dtype"), ["bfloat16", "int64"]);
}

#[test]
fn selection_comes_before_renaming() {
    let flags = [
        "--subtree",
        "model",
        "--filter",
        "mlp.*.bias",
        "--rename",
        r"^mlp\.(\d)=fc${1}",
        "--rename",
        "fc2=out",
    ];
    assert_eq!(
        column(&converted("torch/mlp.pt", "a.pt", &flags)["tensors"], "name"),
        ["fc0.bias", "out.bias"]
    );
}

#[test]
fn renaming_two_tensors_alike_is_refused() {
    refused(&fixture("torch/mlp.pt"), "a.pt", &["--rename", r"\d=n"])
        .says("model.mlp.0.weight")
        .says("model.mlp.2.weight");
}

#[test]
fn patterns_that_match_nothing_are_noticed() {
    let (scratch, mlp) = (Scratch::new(), fixture("torch/mlp.pt"));
    refused(&mlp, "a.pt", &["--filter", "typo"]).says("--filter");
    convert(&mlp, &scratch.path("a.pt"), &["--rename", "typo=x"])
        .exits(0)
        .says("no name matches --rename: \"typo\"");
}

#[test]
fn ambiguous_state_dict_names_the_flag_that_picks_one() {
    refused(&fixture("torch/model-and-ema-torch2.pt"), "a.pt", &["--state-dict"]).says("--subtree");
    let picked = converted("torch/model-and-ema-torch2.pt", "a.pt", &["--state-dict", "--subtree", "ema"]);
    assert_eq!(digests(&picked).len(), 6);
}

#[test]
fn skipped_entries_and_meta_tensors_need_consent() {
    for (source, kept) in [("torch/nested-torch2.pt", "plain"), ("torch/meta-torch2.pt", "real")] {
        refused(&fixture(source), "a.pt", &[]).says("--skip-unsupported");
        assert_eq!(column(&converted(source, "a.pt", &["--skip-unsupported"])["tensors"], "name"), [kept]);
        assert_eq!(column(&converted(source, "a.pt", &["--filter", kept])["tensors"], "name"), [kept]);
    }
}

#[test]
fn type_that_the_format_lacks_names_each_way_out() {
    let scratch = Scratch::new();
    let source = scratch.save("a.pt", &[vector("w", &[bf16::ONE]), vector("steps", &[7i64])]);
    refused(&source, "a.npz", &[])
        .says("--dtype float32")
        .says("--format safetensors")
        .says("--skip-unsupported");
    convert(&source, &scratch.path("a.npz"), &["--skip-unsupported"])
        .exits(0)
        .says("left out as unsupported: \"w\"");
    refused(&source, "a.npz", &["--skip-unsupported", "--filter", "w"]).says("nothing is left");
}

#[test]
fn scales_are_not_lost_without_consent() {
    let source = "torch/quantized-torch2.pt";
    refused(&fixture(source), "a.pt", &["--skip-unsupported"]).says("--dequantize").says("--keep-integers");
    assert_eq!(
        digests(&converted(source, "a.pt", &["--keep-integers"])),
        digests(&inspect(&fixture(source)))
    );
    assert_eq!(column(&converted(source, "a.pt", &["--dequantize"])["tensors"], "dtype"), ["float32"; 6]);
}

#[test]
fn scales_that_are_tensors_travel_along() {
    let scratch = Scratch::new();
    for source in ["ct2/seq2seq-int8.bin", "ct2/seq2seq-int16.bin", "ct2/awq-gemm"].map(fixture) {
        convert(&source, &scratch.path("a.safetensors"), &["--force"]).exits(0);
        run(&["diff", &source, &scratch.path("a.safetensors")]).exits(0);
    }
    refused(&fixture("ct2/seq2seq-int8.bin"), "a.npz", &["--filter", "!*_scale"]).says("--dequantize");
}

#[test]
fn sparse_tensors_are_written_dense_with_a_note() {
    let (scratch, source) = (Scratch::new(), fixture("torch/sparse-torch2.pt"));
    convert(&source, &scratch.path("a.pt"), &[]).exits(0).says("written dense");
    assert_eq!(digests(&inspect(&scratch.path("a.pt"))), digests(&inspect(&source)));
}

#[test]
fn compress_shrinks_an_npz() {
    let scratch = Scratch::new();
    convert(&scratch.broadcast("a.pt", &[100_000]), &scratch.path("a.npz"), &["--compress"]).exits(0);
    assert!(fs::metadata(scratch.path("a.npz")).unwrap().len() < 50_000);
}

#[test]
fn shards_come_with_an_index() {
    let (scratch, mlp) = (Scratch::new(), fixture("torch/mlp.pt"));
    convert(&mlp, &scratch.path("m.safetensors"), &["--max-shard-size", "12kB"]).exits(0);
    let names = ["m-00001-of-00002.safetensors", "m-00002-of-00002.safetensors", "m.safetensors.index.json"];
    assert_eq!(scratch.names(), names);
    run(&["diff", &mlp, &scratch.path(names[2])]).exits(0);
}

#[test]
fn quantize_writes_what_ctranslate2_writes() {
    let scratch = Scratch::new();
    convert(&fixture("ct2/seq2seq-float32.bin"), &scratch.path("a.bin"), &["--quantize", "float16"]).exits(0);
    run(&["diff", &fixture("ct2/seq2seq-float16.bin"), &scratch.path("a.bin")]).exits(0);
    let folder = converted("ct2/seq2seq-folder", "folder", &["--quantize", "float32"]);
    assert_eq!(column(&folder["files"], "name"), ["config.json", "shared_vocabulary.json"]);
    refused(&fixture("torch/mlp.pt"), "a.bin", &["--quantize", "int8_float16"]).says("CTranslate2");
}

#[test]
fn existing_target_is_replaced_only_by_force() {
    let (scratch, mlp) = (Scratch::new(), fixture("torch/mlp.pt"));
    let target = scratch.write("a.npz", "precious");
    convert(&mlp, &target, &[]).exits(1).says("--force");
    assert_eq!(fs::read(&target).unwrap(), b"precious");
    convert(&mlp, &target, &["--force"]).exits(0);
    assert_eq!(inspect(&target)["format"], "npz");
}

#[test]
fn source_is_never_replaced() {
    let scratch = Scratch::new();
    let source = scratch.save("a.pt", &[vector("w", &[1.0f32])]);
    let before = fs::read(&source).unwrap();
    convert(&source, &scratch.path("./a.pt"), &["--force", "--dtype", "float16"])
        .exits(1)
        .says("replace the source");
    assert_eq!(fs::read(&source).unwrap(), before);
}

#[test]
fn shards_of_the_source_are_never_replaced() {
    let (scratch, mlp) = (Scratch::new(), fixture("torch/mlp.pt"));
    let (whole, index) = (scratch.path("model.safetensors"), scratch.path("model.safetensors.index.json"));
    convert(&mlp, &whole, &["--max-shard-size", "12kB"]).exits(0);
    for source in [&index, &scratch.path("")] {
        for (target, flags) in [
            (&scratch.path("model-00002-of-00002.safetensors"), &["--force"][..]),
            (&whole, &["--force"]),
            (&whole, &["--force", "--max-shard-size", "12kB"]),
        ] {
            convert(source, target, flags).exits(1).says("replace the source");
        }
    }
    run(&["diff", &mlp, &index]).exits(0);
}

#[cfg(unix)]
#[test]
fn source_behind_a_link_is_never_replaced() {
    let scratch = Scratch::new();
    let source = scratch.save("a.pt", &[vector("w", &[1.0f32])]);
    std::os::unix::fs::symlink(&source, scratch.path("link.pt")).unwrap();
    convert(&scratch.path("link.pt"), &source, &["--force"]).exits(1).says("replace the source");
}

#[test]
fn names_choose_no_paths() {
    let (scratch, output) = (Scratch::new(), Scratch::new());
    let source = scratch.save("a.pt", &[vector("../escape", &[1u8]), vector("b/c", &[2u8])]);
    convert(&source, &output.path("m.pt"), &["--max-shard-size", "1"]).exits(0);
    assert_eq!(output.names(), ["m-00001-of-00002.pt", "m-00002-of-00002.pt", "m.pt.index.json"]);
}

#[cfg(unix)]
#[test]
fn signal_leaves_nothing_behind() {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        let (scratch, output) = (Scratch::new(), Scratch::new());
        let (source, target) = (scratch.broadcast("endless.pt", &[1 << 34]), output.path("a.npz"));
        let arguments = ["convert", &source, &target, "--compress", "--limit", "expansion=1TB"];
        let mut child = crate::support::command(&arguments).stderr(Stdio::null()).spawn().unwrap();
        while output.names().is_empty() {
            assert!(child.try_wait().unwrap().is_none(), "it ended before it wrote");
            std::thread::yield_now();
        }
        Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!(output.names(), [""; 0]);
    }
}
