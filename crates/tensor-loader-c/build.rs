//! rustc exports the C functions of every dependency, and `object_store` turns on those of `crc-fast`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if matches!(std::env::var("CARGO_CFG_TARGET_OS").as_deref(), Ok("linux" | "android")) {
        println!("cargo::rustc-link-arg=-Wl,--exclude-libs,ALL");
    }
}
