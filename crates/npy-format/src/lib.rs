#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod array;
mod dtype;
mod element;
mod error;
mod file;
mod header;
mod literal;
#[cfg(feature = "npz")]
mod npz;
mod shape;
mod values;

pub use crate::array::{Array, write};
pub use crate::dtype::{DType, Field, Kind, Record, TypeStr};
pub use crate::element::Element;
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::file::{append, load, save};
pub use crate::header::{Header, MAGIC, Order};
#[cfg(feature = "npz")]
pub use crate::npz::{Member, Npz, NpzWriter, npz_keys};
