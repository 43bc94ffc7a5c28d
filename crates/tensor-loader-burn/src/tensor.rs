//! One lazy tensor as one of burn's.

use burn_core::tensor::{BoolStore, DType as BurnType, TensorData};
use burn_store::bridge;
use burn_store::burn_pack::{Error as PackError, Tensor as PackTensor};
use tensor_loader::half::{bf16, f16};
use tensor_loader::{DType, Element, Result, Tensor};

type Read = fn(&Tensor) -> Result<TensorData>;

/// A tensor of real values, which is read when a module asks for it. Its floats become `floats`, if given.
///
/// What cannot be read is an error only then, so that a module need not mind a tensor that it has no use for.
pub(crate) fn deferred(name: &str, tensor: &Tensor, floats: Option<DType>) -> PackTensor {
    let stored = if tensor.is_quantized() { DType::Float32 } else { tensor.dtype() };
    let (dtype, read) = counterpart(floats.filter(|_| stored.is_float()).unwrap_or(stored));
    let (tensor, shape) = (tensor.clone(), tensor.value_shape().into());
    bridge::deferred(name.to_owned(), dtype, shape, None, move || {
        tensor.dequantized().and_then(|values| read(&values)).map_err(|error| match error.io_error() {
            Some(_) => PackError::IoError(error.to_string()),
            None => PackError::ValidationError(error.to_string()),
        })
    })
}

fn counterpart(dtype: DType) -> (BurnType, Read) {
    match dtype {
        DType::Bool => (BurnType::Bool(BoolStore::Native), read::<bool>),
        DType::UInt8 => (BurnType::U8, read::<u8>),
        DType::UInt16 => (BurnType::U16, read::<u16>),
        DType::UInt32 => (BurnType::U32, read::<u32>),
        DType::UInt64 => (BurnType::U64, read::<u64>),
        DType::Int8 => (BurnType::I8, read::<i8>),
        DType::Int16 => (BurnType::I16, read::<i16>),
        DType::Int32 => (BurnType::I32, read::<i32>),
        DType::Int64 => (BurnType::I64, read::<i64>),
        DType::Float16 => (BurnType::F16, read::<f16>),
        DType::BFloat16 => (BurnType::BF16, read::<bf16>),
        DType::Float64 => (BurnType::F64, read::<f64>),
        // burn has no 8-bit floats, and these hold all of their values. Complex and opaque types refuse the cast.
        _ => (BurnType::F32, read::<f32>),
    }
}

fn read<T: Element + burn_core::tensor::Element>(tensor: &Tensor) -> Result<TensorData> {
    Ok(TensorData::new(tensor.cast(<T as Element>::DTYPE)?.to_vec::<T>()?, tensor.shape().to_vec()))
}
