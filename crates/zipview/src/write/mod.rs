//! Writing a zip. The `zip` crate's writer cannot take a stream that was deflated in parallel.

mod deflate;
mod directory;
mod headers;
mod huffman;
mod options;
mod strategy;
mod threads;
mod writer;

pub use options::EntryOptions;
pub use writer::Writer;
