//! Tensors into candle, as plain values.

use std::collections::HashMap;

use candle_core::{DType, Device, Error, Result, WithDType};
use tensor_loader::half::{bf16, f16};
use tensor_loader::{Element, Tensor};

use crate::upload::upload;

/// Reads one tensor into candle, as `dtype`.
///
/// Transposing, dequantizing and casting happen in one pass, into the memory that a CPU tensor then owns.
/// The 8-bit floats take a second copy if they are not stored as asked for. Another device is reached through
/// a few small buffers. A quantized tensor gives its real values as a floating type, and its integers as an
/// integer type.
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
    Ok(read_all(&[cast(tensor, dtype)?], dtype, device)?.remove(0))
}

/// Reads many tensors as [`to_candle`] does, by name, as [`VarBuilder::from_tensors`] takes them.
///
/// Tied weights are read once and stay tied. On the way to another device than the CPU, the whole model is one
/// stream in file order, which is the fastest way from a cold disk or a server.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// use candle_core::{DType, Device};
///
/// let weights = tensor_loader::Weights::open(path)?.state_dict()?;
/// let tensors = tensor_loader_candle::load(&weights, DType::BF16, &Device::Cpu)?;
/// assert_eq!(tensors["head.weight"].id(), tensors["embed.weight"].id());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// As [`to_candle`].
///
/// [`VarBuilder::from_tensors`]: candle_nn::VarBuilder::from_tensors
pub fn load(
    tensors: impl IntoIterator<Item = Tensor>,
    dtype: DType,
    device: &Device,
) -> Result<HashMap<String, candle_core::Tensor>> {
    // A view's identity means something only while it is alive.
    let tensors: Vec<_> = tensors.into_iter().map(|tensor| cast(&tensor, dtype)).collect::<Result<_>>()?;
    let ties = tensor_loader::ties(&tensors);
    let firsts: Vec<_> = (0..ties.len()).filter(|&position| ties[position] == position).collect();
    let distinct: Vec<_> = firsts.iter().map(|&first| tensors[first].clone()).collect();
    tensor_loader::check_expansion(&distinct).map_err(Error::wrap)?;
    let loaded: HashMap<_, _> = firsts.into_iter().zip(read_all(&distinct, dtype, device)?).collect();
    Ok(tensors
        .iter()
        .zip(ties)
        .map(|(tensor, first)| (tensor.name().to_owned(), loaded[&first].clone()))
        .collect())
}

/// The lazy view whose values a request for `dtype` means.
pub(crate) fn values_for(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if dtype.is_float() { tensor.dequantized().map_err(Error::wrap) } else { Ok(tensor.clone()) }
}

fn cast(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let ours = match dtype {
        DType::U8 => tensor_loader::DType::UInt8,
        DType::U32 => tensor_loader::DType::UInt32,
        DType::I16 => tensor_loader::DType::Int16,
        DType::I32 => tensor_loader::DType::Int32,
        DType::I64 => tensor_loader::DType::Int64,
        DType::BF16 => tensor_loader::DType::BFloat16,
        DType::F16 => tensor_loader::DType::Float16,
        DType::F32 => tensor_loader::DType::Float32,
        DType::F64 => tensor_loader::DType::Float64,
        DType::F8E4M3 => tensor_loader::DType::Float8E4M3Fn,
        DType::F8E8M0 => tensor_loader::DType::Float8E8M0Fnu,
        _ => candle_core::bail!("tensor {:?}: cannot cast {} to {dtype:?}", tensor.name(), tensor.dtype()),
    };
    values_for(tensor, dtype)?.cast(ours).map_err(Error::wrap)
}

/// The tensors have been cast to `dtype`.
fn read_all(tensors: &[Tensor], dtype: DType, device: &Device) -> Result<Vec<candle_core::Tensor>> {
    // candle can make a tensor of this type only from all of its bytes at once.
    if device.is_cpu() || dtype == DType::F8E8M0 {
        return tensors.iter().map(|tensor| read_whole(tensor, dtype, device)).collect();
    }
    upload(&tensor_loader::ReadOptions::new(), tensors, dtype, device)
}

fn read_whole(tensor: &Tensor, dtype: DType, device: &Device) -> Result<candle_core::Tensor> {
    match dtype {
        DType::U8 => from_vec::<u8>(tensor, device),
        DType::U32 => from_vec::<u32>(tensor, device),
        DType::I16 => from_vec::<i16>(tensor, device),
        DType::I32 => from_vec::<i32>(tensor, device),
        DType::I64 => from_vec::<i64>(tensor, device),
        DType::BF16 => from_vec::<bf16>(tensor, device),
        DType::F16 => from_vec::<f16>(tensor, device),
        DType::F32 => from_vec::<f32>(tensor, device),
        DType::F64 => from_vec::<f64>(tensor, device),
        // The 8-bit floats have no `Element`.
        _ => {
            let bytes = tensor_loader::ReadOptions::new().load_owned([tensor]).map_err(Error::wrap)?;
            candle_core::Tensor::from_raw_buffer(&bytes[0], dtype, tensor.shape(), device)
        }
    }
}

fn from_vec<T: Element + WithDType>(tensor: &Tensor, device: &Device) -> Result<candle_core::Tensor> {
    candle_core::Tensor::from_vec(tensor.to_vec::<T>().map_err(Error::wrap)?, tensor.shape(), device)
}
