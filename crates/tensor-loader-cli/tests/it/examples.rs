//! Holds the examples in the documents to the command.

// They are written for a shell of Unix.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::support::{Run, Scratch, fixture};

/// `document` with what its `console` blocks print today. They share a folder that has only `fixtures/` at first.
fn rerun(document: &str) -> String {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(fixture(""), scratch.path("fixtures")).unwrap();
    let (mut current, mut is_console, mut previous) = (String::new(), false, "");
    for line in document.split_inclusive('\n') {
        if line.starts_with("```") {
            is_console = line == "```console\n";
            current += line;
        } else if !is_console {
            current += line;
        } else if let Some(arguments) = line.strip_prefix("$ tensor-loader ") {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec 2>&1; \"$0\" {arguments}"), *crate::support::PROGRAM]);
            let output = Run::of(shell.current_dir(scratch.path("")).env_remove("CLICOLOR_FORCE")).stdout;
            current.extend([if previous == "\n" { previous } else { "" }, line, &output]);
        }
        previous = line;
    }
    current
}

#[test]
fn examples_print_what_the_documents_show() {
    for name in ["README.md", "docs/command.md", "docs/quantizing.md"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name);
        let written = fs::read_to_string(&path).unwrap();
        assert!(written.contains("```console\n$ tensor-loader "), "{name} has no example");
        let current = rerun(&written);
        if env::var_os("UPDATE_SNAPSHOT").is_some() {
            fs::write(&path, &current).unwrap();
        } else if current != written {
            let (shown, printed) =
                written.lines().zip(current.lines()).find(|(a, b)| a != b).unwrap_or_default();
            panic!(
                "{name} shows\n{shown}\nwhere the command prints\n{printed}\nIf this is intended, set UPDATE_SNAPSHOT=1"
            );
        }
    }
}
