//! The table of a header, as views of the file.

use std::sync::Arc;

use gguf_format::{ByteOrder, Decoder, Header, TensorInfo, TensorType};

use super::error::convert_error;
use crate::catalog::{Array, Builder, Extra, SkippedBytes};
use crate::offsets::FileRange;
use crate::source::{Region, Storage};
use crate::view::{
    BlockType, Blocks, Decode, Quantization, Stored, View, check_rank, dims, row_major_strides,
};
use crate::{DType, Result};

/// The types that are not stored in blocks.
const PLAIN_TYPES: &[(TensorType, DType)] = &[
    (TensorType::F32, DType::Float32),
    (TensorType::F16, DType::Float16),
    (TensorType::BF16, DType::BFloat16),
    (TensorType::F64, DType::Float64),
    (TensorType::F8_E4M3, DType::Float8E4M3Fn),
    (TensorType::I8, DType::Int8),
    (TensorType::I16, DType::Int16),
    (TensorType::I32, DType::Int32),
    (TensorType::I64, DType::Int64),
];

pub(super) fn add(builder: &mut Builder, header: &Header<'_>, file: &Region) -> Result<()> {
    builder.reserve_tensors(header.tensors().len());
    let is_mixed = header.tensors().iter().any(|tensor| tensor.tensor_type() != Some(TensorType::F32));
    let left_wide = is_mixed.then(|| Arc::new(Extra::LeftWide));
    for tensor in header.tensors() {
        builder.under(tensor.name().to_string_lossy(), |builder| {
            match array(tensor, header.byte_order(), file).map_err(|error| builder.here(error))? {
                Some(array) if array.view.dtype() == DType::Float32 => {
                    builder.add_tensor(Array { extra: left_wide.clone(), ..array })
                }
                Some(array) => builder.add_tensor(array),
                None => skip(builder, tensor, file),
            }
        })?;
    }
    Ok(())
}

fn skip(builder: &mut Builder, tensor: &TensorInfo<'_>, file: &Region) -> Result<()> {
    let (type_id, mut stored) = (tensor.type_id(), None);
    // The range lies within the file.
    if let Some(range) = tensor.padded_range() {
        let view = View::row_major(DType::UInt8, &dims(&[range.size()])?, Storage::new(file.part(range)))?;
        let extra = Some(Arc::new(Extra::Foreign { type_id, shape: tensor.shape().to_vec() }));
        let bytes = Array { view, extra };
        stored = Some(SkippedBytes { bytes, after: builder.array_count() - builder.notes.skipped.len() });
    }
    let cause = match TensorType::from_id(type_id) {
        Some(known) => format!("is a fork's: as {known}, tensors would overlap"),
        None => "is unknown: it is newer than this reader, removed from ggml, or a fork's".to_owned(),
    };
    builder.skip_keeping(format_args!("its GGUF type {type_id} {cause}"), stored)
}

/// `None` for an unknown type.
fn array(tensor: &TensorInfo<'_>, byte_order: ByteOrder, file: &Region) -> Result<Option<Array>> {
    let Some((tensor_type, range)) = tensor.tensor_type().zip(tensor.range()) else { return Ok(None) };
    check_rank(tensor.shape().len())?;
    let shape = dims(tensor.shape())?;
    // The range lies within the file.
    let storage = Storage::new(file.part(range));
    if let Some(&(_, dtype)) = PLAIN_TYPES.iter().find(|(plain, _)| *plain == tensor_type) {
        let mut stored = Stored::new(storage, 0);
        stored.encoding.big_endian = byte_order == ByteOrder::Big;
        return Ok(Some(View::stored(dtype, &shape, &row_major_strides(&shape), stored)?.into()));
    }
    let blocks = Blocks::new(block_type(tensor_type, byte_order), &shape);
    let bytes = View::row_major(DType::UInt8, &blocks.byte_shape(), storage)?;
    Ok(Some(Array::quantized(bytes, Some(Quantization::Blocks(blocks)))))
}

pub(crate) fn block_type(tensor_type: TensorType, byte_order: ByteOrder) -> BlockType {
    let decode = |decoder: Decoder| -> Decode {
        Arc::new(move |blocks, out| decoder.decode_to_bytes(blocks, out).map_err(convert_error))
    };
    BlockType {
        name: tensor_type.name(),
        values: tensor_type.block_values(),
        bytes: tensor_type.block_bytes(),
        is_big_endian: byte_order == ByteOrder::Big,
        decode: Decoder::new(tensor_type, byte_order).map(decode).map_err(convert_error),
    }
}
