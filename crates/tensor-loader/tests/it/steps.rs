//! Steps edit tensors, ties, quantization and settings together.
