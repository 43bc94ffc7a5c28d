#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod awq;
mod dequantize;
mod detect;
mod dtype;
mod encode;
mod error;
mod input;
mod kernels;
mod mode;
mod model;
mod outline;
mod parse;
mod plan;
mod quantization;
mod requantize;
mod variable;
mod writer;

pub use awq::{Awq, AwqLayout, AwqWeight};
pub use detect::is_model;
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use mode::Mode;
pub use model::{Alias, Model};
pub use outline::Outline;
pub use quantization::Quantization;
pub use variable::Variable;
pub use writer::Writer;
