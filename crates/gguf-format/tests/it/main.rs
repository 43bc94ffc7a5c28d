//! Tests of the public API.

mod damage;
#[cfg(feature = "decode")]
mod decode;
#[cfg(all(feature = "decode", feature = "encode"))]
mod encode;
#[cfg(feature = "encode")]
mod importance;
mod read;
mod support;
mod write;
