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
#[cfg(feature = "write")]
mod save;
mod shape;
mod values;

pub use crate::array::{Array, write};
pub use crate::dtype::{DType, Field, Kind, Record, TypeStr};
pub use crate::element::Element;
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::file::load;
pub use crate::header::{Header, MAGIC, Order};
#[cfg(all(feature = "npz", feature = "write"))]
pub use crate::npz::NpzWriter;
#[cfg(feature = "npz")]
pub use crate::npz::{Member, Npz, npz_keys};
#[cfg(feature = "write")]
pub use crate::save::{append, save};
