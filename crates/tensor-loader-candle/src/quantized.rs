//! Quantized blocks into candle, as they are.

use std::borrow::Cow;

use candle_core::quantized::{GgmlDType, QStorage, QTensor};
use candle_core::{Device, Error, Result, bail};
use tensor_loader::{DType, ReadOptions, Tensor};

/// The schemes that candle has kernels for. Its `Q8_1` and `Q8K` serve only for a layer's input.
const SCHEMES: [(&str, GgmlDType); 10] = [
    ("Q4_0", GgmlDType::Q4_0),
    ("Q4_1", GgmlDType::Q4_1),
    ("Q5_0", GgmlDType::Q5_0),
    ("Q5_1", GgmlDType::Q5_1),
    ("Q8_0", GgmlDType::Q8_0),
    ("Q2_K", GgmlDType::Q2K),
    ("Q3_K", GgmlDType::Q3K),
    ("Q4_K", GgmlDType::Q4K),
    ("Q5_K", GgmlDType::Q5K),
    ("Q6_K", GgmlDType::Q6K),
];

/// Hands the blocks of a GGUF tensor to candle, without dequantizing. A range of its rows will do too.
///
/// A plain tensor of `float32`, `float16` or `bfloat16` is a [`QTensor`] of that type, as in candle's own reader.
///
/// # Errors
///
/// If the tensor cannot be read, or candle has no kernels for its scheme. [`to_candle`](crate::to_candle) reads
/// every scheme.
pub fn to_qtensor(tensor: &Tensor, device: &Device) -> Result<QTensor> {
    let dtype = match (tensor.scheme(), tensor.dtype()) {
        (None, DType::Float32) => Some(GgmlDType::F32),
        (None, DType::Float16) => Some(GgmlDType::F16),
        (None, DType::BFloat16) => Some(GgmlDType::BF16),
        (Some(scheme), DType::UInt8) => {
            SCHEMES.iter().find(|(name, _)| *name == scheme).map(|&(_, dtype)| dtype)
        }
        _ => None,
    };
    let name = tensor.name();
    let Some(dtype) = dtype else {
        let kind = tensor.scheme().unwrap_or(tensor.dtype().name());
        bail!("tensor {name:?}: candle has no QTensor of {kind}; `to_candle` gives its values");
    };
    if tensor.has_big_endian_blocks() {
        bail!("tensor {name:?}: candle cannot use big-endian blocks; `to_candle` gives its values");
    }
    // candle's kernels trust that the bytes fit the shape.
    let shape = tensor.value_shape();
    if shape.iter().product::<usize>() / dtype.block_size() * dtype.type_size() != tensor.byte_len() {
        bail!(
            "tensor {name:?}: {} bytes are not whole {dtype:?} blocks of shape {shape:?}",
            tensor.byte_len()
        );
    }
    // Not the file's own bytes: candle needs them aligned, and their pages would stay in memory.
    let blocks = ReadOptions::new().load_owned([tensor]).map_err(Error::wrap)?.remove(0);
    QTensor::new(QStorage::from_data(Cow::Borrowed(&blocks), device, dtype)?, shape)
}
