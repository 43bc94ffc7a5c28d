//! Lists a pickled array, once its parts are found.

use pickle_vm::{Id, Items, Kind, Value};

use super::array::{self, StoredArray};
use super::columns::Column;
use super::descr::{Descr, Item};
use super::parts::Parts;
use crate::error::error;
use crate::formats::python::scalars::sizes;
use crate::formats::python::{Node, Walker};
use crate::source::Fetched;
use crate::view::Dims;
use crate::{DType, Error, Result};

pub(super) struct Pickled<'p> {
    pub(super) descr: Descr,
    shape: Dims,
    is_fortran: bool,
    data: Value<'p>,
    axis_order: Option<Dims>,
}

pub(super) fn malformed() -> Error {
    error!(Malformed, "the pickle of a NumPy array is malformed")
}

impl<'p> Pickled<'p> {
    pub(super) fn new(walker: &Walker<'_, 'p>, parts: &Parts<'p>) -> Result<Self> {
        let shape = parts.shape.map_or(Ok(Dims::new()), |shape| sizes(shape, "a dimension"))?;
        let axis_order = parts.axis_order.map(|order| sizes(order, "an axis")).transpose()?;
        walker.builder.charge(shape.len() + axis_order.as_ref().map_or(0, Dims::len), 0)?;
        let descr = Descr::of_pickled(&walker.builder.context, parts.dtype)?;
        Ok(Self { descr, shape, is_fortran: parts.is_fortran, data: parts.data, axis_order })
    }

    pub(super) fn layout(&self, walker: &mut Walker<'_, 'p>) -> Result<StoredArray> {
        let Some(bytes) = self.data.as_bytes() else {
            let is_outside = matches!(self.data.kind(), Kind::Buffer(_) | Kind::Persistent(_));
            return Err(if is_outside {
                error!(Unsupported, "its data is an out-of-band buffer, which is not part of the pickle")
            } else {
                malformed()
            });
        };
        let storage = walker.storage_of(self.data.id(), bytes);
        let mut layout = StoredArray::new(&self.descr, &self.shape, self.is_fortran, storage, 0)?;
        if let Some(order) = &self.axis_order {
            let mut sorted = order.clone();
            sorted.sort_unstable();
            if !sorted.into_iter().eq(0..layout.shape.len()) {
                return Err(malformed());
            }
            [layout.shape, layout.strides] =
                [&layout.shape, &layout.strides].map(|dims| order.iter().map(|&axis| dims[axis]).collect());
        }
        Ok(layout)
    }

    /// `id` is the value that stands for the array, and `rest` what a subclass has appended to its state.
    pub(super) fn list(
        &self,
        walker: &mut Walker<'_, 'p>,
        id: Id,
        rest: Option<Items<'p>>,
        is_masked: bool,
    ) -> Result<()> {
        match rest {
            Some(rest) if is_masked => rest.get(0).map_or(Ok(()), |mask| self.list_mask(walker, mask))?,
            Some(rest) => walker.defer_items("__state__", rest)?,
            None => {}
        }
        if self.descr.has_objects() {
            return self.list_objects(walker, id);
        }
        let layout = self.layout(walker)?;
        array::list(walker.builder, &self.descr, &layout)
    }

    fn list_mask(&self, walker: &mut Walker<'_, 'p>, mask: Value<'p>) -> Result<()> {
        let Some(bytes) = mask.as_bytes() else { return Ok(()) };
        let flags = Descr::plain(1, Item::Number(DType::Bool));
        let layout =
            StoredArray::new(&flags, &self.shape, self.is_fortran, walker.storage_of(mask.id(), bytes), 0)?;
        walker
            .builder
            .as_array(|builder| builder.under("mask", |builder| array::list(builder, &flags, &layout)))
    }

    /// Objects come as a list, in row-major order whatever the array's own.
    fn list_objects(&self, walker: &mut Walker<'_, 'p>, id: Id) -> Result<()> {
        let count = self.shape.iter().try_fold(1, |count: usize, &len| count.checked_mul(len.max(1)));
        let count = count.map(|count| if self.shape.contains(&0) { 0 } else { count });
        let Some(items) = self.data.as_sequence().filter(|items| Some(items.len()) == count) else {
            return if self.shape.is_empty() {
                walker.descend(Some(id), Node::Value(self.data))
            } else {
                Err(malformed())
            };
        };
        if matches!(self.descr.item, Item::PickledText) {
            let flat = items.get(0).filter(|_| self.shape.is_empty()).map_or(Node::Items(items), Node::Value);
            walker.builder.name_root_array();
            return walker.descend(Some(id), flat);
        }
        walker.builder.charge(items.len(), 0)?;
        let whole = Column {
            name: String::new(),
            descr: &self.descr,
            shape: self.shape.clone(),
            values: items.collect(),
        };
        let mut objects = Vec::new();
        whole.split(walker, &mut objects)?;
        match objects.pop_if(|_| matches!(self.descr.item, Item::Object)) {
            Some((_, grid)) => walker.descend(Some(id), grid),
            None => walker.descend_named(id, objects),
        }
    }

    /// The value of a scalar, if Python has a type for it.
    pub(super) fn scalar(&self, walker: &mut Walker<'_, 'p>) -> Result<Option<crate::Value>> {
        let dtype = match self.descr.item {
            Item::Number(dtype) => dtype,
            Item::Utf32 | Item::Bytes => {
                let layout = self.layout(walker)?;
                return array::strings(walker.builder, &self.descr, &layout).map(Some);
            }
            _ => return Ok(None),
        };
        let view = self.layout(walker)?.view(dtype, self.descr.big_endian)?;
        Ok(Some(match dtype {
            DType::Bool => crate::Value::Bool(view.read_as::<u8>(&[], &Fetched::default())?[0] != 0),
            DType::UInt64 => {
                let number = view.read_as::<u64>(&[], &Fetched::default())?[0];
                i64::try_from(number)
                    .map_or_else(|_| crate::Value::BigInt(number.to_string()), crate::Value::Int)
            }
            _ if dtype.is_integer() => crate::Value::Int(view.read_as(&[], &Fetched::default())?[0]),
            _ if dtype.is_float() => crate::Value::Float(view.read_as(&[], &Fetched::default())?[0]),
            _ if dtype.is_complex() => crate::Value::List(
                view.read_as::<[f64; 2]>(&[], &Fetched::default())?[0].map(crate::Value::Float).into(),
            ),
            _ => return Ok(None),
        }))
    }
}
