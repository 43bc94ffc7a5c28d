//! Tests of the public API.

mod arrays;
mod creating;
mod files;
mod fixtures;
mod headers;
#[cfg(feature = "npz")]
mod npz;
mod support;
mod types;
