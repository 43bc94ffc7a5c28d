"""Holds GGUF models to llama.cpp, its converter, and transformers."""
