//! Where the bytes come from, and how many of them may be parsed.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};

use crate::Result;
use crate::error::bail;

/// The bytes of a file, read by range.
pub trait Source {
    /// How many there are.
    ///
    /// # Errors
    ///
    /// If that cannot be found out.
    fn size(&self) -> io::Result<u64>;

    /// Fills each buffer from its offset on. All lie within the file, and a distant source should ask for them
    /// side by side.
    ///
    /// # Errors
    ///
    /// If any cannot be read whole.
    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()>;
}

impl Source for &[u8] {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        ranges.iter_mut().try_for_each(|(offset, out)| {
            usize::try_from(*offset)
                .ok()
                .and_then(|start| self.get(start..))
                .unwrap_or_default()
                .read_exact(out)
        })
    }
}

/// Moves the file's position, so threads cannot share one handle.
impl Source for &std::fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        let mut file = *self;
        ranges.iter_mut().try_for_each(|(offset, out)| {
            file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_exact(out))
        })
    }
}

/// How many bytes a call may parse and produce. Structures can point to the same bytes again and again, and a
/// fill value can stand for any number of elements, so the size of a file alone bounds nothing.
#[derive(Debug)]
pub struct Budget {
    allowed: u64,
    spent: Cell<u64>,
}

impl Budget {
    /// Allows this many bytes.
    pub fn new(allowed: u64) -> Self {
        Self { allowed, spent: Cell::new(0) }
    }

    /// Enough to list any file of this size that was not built to explode.
    pub fn for_size(size: u64) -> Self {
        Self::new(size.saturating_mul(32).saturating_add(16 << 20))
    }

    /// How many bytes have been spent.
    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    pub(crate) fn charge(&self, bytes: u64) -> Result<()> {
        self.spent.set(self.spent().saturating_add(bytes));
        if self.spent() > self.allowed {
            bail!(TooLarge, "reading it takes more than the {} bytes that are allowed", self.allowed);
        }
        Ok(())
    }
}

/// Memory whose size a file has chosen.
pub(crate) fn zeroed(len: u64) -> Result<Vec<u8>> {
    // Reserving finds out whether there is room. Fresh zeros then cost nothing until they are touched.
    match usize::try_from(len) {
        Ok(len) if len < 1 << 26 || Vec::<u8>::new().try_reserve_exact(len).is_ok() => Ok(vec![0; len]),
        _ => bail!(TooLarge, "there is no memory for {len} bytes"),
    }
}
