//! Tests of the public API.

mod damage;
mod decode;
mod read;
mod support;
mod write;
