//! wasm32: the libraries' tests under Node's WASI, and the module of the example page under Node and in Chromium.

use std::process::Command;

use anyhow::{Result, ensure};

use super::packages::packages;
use super::toolchain::{OPTIMIZED, Toolchain, require, support_file};
use crate::process::CommandExt;
use crate::workspace;

pub(super) const BROWSER: &str = "wasm32-unknown-unknown";
/// The tests need files, which only this target has.
const WASI: &str = "wasm32-wasip1";
const LIBC: &str = "/usr/lib/wasm32-wasi";
const PAGE: &str = "tensor-loader-browser";

pub(super) fn test(toolchain: &Toolchain) -> Result<()> {
    require(&[("chromium", "chromium"), ("wasi-libc", LIBC)])?;
    let version = Command::new("node").args(["--print", "parseInt(process.versions.node)"]).read()?;
    ensure!(version.trim().parse::<u32>()? >= 20, "this needs Node 20 or later, not {}", version.trim());
    test_page(toolchain)?;
    test_libraries(toolchain)
}

fn test_page(toolchain: &Toolchain) -> Result<()> {
    toolchain.cargo("build", BROWSER, &[])?.args(["--package", PAGE]).run()?;
    let mut node = Command::new("node");
    node.current_dir(workspace::root().join("crates").join(PAGE)).args(["--test", "--test-reporter=spec"]);
    node.env("TENSOR_LOADER_WASM", toolchain.built(BROWSER, "tensor_loader_browser.wasm")).run()
}

fn test_libraries(toolchain: &Toolchain) -> Result<()> {
    let missing = toolchain.folder.join("wasi-libc.o");
    toolchain.compile_object("wasi/libc.rs", BROWSER, &missing)?;
    let flags = format!(
        "-Clink-self-contained=no\x1f-Lnative={LIBC}\x1f-Clink-arg={LIBC}/crt1-command.o\x1f-Clink-arg={}",
        missing.display()
    );
    let runner = serde_json::json!(["node", "--no-warnings", support_file("wasi/run.mjs")]);
    let mut cargo = toolchain.cargo("test", WASI, &[])?;
    // conda-forge has no standard library for WASI, so it is built from its source, which takes an unstable flag.
    cargo.env("RUSTC_BOOTSTRAP", "1").arg("-Zbuild-std=std,panic_abort");
    cargo.arg(format!("--config=target.{WASI}.runner={runner}")).args(packages(&[]));
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags).envs(OPTIMIZED);
    // A panic aborts, so its message must not be held back.
    cargo.args(["--tests", "--no-fail-fast", "--", "--nocapture"]).run()
}
