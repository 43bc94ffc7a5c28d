//! The net under the arrays that we know: a call that receives what an array is made of is reported.

use npy_format::TypeStr;
use pickle_vm::{Dict, Kind, Object, Value};

use super::parts::{Parts, is_dtype};
use crate::formats::python::scalars::sequence;
use crate::formats::python::{Walker, attribute_dicts};
use crate::{DType, Result};

/// The parts of an array lie close together, so the search of one call is short.
const MOST_SEARCHED: usize = 64;
/// A pickled function has more: among them its code as bytes, empty tuples, and names of all kinds.
const MOST_ARGUMENTS: usize = 12;
const MAX_NESTING: usize = 2;

#[derive(Default)]
struct Found {
    /// NumPy's or PyTorch's own object for a type, which hardly anything but an array receives with bytes.
    has_dtype_object: bool,
    has_dtype_name: bool,
    has_shape: bool,
    has_bytes: bool,
    searched: usize,
}

/// Adds `object` to the skipped entries if it receives a dtype, a shape and bytes.
pub(super) fn report(walker: &mut Walker<'_, '_>, object: Object<'_>) -> Result<()> {
    let mut received = Found::default();
    if object.arguments().len() <= MOST_ARGUMENTS {
        object.arguments().for_each(|argument| received.search(argument, 0));
    }
    object.keywords().into_iter().for_each(|keywords| received.search_entries(keywords, 0));
    match object.state().map(|state| (state, attribute_dicts(state))) {
        Some((_, Some(dicts))) => dicts.for_each(|attributes| received.search_attributes(attributes)),
        Some((state, None)) => received.search(state, 0),
        None => {}
    }
    walker.builder.charge(received.searched / 8, 0)?;
    if received.has_bytes && (received.has_dtype_object || (received.has_dtype_name && received.has_shape)) {
        walker
            .builder
            .skip("it receives a dtype and bytes as an array does, in a form that is not supported")?;
    }
    Ok(())
}

impl Found {
    fn search(&mut self, value: Value<'_>, nesting: usize) {
        if self.searched == MOST_SEARCHED {
            return;
        }
        self.searched += 1;
        match value.kind() {
            Kind::Bytes(_) | Kind::ByteArray(_) | Kind::Buffer(_) => self.has_bytes = true,
            Kind::Str(_) | Kind::Python2Str(_) => match value.as_str() {
                Some(text) => self.has_dtype_name |= names_dtype(text),
                None => self.has_bytes = true,
            },
            Kind::Global(global) => self.has_dtype_name |= DType::named(global.name()).is_some(),
            Kind::Object(_) if is_dtype(value) => self.has_dtype_object = true,
            _ if is_shape(value) => self.has_shape = true,
            // What is an array by itself is listed as one.
            Kind::Tuple(items) | Kind::List(items)
                if nesting < MAX_NESTING && Parts::of(&items).is_none() =>
            {
                items.take(MOST_SEARCHED).for_each(|item| self.search(item, nesting + 1));
            }
            Kind::Dict(dict) if nesting < MAX_NESTING => self.search_entries(dict, nesting + 1),
            _ => {}
        }
    }

    fn search_entries(&mut self, dict: Dict<'_>, nesting: usize) {
        dict.assignments().take(MOST_SEARCHED).for_each(|(_, value)| self.search(value, nesting));
    }

    /// Many objects have a type, a size and some bytes among their attributes by chance. So these count
    /// only in an object that has few, or that calls one of them its shape.
    fn search_attributes(&mut self, attributes: Dict<'_>) {
        const FEW: usize = 6;
        let mut keys = attributes.assignments().take(MOST_SEARCHED).map(|(key, _)| key);
        if keys.len() <= FEW || keys.any(|key| key == "shape" || key == "_shape") {
            self.search_entries(attributes, MAX_NESTING);
        }
    }
}

fn is_shape(value: Value<'_>) -> bool {
    sequence(value).is_some_and(|lens| lens.len() <= 32 && lens.clone().all(|len| len.as_i64() >= Some(0)))
}

/// `float32`, `torch.float32` or `<f4`. NumPy also takes single letters and words that anything may be called.
fn names_dtype(text: &str) -> bool {
    let is_name = |text: &str| DType::named(text.rsplit('.').next().unwrap_or(text)).is_some();
    let is_code = || text.contains(|letter: char| letter.is_ascii_digit()) && text.parse::<TypeStr>().is_ok();
    text.len() < 32 && (is_name(text) || is_code())
}
