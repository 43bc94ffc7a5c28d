//! Text from a file must not be able to drive a terminal.

use tensor_loader::{SaveOptions, Value};

use crate::support::{Run, Scratch, column, command, inspect, vector};

/// Escape, bell, carriage return, delete, the 8-bit CSI, and two bidirectional controls.
const HAZARDS: &str = "\x1b]\x07\r\x7f\u{9b}\u{202e}\u{2066}";

fn hostile_checkpoint(scratch: &Scratch) -> String {
    let path = scratch.path("hostile.pt");
    let tensor = vector(&format!("a{HAZARDS}.w"), &[tensor_loader::half::bf16::ONE]);
    let tied = tensor.with_name(&format!("a{HAZARDS}.tied"));
    let options = SaveOptions::default().metadata(&format!("m{HAZARDS}"), Value::Str(HAZARDS.into()));
    options.save(&path, [tensor, tied]).unwrap();
    path
}

#[test]
fn control_characters_reach_no_output() {
    let scratch = Scratch::new();
    let (file, plain) = (hostile_checkpoint(&scratch), scratch.save("plain.pt", &[vector("w", &[1u8])]));
    let class = format!("c{HAZARDS}m\nC{HAZARDS}x\n)");
    let object = scratch.write("object.pkl", [b"\x80\x02", class.as_bytes(), b"\x81}Vk\nI1\nsb."].concat());
    let (tensor, value) = (format!("a{HAZARDS}.w"), format!("m{HAZARDS}"));
    let with_json = [
        &["inspect", &file][..],
        &["inspect", &object],
        &["show", &file, &tensor],
        &["show", &file, &value],
        &["show", &file, ".w"],
        &["diff", &file, &plain],
        &["scan", &object],
    ];
    let text_only = [
        &["inspect", "--tree", &file][..],
        &["convert", &file, &scratch.path("a.npz")],
        &["convert", &file, &scratch.path("a.npz"), "--dtype", "float32"],
        &["convert", &file, &scratch.path("a.pt"), "--rename", "tied=w"],
    ];
    let json = with_json.map(|arguments| [arguments, &["--json"]].concat());
    for arguments in with_json.into_iter().chain(text_only).chain(json.iter().map(Vec::as_slice)) {
        // Without colour, the stream itself would drop escape sequences and hide a leak.
        let Run { stdout, stderr, .. } = Run::of(command(arguments).env("CLICOLOR_FORCE", "1"));
        let output = (stdout + &stderr).replace("\x1b[", "");
        assert!(output.contains("202e"), "{arguments:?} shows no hostile text: {output:?}");
        let leak = output.chars().find(|&character| character != ']' && HAZARDS.contains(character));
        assert_eq!(leak, None, "{arguments:?} gives {output:?}");
    }
}

#[test]
fn escaped_json_reads_back_unchanged() {
    let scratch = Scratch::new();
    let report = inspect(&hostile_checkpoint(&scratch));
    assert_eq!(column(&report["tensors"], "name")[0], format!("a{HAZARDS}.w"));
    assert_eq!(report["metadata"][format!("m{HAZARDS}")], HAZARDS);
}
