//! What all commands share.

use std::fs;

use crate::support::{Run, Scratch, command, fixture, inspect, run};

#[test]
fn wrong_usage_exits_with_2() {
    let mlp = fixture("torch/mlp.pt");
    for arguments in [
        &["inspect"][..],
        &["inspect", &mlp, "--limit", "unknown=1"],
        &["inspect", &mlp, "--limit", "depth=deep"],
        &["diff", &mlp, &mlp, "--atol", "nan"],
        &["convert", &mlp, "out.unknown"],
        &["convert", &mlp, "out.pt", "--dtype", "int8"],
        &["convert", &mlp, "out.pt", "--compress"],
        &["convert", &mlp, "out.pt", "--rename", "(=x"],
        &["convert", &mlp, "out", "--quantize", "int8", "--filter", "*"],
    ] {
        assert_eq!(run(arguments).exits(2).stdout, "");
    }
}

#[test]
fn missing_file_is_named() {
    assert_eq!(run(&["inspect", "no-such-file.pt"]).exits(1).says("no-such-file.pt").stdout, "");
}

#[test]
fn exceeded_limit_names_the_flag_that_raises_it() {
    let mlp = fixture("torch/mlp.pt");
    run(&["--limit", "steps=3", "inspect", &mlp]).exits(1).says("--limit steps=");
    run(&["inspect", "--sha256", &mlp, "--limit", "expansion=10kB"]).exits(1).says("--limit expansion=");
    run(&["inspect", "--sha256", &mlp, "--limit", "expansion=1MiB"]).exits(0);
}

#[test]
fn tensor_that_explodes_is_listed_but_not_read() {
    let scratch = Scratch::new();
    let bomb = scratch.broadcast("bomb.pt", &[1 << 20, 1 << 20]);
    run(&["inspect", &bomb]).exits(0).prints("1.10 TB");
    for arguments in [
        &["inspect", "--sha256", &bomb][..],
        &["show", &bomb, "w"],
        &["show", "--json", &bomb, "w"],
        &["diff", &bomb, &bomb],
        &["convert", &bomb, &scratch.path("out.npz")],
    ] {
        assert_eq!(run(arguments).exits(1).says("--limit expansion=").stdout, "");
    }
}

#[test]
fn reading_flags_do_not_change_the_answer() {
    let mlp = fixture("torch/mlp.pt");
    let flagged =
        run(&["inspect", "--json", "--sha256", &mlp, "--no-mmap", "--threads", "1", "--verify-checksums"]);
    assert_eq!(flagged.exits(0).json(), inspect(&mlp));
}

#[test]
fn altered_byte_is_found_on_request() {
    let weights = tensor_loader::Weights::open(fixture("torch/mlp.pt")).unwrap();
    let start = weights.tensors().next().unwrap().location().unwrap().unwrap().range().start;
    let mut bytes = fs::read(fixture("torch/mlp.pt")).unwrap();
    bytes[start as usize] ^= 1;
    let scratch = Scratch::new();
    let altered = scratch.write("altered.pt", bytes);
    run(&["inspect", &altered]).exits(0);
    run(&["inspect", &altered, "--verify-checksums"]).exits(1);
}

#[test]
fn closed_pipe_is_silent_and_keeps_the_verdict() {
    let (mlp, module) = (fixture("torch/mlp.pt"), fixture("torch/module-torch2.pt"));
    for (arguments, status) in [
        (&["inspect", &mlp][..], 0),
        (&["inspect", "--json", &mlp], 0),
        (&["show", "--json", &mlp, "model.embed.weight"], 0),
        (&["completions", "bash"], 0),
        (&["diff", &mlp, &module], 1),
        (&["scan", &module], 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Run::of(command(arguments).stdout(writer)).exits(status).stderr, "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn full_disk_on_stdout_is_an_error() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    Run::of(command(&["inspect", &fixture("torch/mlp.pt")]).stdout(full))
        .exits(1)
        .says("cannot write to stdout");
}

#[test]
fn colour_follows_the_environment() {
    let has_colour = |variables: &[&str]| {
        let mut command = command(&["inspect", &fixture("torch/mlp.pt")]);
        Run::of(command.envs(variables.iter().map(|name| (name, "1")))).exits(0).stdout.contains('\x1b')
    };
    assert!(!has_colour(&[]));
    assert!(has_colour(&["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        run(&["completions", shell]).exits(0).prints("max-shard-size");
    }
}
