//! The calls by which NumPy 1 and 2 pickle arrays and scalars.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use pickle_vm::{Global, Id, Kind, Object, Value};

use super::array::{self, Layout};
use super::descr::{Descr, Field, Item};
use super::joblib::{self, Wrapper};
use crate::error::{bail, error};
use crate::formats::python::scalars::sizes;
use crate::formats::python::{self, Node, Walker, named_call};
use crate::source::Storage;
use crate::view::{Dims, View};
use crate::{DType, Error, Result};

/// The storage made for each pickled buffer, so that an array under two names is tied and not copied twice.
pub(crate) type Arrays = HashMap<Id, Arc<Storage>>;

struct Pickled<'p> {
    descr: Descr,
    shape: Dims,
    is_fortran: bool,
    data: Value<'p>,
    /// The axes of the stored array in the order of the real one.
    axis_order: Option<Dims>,
    mask: Option<Value<'p>>,
}

fn malformed() -> Error {
    error!(Malformed, "the pickle of a NumPy array is malformed")
}

fn is_numpy(module: &str) -> bool {
    module == "numpy" || module.starts_with("numpy.")
}

impl<'p> Walker<'_, 'p> {
    /// Says whether the object was NumPy's.
    pub(crate) fn visit_numpy(&mut self, object: Object<'p>, module: &str, name: &str) -> Result<bool> {
        if joblib::is_wrapper(module, name) {
            self.visit_joblib(object)?;
        } else if matches!(name, "NDArrayWrapper" | "ZNDArrayWrapper")
            && module.ends_with("joblib.numpy_pickle")
        {
            bail!(Unsupported, "joblib 0.9 and older keep each array in a file of its own, beside this one");
        } else if !is_numpy(module) {
            return Ok(false);
        } else if let Some(scalar) = self.numpy_scalar(object.value())? {
            self.add_metadata(scalar)?;
        } else if let Some(array) = self.parse_array(object, name)? {
            self.visit_array(object.value().id(), &array)?;
        } else if let ("dtype", Some(code)) = (name, object.arguments().get(0).and_then(Value::as_str)) {
            self.add_metadata(crate::Value::Str(format!("numpy.dtype({code:?})")))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn parse_array(&self, object: Object<'p>, function: &str) -> Result<Option<Pickled<'p>>> {
        let arguments = object.arguments();
        let (dtype, shape, is_fortran, data, axis_order, mask) = match function {
            "_reconstruct" | "_mareconstruct" => {
                let state = object.state().and_then(Value::as_sequence);
                let Some(mut state) = state else {
                    bail!(Unsupported, "this subclass of ndarray has a state of its own")
                };
                // The oldest pickles have no version in front.
                if state.get(0).is_some_and(|version| version.as_i64().is_some()) {
                    state.next();
                }
                let Some([shape, dtype, order, data]) =
                    state.first_chunk::<4>().filter(|[shape, ..]| shape.as_sequence().is_some())
                else {
                    bail!(Unsupported, "this subclass of ndarray has a state of its own");
                };
                let is_fortran = order.as_bool().unwrap_or(order.as_i64() == Some(1));
                (
                    dtype,
                    Some(shape),
                    is_fortran,
                    data,
                    None,
                    state.get(4).filter(|_| function == "_mareconstruct"),
                )
            }
            "_frombuffer" => {
                let [data, dtype, shape, order] = arguments.first_chunk().ok_or_else(malformed)?;
                (
                    dtype,
                    Some(shape),
                    order.as_str() == Some("F"),
                    data,
                    arguments.get(4).filter(|order| !order.is_none()),
                    None,
                )
            }
            "scalar" => {
                let [dtype, data] = arguments.first_chunk().ok_or_else(malformed)?;
                (dtype, None, false, data, None, None)
            }
            _ => return Ok(None),
        };
        let shape = shape.map_or(Ok(Dims::new()), |shape| sizes(shape, "a dimension"))?;
        let axis_order = axis_order.map(|order| sizes(order, "an axis")).transpose()?;
        self.builder.charge(shape.len() + axis_order.as_ref().map_or(0, Dims::len), 0)?;
        Ok(Some(Pickled {
            descr: Descr::of_pickled(&self.builder.context, dtype)?,
            shape,
            is_fortran,
            data,
            axis_order,
            mask,
        }))
    }

    fn storage_of(&mut self, id: Id, bytes: &[u8]) -> Arc<Storage> {
        self.arrays.entry(id).or_insert_with(|| Storage::new(self.bytes.share(bytes))).clone()
    }

    fn layout(&mut self, array: &Pickled<'p>) -> Result<Layout> {
        let Some(bytes) = array.data.as_bytes() else {
            let is_outside = matches!(array.data.kind(), Kind::Buffer(_) | Kind::Persistent(_));
            return Err(if is_outside {
                error!(Unsupported, "its data is an out-of-band buffer, which is not part of the pickle")
            } else {
                malformed()
            });
        };
        let storage = self.storage_of(array.data.id(), bytes);
        let mut layout = Layout::new(&array.descr, &array.shape, array.is_fortran, storage, 0)?;
        if let Some(order) = &array.axis_order {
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

    fn visit_array(&mut self, id: Id, array: &Pickled<'p>) -> Result<()> {
        if let Some((mask, bytes)) = array.mask.and_then(|mask| Some((mask, mask.as_bytes()?))) {
            let flags = Descr { size: 1, big_endian: false, item: Item::Number(DType::Bool) };
            let layout =
                Layout::new(&flags, &array.shape, array.is_fortran, self.storage_of(mask.id(), bytes), 0)?;
            self.builder
                .as_array(|builder| builder.under("mask", |builder| array::list(builder, &flags, &layout)))?;
        }
        if !array.descr.has_objects() {
            let layout = self.layout(array)?;
            return array::list(self.builder, &array.descr, &layout);
        }
        // Objects come as a list, in row-major order whatever the array's own.
        let count = array.shape.iter().try_fold(1, |count: usize, &len| count.checked_mul(len.max(1)));
        let count = count.map(|count| if array.shape.contains(&0) { 0 } else { count });
        let Some(items) = array.data.as_sequence().filter(|items| Some(items.len()) == count) else {
            return if array.shape.is_empty() {
                self.descend(Some(id), Node::Value(array.data))
            } else {
                Err(malformed())
            };
        };
        if matches!(array.descr.item, Item::PickledText) {
            let flat =
                items.get(0).filter(|_| array.shape.is_empty()).map_or(Node::Items(items), Node::Value);
            self.builder.name_root_array();
            return self.descend(Some(id), flat);
        }
        self.builder.charge(items.len(), 0)?;
        let mut columns = Vec::new();
        self.split_columns(String::new(), &array.descr, &array.shape, items.collect(), &mut columns)?;
        match columns.pop_if(|_| matches!(array.descr.item, Item::Object)) {
            Some((_, grid)) => self.descend(Some(id), grid),
            None => self.descend_named(id, columns),
        }
    }

    /// Records with an object field come as tuples. Their numeric fields become tensors again here, and
    /// the others are added to `columns`.
    fn split_columns(
        &mut self,
        name: String,
        descr: &Descr,
        shape: &[usize],
        values: Rc<[Value<'p>]>,
        columns: &mut Vec<(String, Node<'p>)>,
    ) -> Result<()> {
        match (&descr.item, self.numbers(descr, shape, &values)?) {
            (_, Some(view)) => return self.builder.under(&name, |builder| builder.add_tensor(view)),
            (Item::Record(fields), _) => {
                for (index, Field { name: field, descr, shape: inner, .. }) in fields.iter().enumerate() {
                    self.builder.charge(values.len(), name.len())?;
                    let column = values
                        .iter()
                        .map(|record| record.index(index))
                        .collect::<Option<_>>()
                        .ok_or_else(malformed)?;
                    let name = if name.is_empty() { field.clone() } else { format!("{name}.{field}") };
                    let as_objects = Descr { size: 0, big_endian: false, item: Item::Object };
                    self.split_columns(
                        name,
                        if inner.is_empty() { descr } else { &as_objects },
                        shape,
                        column,
                        columns,
                    )?;
                }
            }
            _ => columns.push((name, Node::Grid { values, shape: shape.into(), axis: 0, start: 0 })),
        }
        Ok(())
    }

    /// Python's numbers as a tensor of the type that `descr` gives, if it gives one and they are all plain.
    fn numbers(&self, descr: &Descr, shape: &[usize], values: &[Value<'_>]) -> Result<Option<View>> {
        let (Item::Number(dtype), context) = (&descr.item, &self.builder.context) else { return Ok(None) };
        let integer = |value: &Value<'_>| value.as_i64().or(value.as_bool().map(i64::from));
        let flat = match values.iter().map(integer).collect::<Option<Vec<_>>>() {
            Some(integers) => View::of_values(context, integers)?,
            None => match values.iter().map(|value| value.as_f64()).collect::<Option<Vec<_>>>() {
                Some(floats) => View::of_values(context, floats)?,
                None => return Ok(None),
            },
        };
        let storage = flat.as_stored().map(|stored| stored.storage.clone()).ok_or_else(malformed)?;
        View::row_major(flat.dtype(), shape, storage)?.cast(*dtype).map(Some)
    }

    /// The value of a NumPy scalar that Python has a type for.
    pub(crate) fn numpy_scalar(&mut self, value: Value<'p>) -> Result<Option<crate::Value>> {
        let is_scalar = |class: Global<'_>| class.name() == "scalar" && is_numpy(class.module());
        let Some((object, _)) = named_call(value).filter(|&(_, class)| is_scalar(class)) else {
            return Ok(None);
        };
        let Some(scalar) = self.parse_array(object, "scalar")? else { return Ok(None) };
        let dtype = match scalar.descr.item {
            Item::Number(dtype) => dtype,
            Item::Utf32 | Item::Bytes => {
                return self
                    .layout(&scalar)
                    .and_then(|layout| array::strings(self.builder, &scalar.descr, &layout))
                    .map(Some);
            }
            _ => return Ok(None),
        };
        let view = self.layout(&scalar)?.view(dtype, scalar.descr.big_endian)?;
        Ok(Some(match dtype {
            DType::Bool => crate::Value::Bool(view.read_as::<u8>(&[])?[0] != 0),
            DType::UInt64 => {
                let number = view.read_as::<u64>(&[])?[0];
                i64::try_from(number)
                    .map_or_else(|_| crate::Value::BigInt(number.to_string()), crate::Value::Int)
            }
            _ if dtype.is_integer() => crate::Value::Int(view.read_as(&[])?[0]),
            _ if dtype.is_float() => crate::Value::Float(view.read_as(&[])?[0]),
            _ if dtype.is_complex() => {
                crate::Value::List(view.read_as::<[f64; 2]>(&[])?[0].map(crate::Value::Float).into())
            }
            _ => return Ok(None),
        }))
    }

    /// The view of a pickled array of numbers.
    #[cfg(feature = "pytorch")]
    pub(crate) fn numpy_view(&mut self, value: Value<'p>) -> Result<Option<View>> {
        let Some((object, function)) = named_call(value) else {
            return Ok(None);
        };
        match self.parse_array(object, function.name())? {
            Some(array @ Pickled { descr: Descr { item: Item::Number(dtype), big_endian, .. }, .. }) => {
                self.layout(&array)?.view(dtype, big_endian).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn visit_joblib(&mut self, object: Object<'p>) -> Result<()> {
        let wrapper = Wrapper::parse(&self.builder.context, object.value())?;
        let data = object.inline_data().ok_or_else(malformed)?;
        let storage = self.storage_of(object.value().id(), data);
        if !wrapper.descr.has_objects() {
            let layout = Layout::new(
                &wrapper.descr,
                &wrapper.shape,
                wrapper.is_fortran,
                storage,
                wrapper.padding(data),
            )?;
            return array::list(self.builder, &wrapper.descr, &layout);
        }
        self.builder.nested(|builder| {
            let bytes = storage.region()?;
            let objects = python::evaluate(builder, &bytes, 0)?;
            python::list(builder, &bytes, &mut (), objects.root())
        })
    }
}
