//! safetensors: a length, a JSON header, and the data without gaps.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use safetensors::Dtype;

use crate::error::{bail, error};
use crate::formats::SAFETENSORS_TYPES;
use crate::hub::keys::{HEADER_METADATA as METADATA, HEADER_PREFIX};
use crate::view::encoded::Product;
use crate::write::writer::{FileContents, FileLayout, Flat, Writer, lacks_type};
use crate::{DType, Error, Result, Tensor, Value, Weights};

/// The reference reader refuses a longer header.
const MAX_HEADER_LEN: usize = 100_000_000;

fn dtype_of(dtype: DType) -> Option<Dtype> {
    SAFETENSORS_TYPES.iter().find(|(_, ours)| *ours == dtype).map(|&(theirs, _)| theirs)
}

pub(super) struct Safetensors;

impl Writer for Safetensors {
    fn supports(&self, dtype: DType) -> bool {
        dtype_of(dtype).is_some()
    }

    fn holds_metadata(&self, value: &Value) -> bool {
        value.as_str().is_some()
    }

    fn carried_key<'n>(&self, name: &'n str, _model: &Weights) -> Option<&'n str> {
        match name.strip_prefix(HEADER_PREFIX) {
            // PyTorch's distributed checkpoints say here where the tensors of one file lie in the whole.
            Some(key) => Some(key).filter(|key| !key.starts_with("DCP_")),
            // `transformers` refuses a file whose `format` is not one of its frameworks.
            None => Some(name).filter(|&name| name != "format"),
        }
    }

    fn repeats_metadata(&self) -> bool {
        true
    }

    /// The header is joined here, since the crate's own keeps metadata in a random order.
    fn lay_out(&self, file: &FileContents<'_>) -> Result<Box<dyn FileLayout>> {
        let tensors = in_order(file.tensors);
        let mut header = format!("{{\"{METADATA}\":").into_bytes();
        serde_json::to_writer(&mut header, &strings(file.metadata())?)
            .map_err(|cause| Error::io(cause.into()))?;
        let mut offset = 0;
        for tensor in &tensors {
            offset = push_entry(&mut header, tensor, offset)?;
            if header.len() >= MAX_HEADER_LEN {
                break;
            }
        }
        header.push(b'}');
        header.resize(header.len().next_multiple_of(8), b' ');
        if header.len() > MAX_HEADER_LEN {
            bail!(
                InvalidArgument,
                "the header would exceed the 100 MB that safetensors allows; write shards"
            );
        }
        header.splice(..0, (header.len() as u64).to_le_bytes());
        Ok(Box::new(Flat::without_gaps(header, tensors)))
    }
}

/// The format allows no padding, so the widest types come first, which aligns every tensor. What is quantized as it
/// is written goes before them, if its length keeps the alignment: scales are cheap only soon after their codes.
fn in_order(tensors: &[Tensor]) -> Vec<Tensor> {
    /// Scales wait until this many bytes have followed their codes, all of which have then left the threads.
    const LAG: u64 = 96 << 20;
    let mut written = 0u64;
    let mut ranked = Vec::from_iter(tensors.iter().map(|tensor| {
        let due = match tensor.view().product().filter(|_| tensor.byte_len_u64().is_multiple_of(8)) {
            Some(Product::Codes(_)) => {
                written = written.saturating_add(tensor.byte_len_u64());
                written
            }
            Some(Product::Scales) => written.saturating_add(LAG),
            None => u64::MAX,
        };
        ((due, Reverse(tensor.dtype().size())), tensor)
    }));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, tensor)| tensor.clone()).collect()
}

fn strings<'m>(metadata: impl Iterator<Item = (&'m str, &'m Value)>) -> Result<BTreeMap<&'m str, &'m str>> {
    let mut strings = BTreeMap::new();
    for (name, value) in metadata {
        let key = name.strip_prefix(HEADER_PREFIX).unwrap_or(name);
        if strings.insert(key, value.as_str().unwrap_or_default()).is_some() {
            bail!(InvalidArgument, "the metadata {key:?} is given both with and without `{METADATA}.`");
        }
    }
    // Older versions of `transformers` refuse a file without it.
    strings.entry("format").or_insert("pt");
    Ok(strings)
}

/// Gives where the data of `tensor` ends.
fn push_entry(header: &mut Vec<u8>, tensor: &Tensor, start: u64) -> Result<u64> {
    let refuse = |reason: &str| tensor.here(error!(InvalidArgument, "{reason}"));
    if tensor.name() == METADATA {
        return Err(refuse("safetensors reserves this name"));
    }
    let dtype = dtype_of(tensor.dtype()).ok_or_else(|| lacks_type("safetensors", tensor))?;
    let mut shape = Vec::from_iter(tensor.shape().iter().map(|&len| len as u64));
    if dtype == Dtype::F4 {
        let last =
            shape.last_mut().ok_or_else(|| refuse("safetensors needs an axis for a pair of 4-bit floats"))?;
        *last = last.checked_mul(2).ok_or_else(|| refuse("its shape is too large for safetensors"))?;
    }
    let end =
        start.checked_add(tensor.byte_len_u64()).ok_or_else(|| refuse("the file would be too large"))?;
    let mut push = || -> io::Result<()> {
        header.push(b',');
        serde_json::to_writer(&mut *header, tensor.name())?;
        write!(header, r#":{{"dtype":"{dtype}","shape":"#)?;
        serde_json::to_writer(&mut *header, &shape)?;
        write!(header, r#","data_offsets":[{start},{end}]}}"#)
    };
    push().map(|()| end).map_err(Error::io)
}
