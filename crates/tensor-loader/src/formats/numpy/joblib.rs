//! joblib writes an array's bytes into the pickle stream, right after the object that describes them.

use pickle_vm::{Object, Value};

use super::descr::Descr;
use crate::context::Context;
use crate::error::error;
use crate::formats::python::attribute;
use crate::formats::python::scalars::sizes;
use crate::view::Dims;
use crate::{Error, Limit, Result};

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
    pub(super) fn parse(context: &Context, object: Value<'_>) -> Result<Self> {
        let require =
            |name| attribute(object, name).ok_or_else(|| error!(Malformed, "a joblib array has no {name}"));
        let shape = sizes(require("shape")?, "a dimension")?;
        context.charge(Limit::Steps, shape.len())?;
        Ok(Self {
            descr: Descr::of_pickled(context, require("dtype")?)?,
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
pub(crate) fn measure(context: &Context, object: Object<'_>, rest: &[u8]) -> Result<Option<usize>> {
    if !object.callable().as_global().is_some_and(|class| is_wrapper(class.module(), class.name())) {
        return Ok(None);
    }
    let wrapper = Wrapper::parse(context, object.value())?;
    if wrapper.descr.has_objects() {
        // Objects come as a second pickle.
        let mut nested = pickle_vm::instructions(rest);
        nested.try_for_each(|instruction| instruction.map(drop)).map_err(Error::malformed)?;
        return Ok(Some(nested.offset()));
    }
    Ok(Some(wrapper.descr.byte_len(&wrapper.shape)?.saturating_add(wrapper.padding(rest))))
}
