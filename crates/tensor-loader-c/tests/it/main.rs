//! The functions, called as C would call them. `.ci/c-examples` builds and runs the programs in C and C++.

#![allow(unsafe_code)]
#![allow(clippy::undocumented_unsafe_blocks, reason = "every pointer is null or from a live value")]

mod calls;
#[cfg(target_os = "linux")]
mod direct_io;
mod header;
mod layers;
mod places;
mod saving;
mod scratch;
mod sources;
mod steps;
mod streams;
mod support;
mod types;
mod views;
