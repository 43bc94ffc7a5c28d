#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cursor;
mod decode;
mod error;
mod header;
mod parse;
mod place;
mod split;
mod tensor_type;
mod value;
mod writer;

pub use cursor::ByteOrder;
pub use decode::Decoder;
pub use error::{Error, ErrorKind, Result};
pub use header::{Header, MAGIC, TensorInfo};
pub use split::{PartName, Split};
pub use tensor_type::TensorType;
pub use value::{Array, Bookmark, Items, Text, Value, ValueType};
pub use writer::{Layout, Writer};
