//! A Rust with the standard library of each platform, from conda-forge, and the emulators, from the system's packages.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use fs_err as fs;
use serde_json::Value;

use super::packages::{C, COMMAND, REMOTE, packages};
use crate::process::CommandExt;
use crate::workspace;

/// The newest for which conda-forge has all of the targets.
const VERSION: &str = "1.94.0";
const HOST: &str = "x86_64-unknown-linux-gnu";

/// For tests that are emulated, which take longer to run unoptimized than this takes to compile. Overflows still panic.
pub(super) const OPTIMIZED: [(&str, &str); 1] = [("CARGO_PROFILE_DEV_OPT_LEVEL", "1")];

pub(super) struct Toolchain {
    /// `target/platforms`, which holds it and all that it builds.
    pub(super) folder: PathBuf,
}

impl Toolchain {
    pub(super) fn install(targets: &[&str]) -> Result<Self> {
        let toolchain = Self { folder: workspace::target_folder()?.join("platforms") };
        let libraries =
            Vec::from_iter([HOST].iter().chain(targets).map(|target| format!("rust-std-{target}")));
        let names = ["rust", "rust-src"].into_iter().chain(libraries.iter().map(String::as_str));
        let wanted: Vec<_> = names.map(|name| format!("{name}={VERSION}")).collect();
        let (prefix, stamp) = (toolchain.prefix(), toolchain.prefix().join("packages"));
        if fs::read_to_string(&stamp).ok() != Some(wanted.join(" ")) {
            if prefix.exists() {
                fs::remove_dir_all(&prefix)?;
            }
            // Its dependencies would bring a C compiler, which the system has.
            let create = ["create", "--quiet", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix"];
            Command::new("micromamba").args(create).arg(&prefix).args(&wanted).run()?;
            fs::write(stamp, wanted.join(" "))?;
        }
        Ok(toolchain)
    }

    fn prefix(&self) -> PathBuf {
        self.folder.join("rust")
    }

    /// `rustc`, `cargo`, or one of LLVM's tools.
    pub(super) fn tool(&self, name: &str) -> Result<Command> {
        let own = [self.prefix().join("bin"), self.prefix().join("lib/rustlib").join(HOST).join("bin")];
        let inherited = env::var_os("PATH").unwrap_or_default();
        let mut command = Command::new(name);
        command.env("PATH", env::join_paths(own.into_iter().chain(env::split_paths(&inherited)))?);
        // The Cargo that runs this task has set these for its own toolchain.
        for name in ["CARGO", "RUSTC", "RUSTDOC", "LD_LIBRARY_PATH"] {
            command.env_remove(name);
        }
        Ok(command)
    }

    /// `cargo ACTION` for `target`. Each of the `settings` is a key of its table in Cargo's configuration, in capitals.
    pub(super) fn cargo(&self, action: &str, target: &str, settings: &[(&str, &str)]) -> Result<Command> {
        let mut cargo = self.tool("cargo")?;
        cargo.current_dir(workspace::root()).args([action, "--locked", "--target", target]);
        cargo.env("CARGO_TARGET_DIR", self.folder.join("build")).env("CARGO_PROFILE_DEV_DEBUG", "0");
        let table = format!("CARGO_TARGET_{}", target.to_uppercase().replace('-', "_"));
        cargo.envs(settings.iter().map(|(key, value)| (format!("{table}_{key}"), value)));
        Ok(cargo)
    }

    /// Compiles one of the [support files](support_file), to be linked into every program.
    pub(super) fn compile_object(&self, name: &str, target: &str, object: &Path) -> Result<()> {
        let mut rustc = self.tool("rustc")?;
        rustc.args([
            "--edition=2024",
            "--crate-type=lib",
            "--emit=obj",
            "-O",
            "-Cpanic=abort",
            "--target",
            target,
        ]);
        rustc.arg(support_file(name)).arg("-o").arg(object).run()
    }

    /// A file that Cargo has built for `target`.
    pub(super) fn built(&self, target: &str, file: &str) -> PathBuf {
        self.folder.join("build").join(target).join("debug").join(file)
    }

    /// Runs clippy on everything but the crates for Python, candle and burn.
    pub(super) fn lint(&self, target: &str) -> Result<()> {
        // `ring` compiles C, which needs the platform's SDK. Checking links nothing, so its script can be left out.
        let without_script = format!("target.{target}.{}.rustc-cfg=[]", links_of("ring")?);
        let mut clippy = self.cargo("clippy", target, &[])?;
        clippy.args(packages(&[COMMAND, C, REMOTE])).args([
            "--lib",
            "--bins",
            "--tests",
            "--config",
            &without_script,
        ]);
        clippy.args(["--", "--deny", "warnings"]).run()
    }
}

/// The name under which Cargo's configuration can replace the build script of `package`.
fn links_of(package: &str) -> Result<String> {
    let metadata = workspace::cargo().args(["metadata", "--format-version=1", "--locked"]).read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let found = metadata["packages"].as_array().into_iter().flatten().find(|each| each["name"] == package);
    found
        .and_then(|found| found["links"].as_str())
        .map(str::to_owned)
        .with_context(|| format!("{package} links nothing"))
}

/// Installs the Debian packages whose files are missing. Each is given with a program on the `PATH`, or a path.
pub(super) fn require(needs: &[(&str, &str)]) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_missing = |file: &str| !env::split_paths(&path).any(|folder| folder.join(file).exists());
    let missing: Vec<_> =
        needs.iter().filter(|(_, file)| is_missing(file)).map(|(package, _)| package).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let is_root = Command::new("id").arg("-u").read()?.trim() == "0";
    let apt = |arguments: &[&str]| {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        command
            .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"])
            .args(arguments)
            .stdin(Stdio::null());
        command
    };
    let installed = apt(&["update"])
        .run()
        .and_then(|()| apt(&["install", "--no-install-recommends"]).args(&missing).read());
    installed.map(drop).with_context(|| format!("cannot install the packages {missing:?}"))
}

/// A file of `xtask/platforms`.
pub(super) fn support_file(name: &str) -> PathBuf {
    workspace::root().join("xtask/platforms").join(name)
}

/// Writes a script that starts `program` through `runner`, for whoever cannot be told of a runner.
pub(super) fn launcher(runner: &str, program: &Path) -> Result<PathBuf> {
    let script = program.with_extension("sh");
    let name = program.file_name().context("a program has a name")?.display();
    fs::write(&script, format!("#!/bin/sh\nexec {runner} \"$(dirname \"$0\")/{name}\" \"$@\"\n"))?;
    Command::new("chmod").arg("+x").arg(&script).run().map(|()| script)
}
