//! GGUF. Blocks, the types of metadata and the byte order stay as a GGUF source has them.

mod big_endian;
mod metadata;
mod typing;

use gguf_format::{ByteOrder, Header, Split, TensorType};

use self::big_endian::BigEndian;
use self::metadata::refusal;
use crate::Notice;
use crate::catalog::{Array, Extra};
use crate::error::{bail, error};
use crate::hub::keys::HEADER_PREFIX;
use crate::write::writer::{FileContents, FileLayout, Flat, Writer, lacks_type};
use crate::{DType, Result, Tensor, Value, Weights};

const ARCHITECTURE: &str = "general.architecture";
/// What ggml can load.
const MAX_NAME_LEN: usize = 63;
const MAX_RANK: usize = 4;

pub(super) struct Gguf;

fn plain_type(dtype: DType) -> Option<TensorType> {
    Some(match dtype {
        DType::Float32 => TensorType::F32,
        DType::Float16 => TensorType::F16,
        DType::BFloat16 => TensorType::BF16,
        DType::Float64 => TensorType::F64,
        DType::Float8E4M3Fn => TensorType::F8_E4M3,
        DType::Int8 => TensorType::I8,
        DType::Int16 => TensorType::I16,
        DType::Int32 => TensorType::I32,
        DType::Int64 => TensorType::I64,
        _ => return None,
    })
}

fn block_type(tensor: &Tensor) -> Option<TensorType> {
    TensorType::from_name(tensor.blocks()?.block().name)
}

/// The number of its type and its shape, if those are all that is known of it.
fn foreign(tensor: &Tensor) -> Option<(u32, &[u64])> {
    let Some(Extra::Foreign { type_id, shape }) = tensor.entry().array.extra.as_deref() else { return None };
    Some((*type_id, shape))
}

/// The bytes of its header, if `model` was read from GGUF.
fn header_of(model: &Weights) -> Option<&[u8]> {
    model.catalog().notes.typed_header.as_deref()
}

impl Writer for Gguf {
    fn supports(&self, dtype: DType) -> bool {
        plain_type(dtype).is_some_and(|plain| plain != TensorType::F8_E4M3)
    }

    /// Few readers know GGUF's 8-bit floats yet, and none would look for the scales of another format.
    fn takes_back(&self, tensor: &Tensor, model: &Weights) -> bool {
        plain_type(tensor.dtype()).is_some() && header_of(model).is_some()
    }

    fn holds(&self, tensor: &Tensor) -> bool {
        self.supports(tensor.dtype()) || self.keeps_scales(tensor) || foreign(tensor).is_some()
    }

    fn keeps_scales(&self, tensor: &Tensor) -> bool {
        block_type(tensor).is_some()
    }

    /// llama.cpp aborts on a norm or a bias that is not `float32`. Where a model has narrower matrices, its
    /// converter left the others wide for the same reason.
    fn needs_unrounded(&self, name: &str, original: &Array, model: &Weights) -> bool {
        let was_left_wide = matches!(original.extra.as_deref(), Some(Extra::LeftWide));
        header_of(model).is_some()
            && model.metadata().get(ARCHITECTURE).is_some()
            && original.view.dtype() == DType::Float32
            && (original.view.shape().len() < 2 || name.contains("norm") || was_left_wide)
    }

    fn has_index(&self) -> bool {
        false
    }

    fn holds_metadata(&self, value: &Value) -> bool {
        typing::is_held(value)
    }

