#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod checksum;
mod element;
mod error;
pub mod flax;
mod json;
pub mod metadata;
pub mod ocdbt;
mod scalar;
pub mod zarr;

pub use element::ElementType;
pub use error::{Error, ErrorKind, Result};
pub use scalar::Scalar;
