//! Arrays of zarr 2 and 3, as TensorStore writes them: a header, and a value for each chunk of a regular grid.

mod compression;
mod fields;
mod fill;
mod header;
mod parse;
mod shard;
mod v2;
mod v3;

pub use self::compression::Compression;
pub use self::header::{Header, V2_HEADER, V3_HEADER, positions};
pub use self::shard::Sharding;
