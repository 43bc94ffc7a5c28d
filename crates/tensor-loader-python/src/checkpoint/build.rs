//! Turns a tree into Python's objects, without recursion.
//!
//! Cycles pass only through what can be changed. So that is made first, empty; then all else, each after its
//! parts; and last the first are filled. What needs PyTorch or NumPy is left to the `maker`, in Python.

use std::collections::HashMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyComplex, PyDict, PyFrozenSet, PyList, PySet, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use tensor_loader::Tree;
use tensor_loader::tree::{Composite, Form, Items, Kind, Node, Pairs, SavedTensor};

use super::memory;
use super::tensors::Tensors;
use crate::block::Block;

type Any<'py> = Bound<'py, PyAny>;

/// Python compares a new key with each that has its hash, and a file can choose the hashes of numbers.
const MOST_OF_ONE_HASH: usize = 4096;

struct Builder<'py> {
    maker: Any<'py>,
    tensors: Tensors<'py>,
    /// By the ids of their nodes.
    objects: Vec<Option<Any<'py>>>,
}

pub(super) fn build<'py>(tree: &Tree, maker: &Any<'py>, tensors: Tensors<'py>) -> PyResult<Any<'py>> {
    let mut builder = Builder { maker: maker.clone(), tensors, objects: vec![None; tree.nodes().len()] };
    builder.read_arrays(tree)?;
    // Nothing here is garbage, and each collection would go through all that was made so far.
    let collector = maker.py().import("gc")?;
    let was_enabled = collector.call_method0("isenabled")?.is_truthy()?;
    collector.call_method0("disable")?;
    let built = builder.build(tree);
    if was_enabled {
        collector.call_method0("enable")?;
    }
    built
}

