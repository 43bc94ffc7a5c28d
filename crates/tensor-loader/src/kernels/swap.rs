use super::update;

/// Reverses each group of `width` bytes.
pub(crate) fn swap_bytes(bytes: &mut [u8], width: usize) {
    match width {
        2 => update(bytes, u16::swap_bytes),
        4 => update(bytes, u32::swap_bytes),
        8 => update(bytes, u64::swap_bytes),
        _ => bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse),
    }
}
