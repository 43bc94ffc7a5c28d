#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod backend;
mod quantized;
mod tensor;
mod upload;

pub use crate::backend::var_builder;
pub use crate::quantized::to_qtensor;
pub use crate::tensor::{load, to_candle};
