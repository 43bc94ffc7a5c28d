//! Tests of the public API.

mod arrays;
#[cfg(feature = "write")]
mod creating;
#[cfg(feature = "write")]
mod files;
mod fixtures;
mod headers;
#[cfg(all(feature = "npz", feature = "write"))]
mod npz;
mod support;
mod types;

/// A temporary folder. It lies in Cargo's, since WASI has none of the system.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}
