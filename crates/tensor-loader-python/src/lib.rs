//! The compiled half of the Python package `tensor_loader`: lazy weights, reads and writes.
//!
//! What concerns PyTorch is written in Python, under `python/tensor_loader`, beside this module's type stubs.

mod answers;
mod block;
mod checkpoint;
mod command;
mod dtype;
mod error;
mod fill;
mod history;
mod index;
mod interrupt;
mod lend;
mod measure;
mod notice;
mod open;
mod package;
mod progress;
mod quantize;
mod remote;
mod save;
mod several;
mod steps;
mod tensor;
mod value;
mod weights;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;
    use pyo3::types::PyMapping;

    #[pymodule_export]
    use crate::block::Block;
    #[pymodule_export]
    use crate::checkpoint::Checkpoint;
    #[pymodule_export]
    use crate::command::run_command;
    #[pymodule_export]
    use crate::dtype::{dtype_name, is_float};
    #[pymodule_export]
    use crate::fill::{read_into, stream};
    #[pymodule_export]
    use crate::lend::{borrow, fetched};
    #[pymodule_export]
    use crate::measure::{diff, natural_sorted, scan};
    #[pymodule_export]
    use crate::notice::Notice;
    #[pymodule_export]
    use crate::open::open;
    #[pymodule_export]
    use crate::remote::redact;
    #[pymodule_export]
    use crate::several::{are_equal, concat, lack_scales, stack, ties};
    #[pymodule_export]
    use crate::tensor::{Tensor, read};
    #[pymodule_export]
    use crate::weights::{Weights, silenced};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        PyMapping::register::<Weights>(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
