use std::path::Path;
use std::{env, fs};

const VERSION_MACROS: &str = concat!(
    "\n\n// The version of this header. tl_version gives that of the library.",
    concat!("\n#define TL_VERSION_MAJOR ", env!("CARGO_PKG_VERSION_MAJOR")),
    concat!("\n#define TL_VERSION_MINOR ", env!("CARGO_PKG_VERSION_MINOR")),
    concat!("\n#define TL_VERSION_PATCH ", env!("CARGO_PKG_VERSION_PATCH")),
    concat!("\n#define TL_VERSION_STRING \"", env!("CARGO_PKG_VERSION"), "\""),
    "\n#define TL_VERSION_NUMBER (TL_VERSION_MAJOR * 1000000 + TL_VERSION_MINOR * 1000 + TL_VERSION_PATCH)",
);

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    config.after_includes.get_or_insert_default().push_str(VERSION_MACROS);
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs")).generate();
    let mut generated = Vec::new();
    bindings.unwrap().write(&mut generated);
    let header = root.join("include/tensor_loader.h");
    if env::var_os("UPDATE_SNAPSHOT").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    let is_current =
        fs::read_to_string(header).unwrap().lines().eq(str::from_utf8(&generated).unwrap().lines());
    assert!(is_current, "run `UPDATE_SNAPSHOT=1 cargo test -p tensor-loader-c`");
}
