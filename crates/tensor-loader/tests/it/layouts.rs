//! Models in the layouts of the Hub and of transformers.
