//! Tests of the public API.

mod arrays;
mod files;
mod fixtures;
mod headers;
#[cfg(feature = "npz")]
mod npz;
mod support;
mod types;
