//! joblib writes an array's bytes into the pickle stream, right after the object that describes them.

use pickle_vm::{Object, Value};

use super::descr::Descr;
use crate::Result;
use crate::error::error;
use crate::formats::pickle::attribute;
use crate::formats::pickle::scalars::sizes;
use crate::view::Dims;

/// Steps that a description may take here, where no limit is at hand.
const STEPS: usize = 1 << 16;

pub(super) struct Wrapper {
    pub(super) descr: Descr,
    pub(super) shape: Dims,
    pub(super) is_fortran: bool,
    /// Whether a length byte and that much padding come before the data.
    is_padded: bool,
}

pub(super) fn is_wrapper(module: &str, name: &str) -> bool {
    // scikit-learn once carried its own copy of joblib.
    name == "NumpyArrayWrapper" && module.ends_with("joblib.numpy_pickle")
}

impl Wrapper {
    pub(super) fn parse(object: Value<'_>, spend: &mut dyn FnMut(usize) -> Result<()>) -> Result<Self> {
        let require =
            |name| attribute(object, name).ok_or_else(|| error!(Malformed, "a joblib array has no {name}"));
        let shape = sizes(require("shape")?, "a dimension")?;
        spend(shape.len())?;
        Ok(Self {
            descr: Descr::of_pickled(require("dtype")?, spend)?,
            shape,
            is_fortran: require("order")?.as_str() == Some("F"),
            is_padded: attribute(object, "numpy_array_alignment_bytes").is_some_and(|bytes| !bytes.is_none()),
        })
    }

    pub(super) fn padding(&self, data: &[u8]) -> usize {
        if self.is_padded { 1 + usize::from(data.first().copied().unwrap_or(0)) } else { 0 }
    }
}

/// How many bytes of the stream belong to `object`.
pub(crate) fn measure(object: Object<'_>, rest: &[u8]) -> Result<Option<usize>, String> {
    if !object.callable().as_global().is_some_and(|class| is_wrapper(class.module(), class.name())) {
        return Ok(None);
    }
    let mut left = STEPS;
    let mut spend = |steps| {
        left = left
            .checked_sub(steps)
            .ok_or_else(|| error!(Unsupported, "the dtype of a joblib array is too large"))?;
        Ok(())
    };
    let wrapper = Wrapper::parse(object.value(), &mut spend).map_err(|error| error.to_string())?;
    if wrapper.descr.has_objects() {
        // Objects come as a second pickle.
        let mut nested = pickle_vm::instructions(rest);
        nested.try_for_each(|instruction| instruction.map(drop)).map_err(|error| error.to_string())?;
        return Ok(Some(nested.offset()));
    }
    let len = wrapper.descr.byte_len(&wrapper.shape).map_err(|error| error.to_string())?;
    Ok(Some(len.saturating_add(wrapper.padding(rest))))
}
