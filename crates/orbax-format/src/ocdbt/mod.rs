//! TensorStore's OCDBT: a B+tree from keys to values, in files that never change.
//!
//! Nothing here opens a file. [`root`] and [`NodeRef::parse`] say which bytes to bring next, so the caller can fetch a
//! whole level at once. Paths are as the files spell them: refuse one that leads outside the folder.

mod body;
mod node;

use self::body::Body;
pub use self::node::{Entry, Location, Node, NodeRef, Value};
use crate::Result;
use crate::error::bail;

/// The file that a database starts from.
pub const MANIFEST_FILE: &str = "manifest.ocdbt";

const MANIFEST_MAGIC: [u8; 4] = [0x0c, 0xdb, 0x3a, 0x2a];

/// The root of the latest version, from the bytes of [`MANIFEST_FILE`]. `None` if the database is empty.
///
/// Compression and shared prefixes let few bytes stand for many, so the memory that is used is taken off `budget`.
///
/// # Errors
///
/// If the manifest is damaged, is of the numbered kind, or exceeds the budget.
pub fn root(manifest: &[u8], budget: &mut usize) -> Result<Option<NodeRef>> {
    let bytes = body::unframed(manifest, MANIFEST_MAGIC, "the manifest", budget)?;
    let mut body = Body::new(&bytes, budget);
    let _id = body.take(16)?;
    if body.number()? != 0 {
        bail!(Unsupported, "the database has numbered manifests, which Orbax does not write");
    }
    let _settings = (body.number()?, body.number()?, body.take(1)?);
    if body.number()? == body::ZSTD {
        let _level = body.take(4)?;
    }
    let files = body.files("")?;
    let count = body.count()?;
    let _generations = body.numbers(count)?;
    let Some(&height) = body.take(count as u64)?.last() else { return Ok(None) };
    let last = node::locations(&mut body, &files, count)?.pop();
    // An empty tree has all ones for its place.
    let root = last.filter(|(location, _)| location.offset != u64::MAX && location.len != 0);
    Ok(root.map(|(location, base_len)| NodeRef::new(location, base_len, height, Vec::new())))
}
