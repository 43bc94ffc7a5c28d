use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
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
