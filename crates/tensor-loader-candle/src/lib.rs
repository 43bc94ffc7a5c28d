#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod backend;
mod tensor;

pub use crate::backend::var_builder;
pub use crate::tensor::to_candle;
