//! The fields of a dataset, as tensors.

use std::sync::Arc;

use hdf5_format::{Dataset, Element, Field, Filter, Float, Layout};

use super::{chunks, skip_unread, values};
use crate::catalog::Builder;
use crate::offsets::capped;
use crate::source::{Region, Storage};
use crate::view::grid::Grid;
use crate::view::{Dims, Encoding, Stored, View, axis_len, row_major_strides};
use crate::{DType, Result};

/// What one field is listed as.
pub(super) enum Listed {
    Tensor(View),
    Text,
    Skipped(String),
}

fn dtype(field: &Field, is_bfloat: bool) -> Result<DType, &'static str> {
    Ok(match (field.element, field.size) {
        (Element::Bool, 1) => DType::Bool,
        (Element::Signed, 1) => DType::Int8,
        (Element::Signed, 2) => DType::Int16,
        (Element::Signed, 4) => DType::Int32,
        (Element::Signed, 8) => DType::Int64,
        (Element::Unsigned, 1) => DType::UInt8,
        (Element::Unsigned, 2) => DType::UInt16,
        (Element::Unsigned, 4) => DType::UInt32,
        (Element::Unsigned, 8) => DType::UInt64,
        (Element::Float(Float::E4M3), _) => DType::Float8E4M3Fn,
        (Element::Float(Float::E5M2), _) => DType::Float8E5M2,
        (Element::Float(Float::F16), _) => DType::Float16,
        (Element::Float(Float::BF16), _) => DType::BFloat16,
        (Element::Float(Float::F32), _) => DType::Float32,
        (Element::Float(Float::F64), _) => DType::Float64,
        (Element::Complex(Float::F16), _) => DType::Complex32,
        (Element::Complex(Float::BF16), _) => DType::BComplex32,
        (Element::Complex(Float::F32), _) => DType::Complex64,
        (Element::Complex(Float::F64), _) => DType::Complex128,
        (Element::Opaque, 2) if is_bfloat => DType::BFloat16,
        (Element::Other(what), _) => return Err(what),
        _ => return Err("bytes of no known type"),
    })
}

/// An array of items, as one field sees it: with the field's own axes last.
struct Items<'f> {
    field: &'f Field,
    item_len: usize,
}

impl Items<'_> {
    fn shape(&self, outer: &[u64]) -> Result<Dims> {
        outer.iter().chain(self.field.axes.iter().map(|(len, _)| len)).map(|&len| axis_len(len)).collect()
    }

    /// In bytes, for a `shape` that [`shape`](Self::shape) gave. Items lie `step` bytes apart.
    fn strides(&self, shape: &[usize], step: usize) -> Dims {
        let outer = row_major_strides(&shape[..shape.len() - self.field.axes.len()]);
        let inner = self.field.axes.iter().map(|&(_, stride)| capped(stride));
        outer.iter().map(|stride| stride.saturating_mul(step)).chain(inner).collect()
    }

    fn view(&self, dtype: DType, shape: &[usize], storage: Arc<Storage>, step: usize) -> Result<View> {
        let encoding = Encoding { big_endian: self.field.is_big_endian, ..Encoding::default() };
        let stored = Stored { encoding, ..Stored::new(storage, self.field.offset) };
        View::with_byte_strides(dtype, shape, &self.strides(shape, step), stored)
    }
}

/// `storage` holds all items, if they are contiguous, and else the fill value, if there is one.
fn view(
    file: &Region,
    dataset: &Arc<Dataset>,
    items: &Items<'_>,
    dtype: DType,
    storage: Option<&Arc<Storage>>,
) -> Result<View> {
    let shape = items.shape(dataset.shape())?;
    let step = if let Layout::Contiguous(_) = dataset.layout() { items.item_len } else { 0 };
    let plain = match storage {
        Some(storage) => items.view(dtype, &shape, storage.clone(), step)?,
        None => View::zeros(file.context(), dtype, &shape)?,
    };
    let Layout::Chunked(chunking) = dataset.layout() else { return Ok(plain) };
    let chunk_shape = items.shape(&chunking.shape)?;
    let grid = Grid {
        chunk_len: axis_len(chunking.len)?,
        offset: capped(items.field.offset),
        byte_strides: items.strides(&chunk_shape, items.item_len),
        big_endian: items.field.is_big_endian,
        background: Some(plain),
        ..Grid::new(dtype, &shape, &chunk_shape)?
    };
    chunks::view(file, dataset, grid)
}

/// `is_bfloat` says that of an opaque type of two bytes.
pub(super) fn fields(file: &Region, dataset: &Arc<Dataset>, is_bfloat: bool) -> Result<Vec<Listed>> {
    let storage = match (dataset.layout(), dataset.fill_value()) {
        (Layout::Contiguous(bytes), _) => Some(file.part(bytes.clone())),
        (_, fill) => fill.map(|fill| Region::held(file.context(), fill.to_vec())),
    };
    let (storage, item_len) = (storage.map(Storage::new), axis_len(dataset.datatype().size)?);
    let unknown_filter = dataset.pipeline().filters(0).find(|filter| matches!(filter, Filter::Other(_)));
    let listed = |field: &Field| {
        Ok(match (dtype(field, is_bfloat), unknown_filter) {
            _ if matches!(field.element, Element::Text | Element::FixedText(_)) => Listed::Text,
            (Err(what), _) => Listed::Skipped(format!("it holds {what}")),
            (_, Some(filter)) => {
                Listed::Skipped(format!("it went through the filter {filter}, which is not supported"))
            }
            (Ok(dtype), None) => {
                Listed::Tensor(view(file, dataset, &Items { field, item_len }, dtype, storage.as_ref())?)
            }
        })
    };
    dataset.datatype().fields.iter().map(listed).collect()
}

pub(super) fn add(builder: &mut Builder, dataset: &Dataset, fields: &[Listed]) -> Result<()> {
    for (position, (field, listed)) in dataset.datatype().fields.iter().zip(fields).enumerate() {
        builder.under_name(&field.name, |builder| match (listed, dataset.texts(position)) {
            (Listed::Tensor(view), _) => builder.add_tensor(view.clone()),
            (Listed::Skipped(reason), _) => skip_unread(builder, reason),
            (Listed::Text, texts) => {
                texts.map_or(Ok(()), |texts| values::add(builder, texts, Some(dataset.shape())))
            }
        })?;
    }
    Ok(())
}
