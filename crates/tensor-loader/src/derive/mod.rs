//! Makes one catalog from another.

mod dequantize;
mod holder;
pub(crate) mod layout;
mod merge;
mod state_dict;
mod subtree;
mod suggest;

pub(crate) use self::dequantize::Model;
pub use self::dequantize::QuantizedLayer;
pub(crate) use self::merge::Draft;
pub(crate) use self::state_dict::state_dict;
pub(crate) use self::subtree::subtree;
pub(crate) use self::suggest::{miss, nothing_under};
