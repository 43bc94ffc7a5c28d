//! Zeroed memory for tensors. A bulk read is bound by faulting in fresh pages, so large buffers ask for huge ones.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytemuck::{NoUninit, Zeroable};
use memmap2::MmapMut;

use super::map::PAGE;
use crate::error::error;
use crate::{Error, Result};

pub(crate) const HUGE_PAGE: usize = 2 << 20;
pub(crate) const ALIGNMENT: usize = 64;

#[cold]
pub(crate) fn out_of_memory(bytes: impl fmt::Display) -> Error {
    error!(OutOfMemory, "cannot allocate {bytes} bytes")
}

/// Like `vec![0; len]`, but failure is an error.
pub(crate) fn zeroed_vec<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let values =
        bytemuck::try_zeroed_vec(len).map_err(|()| out_of_memory(len.saturating_mul(size_of::<T>())))?;
    HugePages::within(&values).advise(PageSize::Huge);
    Ok(values)
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum PageSize {
    #[default]
    Huge,
    Small,
}

impl PageSize {
    pub(crate) fn other(self) -> Self {
        if self == Self::Huge { Self::Small } else { Self::Huge }
    }
}

/// The addresses of whole huge pages within memory that we allocated. It must not outlive that memory.
#[derive(Clone, Default)]
pub(crate) struct HugePages(Range<usize>);

impl HugePages {
    /// Only the huge pages that lie wholly inside `memory`, so that none of them is half wasted.
    pub(crate) fn within<T>(memory: &[T]) -> Self {
        let Range { start, end } = memory.as_ptr_range();
        let start = start.expose_provenance().next_multiple_of(HUGE_PAGE);
        Self(start..(end.addr() / HUGE_PAGE * HUGE_PAGE).max(start))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn contains(&self, address: usize) -> bool {
        self.0.contains(&address)
    }

    pub(crate) fn part(&self, addresses: Range<usize>) -> Self {
        let [start, end] =
            [addresses.start, addresses.end].map(|address| address.clamp(self.0.start, self.0.end));
        Self(start..end)
    }

    /// Says in which size its pages are to be faulted in.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn advise(&self, size: PageSize) {
        #[cfg(target_os = "linux")]
        self.tell_kernel(if size == PageSize::Huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE });
    }

    /// Faults its pages in, and says whether the system can do that.
    pub(crate) fn populate(&self) -> bool {
        #[cfg(target_os = "linux")]
        return self.tell_kernel(libc::MADV_POPULATE_WRITE);
        #[cfg(not(target_os = "linux"))]
        false
    }

    #[cfg(target_os = "linux")]
    fn tell_kernel(&self, advice: libc::c_int) -> bool {
        let start = std::ptr::with_exposed_provenance_mut(self.0.start);
        // SAFETY: none of the advice that we give changes a byte, whoever may be writing to the memory.
        !self.0.is_empty() && unsafe { libc::madvise(start, self.0.len(), advice) } == 0
    }
}

/// Zeroed bytes that start at a multiple of [`ALIGNMENT`].
pub(crate) struct Buffer {
    memory: Memory,
    start: usize,
    len: usize,
}

enum Memory {
    Heap(Vec<u8>),
    Pages(MmapMut),
}

/// Where `len` bytes of elements of this `width` go, after `used` bytes. Small tensors are packed tightly.
pub(crate) fn aligned_start(used: usize, len: usize, width: usize) -> usize {
    used.next_multiple_of(len.min(ALIGNMENT).next_power_of_two().max(width))
}

impl Buffer {
    pub(crate) fn zeroed(len: usize) -> Result<Self> {
        Self::aligned(len, ALIGNMENT)
    }

    /// One that starts at a page, as direct I/O needs.
    pub(crate) fn of_pages(len: usize) -> Result<Self> {
        Self::aligned(len, PAGE)
    }

