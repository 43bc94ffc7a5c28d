//! What manifests and nodes share: their frame, varints, and lists that are stored by column.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use crate::error::bail;
use crate::zarr::Compression;
use crate::{Error, Result, checksum};

pub(super) const ZSTD: u64 = 1;
/// About what an entry of a list takes in memory, beside its text.
const BYTES_PER_ENTRY: usize = 128;

fn spend(budget: &mut usize, bytes: usize) -> Result<()> {
    let Some(left) = budget.checked_sub(bytes) else {
        bail!(Limit, "the keys of the database take too much memory")
    };
    *budget = left;
    Ok(())
}

/// Checks the frame, and gives what it holds.
pub(super) fn unframed<'f>(
    frame: &'f [u8],
    magic: [u8; 4],
    what: &str,
    budget: &mut usize,
) -> Result<Cow<'f, [u8]>> {
    let Some((len, _)) = frame.strip_prefix(&magic).and_then(<[u8]>::split_first_chunk) else {
        bail!(Malformed, "{what} is damaged: it does not start with its signature and its length");
    };
    let len = u64::from_le_bytes(*len);
    if len != frame.len() as u64 {
        bail!(Malformed, "{what} is truncated or damaged: it has {} bytes, and states {len}", frame.len());
    }
    spend(budget, frame.len())?;
    let mut header = Body::new(checksum::checked(frame, what)?, budget);
    header.take(12)?;
    let (version, compression, rest) = (header.number()?, header.number()?, header.rest);
    match (version, compression) {
        (0, 0) => Ok(Cow::Borrowed(rest)),
        (0, ZSTD) => {
            let (mut body, most) = (Vec::new(), (*budget as u64).saturating_add(1));
            let read = Compression::Zstd.reader(rest).take(most).read_to_end(&mut body);
            read.map_err(|cause| Error::malformed(format_args!("{what} is damaged: {cause}")))?;
            spend(budget, body.len()).map(|()| Cow::Owned(body))
        }
        _ => bail!(
            Unsupported,
            "{what} has version {version} and compression {compression}, which are unknown"
        ),
    }
}

/// A data file's path, whose first `base_len` bytes go before each path in the nodes that it holds.
pub(super) struct DataFile {
    pub(super) path: Arc<str>,
    pub(super) base_len: usize,
}

pub(super) struct Body<'b, 'm> {
    rest: &'b [u8],
    budget: &'m mut usize,
}

/// The lengths of texts that each begin as the one before does.
pub(super) struct Lengths {
    shared: Vec<u64>,
    own: Vec<u64>,
}

impl<'b, 'm> Body<'b, 'm> {
    pub(super) fn new(rest: &'b [u8], budget: &'m mut usize) -> Self {
        Self { rest, budget }
    }

    pub(super) fn take(&mut self, len: u64) -> Result<&'b [u8]> {
        let Some((taken, rest)) = usize::try_from(len).ok().and_then(|len| self.rest.split_at_checked(len))
        else {
            bail!(Malformed, "truncated: {len} bytes are wanted, and {} remain", self.rest.len());
        };
        self.rest = rest;
        Ok(taken)
    }

    pub(super) fn number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && (shift < 63 || byte < 2) {
                return Ok(number);
            }
        }
        bail!(Malformed, "a number has more than 64 bits")
    }

    /// The length of a list, each of whose entries takes a byte at least.
    pub(super) fn count(&mut self) -> Result<usize> {
        let count = self.number()?;
        if count > self.rest.len() as u64 {
            bail!(Malformed, "truncated: {count} entries are claimed, and {} bytes remain", self.rest.len());
        }
        spend(self.budget, (count as usize).saturating_mul(BYTES_PER_ENTRY)).map(|()| count as usize)
    }

    pub(super) fn numbers(&mut self, count: usize) -> Result<Vec<u64>> {
        (0..count).map(|_| self.number()).collect()
    }

    pub(super) fn lengths(&mut self, count: usize) -> Result<Lengths> {
        let mut shared = self.numbers(count.saturating_sub(1))?;
        shared.insert(0, 0);
        Ok(Lengths { shared, own: self.numbers(count)? })
    }

    /// Each text whole, and with `prefix` before it.
    pub(super) fn texts(&mut self, lengths: Lengths, prefix: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut texts: Vec<Vec<u8>> = Vec::new();
        for (shared, own) in lengths.shared.into_iter().zip(lengths.own) {
            let (before, own) = (texts.last().map_or(prefix, Vec::as_slice), self.take(own)?);
            let Some(start) = start_of(before, prefix.len(), shared) else {
                bail!(Malformed, "a key or a path shares {shared} bytes with one that is shorter");
            };
            spend(self.budget, start.len() + own.len())?;
            texts.push([start, own].concat());
        }
        Ok(texts)
    }

    pub(super) fn files(&mut self, base: &str) -> Result<Vec<DataFile>> {
        let count = self.count()?;
        let (lengths, base_lens) = (self.lengths(count)?, self.numbers(count)?);
        let file = |(path, base_len): (Vec<u8>, u64)| {
            let base_len = start_of(&path, base.len(), base_len).map(<[u8]>::len);
            match (String::from_utf8(path), base_len) {
                (Ok(path), Some(base_len)) if path.is_char_boundary(base_len) => {
                    Ok(DataFile { path: path.into(), base_len })
                }
                _ => bail!(Malformed, "the path of a data file is no UTF-8, or is shorter than its base"),
            }
        };
        self.texts(lengths, base.as_bytes())?.into_iter().zip(base_lens).map(file).collect()
    }
}

/// The first `known` bytes of `text`, and as many more as a file `claimed`.
pub(super) fn start_of(text: &[u8], known: usize, claimed: u64) -> Option<&[u8]> {
    text.get(..usize::try_from(claimed).ok()?.checked_add(known)?)
}
