//! The `tensor-loader` command.

fn main() {}
