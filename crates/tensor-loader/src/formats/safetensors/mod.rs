mod entry;

use std::collections::BTreeMap;
use std::fmt;

use safetensors::Dtype;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};

use self::entry::TensorInfo;
use super::open::Surroundings;
use crate::catalog::Builder;
use crate::error::bail;
use crate::hub::keys::{HEADER_METADATA, is_tie_note};
use crate::source::{Region, Storage};
use crate::view::{View, dims};
use crate::{DType, Error, Notice, Result, Value};

/// The types that safetensors and PyTorch have in common.
pub(crate) const DTYPES: &[(Dtype, DType)] = &[
    (Dtype::F32, DType::Float32),
    (Dtype::BF16, DType::BFloat16),
    (Dtype::F16, DType::Float16),
    (Dtype::F64, DType::Float64),
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::UInt8),
    (Dtype::U16, DType::UInt16),
    (Dtype::U32, DType::UInt32),
    (Dtype::U64, DType::UInt64),
    (Dtype::I8, DType::Int8),
    (Dtype::I16, DType::Int16),
    (Dtype::I32, DType::Int32),
    (Dtype::I64, DType::Int64),
    (Dtype::C64, DType::Complex64),
    (Dtype::F8_E4M3, DType::Float8E4M3Fn),
    (Dtype::F8_E5M2, DType::Float8E5M2),
    (Dtype::F8_E4M3FNUZ, DType::Float8E4M3Fnuz),
    (Dtype::F8_E5M2FNUZ, DType::Float8E5M2Fnuz),
    (Dtype::F8_E8M0, DType::Float8E8M0Fnu),
    (Dtype::F4, DType::Float4E2M1FnX2),
];

/// The crate's own reader of the whole header buffers all of it, takes three times as long, and does not
/// say which tensor is wrong.
#[derive(Default)]
struct Header {
    texts: Option<BTreeMap<String, String>>,
    tensors: Vec<(String, TensorInfo)>,
}

impl<'de> Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("tensors by name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(name) = entries.next_key::<String>()? {
            if name == HEADER_METADATA {
                self.texts = entries.next_value()?;
            } else {
                self.tensors.push((name, entries.next_value()?));
            }
        }
        Ok(self)
    }
}

pub(super) fn read(builder: &mut Builder, file: &Region, _site: &mut Surroundings<'_, '_>) -> Result<()> {
    let claimed = file.head(8)?.first_chunk().copied().map_or(0, u64::from_le_bytes);
    let json = file.claim(8, claimed).map_err(|error| error.at("safetensors header"))?;
    builder.context.charge_header(json.len())?;
    let json = json.load()?;
    let mut parser = serde_json::Deserializer::from_slice(&json);
    let header = parser.deserialize_map(Header::default()).and_then(|header| parser.end().map(|()| header));
    let Header { texts, mut tensors } =
        header.map_err(|cause| Error::malformed(cause).at("safetensors header"))?;

    let texts = texts.unwrap_or_default();
    for (key, text) in &texts {
        builder.under(HEADER_METADATA, |builder| {
            builder.under(key, |builder| builder.add_metadata(Value::Str(text.clone())))
        })?;
    }
    tensors.sort_by_key(|(_, info)| info.data_offsets);
    builder.reserve_tensors(tensors.len());
    let (data, mut end) = (file.after(8 + claimed)?, 0);
    for (name, info) in tensors {
        builder
            .under(name, |builder| add(builder, &data, end, &info).map_err(|error| builder.here(error)))?;
        end = info.data_offsets.1;
    }
    if end != data.len() {
        bail!(Malformed, "{} bytes follow the last tensor, which safetensors forbids", data.len() - end);
    }
    let notes = texts.iter().filter(|(dropped, kept)| {
        let [dropped, kept] = [dropped, kept].map(|name| builder.position(&builder.path.joined(name)));
        dropped.is_none() && kept.is_some()
    });
    let (ties, doubtful): (Vec<_>, Vec<_>) = notes.partition(|(dropped, kept)| is_tie_note(dropped, kept));
    let what = "metadata that names a tensor, but is not taken for a second name of it";
    builder.notes.notices.extend(Notice::about(what, doubtful.iter().map(|(key, _)| key)));
    ties.iter().try_for_each(|(dropped, kept)| builder.add_tied_name(dropped, kept))
}

/// Tensors must follow each other without a gap, and this one must start at `start`.
fn add(builder: &mut Builder, data: &Region, start: u64, info: &TensorInfo) -> Result<()> {
    let TensorInfo { dtype: theirs, shape, data_offsets: offsets } = info;
    if offsets.0 != start {
        bail!(Malformed, "its data starts at {}, but that of the tensor before ends at {start}", offsets.0);
    }
    let bits = shape.iter().try_fold(theirs.bitsize() as u64, |bits, &len| bits.checked_mul(len));
    let Some(len) = offsets.1.checked_sub(start).filter(|&len| bits.is_some() && len.checked_mul(8) == bits)
    else {
        bail!(Malformed, "{theirs} of shape {shape:?} does not match the offsets {offsets:?}");
    };
    let bytes = data.claim(start, len)?;
    let Some(&(_, dtype)) = DTYPES.iter().find(|(listed, _)| listed == theirs) else {
        return builder.skip(format_args!("the type {theirs} is not supported"));
    };
    let mut shape = dims(shape)?;
    if *theirs == Dtype::F4 {
        match shape.last_mut() {
            Some(nibbles) if *nibbles % 2 == 0 => *nibbles /= 2,
            _ => return builder.skip("rows of 4-bit floats that end within a byte are not supported"),
        }
    }
    builder.add_tensor(View::row_major(dtype, &shape, Storage::new(bytes))?)
}
