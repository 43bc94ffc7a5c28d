//! What `convert` promises of its target.

use std::fs;

use serde_json::json;
use tensor_loader::{SaveOptions, Tensor, Value};

use crate::support::{Scratch, column, command, fixture, inspect, run, vector};

#[test]
fn dry_run_prints_the_plan_and_writes_nothing() {
    let (scratch, mlp) = (Scratch::new(), fixture("torch/mlp.pt"));
    let target = scratch.write("m.safetensors", "old");
    let arguments = ["convert", &mlp, &target, "--dry-run", "--dtype", "float16", "--max-shard-size", "6kB"];
    run(&arguments).exits(1).says("--force");
    run(&[&arguments[..], &["--force"]].concat())
        .exits(0)
        .prints("m-00002-of-00002.safetensors (5.28 kB)\n")
        .prints("  model.head.weight   float16  [100, 16]")
        .prints(&format!("remove {target}\n"))
        .says("metadata left behind")
        .says("would write 6 tensors to 3 files");
    assert_eq!((scratch.names(), fs::read(target).unwrap()), (vec!["m.safetensors".into()], b"old".into()));
}

#[test]
fn detour_through_a_missing_folder_does_not_hide_the_source() {
    let scratch = Scratch::new();
    let source = scratch.save("m.safetensors", &[vector("w", &[1.0f32])]);
    run(&["convert", &source, &scratch.path("new/../m.safetensors"), "--force"])
        .exits(1)
        .says("replace the source");
    run(&["convert", &source, &scratch.path("new/../n.pt")]).exits(0);
    assert_eq!(scratch.names(), ["m.safetensors", "n.pt"]);
}

#[test]
fn any_file_of_a_model_means_that_it_exists_and_goes_with_it() {
    let mlp = fixture("torch/mlp.pt");
    for old in [
        "model.fp16.safetensors",
        "model.safetensors.index.fp16.json",
        "model.fp16.safetensors.index.json",
        "model.fp16-00003-of-00007.safetensors",
    ] {
        let scratch = Scratch::new();
        let (target, other) = (scratch.path("model.fp16.safetensors"), "model-00001-of-00002.safetensors");
        scratch.write(old, "old");
        scratch.write(other, "of another variant");
        run(&["convert", &mlp, &target]).exits(1).says(old).says("--force");
        run(&["convert", &mlp, &target, "--max-shard-size", "12kB", "--force"]).exits(0);
        let shard = |nth| format!("model.fp16-0000{nth}-of-00002.safetensors");
        assert_eq!(scratch.names(), [other, &shard(1), &shard(2), "model.safetensors.index.fp16.json"]);
    }
}

#[test]
fn dash_is_stdout() {
    let (scratch, mlp) = (Scratch::new(), fixture("torch/mlp.pt"));
    run(&["convert", &mlp, "-"]).exits(2).says("--format");
    let output =
        command(&["convert", &mlp, "-", "--format", "npz"]).current_dir(scratch.path("")).output().unwrap();
    assert_eq!(scratch.names(), [""; 0]);
    run(&["diff", &mlp, &scratch.write("piped", output.stdout)]).exits(0);
}

#[test]
fn replacement_with_a_group_that_is_missing_is_wrong_usage() {
    let (scratch, mlp) = (Scratch::new(), fixture("torch/mlp.pt"));
    let rename = |rule| {
        run(&["convert", &mlp, &scratch.path("a.pt"), "--force", "--filter", "*0.bias", "--rename", rule])
    };
    rename(r"mlp\.(\d)=$1_attn").exits(2).says("${1}_attn");
    for rule in [r"mlp\.(\d)=$2", r"mlp\.(\d)=${2}", r"(?<n>\d)=$m", r"\d=${}"] {
        rename(rule).exits(2).says("no group");
    }
    rename(r"mlp\.(?<n>\d)=${1}_$$2_$n$").exits(0);
    assert_eq!(column(&inspect(&scratch.path("a.pt"))["tensors"], "name"), ["model.0_$2_0$.bias"]);
}

#[test]
fn finite_value_that_a_cast_cannot_hold_is_reported() {
    let scratch = Scratch::new();
    let tensors = [
        vector("fits", &[65519.0f32, 1.0]),
        vector("mask", &[f32::NEG_INFINITY, f32::NAN]),
        vector("large", &[65520.0f32, -1e9, f32::INFINITY]),
    ];
    let source = scratch.save("a.pt", &tensors);
    let cast =
        |dtype| run(&["convert", &source, &scratch.path("b.pt"), "--force", "--dtype", dtype]).exits(0);
    cast("float16").says("2 finite values too large for float16 became infinite: \"large\"\n");
    cast("float8_e4m3fn")
        .says("3 finite values too large for float8_e4m3fn became 448: \"fits\", \"large\"\n");
    cast("float8_e4m3fnuz").says("became NaN");
    assert!(!cast("bfloat16").stderr.contains("too large"));
}

