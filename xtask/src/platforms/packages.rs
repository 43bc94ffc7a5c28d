//! Which crates are tested on other platforms.

/// The crates below the facade, and the facade.
const LIBRARIES: &[&str] = &[
    "ct2-format",
    "gguf-format",
    "hdf5-format",
    "model-layouts",
    "npy-format",
    "onnx-format",
    "orbax-format",
    "pickle-vm",
    "protoview",
    "tensor-loader",
    "tensorflow-format",
    "zipview",
];
pub(super) const COMMAND: &str = "tensor-loader-cli";
pub(super) const C: &str = "tensor-loader-c";
pub(super) const REMOTE: &str = "tensor-loader-remote";

/// Cargo's arguments for the libraries with every format, and for `more` packages.
pub(super) fn packages(more: &[&str]) -> Vec<String> {
    let names = LIBRARIES.iter().chain(more).map(|name| format!("--package={name}"));
    let features = "--features=tensor-loader/default,tensor-loader/codecs,tensor-loader/hdf5,tensor-loader/onnx,\
                    tensor-loader/orbax,tensor-loader/tensorflow,gguf-format/default,npy-format/default,zipview/default";
    names.chain([features.to_owned()]).collect()
}