    fn aligned(len: usize, alignment: usize) -> Result<Self> {
        let padded = |padding| len.checked_add(padding).ok_or_else(|| out_of_memory(len));
        if len < HUGE_PAGE || !cfg!(target_os = "linux") {
            let memory = zeroed_vec::<u8>(padded(alignment)?)?;
            return Ok(Self {
                start: memory.as_ptr().align_offset(alignment),
                memory: Memory::Heap(memory),
                len,
            });
        }
        let pages = MmapMut::map_anon(padded(2 * HUGE_PAGE)?).map_err(|_| out_of_memory(len))?;
        let start = pages.as_ptr().align_offset(HUGE_PAGE);
        // A tail of small pages is slow to fault in, so round up where that wastes at most 3%.
        let rounded = len.next_multiple_of(HUGE_PAGE);
        let huge = if rounded - len <= len / 32 { rounded } else { len };
        HugePages::within(&pages[start..start + huge]).advise(PageSize::Huge);
        Ok(Self { memory: Memory::Pages(pages), start, len })
    }
}

/// How many bytes of pages this process gave back in a row, and when it last did.
static FREED: Mutex<Option<(usize, Instant)>> = Mutex::new(None);

/// How many bytes of pages were freed so recently that allocating is likely to get them back.
pub(crate) fn just_freed() -> usize {
    // Linux waits this long before a virtual machine hands free pages back to its host.
    const JUST: Duration = Duration::from_secs(2);
    // Never waits, because a forked child may have inherited the lock.
    let freed = FREED.try_lock().ok().and_then(|freed| *freed);
    freed.filter(|(_, when)| when.elapsed() < JUST).map_or(0, |(len, _)| len)
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Memory::Pages(_) = self.memory {
            let len = just_freed().saturating_add(self.len);
            if let Ok(mut freed) = FREED.try_lock() {
                *freed = Some((len, Instant::now()));
            }
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        let all: &[u8] = match &self.memory {
            Memory::Heap(bytes) => bytes,
            Memory::Pages(pages) => pages,
        };
        &all[self.start..][..self.len]
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        let all: &mut [u8] = match &mut self.memory {
            Memory::Heap(bytes) => bytes,
            Memory::Pages(pages) => pages,
        };
        &mut all[self.start..][..self.len]
    }
}

/// Memory that belongs to one tensor alone, and may be written. See
/// [`ReadOptions::load_owned`](crate::ReadOptions::load_owned).
///
/// Its address never changes. Neighbours share an allocation, which is freed with the last of them.
pub struct OwnedBytes {
    bytes: NonNull<[u8]>,
    _allocation: Arc<Buffer>,
}

// SAFETY: it is the only way to its bytes, as a `Box<[u8]>` would be.
unsafe impl Send for OwnedBytes {}
// SAFETY: as for `Send`.
unsafe impl Sync for OwnedBytes {}

impl Buffer {
    /// Gives away `ranges`, which rise and do not overlap.
    pub(crate) fn divide(self, ranges: impl Iterator<Item = Range<usize>>) -> Vec<OwnedBytes> {
        let mut allocation = Arc::new(self);
        let whole = Arc::get_mut(&mut allocation).map(AsMut::as_mut).unwrap_or_default();
        let parts: Vec<_> = cut(whole, ranges).map(NonNull::from).collect();
        parts.into_iter().map(|bytes| OwnedBytes { bytes, _allocation: allocation.clone() }).collect()
    }
}

/// The parts of `memory` at `ranges`, which rise and do not overlap.
pub(crate) fn cut(
    mut memory: &mut [u8],
    ranges: impl Iterator<Item = Range<usize>>,
) -> impl Iterator<Item = &mut [u8]> {
    let mut taken = 0;
    ranges.map(move |range| {
        let (part, rest) = std::mem::take(&mut memory)[range.start - taken..].split_at_mut(range.len());
        (memory, taken) = (rest, range.end);
        part
    })
}

impl Deref for OwnedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the allocation is alive and never touched through its `Arc`, and no two parts overlap.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for OwnedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is borrowed exclusively.
        unsafe { self.bytes.as_mut() }
    }
}

impl AsRef<[u8]> for OwnedBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for OwnedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OwnedBytes({} bytes)", self.len())
    }
}

/// A vector of values as a plain owner of bytes.
pub(crate) struct AsBytes<T>(pub(crate) Vec<T>);

impl<T: NoUninit> AsRef<[u8]> for AsBytes<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
