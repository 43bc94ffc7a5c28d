#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod decoder;
mod error;
mod field;
mod input;
mod reader;
mod repeated;

pub use error::{Error, ErrorKind, Result};
pub use field::{Field, Value, leading_fields, varint};
pub use input::{FileInput, Input};
pub use reader::Reader;
pub use repeated::{Encoded, Repeated, Wire};
