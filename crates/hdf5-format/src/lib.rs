#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod attribute;
mod checksum;
mod chunks;
mod cursor;
mod dataset;
mod datatype;
mod error;
mod file;
mod filters;
mod group;
mod header;
mod layout;
mod lzf;
mod object;
mod reader;
mod rounds;
mod source;
mod structures;
mod superblock;
mod values;
mod walk;

pub use attribute::Attribute;
pub use chunks::Chunk;
pub use dataset::Dataset;
pub use datatype::{Datatype, Element, Field, Float};
pub use error::{Error, ErrorKind, Result};
pub use file::File;
pub use filters::{Filter, Pipeline};
pub use layout::{Chunking, Layout};
pub use object::{Contents, Object};
pub use source::{Budget, Source};
pub use superblock::{SIGNATURE, find_signature};
pub use values::Values;
pub use walk::{Target, Walk};
