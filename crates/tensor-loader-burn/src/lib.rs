#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod adapter;
mod error;
mod store;
mod tensor;

pub use crate::error::Error;
pub use crate::store::WeightsStore;
