//! The little arithmetic that reading needs: sign bits, and sums of repeated sparse entries.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use half::{bf16, f16};

use super::update;
use crate::DType;

/// Applies PyTorch's conjugate and negative bits.
pub(crate) fn flip_signs(bytes: &mut [u8], dtype: DType, conjugate: bool, negate: bool) {
    if dtype.is_integer() && negate {
        return match dtype.size() {
            1 => update(bytes, u8::wrapping_neg),
            2 => update(bytes, u16::wrapping_neg),
            4 => update(bytes, u32::wrapping_neg),
            _ => update(bytes, u64::wrapping_neg),
        };
    }
    // The sign is the last bit of a little-endian float. Sixteen bytes hold whole elements of every type.
    let mut mask = [0; 16];
    for (index, component) in mask.chunks_exact_mut(dtype.component().size()).enumerate() {
        let is_imaginary = dtype.is_complex() && index % 2 == 1;
        component[component.len() - 1] = u8::from(negate != (conjugate && is_imaginary)) << 7;
    }
    let (whole, tail) = bytes.split_at_mut(bytes.len() / 16 * 16);
    update(whole, move |block: u128| block ^ u128::from_le_bytes(mask));
    tail.iter_mut().zip(mask).for_each(|(byte, sign)| *byte ^= sign);
}

/// Adds `values` to `sums`. Types that PyTorch cannot add are copied.
pub(crate) fn add(sums: &mut [u8], values: &[u8], dtype: DType) {
    fn each<T: Pod>(sums: &mut [u8], values: &[u8], add: impl Fn(T, T) -> T) {
        for (sum, value) in sums.chunks_exact_mut(size_of::<T>()).zip(values.chunks_exact(size_of::<T>())) {
            sum.copy_from_slice(bytes_of(&add(pod_read_unaligned(sum), pod_read_unaligned(value))));
        }
    }
    match dtype.component() {
        DType::Bool => each(sums, values, |a: u8, b| a | b),
        DType::Int8 | DType::UInt8 => each(sums, values, u8::wrapping_add),
        DType::Int16 | DType::UInt16 => each(sums, values, u16::wrapping_add),
        DType::Int32 | DType::UInt32 => each(sums, values, u32::wrapping_add),
        DType::Int64 | DType::UInt64 => each(sums, values, u64::wrapping_add),
        DType::Float16 => each(sums, values, |a: f16, b| a + b),
        DType::BFloat16 => each(sums, values, |a: bf16, b| a + b),
        DType::Float32 => each(sums, values, |a: f32, b| a + b),
        DType::Float64 => each(sums, values, |a: f64, b| a + b),
        _ => sums.copy_from_slice(values),
    }
}