/// What must exist before `node` can.
fn parts(node: Node<'_>) -> Option<Items<'_>> {
    match node.kind() {
        Kind::Tuple(items) | Kind::FrozenSet(items) | Kind::Size(items) => Some(items),
        Kind::Tensor(saved) => match saved.form() {
            Form::Composite(_, parts) => Some(parts),
            Form::Strided(_) => None,
        },
        _ => None,
    }
}

fn refusal(node: Node<'_>, reason: &str) -> PyErr {
    PyValueError::new_err(format!("{:?}: {reason}", node.name()))
}

impl<'py> Builder<'py> {
    fn read_arrays(&mut self, tree: &Tree) -> PyResult<()> {
        let array = |node| match Node::kind(node) {
            Kind::Array(tensor) => Some(((node, false), tensor)),
            Kind::Scalar(tensor) => Some(((node, true), tensor)),
            _ => None,
        };
        let (nodes, tensors): (Vec<_>, Vec<_>) = tree.nodes().filter_map(array).unzip();
        let all = if tensors.is_empty() { Vec::new() } else { memory::read(self.maker.py(), &tensors)? };
        for (((node, is_scalar), tensor), bytes) in nodes.into_iter().zip(&tensors).zip(all) {
            let arguments = (Block::new(tensor, bytes), tensor.time_type(), is_scalar);
            self.objects[node.id()] = Some(self.maker.call_method1("array", arguments)?);
        }
        Ok(())
    }

    fn build(&mut self, tree: &Tree) -> PyResult<Any<'py>> {
        for node in tree.nodes() {
            self.maker.py().check_signals()?;
            if self.objects[node.id()].is_none() && parts(node).is_none() {
                self.make(node)?;
            }
        }
        let mut is_begun = vec![false; self.objects.len()];
        for node in tree.nodes() {
            if self.objects[node.id()].is_none() {
                self.make_after_parts(node, &mut is_begun)?;
            }
        }
        tree.nodes().try_for_each(|node| self.fill(node).map_err(|cause| self.explained(node, cause)))?;
        self.get(tree.root()).cloned()
    }

    fn make_after_parts(&mut self, first: Node<'_>, is_begun: &mut [bool]) -> PyResult<()> {
        let mut stack = vec![(first, parts(first))];
        while let Some((node, left)) = stack.last_mut() {
            let node = *node;
            is_begun[node.id()] = true;
            match left.iter_mut().flatten().find(|part| self.objects[part.id()].is_none()) {
                Some(part) if is_begun[part.id()] => return Err(refusal(part, "it is a part of itself")),
                Some(part) => stack.push((part, parts(part))),
                None => {
                    self.make(node)?;
                    stack.pop();
                }
            }
        }
        Ok(())
    }

    /// Python refuses a value only because of what the file says, such as a list for a key.
    fn explained(&self, node: Node<'_>, cause: PyErr) -> PyErr {
        self.maker.call_method1("explain", (node.name(), cause)).map_or_else(|error| error, PyErr::from_value)
    }

    fn get(&self, node: Node<'_>) -> PyResult<&Any<'py>> {
        self.objects[node.id()].as_ref().ok_or_else(|| refusal(node, "it is needed before it is made"))
    }

    fn all(&self, items: Items<'_>) -> PyResult<Vec<&Any<'py>>> {
        items.map(|item| self.get(item)).collect()
    }

    fn tuple(&self, items: Items<'_>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(self.maker.py(), self.all(items)?)
    }

    fn make(&mut self, node: Node<'_>) -> PyResult<()> {
        self.objects[node.id()] = Some(self.made(node).map_err(|cause| self.explained(node, cause))?);
        Ok(())
    }

    fn made(&mut self, node: Node<'_>) -> PyResult<Any<'py>> {
        let py = self.maker.py();
        Ok(match node.kind() {
            Kind::None => py.None().into_bound(py),
            Kind::Bool(value) => value.into_bound_py_any(py)?,
            Kind::Int(value) => value.into_bound_py_any(py)?,
            Kind::BigInt(bytes) => self.maker.call_method1("integer", (bytes,))?,
            Kind::Float(value) => value.into_bound_py_any(py)?,
            Kind::Complex([real, imaginary]) => PyComplex::from_doubles(py, real, imaginary).into_any(),
            Kind::Str(text) => PyString::new(py, text).into_any(),
            Kind::SurrogateStr(bytes) => {
                PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogatepass"))?
            }
            Kind::Python2Str(bytes) => self.maker.call_method1("text", (bytes,))?,
            Kind::Bytes(bytes) => PyBytes::new(py, bytes).into_any(),
            Kind::ByteArray(bytes) => PyByteArray::new(py, bytes).into_any(),
            Kind::Name(name) => self.maker.call_method1("name", (name,))?,
            Kind::Device(device) => self.maker.call_method1("device", (device,))?,
            Kind::Tuple(items) => self.tuple(items)?.into_any(),
            Kind::FrozenSet(items) => {
                self.refuse_collisions(items.clone())?;
                PyFrozenSet::new(py, self.all(items)?)?.into_any()
            }
            Kind::Size(items) => self.maker.call_method1("size", (self.tuple(items)?,))?,
            Kind::List(_) => PyList::empty(py).into_any(),
            Kind::Set(_) => PySet::empty(py)?.into_any(),
            Kind::Dict(_) => PyDict::new(py).into_any(),
            Kind::Counter(_) => self.maker.call_method0("counter")?,
            Kind::OrderedDict { .. } => self.maker.call_method0(intern!(py, "ordered_dict"))?,
            Kind::Object(object) => self.maker.call_method1("record", (object.class(),))?,
            Kind::Tensor(saved) => self.tensor(saved)?,
            Kind::Storage(typed) => {
                let (whole, bytes) = (self.tensors.storage(typed.storage())?, typed.bytes());
                self.maker.call_method1("storage", (whole, typed.dtype(), bytes.start, bytes.end))?
            }
            _ => return Err(PyValueError::new_err("Python has no such value")),
        })
    }

    fn tensor(&mut self, saved: SavedTensor<'_>) -> PyResult<Any<'py>> {
        let py = self.maker.py();
        let tensor = match saved.form() {
            Form::Strided(view) => self.tensors.strided(view)?,
            Form::Composite(kind, parts) => {
                let method = match kind {
                    Composite::Quantized => "quantized",
                    Composite::Sparse => "sparse",
                    Composite::Nested => "nested",
                    Composite::Jagged => "jagged",
                    Composite::Meta => "meta",
                    Composite::Moved => "moved",
                    _ => return Err(PyValueError::new_err("PyTorch has no such tensor")),
                };
                self.maker.call_method1(method, self.tuple(parts)?)?
            }
        };
        if saved.is_parameter() {
            return self.maker.call_method1(intern!(py, "parameter"), (tensor, saved.requires_grad()));
        }
        if saved.requires_grad() {
            tensor.call_method0(intern!(py, "requires_grad_"))?;
        }
        Ok(tensor)
    }

    fn refuse_collisions<'t>(&self, keys: impl ExactSizeIterator<Item = Node<'t>>) -> PyResult<()> {
        if keys.len() <= MOST_OF_ONE_HASH {
            return Ok(());
        }
        let mut counts = HashMap::<isize, usize>::new();
        for key in keys.filter(|key| !matches!(key.kind(), Kind::Str(_) | Kind::Int(_))) {
            let count = counts.entry(self.get(key)?.hash()?).or_default();
            *count += 1;
            if *count > MOST_OF_ONE_HASH {
                return Err(PyValueError::new_err(format!(
                    "more than {MOST_OF_ONE_HASH} of its keys have the same hash"
                )));
            }
        }
        Ok(())
    }

    fn assign(&self, dict: &Any<'py>, mut pairs: Pairs<'_>) -> PyResult<()> {
        self.refuse_collisions(pairs.clone().map(|(key, _)| key))?;
        pairs.try_for_each(|(key, value)| {
            dict.py().check_signals()?;
            dict.set_item(self.get(key)?, self.get(value)?)
        })
    }

    fn dict(&self, pairs: Pairs<'_>) -> PyResult<Any<'py>> {
        let dict = PyDict::new(self.maker.py()).into_any();
        self.assign(&dict, pairs).map(|()| dict)
    }

    fn fill(&self, node: Node<'_>) -> PyResult<()> {
        let (py, object) = (self.maker.py(), self.get(node)?);
        py.check_signals()?;
        match node.kind() {
            Kind::List(mut items) => {
                items.try_for_each(|item| object.cast::<PyList>()?.append(self.get(item)?))?
            }
            Kind::Set(mut items) => {
                self.refuse_collisions(items.clone())?;
                items.try_for_each(|item| object.cast::<PySet>()?.add(self.get(item)?))?
            }
            Kind::Dict(entries) | Kind::Counter(entries) | Kind::OrderedDict { entries, .. } => {
                self.assign(object, entries)?;
            }
            Kind::Object(record) => {
                object.setattr("arguments", self.tuple(record.arguments())?)?;
                object.setattr("keywords", self.dict(record.keywords())?)?;
                object.setattr("attributes", self.dict(node.attributes())?)?;
                object.setattr("custom_state", record.state().map(|state| self.get(state)).transpose()?)?;
                object.setattr("list_items", self.all(node.items())?)?;
                return object.setattr("dict_items", self.dict(node.entries())?);
            }
            _ => {}
        }
        // Not by `setattr`, through which a file could reach a tensor's hooks or its class.
        match node.attributes() {
            none if none.len() == 0 => Ok(()),
            attributes => self.assign(&object.getattr(intern!(py, "__dict__"))?, attributes),
        }
    }
}
