//! Installs the C library under a prefix.

mod link;
mod platform;

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;

use self::platform::Platform;
use crate::workspace;

const PACKAGE: &str = "tensor-loader-c";
/// The whole workspace has one.
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The folder that gets `include` and `lib`. No installed file names it, so it can be moved or packaged.
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// The folder of the libraries within the prefix, such as `lib64`.
    #[arg(long, value_name = "DIR", default_value = "lib")]
    libdir: PathBuf,
    /// Build with Cargo's dev profile, and not optimized.
    #[arg(long)]
    dev: bool,
    /// Leave out URLs, and with them TLS.
    #[arg(long)]
    no_urls: bool,
    /// More arguments for `cargo build`, such as `--offline`.
    #[arg(last = true)]
    cargo: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let to_prefix = way_up(&options.libdir)?;
    let (package, platform) = (workspace::root().join("crates").join(PACKAGE), Platform::host());
    let header = fs::read_to_string(package.join("include/tensor_loader.h"))?;
    let linked = workspace::scratch("install-c")?;
    let system_libraries = link::libraries(options, platform, &header, &linked)?;

    let (prefix, lib) = (&options.prefix, options.prefix.join(&options.libdir));
    let shared_folder = if platform.import_library().is_some() { Path::new("bin") } else { &options.libdir };
    let install =
        |name: &str, target: &Path| place(target, |target| fs::copy(linked.join(name), target).map(drop));
    let shared = prefix.join(shared_folder).join(platform.shared_library(VERSION));
    install(platform.linked_name(), &shared)?;
    for name in [platform.static_library()].into_iter().chain(platform.import_library()) {
        install(name, &lib.join(name))?;
    }
    #[cfg(unix)]
    for name in [platform.shared_library(abi(VERSION)), platform.linked_name().to_owned()] {
        place(&lib.join(name), |link| fs::os::unix::fs::symlink(platform.shared_library(VERSION), link))?;
    }
    place(&prefix.join("include/tensor_loader.h"), |target| fs::write(target, &header))?;

    let slashed = |path: &Path| path.to_string_lossy().replace('\\', "/");
    let values = [
        ("@VERSION@", VERSION.to_owned()),
        ("@ABI@", abi(VERSION).to_owned()),
        ("@POINTER_SIZE@", size_of::<usize>().to_string()),
        ("@TO_PREFIX@", to_prefix),
        ("@LIBDIR@", slashed(&options.libdir)),
        ("@SHARED@", slashed(&shared_folder.join(platform.shared_library(VERSION)))),
        ("@SONAME@", platform.soname(abi(VERSION))),
        ("@IMPORT@", platform.import_library().unwrap_or_default().to_owned()),
        ("@STATIC@", platform.static_library().to_owned()),
        ("@SYSTEM_LIBRARIES@", system_libraries.join(" ")),
        ("@SYSTEM_LIBRARY_LIST@", system_libraries.join(";")),
    ];
    for (folder, name) in [
        ("pkgconfig", "tensor_loader.pc"),
        ("cmake/tensor_loader", "tensor_loader-config.cmake"),
        ("cmake/tensor_loader", "tensor_loader-config-version.cmake"),
    ] {
        let template = fs::read_to_string(package.join(format!("package/{name}.in")))?;
        let text = values.iter().fold(template, |text, (key, value)| text.replace(key, value));
        place(&lib.join(folder).join(name), |target| fs::write(target, &text))?;
    }
    Ok(())
}

/// The part of a version within which programs need not be linked again, by Cargo's rule.
fn abi(version: &str) -> &str {
    let kept = if version.starts_with("0.") { 2 } else { 1 };
    version.match_indices('.').nth(kept - 1).map_or(version, |(end, _)| &version[..end])
}

/// The path from `libdir` back to the prefix.
fn way_up(libdir: &Path) -> Result<String> {
    let is_within = libdir.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(
        is_within && libdir != Path::new(""),
        "--libdir must be a folder within the prefix, such as lib64"
    );
    Ok(vec![".."; libdir.components().count()].join("/"))
}

/// Replaces by a rename, since writing into a library crashes the programs that have it loaded.
fn place(target: &Path, create: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let folder = target.parent().context("a target has no folder")?;
    let unfinished = folder.join(format!(".tensor_loader-{}", std::process::id()));
    fs::create_dir_all(folder)?;
    create(&unfinished)
        .and_then(|()| fs::rename(&unfinished, target))
        .inspect_err(|_| _ = fs::remove_file(&unfinished))?;
    println!("{}", target.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{abi, way_up};

    #[test]
    fn the_abi_changes_with_the_first_number_that_is_not_zero() {
        assert_eq!(["0.1.0", "0.12.3", "1.0.0", "10.2.3"].map(abi), ["0.1", "0.12", "1", "10"]);
    }

    #[test]
    fn the_libraries_stay_within_the_prefix() {
        assert_eq!(way_up("lib/x86_64-linux-gnu/".as_ref()).unwrap(), "../..");
        assert!(["", "/usr/lib", "../lib"].iter().all(|libdir| way_up(libdir.as_ref()).is_err()));
    }
}
