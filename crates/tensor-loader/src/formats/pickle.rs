//! Pickles that stand alone: plain ones, joblib's, and those of an npy file with objects.

use pickle_vm::{Kind, Pickle};

use super::numpy::{NumPy, joblib};
use super::python;
use crate::catalog::Builder;
use crate::source::Region;
use crate::{Format, Result};

/// The integer whose pickle opens a checkpoint from before PyTorch 1.6.
const LEGACY_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// Raw data between the opcodes is joblib's.
pub(crate) const INLINE_DATA: Option<python::InlineData> = Some(joblib::measure);

/// Reads a file that starts with a pickle, and gives how many bytes it took.
pub(super) fn read(builder: &mut Builder, file: &Region) -> Result<usize> {
    let pickle = python::evaluate_with(builder, file, 0, INLINE_DATA)?;
    if matches!(pickle.root().kind(), Kind::BigInt(magic) if magic.as_le_bytes() == LEGACY_MAGIC) {
        #[cfg(feature = "pytorch")]
        return super::torch::legacy::read(builder, file, pickle.end());
        #[cfg(not(feature = "pytorch"))]
        return Err(crate::Error::disabled("a PyTorch checkpoint", "pytorch"));
    }
    builder.set_format(Format::Pickle);
    list(builder, file, &pickle).map(|()| pickle.end())
}

/// Lists a pickle with the arrays of every library that we know.
pub(super) fn list(builder: &mut Builder, bytes: &Region, pickle: &Pickle<'_>) -> Result<()> {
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
