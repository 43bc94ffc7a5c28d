#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

pub mod checkpoint;
mod data_type;
mod effects;
pub mod graph;
pub mod lite;
mod shape;

pub use data_type::DataType;
pub use effects::has_outside_effects;
pub use protoview::{Encoded, Error, ErrorKind, FileInput, Input, Result};
