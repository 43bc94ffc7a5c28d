//! The compiled half of `torch_load`: a tree, and its storages.

mod build;
mod memory;
mod tensors;

use std::collections::{HashMap, HashSet};

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use tensor_loader::{OpenOptions, Tree};

use self::tensors::Tensors;
use crate::error::exception;
use crate::open::{Input, with_limits};
use crate::{interrupt, remote};

/// A checkpoint whose storages have not been read.
#[pyclass(frozen, module = "tensor_loader._native")]
pub(crate) struct Checkpoint {
    tree: Tree,
}

#[pymethods]
impl Checkpoint {
    #[new]
    fn new(source: &Bound<'_, PyAny>, limits: Option<HashMap<String, u64>>) -> PyResult<Self> {
        let options = with_limits(OpenOptions::default(), limits.as_ref())?;
        let input = Input::new(source)?;
        let tree = interrupt::abandonable(source.py(), move || match input {
            Input::Path(path) => options.open_tree(path),
            Input::Url(url) => remote::options().open_tree(&url, &options),
            Input::Contents(bytes) => options.tree_from_bytes(bytes),
        })?;
        Ok(Self { tree })
    }

    /// How many bytes of the file it took.
    #[getter]
    fn saved_len(&self) -> u64 {
        self.tree.saved_len()
    }

    /// Where its storages were, each place once.
    fn devices(&self) -> HashSet<&str> {
        self.tree.storages().map(|storage| storage.device()).collect()
    }

    /// The size and the device of each storage.
    fn storages(&self) -> Vec<(usize, &str)> {
        self.tree.storages().map(|storage| (storage.data().byte_len(), storage.device())).collect()
    }

    /// Where each storage starts in the file, if a map can stand for it.
    fn offsets(&self, py: Python<'_>) -> PyResult<Vec<Option<u64>>> {
        py.detach(|| self.tree.storages().map(|storage| storage.mappable_at()).collect::<Result<_, _>>())
            .map_err(exception)
    }

    /// Reads these storages. Each is a DLPack capsule of bytes, or `None` if it is empty.
    fn read<'py>(&self, py: Python<'py>, positions: Vec<usize>) -> PyResult<Vec<Option<Bound<'py, PyAny>>>> {
        let data = |&position: &usize| Some(self.tree.storage(position)?.data().clone());
        let tensors: Option<Vec<_>> = positions.iter().map(data).collect();
        let tensors = tensors.ok_or_else(|| PyIndexError::new_err("there is no such storage"))?;
        memory::read(py, &tensors)?.into_iter().map(|bytes| memory::flat_capsule(py, bytes)).collect()
    }

    /// The object that was saved. Its tensors view `storages`, or else memory of the host that is read now.
    fn build<'py>(
        &self,
        maker: &Bound<'py, PyAny>,
        storages: Option<Vec<Bound<'py, PyAny>>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let tensors = match storages {
            Some(storages) => Tensors::over(maker, storages)?,
            None => {
                let data: Vec<_> = self.tree.storages().map(|storage| storage.data().clone()).collect();
                Tensors::owning(maker, memory::read(maker.py(), &data)?)?
            }
        };
        build::build(&self.tree, maker, tensors)
    }
}
