//! The compiled half of the Python package `tensor_loader`: lazy weights, and reads into memory.
//!
//! What concerns PyTorch is written in Python, under `python/tensor_loader`, beside this module's type stubs.

mod block;
mod error;
mod fill;
mod index;
mod interrupt;
mod notice;
mod open;
mod remote;
mod several;
mod tensor;
mod weights;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;
    use pyo3::types::PyMapping;

    #[pymodule_export]
    use crate::block::Block;
    #[pymodule_export]
    use crate::fill::{borrow, read_into, stream};
    #[pymodule_export]
    use crate::notice::Notice;
    #[pymodule_export]
    use crate::open::open;
    #[pymodule_export]
    use crate::several::{are_equal, concat, lack_scales, stack, ties};
    #[pymodule_export]
    use crate::tensor::{Tensor, dtype_name, is_float, read};
    #[pymodule_export]
    use crate::weights::{Weights, silenced};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        PyMapping::register::<Weights>(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
