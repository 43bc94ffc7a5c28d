//! safetensors: a length, a JSON header, and the data without gaps.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use safetensors::tensor::{Dtype, TensorInfo};

use super::SaveFormat;
use super::plan::{Plan, lacks_type};
use crate::error::{bail, error};
use crate::formats::SAFETENSORS_TYPES;
use crate::tensor::Work;
use crate::{DType, Error, Map, Result, Tensor, Value};

const METADATA: &str = "__metadata__";
/// The reference reader refuses a longer header.
const MAX_HEADER_LEN: usize = 100_000_000;

pub(super) fn dtype_of(dtype: DType) -> Option<Dtype> {
    SAFETENSORS_TYPES.iter().find(|(_, ours)| *ours == dtype).map(|&(theirs, _)| theirs)
}

pub(super) struct File<'t> {
    header: Vec<u8>,
    tensors: Vec<&'t Tensor>,
}

impl<'t> File<'t> {
    /// The header is joined here, since the crate's own keeps metadata in a random order.
    pub(super) fn new(mut tensors: Vec<&'t Tensor>, metadata: &Map<Value>) -> Result<Self> {
        // The format allows no padding, so only this order aligns every tensor.
        tensors.sort_by_key(|tensor| Reverse(tensor.dtype().size()));
        let mut header = format!("{{\"{METADATA}\":").into_bytes();
        serde_json::to_writer(&mut header, &strings(metadata)?).map_err(|cause| Error::io(cause.into()))?;
        let mut offset = 0;
        for tensor in &tensors {
            let info = info(tensor, offset)?;
            offset = info.data_offsets.1;
            push_entry(&mut header, tensor.name(), &info).map_err(Error::io)?;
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
        Ok(Self { header, tensors })
    }
}

impl Plan for File<'_> {
    fn payload(&self) -> &[&Tensor] {
        &self.tensors
    }

    fn write(&self, work: &Work, out: &mut dyn Write) -> Result<()> {
        out.write_all(&(self.header.len() as u64).to_le_bytes()).map_err(Error::io)?;
        out.write_all(&self.header).map_err(Error::io)?;
        self.tensors.iter().try_for_each(|tensor| tensor.stream(work, out))
    }
}

fn strings(metadata: &Map<Value>) -> Result<BTreeMap<&str, &str>> {
    let mut strings = BTreeMap::new();
    for (name, value) in metadata.iter() {
        let key = name.strip_prefix("__metadata__.").unwrap_or(name);
        if strings.insert(key, value.as_str().unwrap_or_default()).is_some() {
            bail!(InvalidArgument, "the metadata {key:?} is given both with and without `{METADATA}.`");
        }
    }
    // Older versions of `transformers` refuse a file without it.
    strings.entry("format").or_insert("pt");
    Ok(strings)
}

fn info(tensor: &Tensor, start: usize) -> Result<TensorInfo> {
    let refuse = |reason: &str| tensor.here(error!(InvalidArgument, "{reason}"));
    if tensor.name() == METADATA {
        return Err(refuse("safetensors reserves this name"));
    }
    let dtype = dtype_of(tensor.dtype()).ok_or_else(|| lacks_type(SaveFormat::Safetensors, tensor))?;
    let mut shape = tensor.shape().to_vec();
    if dtype == Dtype::F4 {
        let last =
            shape.last_mut().ok_or_else(|| refuse("safetensors needs an axis for a pair of 4-bit floats"))?;
        *last = last.checked_mul(2).ok_or_else(|| refuse("its shape is too large for safetensors"))?;
    }
    let end = start.checked_add(tensor.byte_len()).ok_or_else(|| refuse("the file would be too large"))?;
    Ok(TensorInfo { dtype, shape, data_offsets: (start, end) })
}

fn push_entry(header: &mut Vec<u8>, name: &str, info: &TensorInfo) -> io::Result<()> {
    header.push(b',');
    serde_json::to_writer(&mut *header, name)?;
    header.push(b':');
    Ok(serde_json::to_writer(header, info)?)
}
