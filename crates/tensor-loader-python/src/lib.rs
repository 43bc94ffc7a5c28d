//! The compiled half of the Python package `tensor_loader`: lazy weights, and reads into memory.
//!
//! What concerns PyTorch is written in Python, under `python/tensor_loader`, beside this module's type stubs.

mod block;
mod error;
mod fill;
mod index;
mod interrupt;
mod open;
mod remote;
mod tensor;
mod weights;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;
    use pyo3::types::PyMapping;

    #[pymodule_export]
    use crate::block::Block;
    #[pymodule_export]
    use crate::fill::{read_into, stream};
    #[pymodule_export]
    use crate::open::open;
    #[pymodule_export]
    use crate::tensor::{Tensor, dtype_name, is_float, read, ties};
    #[pymodule_export]
    use crate::weights::Weights;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        PyMapping::register::<Weights>(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
