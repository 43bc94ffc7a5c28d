"""Makes the table of the crate `model-layouts` by building each model of transformers and watching it."""
