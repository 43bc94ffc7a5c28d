//! Links the compiled crate again, as `tensor_loader`.
//!
//! Cargo's own libraries cannot have the SONAME: a program that links to them in `target` would not find that file.
//! Linking from the rlib leaves them alone, and compiles nothing twice.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use fs_err as fs;
use serde_json::Value;

use super::platform::Platform;
use super::{Options, PACKAGE, VERSION, abi};
use crate::process::CommandExt;
use crate::workspace;

/// Writes both libraries into `folder`, and gives the arguments for the system's libraries that the static one needs.
pub(super) fn libraries(
    options: &Options,
    platform: Platform,
    header: &str,
    folder: &Path,
) -> Result<Vec<String>> {
    let (source, needs) = (folder.join("tensor_loader.rs"), folder.join("native-static-libs"));
    fs::write(&source, "extern crate tensor_loader_c;\n")?;
    let is_dll = platform.import_library().is_some();
    tool("RUSTC", "rustc")
        .current_dir(workspace::root())
        .args(build(options)?)
        .args(is_dll.then_some("--crate-type=cdylib"))
        .args(["--crate-type=staticlib", "--out-dir"])
        .args([folder, &source])
        .arg(format!("--print=native-static-libs={}", needs.display()))
        .args(if options.dev { &[][..] } else { &["-Copt-level=3", "-Cstrip=debuginfo"] })
        .run()?;
    let (functions, system_libraries) = (functions(header), system_libraries(&fs::read_to_string(needs)?));
    if !is_dll {
        let mut linker = shared_linker(&functions, platform, folder)?;
        linker.args((!options.dev).then_some("-Wl,-S")).arg(platform.static_library());
        linker.args(system_libraries.iter().flat_map(|library| library.split(' '))).run()?;
    }
    if cfg!(target_os = "linux") {
        hide_all_but(&functions, platform.static_library(), options, folder)?;
    }
    Ok(system_libraries)
}

/// Links a shared library that exports only `functions`. rustc would add the C functions of every dependency.
fn shared_linker(functions: &[&str], platform: Platform, folder: &Path) -> Result<Command> {
    let (mut linker, soname) = (tool("CC", "cc"), platform.soname(abi(VERSION)));
    linker.current_dir(folder).args(["-o", platform.linked_name()]);
    if platform == Platform::Apple {
        linker.args(["-dynamiclib", "-Wl,-dead_strip", "-install_name", &soname]);
        linker.args(functions.iter().map(|name| format!("-Wl,-u,_{name},-exported_symbol,_{name}")));
    } else {
        fs::write(folder.join("exports"), format!("{{ global: {}; local: *; }};\n", functions.join("; ")))?;
        linker.args(["-shared", &format!("-Wl,-soname,{soname},--version-script=exports")]);
        linker.arg("-Wl,--gc-sections,--as-needed,--no-undefined,-z,relro,-z,now,-z,noexecstack");
        linker.args(functions.iter().map(|name| format!("-Wl,-u,{name}")));
    }
    Ok(linker)
}

fn tool(variable: &str, default: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or_else(|| default.into()))
}

/// Builds the crate, and gives the arguments by which rustc finds it and all that it needs.
fn build(options: &Options) -> Result<BTreeSet<String>> {
    let messages = workspace::cargo()
        .args(["build", "--locked", "--message-format=json-render-diagnostics", "--package", PACKAGE])
        .args((!options.dev).then_some("--release"))
        .args(options.no_urls.then_some("--no-default-features"))
        .args(&options.cargo)
        .read()?;
    let mut arguments = BTreeSet::new();
    for line in messages.lines() {
        let message: Value = serde_json::from_str(line)?;
        let strings = |key: &str| message[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        arguments.extend(strings("linked_paths").map(|path| format!("-L{path}")));
        for rlib in strings("filenames").filter(|file| file.ends_with(".rlib")) {
            let folder = Path::new(rlib).parent().context("an rlib has no folder")?;
            arguments.insert(format!("-Ldependency={}", folder.display()));
            if message["target"]["name"] == "tensor_loader_c" {
                arguments.insert(format!("--extern=tensor_loader_c={rlib}"));
            }
        }
    }
    Ok(arguments)
}

/// The functions that the header declares.
fn functions(header: &str) -> Vec<&str> {
    let before_parentheses = header
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .filter_map(|line| line.split_once('('));
    before_parentheses
        .filter_map(|(start, _)| start.rsplit([' ', '*']).next())
        .filter(|name| name.starts_with("tl_"))
        .collect()
}

/// Makes the static library one object in which only `functions` are global. Otherwise its copies of Rust's runtime and
/// of `ring` clash with those in any other static library that was written in Rust.
fn hide_all_but(functions: &[&str], library: &str, options: &Options, folder: &Path) -> Result<()> {
    let object = "tensor_loader.o";
    // Of groups with the same name, a later link would keep one, whose local symbols the other cannot reach.
    // `--gc-sections` would turn the weak references that it drops into strong ones, which an older libc lacks.
    tool("LD", "ld")
        .current_dir(folder)
        .args(["--relocatable", "--force-group-allocation", "-o", object])
        .args((!options.dev).then_some("--strip-debug"))
        .args(functions.iter().map(|name| format!("--require-defined={name}")))
        .arg(library)
        .run()?;
    // The standard library carries bitcode, which the plugins of binutils may be too old to read.
    tool("OBJCOPY", "objcopy")
        .current_dir(folder)
        .args(["--remove-section=.llvmbc", "--remove-section=.llvmcmd"])
        .args(functions.iter().map(|name| format!("--keep-global-symbol={name}")))
        .arg(object)
        .run()?;
    fs::remove_file(folder.join(library))?;
    tool("AR", "ar").current_dir(folder).args(["crsD", library, object]).run()
}

/// Leaves out those that a C compiler adds by itself, since `cc -static` has no `gcc_s`.
fn system_libraries(printed: &str) -> Vec<String> {
    let (mut words, mut libraries) = (printed.split_whitespace(), Vec::new());
    while let Some(word) = words.next() {
        match word {
            "-lgcc_s" | "-lc" | "-lSystem" => {}
            // CMake must get the two as one item.
            "-framework" => libraries.extend(words.next().map(|name| format!("-framework {name}"))),
            _ => libraries.push(word.to_owned()),
        }
    }
    libraries
}

#[cfg(test)]
mod tests {
    use super::{functions, system_libraries};

    #[test]
    fn comments_and_callbacks_are_no_functions() {
        let header = "// See tl_fail(a).\nconst char *tl_version(void);\n  enum tl_status (*read)(void *context);\n\
                      enum tl_status tl_stream(bool (*callback)(void),\n";
        assert_eq!(functions(header), ["tl_version", "tl_stream"]);
    }

    #[test]
    fn a_framework_stays_with_its_name() {
        assert_eq!(system_libraries("-framework Security -lgcc_s -lm -lc\n"), ["-framework Security", "-lm"]);
    }
}
