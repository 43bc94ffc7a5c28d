//! PyTorch's containers, and the calls in their pickles that rebuild tensors.

pub(super) mod checkpoint;
pub(super) mod distributed;
pub(super) mod export;
pub(super) mod legacy;
pub(super) mod oldest;
mod quantized;
pub(super) mod rebuild;
mod script;
mod sparse;
pub(crate) mod storage;
