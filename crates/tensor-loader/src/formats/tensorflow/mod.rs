//! TensorFlow's checkpoints, SavedModels and frozen graphs, and TFLite models.

pub(super) mod checkpoint;
pub(super) mod graph;
pub(super) mod lite;
pub(super) mod saved_model;
mod tensors;
