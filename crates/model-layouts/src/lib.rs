//! How each architecture of transformers names, stacks and ties its tensors.

#![forbid(unsafe_code)]
