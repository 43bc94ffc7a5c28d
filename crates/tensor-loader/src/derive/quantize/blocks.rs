//! One tensor in GGUF's blocks.

use std::ops::Range;
use std::sync::Arc;

use gguf_format::{ByteOrder, Decoder, Encoder, TensorType};

use super::require_floats;
use crate::catalog::Array;
use crate::error::{bail, error};
use crate::formats::gguf_block_type;
use crate::view::encoded::{Encode, Meter};
use crate::view::{Blocks, Dims, Quantization, View};
use crate::{DType, Error, Result, Tensor};

struct BlockEncoder {
    encoder: Encoder,
    decoder: Decoder,
    /// A number for each column of each expert.
    importance: Option<Arc<[f32]>>,
    columns: usize,
}

fn refusal(cause: gguf_format::Error) -> Error {
    error!(InvalidArgument, "{cause}")
}

impl Encode for BlockEncoder {
    fn encode(
        &self,
        place: &[Range<usize>],
        values: &[f32],
        restored: &mut [f32],
        out: &mut [u8],
    ) -> Result<()> {
        let expert = if let [.., experts, _, _] = place { experts.start } else { 0 };
        let columns = place[place.len() - 1].clone();
        let importance = self.importance.as_ref().map(|all| &all[expert * self.columns..][columns]);
        self.encoder.encode(values, importance, out).map_err(refusal)?;
        self.decoder.decode_to_bytes(out, bytemuck::cast_slice_mut(restored)).map_err(refusal)
    }
}

/// `importance` has a number for each column, or for each column of each expert.
pub(crate) fn in_blocks(tensor: &Tensor, type_name: &str, importance: Option<&[f32]>) -> Result<Tensor> {
    require_floats(tensor)?;
    tensor.with_array(encoded(tensor.view(), type_name, importance))
}

fn encoded(values: &View, type_name: &str, importance: Option<&[f32]>) -> Result<Array> {
    let Some(tensor_type) = TensorType::from_name(type_name) else {
        bail!(Unsupported, "GGUF has no type {type_name}");
    };
    let (shape, block) = (values.shape(), gguf_block_type(tensor_type, ByteOrder::Little));
    let columns = shape.last().copied().unwrap_or(1);
    if !columns.is_multiple_of(block.values) {
        bail!(
            InvalidArgument,
            "its rows of {columns} are no multiple of {type_name}'s blocks of {}",
            block.values
        );
    }
    values.require_addressable()?;
    let experts = if let [.., experts, _, _] = *shape { experts } else { 1 };
    if let Some(found) = importance.map(<[f32]>::len).filter(|&found| found != experts * columns) {
        bail!(
            InvalidArgument,
            "the importance matrix has {found} numbers for it, not {}; it is of another model",
            experts * columns
        );
    }
    let encoder = BlockEncoder {
        encoder: Encoder::new(tensor_type).map_err(refusal)?,
        decoder: Decoder::new(tensor_type, ByteOrder::Little).map_err(refusal)?,
        importance: importance.map(Arc::from),
        columns,
    };
    let unit: Dims = std::iter::repeat_n(1, shape.len() - 1).chain([block.values]).collect();
    let (unit_width, blocks) = (block.bytes, Blocks::new(block, shape));
    let byte_shape = blocks.byte_shape();
    let meter = Meter::new(tensor_type.name(), values.len(), byte_shape.iter().product());
    let bytes = values.encoded((&unit, unit_width), (DType::UInt8, &byte_shape), encoder, meter)?;
    Ok(Array::quantized(bytes, Some(Quantization::Blocks(blocks))))
}
