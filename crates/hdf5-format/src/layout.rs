//! Where a dataset's items lie.

use std::ops::Range;

use crate::Result;
use crate::cursor::Cursor;
use crate::error::bail;
use crate::reader::Reader;

/// Where a dataset's items lie.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// In these bytes of the file, in row-major order. That may be within the dataset's header.
    Contiguous(Range<u64>),
    /// Nowhere: each is the fill value.
    Unwritten,
    /// In [chunks](crate::Dataset::chunks).
    Chunked(Chunking),
}

/// The regular grid that a dataset is cut by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunking {
    /// The shape of each chunk. Those at the edges are stored whole.
    pub shape: Vec<u64>,
    /// Bytes of a chunk, once it is decoded.
    pub len: u64,
    pub(crate) index: Index,
    pub(crate) address: u64,
    pub(crate) filters_edges: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Index {
    OldTree,
    /// With its size and its mask, if it is filtered.
    Single(Option<(u64, u32)>),
    Implicit,
    FixedArray,
    ExtensibleArray,
    Tree,
}

impl Layout {
    /// For a dataset of this rank, whose items take `item_len` bytes each and `len` together.
    pub(crate) fn parse(
        reader: &Reader<'_>,
        fields: &mut Cursor<'_>,
        rank: usize,
        item_len: u64,
        len: u64,
    ) -> Result<Self> {
        let (version, second) = (fields.byte()?, fields.byte()?);
        let (address, held) = match (version, second) {
            (1 | 2, axes) => {
                let class = fields.byte()?;
                let address = if fields.skip(5).map(|_| class)? == 0 { None } else { fields.address()? };
                let lens = fields.numbers(axes.into(), 4)?;
                match class {
                    0 => compact(fields, 4)?,
                    1 => (address, len),
                    _ => return chunked(fields, lens, (rank, item_len), Index::OldTree, address, true),
                }
            }
            (3..=5, 0) => compact(fields, 2)?,
            (3..=5, 1) => (fields.address()?, fields.length()?),
            (3, 2) => {
                let (axes, address) = (fields.number(1)?, fields.address()?);
                let lens = fields.numbers(axes, 4)?;
                return chunked(fields, lens, (rank, item_len), Index::OldTree, address, true);
            }
            (4 | 5, 2) => {
                let (flags, axes, width) = (fields.byte()?, fields.number(1)?, fields.number(1)?);
                let (lens, index, address) =
                    (fields.numbers(axes, width)?, index(fields, flags)?, fields.address()?);
                return chunked(fields, lens, (rank, item_len), index, address, flags & 1 == 0);
            }
            (4 | 5, 3) => bail!(Unsupported, "it is a virtual dataset, whose data lies in others"),
            _ => bail!(Unsupported, "its layout has the unknown version {version} or class {second}"),
        };
        let Some(address) = address else { return Ok(Self::Unwritten) };
        if held < len {
            return Err(fields.malformed(format_args!("gives {held} bytes to a shape that needs {len}")));
        }
        reader.claim("a dataset", address, len).map(Self::Contiguous)
    }
}

fn compact(fields: &mut Cursor<'_>, width: u64) -> Result<(Option<u64>, u64)> {
    let len = fields.number(width)?;
    Ok((Some(fields.part(len)?.offset()), len))
}

/// The parameters that follow are repeated in the index itself.
fn index(fields: &mut Cursor<'_>, flags: u8) -> Result<Index> {
    let (index, parameters) = match fields.byte()? {
        1 if flags & 2 != 0 => (Index::Single(Some((fields.length()?, fields.number(4)? as u32))), 0),
        1 => (Index::Single(None), 0),
        2 => (Index::Implicit, 0),
        3 => (Index::FixedArray, 1),
        4 => (Index::ExtensibleArray, 5),
        5 => (Index::Tree, 6),
        other => bail!(Unsupported, "its chunks have an index of the unknown kind {other}"),
    };
    fields.skip(parameters).map(|_| index)
}

/// The last of `lens` is the size of an item.
fn chunked(
    place: &Cursor<'_>,
    mut lens: Vec<u64>,
    (rank, item_len): (usize, u64),
    index: Index,
    address: Option<u64>,
    filters_edges: bool,
) -> Result<Layout> {
    let len = lens.iter().try_fold(1u64, |len, &axis| len.checked_mul(axis));
    let Some(len) = len.filter(|&len| len > 0 && lens.pop() == Some(item_len) && lens.len() == rank) else {
        return Err(place.malformed("has chunks that do not fit the dataset's shape and type"));
    };
    let chunking = |address| Layout::Chunked(Chunking { shape: lens, len, index, address, filters_edges });
    Ok(address.map_or(Layout::Unwritten, chunking))
}
