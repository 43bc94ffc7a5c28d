//! Statistics of tensors, and the differences between models.
