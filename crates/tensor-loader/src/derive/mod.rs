//! Makes one catalog from another: a module for each step.

pub(crate) mod architecture;
mod cast;
pub(crate) mod config;
mod declared;
mod dequantize;
mod edit;
pub(crate) mod filter;
mod holder;
pub(crate) mod layout;
mod loose;
pub(crate) mod merge;
pub(crate) mod noted_ties;
#[cfg(feature = "quantize")]
pub(crate) mod quantize;
mod rename;
mod setting;
mod state_dict;
mod subtree;
mod suggest;
pub(crate) mod true_shapes;
pub(crate) mod types;

pub(crate) use self::cast::cast;
pub(crate) use self::declared::declared_dtype;
pub use self::dequantize::QuantizedLayer;
pub(crate) use self::dequantize::{dequantized, marked_if_quantized, quantized_layers};
pub(crate) use self::loose::{from_tensors, with_tensors};
pub(crate) use self::rename::renamed;
pub(crate) use self::state_dict::state_dict;
pub(crate) use self::subtree::subtree;
pub(crate) use self::suggest::{miss, nothing_under};
