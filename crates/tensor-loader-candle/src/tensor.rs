//! One tensor into candle.

use candle_core::{DType, Device, Error, Result, WithDType};
use tensor_loader::half::{bf16, f16};
use tensor_loader::{Element, Tensor};

/// Reads one tensor into candle, as `dtype`.
///
/// Transposing, dequantizing and casting happen in one pass, into the memory that a CPU tensor then owns.
/// The 8-bit floats take a second copy if they are not stored as asked for. A quantized tensor gives its
/// real values as a floating type, and its integers as an integer type.
///
/// ```
/// use candle_core::{DType, Device};
///
/// let stored = tensor_loader::Tensor::from_slice("w", &[1i8, 2, 3, 4], &[2, 2])?;
/// let column = tensor_loader_candle::to_candle(&stored.narrow(1, 1..)?, DType::F32, &Device::Cpu)?;
/// assert_eq!(column.to_vec2::<f32>()?, [[2.0], [4.0]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If the tensor cannot be read, or cannot be cast to `dtype`: it is complex or opaque, or `dtype` is
/// narrower than a byte.
pub fn to_candle(tensor: &Tensor, dtype: DType, device: &Device) -> Result<candle_core::Tensor> {
    let values = &values_for(tensor, dtype)?;
    match dtype {
        DType::U8 => from_vec::<u8>(values, device),
        DType::U32 => from_vec::<u32>(values, device),
        DType::I16 => from_vec::<i16>(values, device),
        DType::I32 => from_vec::<i32>(values, device),
        DType::I64 => from_vec::<i64>(values, device),
        DType::BF16 => from_vec::<bf16>(values, device),
        DType::F16 => from_vec::<f16>(values, device),
        DType::F32 => from_vec::<f32>(values, device),
        DType::F64 => from_vec::<f64>(values, device),
        DType::F8E4M3 => from_bytes(values, tensor_loader::DType::Float8E4M3Fn, dtype, device),
        DType::F8E8M0 => from_bytes(values, tensor_loader::DType::Float8E8M0Fnu, dtype, device),
        _ => candle_core::bail!("tensor {:?}: cannot cast {} to {dtype:?}", tensor.name(), tensor.dtype()),
    }
}

/// The lazy view whose values a request for `dtype` means.
pub(crate) fn values_for(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if dtype.is_float() { tensor.dequantized().map_err(Error::wrap) } else { Ok(tensor.clone()) }
}

fn from_vec<T: Element + WithDType>(tensor: &Tensor, device: &Device) -> Result<candle_core::Tensor> {
    let values =
        tensor.cast(<T as Element>::DTYPE).and_then(|cast| cast.to_vec::<T>()).map_err(Error::wrap)?;
    candle_core::Tensor::from_vec(values, tensor.shape(), device)
}

/// For the types that have no [`Element`].
fn from_bytes(
    tensor: &Tensor,
    ours: tensor_loader::DType,
    theirs: DType,
    device: &Device,
) -> Result<candle_core::Tensor> {
    let cast = tensor.cast(ours).map_err(Error::wrap)?;
    candle_core::Tensor::from_raw_buffer(&cast.bytes().map_err(Error::wrap)?, theirs, cast.shape(), device)
}
