//! Zeroed memory for tensors. A bulk read is bound by faulting in fresh pages, so large buffers ask for huge ones.

use bytemuck::{NoUninit, Zeroable};
use memmap2::MmapMut;

use crate::error::error;
use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;
pub(crate) const ALIGNMENT: usize = 64;

#[cold]
fn out_of_memory(bytes: usize) -> Error {
    error!(OutOfMemory, "cannot allocate {bytes} bytes")
}

/// Like `vec![0; len]`, but failure is an error.
pub(crate) fn zeroed_vec<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let mut values =
        bytemuck::try_zeroed_vec(len).map_err(|()| out_of_memory(len.saturating_mul(size_of::<T>())))?;
    ask_for_huge_pages(&mut values);
    Ok(values)
}

/// Covers only the huge pages that lie wholly inside `memory`, so that none of them is half wasted.
fn ask_for_huge_pages<T>(memory: &mut [T]) {
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies inside `memory`, which we borrow exclusively, and this advice changes no byte.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.wrapping_add(skipped).cast(), len, libc::MADV_HUGEPAGE);
        }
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

impl Buffer {
    pub(crate) fn zeroed(len: usize) -> Result<Self> {
        let padded = |padding| len.checked_add(padding).ok_or_else(|| out_of_memory(len));
        if len < HUGE_PAGE || !cfg!(target_os = "linux") {
            let memory = zeroed_vec::<u8>(padded(ALIGNMENT)?)?;
            return Ok(Self {
                start: memory.as_ptr().align_offset(ALIGNMENT),
                memory: Memory::Heap(memory),
                len,
            });
        }
        let mut pages = MmapMut::map_anon(padded(2 * HUGE_PAGE)?).map_err(|_| out_of_memory(len))?;
        let start = pages.as_ptr().align_offset(HUGE_PAGE);
        // A tail of small pages is slow to fault in, so round up where that wastes at most 3%.
        let rounded = len.next_multiple_of(HUGE_PAGE);
        let huge = if rounded - len <= len / 32 { rounded } else { len };
        ask_for_huge_pages(&mut pages[start..start + huge]);
        Ok(Self { memory: Memory::Pages(pages), start, len })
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

/// A vector of values as a plain owner of bytes.
pub(crate) struct AsBytes<T>(pub(crate) Vec<T>);

impl<T: NoUninit> AsRef<[u8]> for AsBytes<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
