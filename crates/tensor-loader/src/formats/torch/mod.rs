//! PyTorch's containers, and the calls in their pickles that rebuild tensors.

pub(super) mod checkpoint;
pub(super) mod distributed;
pub(super) mod export;
mod hook;
pub(super) mod legacy;
mod module;
pub(super) mod oldest;
mod quantized;
mod quantized_module;
pub(super) mod rank_files;
mod rebuild;
mod script;
mod sparse;
pub(crate) mod storage;
mod stream;
mod tree;
mod versions;

pub(super) use self::hook::PyTorch;
