//! Runs the command, and makes files for it.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Once};

use serde_json::Value;
use tempfile::TempDir;
use tensor_loader::{Element, Tensor};

pub(crate) struct Run {
    /// `None` after a signal.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn fixture(name: &str) -> String {
    format!("{}/../../fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The command, with no say of the environment in its colours.
pub(crate) fn command(arguments: &[&str]) -> Command {
    // Tests that run in the background ignore SIGINT, and the command would too. A handler is not inherited.
    static HANDLE_SIGINT: Once = Once::new();
    HANDLE_SIGINT.call_once(|| {
        signal_hook::flag::register_conditional_default(signal_hook::consts::SIGINT, Arc::new(true.into()))
            .unwrap();
    });
    let mut command = Command::new(*PROGRAM);
    command.args(arguments).env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
    command
}

/// The command, or a script that starts it under an emulator.
pub(crate) static PROGRAM: std::sync::LazyLock<&str> = std::sync::LazyLock::new(|| {
    std::env::var("TENSOR_LOADER_COMMAND").map_or(env!("CARGO_BIN_EXE_tensor-loader"), |script| script.leak())
});

pub(crate) fn run(arguments: &[&str]) -> Run {
    Run::of(&mut command(arguments))
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "{text:?} is not in stdout:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub(crate) fn inspect(path: &str) -> Value {
    run(&["inspect", "--json", "--sha256", path]).exits(0).json()
}

/// The value of `key` in each object of an array.
pub(crate) fn column<'v>(objects: &'v Value, key: &str) -> Vec<&'v str> {
    objects.as_array().unwrap().iter().map(|object| object[key].as_str().unwrap()).collect()
}

pub(crate) fn vector<T: Element>(name: &str, values: &[T]) -> Tensor {
    Tensor::from_slice(name, values, &[values.len()]).unwrap()
}

/// A folder that is removed after the test.
pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).into_os_string().into_string().unwrap()
    }

    pub(crate) fn save(&self, name: &str, tensors: &[Tensor]) -> String {
        let path = self.path(name);
        tensor_loader::save(&path, tensors).unwrap();
        path
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::write(&path, bytes).unwrap();
        path
    }

    /// The names of all that it holds, sorted.
    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A checkpoint from before PyTorch 1.6 whose tensor `w` repeats the byte 7 by zero strides.
    pub(crate) fn broadcast(&self, name: &str, shape: &[u64]) -> String {
        let sizes: String = shape.iter().map(|len| format!("L{len}L\n")).collect();
        let strides = "I0\n".repeat(shape.len());
        let storage = "(Vstorage\nctorch\nByteStorage\nV0\nVcpu\nI1\nNtQ";
        let tensor = format!("ctorch._utils\n_rebuild_tensor\n({storage}I0\n({sizes}t({strides}ttR");
        let magic = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.\x80\x02}.";
        let pickles = format!("}}Vw\n{tensor}s.]V0\na.");
        self.write(name, [magic, pickles.as_bytes(), &1u64.to_le_bytes(), &[7]].concat())
    }
}
