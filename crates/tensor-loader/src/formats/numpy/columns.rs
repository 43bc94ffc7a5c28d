//! Records with an object field. NumPy pickles them as one tuple of Python values for each record, from
//! which the numeric fields become tensors again here.

use std::rc::Rc;

use pickle_vm::{Kind, Value};

use super::array::{self, StoredArray};
use super::descr::{Descr, Field, Item};
use super::parts::Parts;
use crate::error::error;
use crate::formats::python::{Call, Node, Walker};
use crate::offsets::capped;
use crate::source::{Region, Storage};
use crate::view::{Dims, View};
use crate::{DType, Limit, Result};

/// One field of all records, in row-major order.
pub(super) struct Column<'c, 'p> {
    pub(super) name: String,
    pub(super) descr: &'c Descr,
    pub(super) shape: Dims,
    pub(super) values: Rc<[Value<'p>]>,
}

impl<'p> Column<'_, 'p> {
    /// Lists the numeric fields, and adds the others to `objects`.
    pub(super) fn split(
        self,
        walker: &mut Walker<'_, 'p>,
        objects: &mut Vec<(String, Node<'p>)>,
    ) -> Result<()> {
        match &self.descr.item {
            Item::Record(fields) => {
                return fields
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, field)| self.field(walker, index, field, objects));
            }
            Item::Number(dtype) => match self.numbers(walker, *dtype)? {
                Some(view) => {
                    let array = self.descr.array(view);
                    return walker.builder.under(&self.name, |builder| builder.add_tensor(array));
                }
                None => walker.builder.under(&self.name, |builder| {
                    builder.skip("this field is pickled as Python objects, which are listed one by one")
                })?,
            },
            _ => {}
        }
        objects.push(self.into_objects());
        Ok(())
    }

    fn into_objects(self) -> (String, Node<'p>) {
        (self.name, Node::Grid { values: self.values, shape: (*self.shape).into(), axis: 0, start: 0 })
    }

    fn field(
        &self,
        walker: &mut Walker<'_, 'p>,
        index: usize,
        field: &Field,
        objects: &mut Vec<(String, Node<'p>)>,
    ) -> Result<()> {
        walker.builder.charge(self.values.len(), self.name.len())?;
        let values = self.values.iter().map(|record| record.index(index)).collect::<Option<_>>();
        let column = Column {
            name: if self.name.is_empty() {
                field.name.clone()
            } else {
                format!("{}.{}", self.name, field.name)
            },
            descr: &field.descr,
            shape: self.shape.clone(),
            values: values.ok_or_else(|| error!(Malformed, "a record of a NumPy array lacks a field"))?,
        };
        if field.shape.is_empty() {
            column.split(walker, objects)
        } else {
            column.join(walker, &field.shape, objects)
        }
    }

    /// For a field that is a subarray of `inner` shape: each record holds a small array of its own.
    fn join(
        self,
        walker: &mut Walker<'_, 'p>,
        inner: &[usize],
        objects: &mut Vec<(String, Node<'p>)>,
    ) -> Result<()> {
        let shape: Dims = self.shape.iter().chain(inner).copied().collect();
        let Some(all_data) = self.values.iter().map(|&value| data_of(value)).collect::<Option<Vec<_>>>()
        else {
            objects.push(self.into_objects());
            return Ok(());
        };
        let misfit = || error!(Malformed, "the subarray {:?} of a record has the wrong size", self.name);
        if self.descr.has_objects() {
            let count = inner.iter().try_fold(1, |count: usize, &len| count.checked_mul(len));
            let mut values = Vec::new();
            for data in all_data {
                let items =
                    data.as_sequence().filter(|items| Some(items.len()) == count).ok_or_else(misfit)?;
                walker.builder.charge(items.len(), 0)?;
                values.extend(items);
            }
            Descr::OBJECT.byte_len(&shape)?;
            return Column { shape, values: values.into(), ..self }.split(walker, objects);
        }
        let (len, mut joined) = (capped(self.descr.byte_len(inner)?), Vec::new());
        for data in all_data {
            let bytes = data.as_bytes().filter(|bytes| bytes.len() == len).ok_or_else(misfit)?;
            walker.builder.context.charge(Limit::Expansion, len)?;
            joined.extend_from_slice(bytes);
        }
        let storage = Storage::new(Region::held(&walker.builder.context, joined));
        let layout = StoredArray::new(self.descr, &shape, false, storage, 0)?;
        walker.builder.under(&self.name, |builder| array::list(builder, self.descr, &layout))
    }

    /// Python's numbers as a tensor of `dtype`, if they are all plain.
    fn numbers(&self, walker: &Walker<'_, '_>, dtype: DType) -> Result<Option<View>> {
        fn all<T>(values: &[Value<'_>], read: impl Fn(Value<'_>) -> Option<T>) -> Option<Vec<T>> {
            values.iter().map(|&value| read(value)).collect()
        }
        let (context, values) = (&walker.builder.context, &*self.values);
        let flat =
            if let Some(integers) = all(values, |value| value.as_i64().or(value.as_bool().map(i64::from))) {
                View::of_values(context, integers)?
            } else if let Some(integers) = all(values, unsigned) {
                View::of_values(context, integers)?
            } else if let Some(floats) = all(values, |value| value.as_f64()) {
                View::of_values(context, floats)?
            } else if let Some(pairs) = all(values, complex).filter(|_| dtype.is_complex()) {
                View::of_values(context, pairs)?
            } else {
                return Ok(None);
            };
        flat.values_in_shape(&self.shape)?.cast(dtype).map(Some)
    }
}

/// The bytes or the list of objects of a row-major array.
fn data_of(array: Value<'_>) -> Option<Value<'_>> {
    let call = array.as_object()?;
    let is_parts = |items| Parts::of(&items);
    // dill passes the state as an argument.
    let mut sequences =
        call.state().into_iter().chain(call.arguments().take(4)).filter_map(Value::as_sequence);
    let parts = Parts::of(&call.arguments()).or_else(|| sequences.find_map(is_parts))?;
    (!parts.is_fortran && parts.axis_order.is_none()).then_some(parts.data)
}

fn unsigned(value: Value<'_>) -> Option<u64> {
    match value.kind() {
        Kind::Int(number) => number.try_into().ok(),
        Kind::BigInt(number) => match number.as_le_bytes().split_first_chunk()? {
            (low, [0]) => Some(u64::from_le_bytes(*low)),
            _ => None,
        },
        _ => None,
    }
}

fn complex(value: Value<'_>) -> Option<[f64; 2]> {
    let call = value.as_object().filter(|&call| Call::of(call).name == "complex")?;
    let [real, imaginary] = call.arguments().first_chunk()?;
    Some([real.as_f64()?, imaginary.as_f64()?])
}