#[test]
fn metadata_never_outweighs_the_tensors() {
    let scratch = Scratch::new();
    let text = |len| Value::Str("x".repeat(len));
    let repeated = (0..2000).map(|nth| format!("layers.{nth}.config.text"));
    let options = repeated.fold(SaveOptions::default(), |options, name| options.metadata(&name, text(1000)));
    let options =
        options.metadata("note", text(10)).metadata("huge", text(5_000_000)).metadata("format", text(1));
    let weights = Tensor::from_vec("w", vec![0u8; 4_000_000], &[4_000_000]).unwrap();
    options.save(scratch.path("a.pt"), [weights]).unwrap();

    let target = scratch.path("a.safetensors");
    run(&["convert", &scratch.path("a.pt"), &target]).exits(0).says("too much beside the tensors: \"huge\"");
    assert!(fs::metadata(&target).unwrap().len() < 4_100_000);
    let metadata = &inspect(&target)["metadata"];
    assert_eq!(
        (&metadata["__metadata__.note"], &metadata["__metadata__.format"]),
        (&json!("xxxxxxxxxx"), &json!("pt"))
    );
}

#[test]
fn metadata_gives_way_to_a_tensor_of_its_name() {
    let (scratch, mlp) = (Scratch::new(), fixture("torch/mlp.pt"));
    run(&["convert", &mlp, &scratch.path("a.pt"), "--rename", ".*0.bias=epoch"])
        .exits(0)
        .says("left behind: \"epoch\"");
}

#[cfg(unix)]
#[test]
fn hangup_cleans_up_unless_the_caller_ignores_it() {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    use signal_hook::consts::{SIGHUP, SIGTERM};

    for (trap, fatal) in [("", SIGHUP), ("trap '' HUP;", SIGTERM)] {
        let (scratch, output) = (Scratch::new(), Scratch::new());
        // A handler, unlike the ignoring that these tests may have been started with, is not inherited.
        signal_hook::flag::register_conditional_default(SIGHUP, std::sync::Arc::new(true.into())).unwrap();
        let script = format!("{trap} exec \"$0\" convert \"$1\" \"$2\" --compress --limit expansion=1TB");
        let (source, target) = (scratch.broadcast("endless.pt", &[1 << 34]), output.path("a.npz"));
        let arguments = ["-c", &script, *crate::support::PROGRAM, &source, &target];
        let mut child = Command::new("sh").args(arguments).stderr(Stdio::null()).spawn().unwrap();
        while output.names().is_empty() {
            assert!(child.try_wait().unwrap().is_none(), "it ended before it wrote");
            std::thread::yield_now();
        }
        let later = if fatal == SIGHUP { "" } else { "; sleep 1; kill -TERM $0" };
        Command::new("sh")
            .args(["-c", &format!("kill -HUP $0 {later}"), &child.id().to_string()])
            .status()
            .unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(fatal));
        assert_eq!(output.names(), [""; 0]);
    }
}

#[test]
fn every_command_that_reads_a_damaged_entry_refuses_it() {
    let scratch = Scratch::new();
    for name in ["bad.npz", "bad.pt"] {
        let good = scratch.save(name, &[vector("w", &vec![7u8; 3_000_000])]);
        let mut bytes = fs::read(&good).unwrap();
        bytes[2_500_000] ^= 1;
        let (bad, output) = (scratch.write(name, bytes), Scratch::new());
        for arguments in [
            &["convert", &bad, &output.path("a.npz")][..],
            &["inspect", "--sha256", &bad],
            &["inspect", "--stats", &bad],
            &["show", &bad, "w"],
            &["diff", &bad, &bad],
        ] {
            assert_eq!(run(arguments).exits(1).says(name).says("CRC").stdout, "");
        }
        assert_eq!(output.names(), [""; 0]);
    }
}

#[test]
#[cfg_attr(windows, ignore = "Windows lets nobody cut a file that is mapped")]
fn source_that_is_cut_meanwhile_is_blamed() {
    use std::io::Read;
    use std::process::Stdio;

    let scratch = Scratch::new();
    let source = scratch.save("source.safetensors", &[vector("w", &vec![7u8; 20_000_000])]);
    let mut convert = command(&["convert", &source, "-", "--format", "npy", "--threads", "1"]);
    let mut child = convert.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It has begun, and cannot go on until more is read.
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 1000]).unwrap();
    fs::File::options().write(true).open(&source).unwrap().set_len(1000).unwrap();
    let output = child.wait_with_output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1) && message.contains("source.safetensors"),
        "{:?}: {message}",
        output.status
    );
}
