//! Conversions between `f32` and stored elements at any alignment, in loops that the compiler vectorizes.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::DType;

/// `half` converts only aligned slices, so `float16` passes through a buffer of this many elements.
const STAGE_LEN: usize = 512;

/// Converts stored elements to `f32`. Exact, except for an `int32` beyond 2^24.
pub(crate) fn widen(dtype: DType, source: &[u8], out: &mut [f32]) {
    debug_assert_eq!(source.len(), out.len() * dtype.size());
    match dtype {
        DType::Float32 => decode(source, out, f32::from_le_bytes),
        DType::Int8 => decode(source, out, |bytes| i8::from_le_bytes(bytes).into()),
        DType::Int16 => decode(source, out, |bytes| i16::from_le_bytes(bytes).into()),
        DType::Int32 => decode(source, out, |bytes| i32::from_le_bytes(bytes) as f32),
        DType::BFloat16 => decode(source, out, |bytes| bf16::from_le_bytes(bytes).to_f32()),
        DType::Float16 => {
            let mut stage = [f16::ZERO; STAGE_LEN];
            for (source, out) in source.chunks(2 * STAGE_LEN).zip(out.chunks_mut(STAGE_LEN)) {
                let stage = &mut stage[..out.len()];
                decode(source, stage, f16::from_le_bytes);
                stage.convert_to_f32_slice(out);
            }
        }
    }
}

/// Stores values as a float type, rounding to nearest with ties to even.
pub(crate) fn narrow(dtype: DType, values: &[f32], out: &mut [u8]) {
    debug_assert!(dtype.is_float() && out.len() == values.len() * dtype.size());
    match dtype {
        DType::BFloat16 => encode(values, out, |value| bf16::from_f32(value).to_le_bytes()),
        DType::Float16 => {
            let mut stage = [f16::ZERO; STAGE_LEN];
            for (values, out) in values.chunks(STAGE_LEN).zip(out.chunks_mut(2 * STAGE_LEN)) {
                let stage = &mut stage[..values.len()];
                stage.convert_from_f32_slice(values);
                encode(stage, out, f16::to_le_bytes);
            }
        }
        _ => encode(values, out, f32::to_le_bytes),
    }
}

/// Stores `value * scale` as `int8` or `int16`.
pub(crate) fn quantize(dtype: DType, values: &[f32], scale: f32, out: &mut [u8]) {
    debug_assert!(matches!(dtype, DType::Int8 | DType::Int16) && out.len() == values.len() * dtype.size());
    match dtype {
        DType::Int8 => encode(values, out, |value| (round(value * scale) as i8).to_le_bytes()),
        _ => encode(values, out, |value| round(value * scale).to_le_bytes()),
    }
}

/// The largest absolute value, or NaN if there is one, as NumPy's `amax` has it.
pub(crate) fn largest_magnitude(values: &[f32], so_far: f32) -> f32 {
    // Without their sign, floats order as their bits do, with NaN last. An integer maximum vectorizes.
    let bits = |value: f32| value.abs().to_bits() as i32;
    f32::from_bits(values.iter().fold(bits(so_far), |largest, &value| largest.max(bits(value))) as u32)
}

/// `value.round_ties_even() as i16`, which as written is a call into libm on baseline x86-64.
#[inline]
fn round(value: f32) -> i16 {
    // Floats of this size are one apart, so the sum is rounded and its low bits are the integer.
    const SHIFT: f32 = (3 << 22) as f32;
    let value = if value.is_nan() { 0.0 } else { value.clamp(i16::MIN.into(), i16::MAX.into()) };
    (value + SHIFT).to_bits() as i16
}

/// The whole elements of `N` bytes each.
#[inline]
pub(crate) fn elements<const N: usize>(bytes: &[u8]) -> &[[u8; N]] {
    bytemuck::cast_slice(&bytes[..bytes.len() / N * N])
}

#[inline]
fn decode<const N: usize, T>(source: &[u8], out: &mut [T], convert: impl Fn([u8; N]) -> T) {
    for (value, bytes) in out.iter_mut().zip(elements(source)) {
        *value = convert(*bytes);
    }
}

#[inline]
fn encode<const N: usize, T: Copy>(values: &[T], out: &mut [u8], convert: impl Fn(T) -> [u8; N]) {
    let whole = out.len() / N * N;
    for (bytes, value) in bytemuck::cast_slice_mut::<u8, [u8; N]>(&mut out[..whole]).iter_mut().zip(values) {
        *bytes = convert(*value);
    }
}
