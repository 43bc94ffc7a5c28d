"""Holds what we quantize to llm-compressor, transformers and llama.cpp."""
