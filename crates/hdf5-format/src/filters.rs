//! Undoes what chunks went through on their way into the file.

use std::borrow::Cow;
use std::fmt;

use flate2::{Decompress, FlushDecompress, Status};

use crate::checksum::fletcher32;
use crate::cursor::Cursor;
use crate::error::bail;
use crate::source::zeroed;
use crate::{Result, lzf};

/// One step of a [`Pipeline`]. Prints as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// A zlib stream, which h5py calls `gzip`.
    Deflate,
    /// The first bytes of all items of this size, then their second bytes, and so on.
    Shuffle(u32),
    /// Appends a checksum.
    Fletcher32,
    /// h5py's `lzf`.
    Lzf,
    /// One that cannot be undone here, by its registered number.
    Other(u16),
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Deflate => "deflate",
            Self::Shuffle(_) => "shuffle",
            Self::Fletcher32 => "Fletcher-32",
            Self::Lzf => "LZF",
            Self::Other(4) => "szip",
            Self::Other(5) => "n-bit",
            Self::Other(6) => "scale-offset",
            Self::Other(307) => "bzip2",
            Self::Other(32001) => "Blosc",
            Self::Other(32004) => "LZ4",
            Self::Other(32015) => "Zstandard",
            Self::Other(number) => return write!(f, "number {number}"),
        })
    }
}

/// The filters of a dataset, in the order in which they were applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pipeline(Vec<Filter>);

impl Pipeline {
    pub(crate) fn parse(mut fields: Cursor<'_>) -> Result<Self> {
        let (version, count) = (fields.byte()?, fields.byte()?);
        if !matches!(version, 1 | 2) || count > 32 {
            return Err(fields.malformed(format_args!("has {count} filters of version {version}")));
        }
        let is_old = version == 1;
        fields.skip(if is_old { 6 } else { 0 })?;
        let filter = |_| {
            let number = fields.number(2)? as u16;
            let name_len = if is_old || number >= 256 { fields.number(2)? } else { 0 };
            let parameters = fields.skip(2)?.number(2)?;
            let mut parameters = fields.skip(name_len)?.padded(4 * parameters, if is_old { 8 } else { 1 })?;
            Ok(match number {
                1 => Filter::Deflate,
                2 => Filter::Shuffle(parameters.number(4)? as u32),
                3 => Filter::Fletcher32,
                32000 => Filter::Lzf,
                _ => Filter::Other(number),
            })
        };
        (0..count).map(filter).collect::<Result<_>>().map(Self)
    }

    /// The filters that a chunk with this [mask](crate::Chunk::mask) went through.
    pub fn filters(&self, mask: u32) -> impl DoubleEndedIterator<Item = Filter> {
        self.0.iter().enumerate().filter(move |(bit, _)| mask >> bit & 1 == 0).map(|(_, filter)| *filter)
    }

    /// Decodes a chunk into `out`, which has the [length](crate::Chunking::len) of one.
    ///
    /// # Errors
    ///
    /// If it is damaged or holds another number of bytes, or if a filter is not supported.
    pub fn decode(&self, mask: u32, stored: &[u8], out: &mut [u8]) -> Result<()> {
        let (mut bytes, mut steps) = (Cow::Borrowed(stored), self.filters(mask).rev().peekable());
        while let Some(filter) = steps.next() {
            if filter == Filter::Fletcher32 {
                let len = checked_len(&bytes)?;
                match &mut bytes {
                    Cow::Borrowed(bytes) => *bytes = &bytes[..len],
                    Cow::Owned(bytes) => bytes.truncate(len),
                }
            } else if steps.peek().is_none() {
                return require_len(undo(filter, &bytes, out)?, out.len());
            } else {
                // An earlier filter may have added a checksum, or have failed to compress.
                let mut next = zeroed((out.len() + out.len() / 16 + 256) as u64)?;
                let len = undo(filter, &bytes, &mut next)?;
                next.truncate(len);
                bytes = Cow::Owned(next);
            }
        }
        require_len(bytes.len(), out.len()).map(|()| out.copy_from_slice(&bytes))
    }
}

fn require_len(found: usize, needed: usize) -> Result<()> {
    if found != needed {
        bail!(Malformed, "a chunk is damaged: it holds {found} bytes, and its shape needs {needed}");
    }
    Ok(())
}

/// The length without the checksum.
fn checked_len(bytes: &[u8]) -> Result<usize> {
    let matches = |&(data, &[a, b, c, d]): &(&[u8], &[u8; 4])| {
        // HDF5 before 1.6.3 swapped the bytes of each half.
        [[a, b, c, d], [b, a, d, c]].contains(&fletcher32(data).to_le_bytes())
    };
    let Some((data, _)) = bytes.split_last_chunk().filter(matches) else {
        bail!(Malformed, "a chunk is damaged: its Fletcher-32 checksum does not match");
    };
    Ok(data.len())
}

/// Gives how many bytes it wrote.
fn undo(filter: Filter, bytes: &[u8], out: &mut [u8]) -> Result<usize> {
    let len = match filter {
        Filter::Deflate => {
            let mut stream = Decompress::new(true);
            let status = stream.decompress(bytes, out, FlushDecompress::Finish);
            matches!(status, Ok(Status::StreamEnd)).then(|| stream.total_out() as usize)
        }
        Filter::Shuffle(width) => out.get_mut(..bytes.len()).map(|out| unshuffle(bytes, width as usize, out)),
        Filter::Lzf => lzf::decompress(bytes, out),
        _ => bail!(Unsupported, "its chunks went through the filter {filter}, which is not supported"),
    };
    let Some(len) = len else {
        bail!(Malformed, "a chunk is damaged: {filter} finds it corrupt, or longer than its shape")
    };
    Ok(len)
}

fn unshuffle(bytes: &[u8], width: usize, out: &mut [u8]) -> usize {
    let count = bytes.len().checked_div(width).unwrap_or(0);
    let (planes, rest) = bytes.split_at(count * width);
    out[planes.len()..].copy_from_slice(rest);
    match width {
        _ if count == 0 => {}
        2 => interleave::<2>(planes, out),
        4 => interleave::<4>(planes, out),
        8 => interleave::<8>(planes, out),
        _ => {
            for (position, plane) in planes.chunks_exact(count).enumerate() {
                out[position..].iter_mut().step_by(width).zip(plane).for_each(|(out, byte)| *out = *byte);
            }
        }
    }
    bytes.len()
}

/// With a constant width the loop vectorizes.
fn interleave<const WIDTH: usize>(planes: &[u8], out: &mut [u8]) {
    let count = planes.len() / WIDTH;
    let planes: [_; WIDTH] = std::array::from_fn(|position| &planes[position * count..][..count]);
    for (index, item) in (0..count).zip(out[..count * WIDTH].chunks_exact_mut(WIDTH)) {
        item.copy_from_slice(&std::array::from_fn::<_, WIDTH, _>(|position| planes[position][index]));
    }
}
