//! The flag `--layout`.
