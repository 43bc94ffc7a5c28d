"""Holds the examples of the candle and burn crates to PyTorch, on real models."""
