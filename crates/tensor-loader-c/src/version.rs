//! The version of the library that was loaded.

use std::ffi::c_char;

/// The library's version, such as "0.1.0". Always valid.
#[unsafe(no_mangle)]
pub extern "C" fn tl_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The same as one number, to compare with TL_VERSION_NUMBER.
#[unsafe(no_mangle)]
pub extern "C" fn tl_version_number() -> u32 {
    [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH")]
        .iter()
        .fold(0, |number, part| number * 1000 + part.parse().unwrap_or(0))
}
