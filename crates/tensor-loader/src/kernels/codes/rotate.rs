//! Multiplies runs of values by a regular Hadamard matrix: a Kronecker power of `ones(4, 4) - 2 * antidiagonal`.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x4, f32x16, u8x16, u8x64};

/// Rotates each run of `len` among the `f32` in `values`. `len` is a power of 4, and at least 16.
pub(crate) fn rotate(values: &mut [u8], len: usize) {
    dispatch!(Level::new(), simd => rotate_with(simd, values, len));
}

#[inline(always)]
pub(super) fn rotate_with<S: Simd>(simd: S, values: &mut [u8], len: usize) {
    let factor = 1.0 / len.isqrt() as f32;
    let exchanging = |bytes: usize| u8x64::block_splat(u8x16::from_fn(simd, |byte| (byte ^ bytes) as u8));
    let (neighbours, pairs) = (exchanging(4), exchanging(8));
    for run in values.as_chunks_mut::<64>().0.chunks_exact_mut(len / 16) {
        // The two factors that stay within a vector.
        for bytes in &mut *run {
            let values = load(simd, bytes) * factor;
            let other: f32x16<S> = values.to_bytes().swizzle_dyn_within_blocks(neighbours).bitcast();
            let differences: f32x16<S> =
                (values - other).to_bytes().swizzle_dyn_within_blocks(pairs).bitcast();
            let (lower, upper) = simd.split_f32x16(values + other + differences);
            let ((a, b), (c, d)) = (simd.split_f32x8(lower), simd.split_f32x8(upper));
            for (quarter, out) in
                mixed::<f32x4<S>>([a, b, c, d]).into_iter().zip(bytes.as_chunks_mut::<16>().0)
            {
                quarter.to_bytes().store_slice(out);
            }
        }
        let mut stride = 1;
        while stride < run.len() {
            for start in (0..run.len()).step_by(4 * stride) {
                for at in start..start + stride {
                    let (a, b) = (load(simd, &run[at]), load(simd, &run[at + stride]));
                    let (c, d) = (load(simd, &run[at + 2 * stride]), load(simd, &run[at + 3 * stride]));
                    for (step, values) in mixed([a, b, c, d]).into_iter().enumerate() {
                        values.to_bytes().store_slice(&mut run[at + step * stride]);
                    }
                }
            }
            stride *= 4;
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, bytes: &[u8; 64]) -> f32x16<S> {
    u8x64::from_slice(simd, bytes).bitcast()
}

/// One factor of the matrix.
#[inline(always)]
fn mixed<V: Copy + std::ops::Add<Output = V> + std::ops::Sub<Output = V>>([a, b, c, d]: [V; 4]) -> [V; 4] {
    [(a + b) + (c - d), (a + b) - (c - d), (c + d) + (a - b), (c + d) - (a - b)]
}
