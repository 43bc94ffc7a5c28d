//! Windows with the ABI of MSVC, under Wine. Programs are linked against Wine's own DLLs, so no SDK is needed.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use fs_err as fs;

use super::packages::{C, COMMAND, packages};
use super::same_bytes;
use super::toolchain::{Toolchain, require};
use crate::process::CommandExt;

pub(super) const TARGET: &str = "x86_64-pc-windows-msvc";
const WINE: &str = "/usr/lib/wine/wine64";
const SERVER: &str = "/usr/lib/wine/wineserver64";
const DLLS: &str = "/usr/lib/x86_64-linux-gnu/wine/x86_64-windows";

/// The import libraries that Rust asks for, each with the DLL that stands behind it.
const IMPORTS: &[(&str, &str)] = &[
    ("advapi32", "advapi32"),
    ("bcrypt", "bcrypt"),
    ("dbghelp", "dbghelp"),
    ("kernel32", "kernel32"),
    ("msvcrt", "ucrtbase"),
    ("ntdll", "ntdll"),
    ("user32", "user32"),
    ("userenv", "userenv"),
    ("ws2_32", "ws2_32"),
];

pub(super) fn test(toolchain: &Toolchain) -> Result<()> {
    require(&[("wine", "wine"), ("wine64", WINE)])?;
    let (libraries, prefix) =
        (toolchain.folder.join("windows/libraries"), toolchain.folder.join("windows/prefix"));
    if !libraries.join("bcryptprimitives.dll").exists() {
        make_libraries(toolchain, &libraries)?;
    }
    fs::create_dir_all(&prefix)?;
    let in_wine = |mut command: Command| {
        command.env("WINEPREFIX", &prefix).env("WINEPATH", format!("Z:{}", libraries.display()));
        command.env("WINEDEBUG", "-all").env("WINEDLLOVERRIDES", "mscoree=;mshtml=").env("LC_ALL", "C.UTF-8");
        command
    };
    let flags =
        format!("-L\x1f{0}\x1f-Clink-arg={0}/start.obj\x1f-Clink-arg=/ignore:4099", libraries.display());
    let cargo = |action| {
        let mut cargo =
            in_wine(toolchain.cargo(action, TARGET, &[("LINKER", "rust-lld"), ("RUNNER", WINE)])?);
        // URLs need `ring`, which needs a C compiler for Windows.
        cargo
            .env("CARGO_ENCODED_RUSTFLAGS", &flags)
            .args(packages(&[COMMAND, C]))
            .arg("--no-default-features");

        anyhow::Ok(cargo)
    };
    cargo("build")?.args(["--lib", "--bins", "--tests"]).run()?;

    // A server that stays makes each start of a program several times as fast. It fails if there is one already.
    in_wine(Command::new(SERVER)).arg("--persistent=60").status()?;
    in_wine(Command::new(WINE)).arg("wineboot").status()?;
    let tested = cargo("test")?.args(["--tests", "--no-fail-fast"]).run().and_then(|()| {
        same_bytes::compare(|| {
            let mut command = in_wine(Command::new(WINE));
            command.arg(toolchain.built(TARGET, "tensor-loader.exe"));
            command
        })
    });
    in_wine(Command::new(SERVER)).arg("--kill").status()?;
    tested
}

fn make_libraries(toolchain: &Toolchain, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let link = |arguments: &[&str]| {
        toolchain.tool("rust-lld")?.current_dir(folder).args(["-flavor", "link"]).args(arguments).run()
    };
    for (library, dll) in IMPORTS {
        let exports =
            toolchain.tool("llvm-readobj")?.arg("--coff-exports").arg(format!("{DLLS}/{dll}.dll")).read()?;
        let names = exports.lines().filter_map(|line| line.trim().strip_prefix("Name: "));
        // ntdll also has a part of the C library, which must come from ucrtbase.
        let prefixes: &[&str] = if *dll == "ntdll" { &["Nt", "Rtl", "__chkstk"] } else { &[""] };
        let names = names.filter(|name| {
            !name.starts_with(['?', '$']) && prefixes.iter().any(|prefix| name.starts_with(prefix))
        });
        fs::write(
            folder.join("exports.def"),
            format!("LIBRARY {dll}.dll\nEXPORTS\n{}\n", Vec::from_iter(names).join("\n")),
        )?;
        link(&["/lib", "/machine:x64", "/def:exports.def", &format!("/out:{library}.lib")])?;
    }
    link(&["/lib", "/llvmlibempty", "/out:legacy_stdio_definitions.lib"])?;
    for name in ["start", "random"] {
        toolchain.compile_object(
            &format!("windows/{name}.rs"),
            TARGET,
            &folder.join(format!("{name}.obj")),
        )?;
    }
    link(&[
        "/dll",
        "/noentry",
        "/export:ProcessPrng",
        "random.obj",
        "advapi32.lib",
        "/out:bcryptprimitives.dll",
    ])
}
