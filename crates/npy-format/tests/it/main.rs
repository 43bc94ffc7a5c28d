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
