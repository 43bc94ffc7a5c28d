//! Makes the ordinary tensors of a checkpoint. One that is all of its storage takes a single call of Python.

use std::mem;

use pyo3::exceptions::PyIndexError;
use pyo3::intern;
use pyo3::prelude::*;
use tensor_loader::tree::Strided;
use tensor_loader::{DType, OwnedBytes};

use super::memory;

/// Every release of PyTorch takes these through DLPack.
const CLASSIC: &[DType] = {
    use DType::*;
    &[Float32, BFloat16, Float16, Int64, Float64, Int32, Int16, Int8, UInt8, Complex64, Complex128]
};

enum Memory<'py> {
    Read(OwnedBytes),
    /// It went to this tensor, whose storage is all of it.
    Adopted(Bound<'py, PyAny>),
    Storage(Bound<'py, PyAny>),
    /// While it changes hands.
    Moving,
}

pub(super) struct Tensors<'py> {
    maker: Bound<'py, PyAny>,
    from_dlpack: Bound<'py, PyAny>,
    memory: Vec<Memory<'py>>,
}

impl<'py> Tensors<'py> {
    pub(super) fn owning(maker: &Bound<'py, PyAny>, storages: Vec<OwnedBytes>) -> PyResult<Self> {
        Self::new(maker, storages.into_iter().map(Memory::Read).collect())
    }

    /// For storages of PyTorch.
    pub(super) fn over(maker: &Bound<'py, PyAny>, storages: Vec<Bound<'py, PyAny>>) -> PyResult<Self> {
        Self::new(maker, storages.into_iter().map(Memory::Storage).collect())
    }

    fn new(maker: &Bound<'py, PyAny>, memory: Vec<Memory<'py>>) -> PyResult<Self> {
        Ok(Self { maker: maker.clone(), from_dlpack: maker.getattr("from_dlpack")?, memory })
    }

    fn take(&mut self, position: usize) -> Memory<'py> {
        self.memory.get_mut(position).map_or(Memory::Moving, |memory| mem::replace(memory, Memory::Moving))
    }

    /// PyTorch's untyped storage.
    pub(super) fn storage(&mut self, position: usize) -> PyResult<Bound<'py, PyAny>> {
        let py = self.maker.py();
        let storage = match self.take(position) {
            Memory::Read(bytes) => {
                self.maker.call_method1(intern!(py, "adopt"), (memory::flat_capsule(py, bytes)?,))?
            }
            Memory::Adopted(tensor) => tensor.call_method0(intern!(py, "untyped_storage"))?,
            Memory::Storage(storage) => storage,
            Memory::Moving => return Err(PyIndexError::new_err("there is no such storage")),
        };
        self.memory[position] = Memory::Storage(storage.clone());
        Ok(storage)
    }

    pub(super) fn strided(&mut self, view: &Strided) -> PyResult<Bound<'py, PyAny>> {
        let py = self.maker.py();
        let (position, dtype, shape, strides) = (view.storage(), view.dtype(), view.shape(), view.strides());
        let is_plain =
            view.offset() == 0 && !view.is_conjugated() && !view.is_negated() && CLASSIC.contains(&dtype);
        let is_whole = |memory: &Memory<'_>| matches!(memory, Memory::Read(bytes) if memory::spans(bytes, dtype, shape, strides));
        if is_plain
            && self.memory.get(position).is_some_and(is_whole)
            && let Memory::Read(bytes) = self.take(position)
        {
            let tensor = self.from_dlpack.call1((memory::capsule(py, bytes, dtype, shape, strides)?,))?;
            self.memory[position] = Memory::Adopted(tensor.clone());
            return Ok(tensor);
        }
        let (storage, signs) = (self.storage(position)?, (view.is_conjugated(), view.is_negated()));
        self.maker
            .call_method1(intern!(py, "view"), (storage, dtype.name(), view.offset(), shape, strides, signs))
    }
}
