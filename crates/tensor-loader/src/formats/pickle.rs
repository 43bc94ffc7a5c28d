//! Pickles that stand alone: plain ones, joblib's, and those of an npy file with objects.

use pickle_vm::Pickle;

use super::numpy::{NumPy, joblib};
use super::open::Surroundings;
use super::python;
use crate::Result;
use crate::catalog::Builder;
use crate::source::{Bytes, Region};

/// Raw data between the opcodes is joblib's.
pub(crate) const INLINE_DATA: Option<python::InlineData> = Some(joblib::measure);

/// Reads a file that starts with a pickle. Its arrays lie within it, so all of the file is fetched.
pub(super) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    let bytes = file.load()?;
    let pickle = python::evaluate_with(builder, &bytes, 0, INLINE_DATA)?;
    surroundings.ends_after(pickle.end() as u64);
    list(builder, &bytes, &pickle)
}

/// Lists a pickle with the arrays of every library that we know.
pub(super) fn list(builder: &mut Builder, bytes: &Bytes, pickle: &Pickle<'_>) -> Result<()> {
    #[cfg(feature = "pytorch")]
    let mut none = ();
    #[cfg(feature = "pytorch")]
    let torch = super::torch::PyTorch::new(&mut none);
    #[cfg(not(feature = "pytorch"))]
    let torch = WithoutPyTorch;
    python::list(builder, bytes, &[&torch, &NumPy], pickle)
}

/// Reports each tensor as skipped.
#[cfg(not(feature = "pytorch"))]
struct WithoutPyTorch;

#[cfg(not(feature = "pytorch"))]
impl python::Hook for WithoutPyTorch {
    fn visit_call<'p>(&self, _: &mut python::Walker<'_, 'p>, call: python::Call<'p>) -> Result<bool> {
        let is_tensor = call.module.starts_with("torch.") && call.name.starts_with("_rebuild");
        if is_tensor { Err(crate::Error::disabled("a PyTorch tensor", "pytorch")) } else { Ok(false) }
    }
}
