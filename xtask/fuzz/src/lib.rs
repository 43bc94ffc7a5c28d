//! What the targets for the facade are made of.

mod generate;
mod read;

pub use generate::generate;
pub use read::open_and_read;