    fn carried_key<'n>(&self, name: &'n str, model: &Weights) -> Option<&'n str> {
        if header_of(model).is_some() {
            return Some(name);
        }
        let key = name.strip_prefix(HEADER_PREFIX).unwrap_or(name);
        // ggml refuses an empty key. Alignment and split keys describe the source's files, not ours.
        Some(key).filter(|key| !matches!(*key, "" | "general.alignment") && !Split::KEYS.contains(key))
    }

    fn needs_metadata_of(&self, model: &Weights) -> bool {
        header_of(model).is_some()
    }

    fn lay_out(&self, file: &FileContents<'_>) -> Result<Box<dyn FileLayout>> {
        // Only the first shard has metadata, and the header of a source can be long.
        let typed = header_of(file.model);
        let original =
            typed.filter(|_| file.position == 0).map(|bytes| Header::parse_prefix(bytes, u64::MAX));
        let original = original.transpose().map_err(refusal)?;
        let byte_order = byte_order(file, typed)?;
        let mut writer = gguf_format::Writer::new(byte_order);
        metadata::add(&mut writer, file, original.as_ref())?;
        for tensor in file.tensors {
            if let Some((type_id, shape)) = foreign(tensor) {
                writer
                    .add_tensor_by_id(tensor.name(), type_id, shape, tensor.byte_len_u64())
                    .map_err(refusal)?;
                continue;
            }
            let (tensor_type, shape) = match block_type(tensor).zip(tensor.blocks()) {
                Some((block_type, blocks)) => (block_type, blocks.stored_shape()),
                None => {
                    (plain_type(tensor.dtype()).ok_or_else(|| lacks_type("gguf", tensor))?, tensor.shape())
                }
            };
            let shape: Vec<_> = shape.iter().map(|&len| len as u64).collect();
            writer.add_tensor(tensor.name(), tensor_type, &shape).map_err(refusal)?;
        }
        let layout = writer.finish().map_err(refusal)?;
        let alignment = layout.alignment() as usize;
        // Every tensor is padded, and a few bytes of a source can ask for gigabytes.
        if alignment > 1 << 24 {
            bail!(
                InvalidArgument,
                "an alignment of {alignment} bytes is more than the 16 MiB that are written"
            );
        }
        let mut header = layout.header().to_vec();
        header.resize(header.len().next_multiple_of(alignment), 0);
        let flat =
            Flat { header, tensors: file.tensors.to_vec(), alignment, notices: notices(file, byte_order) };
        Ok(if byte_order == ByteOrder::Big { Box::new(BigEndian(flat)) } else { Box::new(flat) })
    }
}

/// The byte order of the source's header, or else of the quantized blocks, since those are copied unchanged.
fn byte_order(file: &FileContents<'_>, header: Option<&[u8]>) -> Result<ByteOrder> {
    let mut all_blocks = file.shards.iter().flatten().filter(|tensor| tensor.blocks().is_some());
    let is_big = match header.and_then(ByteOrder::of_file) {
        Some(order) => order == ByteOrder::Big,
        None => all_blocks.next().is_some_and(Tensor::has_big_endian_blocks),
    };
    let is_odd = |tensor: &&Tensor| tensor.blocks().is_some() && tensor.has_big_endian_blocks() != is_big;
    match file.tensors.iter().find(is_odd) {
        Some(odd) => {
            Err(odd.here(error!(InvalidArgument, "its blocks have another byte order than the rest")))
        }
        None => Ok(if is_big { ByteOrder::Big } else { ByteOrder::Little }),
    }
}

fn notices(file: &FileContents<'_>, byte_order: ByteOrder) -> Vec<Notice> {
    if file.position > 0 {
        return Vec::new();
    }
    let is_model = header_of(file.model).is_some() && file.metadata().any(|(key, _)| key == ARCHITECTURE);
    let too_large = |tensor: &&Tensor| tensor.name().len() > MAX_NAME_LEN || tensor.shape().len() > MAX_RANK;
    let notices = [
        (!is_model).then(|| {
            Notice::new("this GGUF file is only a container: llama.cpp runs a model only with its own tensor names, settings and tokenizer")
        }),
        (byte_order == ByteOrder::Big).then(|| Notice::new("this GGUF file is big-endian, as its source is")),
        Notice::about(
            "llama.cpp refuses names over 63 bytes and more than 4 axes",
            file.shards.iter().flatten().filter(too_large).map(Tensor::name),
        ),
    ];
    notices.into_iter().flatten().collect()
}
