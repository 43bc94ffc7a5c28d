//! joblib writes an array's bytes into the pickle stream, right after the object that describes them.

use pickle_vm::{Object, Value};

use super::array::{self, StoredArray};
use super::descr::Descr;
use crate::context::Context;
use crate::error::{bail, error};
use crate::formats::python::scalars::sizes;
use crate::formats::python::{self, Walker, attribute};
use crate::offsets::capped;
use crate::view::Dims;
use crate::{Error, Limit, Result};

struct Wrapper {
    descr: Descr,
    shape: Dims,
    is_fortran: bool,
    /// Whether a length byte and that much padding come before the data.
    is_padded: bool,
}

pub(super) fn is_wrapper(module: &str, name: &str) -> bool {
    // scikit-learn once carried its own copy of joblib.
    name == "NumpyArrayWrapper" && module.ends_with("joblib.numpy_pickle")
}

impl Wrapper {
    fn parse(context: &Context, object: Value<'_>) -> Result<Self> {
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

    fn padding(&self, data: &[u8]) -> usize {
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
    Ok(Some(capped(wrapper.descr.byte_len(&wrapper.shape)?).saturating_add(wrapper.padding(rest))))
}

/// Lists the array that follows a wrapper in the stream.
pub(super) fn list<'p>(walker: &mut Walker<'_, 'p>, object: Object<'p>) -> Result<()> {
    let wrapper = Wrapper::parse(&walker.builder.context, object.value())?;
    let Some(data) = object.inline_data() else { bail!(Unsupported, "its data is not part of this pickle") };
    object.state().into_iter().for_each(|state| walker.mark_seen(state));
    let storage = walker.storage_of(object.value().id(), data);
    if !wrapper.descr.has_objects() {
        let layout = StoredArray::new(
            &wrapper.descr,
            &wrapper.shape,
            wrapper.is_fortran,
            storage,
            wrapper.padding(data) as u64,
        )?;
        return array::list(walker.builder, &wrapper.descr, &layout);
    }
    let hooks = walker.hooks;
    walker.builder.nested(|builder| {
        let bytes = storage.region()?.load()?;
        let objects = python::evaluate(builder, &bytes, 0)?;
        python::list(builder, &bytes, hooks, &objects)
    })
}
