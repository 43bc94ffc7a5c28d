//! Lists the bytes of an array: numbers as a tensor, strings as metadata, records field by field.

use std::sync::Arc;

use super::descr::{Descr, Item};
use crate::catalog::Builder;
use crate::error::error;
use crate::formats::python::scalars::text_of;
use crate::source::memory::zeroed_vec;
use crate::source::{Fetched, Storage};
use crate::view::{Dims, Stored, View, column_major_strides, row_major_strides};
use crate::{DType, Limit, Result, Value};

#[derive(Clone)]
pub(super) struct StoredArray {
    pub(super) shape: Dims,
    /// In bytes.
    pub(super) strides: Dims,
    pub(super) stored: Stored,
}

impl StoredArray {
    pub(super) fn new(
        descr: &Descr,
        shape: &[usize],
        is_fortran: bool,
        storage: Arc<Storage>,
        offset: u64,
    ) -> Result<Self> {
        let (needed, available) = (descr.byte_len(shape)?, storage.len().saturating_sub(offset));
        if needed > available {
            return Err(error!(
                Malformed,
                "truncated: shape {shape:?} needs {needed} bytes, and there are {available}"
            ));
        }
        let strides = if is_fortran { column_major_strides(shape) } else { row_major_strides(shape) };
        let strides = strides.iter().map(|stride| stride.saturating_mul(descr.size)).collect();
        Ok(Self { shape: shape.into(), strides, stored: Stored::new(storage, offset) })
    }

    /// With more axes that lie row-major within each item, from `offset` on.
    fn inner(&self, offset: usize, shape: &[usize], width: usize) -> Self {
        let mut inner = self.clone();
        inner.stored.offset = inner.stored.offset.saturating_add(offset as u64);
        inner.shape.extend_from_slice(shape);
        inner.strides.extend(row_major_strides(shape).iter().map(|stride| stride.saturating_mul(width)));
        inner
    }

    pub(super) fn view(&self, dtype: DType, big_endian: bool) -> Result<View> {
        let mut stored = self.stored.clone();
        stored.encoding.big_endian = big_endian;
        View::with_byte_strides(dtype, &self.shape, &self.strides, stored)
    }
}

pub(super) fn list(builder: &mut Builder, descr: &Descr, layout: &StoredArray) -> Result<()> {
    builder.charge(layout.shape.len(), 0)?;
    match &descr.item {
        Item::Number(dtype) => builder.add_tensor(descr.array(layout.view(*dtype, descr.big_endian)?)),
        Item::Utf32 | Item::Bytes => {
            let value = strings(builder, descr, layout)?;
            builder.as_array(|builder| builder.add_metadata(value))
        }
        Item::Record(fields) => fields.iter().try_for_each(|field| {
            let inner = layout.inner(field.offset, &field.shape, field.descr.size);
            builder.under(&field.name, |builder| list(builder, &field.descr, &inner))
        }),
        Item::Object | Item::PickledText => builder.skip("its objects are not pickled"),
        Item::Opaque(reason) => builder.skip(reason),
    }
}

/// One string at rank 0, and otherwise all in a flat list.
pub(super) fn strings(builder: &Builder, descr: &Descr, layout: &StoredArray) -> Result<Value> {
    let unit = if matches!(descr.item, Item::Utf32) { DType::UInt32 } else { DType::UInt8 };
    let units = layout.inner(0, &[descr.size / unit.size()], unit.size()).view(unit, descr.big_endian)?;
    let count = layout.shape.iter().copied().fold(1, usize::saturating_mul);
    builder.charge(count, 0)?;
    builder.context.charge(Limit::Expansion, units.byte_len())?;
    let mut bytes = zeroed_vec(units.byte_len())?;
    units.fill(&units.whole(), &Fetched::default(), &mut bytes)?;

    let mut texts = Vec::with_capacity(count);
    for item in (0..count).map(|index| &bytes[index * descr.size..][..descr.size]) {
        // Strings are padded with zeros.
        let item = &item[..item
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| (last + 1).next_multiple_of(unit.size()))];
        builder.charge(0, item.len() / unit.size())?;
        texts.push(Value::Str(if unit == DType::UInt8 { text_of(item).into_owned() } else { utf32(item) }));
    }
    Ok(texts.pop_if(|_| layout.shape.is_empty()).unwrap_or(Value::List(texts)))
}

/// A code that is no character is spelled out, as in a pickled string.
fn utf32(bytes: &[u8]) -> String {
    let mut text = String::new();
    for code in bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes) {
        match char::from_u32(code) {
            Some(character) => text.push(character),
            None => text.push_str(&format!("\\u{code:04x}")),
        }
    }
    text
}
