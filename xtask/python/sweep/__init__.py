"""Builds every architecture of transformers in small, and holds us to transformers and PEFT on each."""
