#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cursor;
#[cfg(feature = "decode")]
#[clippy::msrv = "1.89"]
mod decode;
#[cfg(feature = "encode")]
#[clippy::msrv = "1.89"]
mod encode;
mod error;
mod header;
#[cfg(feature = "encode")]
#[clippy::msrv = "1.89"]
mod importance;
#[cfg(any(feature = "decode", feature = "encode"))]
#[clippy::msrv = "1.89"]
mod iq4;
mod parse;
mod place;
mod split;
mod tensor_type;
mod value;
mod writer;

pub use cursor::ByteOrder;
#[cfg(feature = "decode")]
pub use decode::Decoder;
#[cfg(feature = "encode")]
pub use encode::Encoder;
pub use error::{Error, ErrorKind, Result};
pub use header::{Header, MAGIC, TensorInfo};
#[cfg(feature = "encode")]
pub use importance::ImportanceMatrix;
pub use split::{PartName, Split};
pub use tensor_type::TensorType;
pub use value::{Array, Bookmark, Items, Text, Value, ValueType};
pub use writer::{Layout, Writer};
