//! Writes that bypass the processor's cache.
//!
//! An ordinary store first reads its line from memory, which doubles the traffic of filling a large buffer.
//! Fresh pages gain nothing from this, since zeroing has just brought them into the cache. Arm's processors
//! notice such writes by themselves.

#![allow(unsafe_code)]

/// Whether such writes are worth asking for on this processor.
#[cfg(target_arch = "x86_64")]
pub(crate) fn bypassing_cache_pays() -> bool {
    /// The family and the model in a processor's signature.
    const KIND: u32 = 0x0FFF_0FF0;
    /// Intel's Skylake and Cascade Lake servers, where they take a quarter longer than ordinary writes.
    const SKYLAKE_SERVER: u32 = 0x0005_0650;

    // Asked once, since a virtual machine has to ask its host.
    #[allow(unused_unsafe, reason = "older compilers need the block")]
    static SIGNATURE: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
        // SAFETY: every x86-64 processor has CPUID.
        unsafe { std::arch::x86_64::__cpuid(1).eax }
    });
    *SIGNATURE & KIND != SKYLAKE_SERVER
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn bypassing_cache_pays() -> bool {
    false
}

/// Fills `out` a piece at a time, which `make` gets with its offset. Each starts at a multiple of any element.
#[cfg(target_arch = "x86_64")]
pub(super) fn fill(out: &mut [u8], mut make: impl FnMut(usize, &mut [u8])) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    /// So short that the reads for one piece overlap the writes of the last.
    const PIECE: usize = 1024;

    struct Fence;
    impl Drop for Fence {
        fn drop(&mut self) {
            // SAFETY: every x86-64 processor has SSE.
            unsafe { _mm_sfence() }
        }
    }

    let (_fence, mut stage) = (Fence, super::Aligned([0; PIECE]));
    for (index, out) in out.chunks_mut(PIECE).enumerate() {
        let stage = &mut stage.0[..out.len()];
        make(index * PIECE, stage);
        match bytemuck::try_cast_slice_mut::<_, __m128i>(out) {
            Ok(vectors) => {
                for (vector, bytes) in vectors.iter_mut().zip(stage.chunks_exact(size_of::<__m128i>())) {
                    // SAFETY: a reference is aligned, and `out` stays borrowed until the fence has made the
                    // store visible, also during a panic.
                    unsafe { _mm_stream_si128(vector, bytemuck::pod_read_unaligned(bytes)) }
                }
            }
            Err(_) => out.copy_from_slice(stage),
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn fill(out: &mut [u8], make: impl FnOnce(usize, &mut [u8])) {
    make(0, out);
}
