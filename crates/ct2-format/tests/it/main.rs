//! Tests of the public API.

mod awq;
mod damage;
mod dequantize;
mod read;
mod requantize;
mod support;
mod write;
