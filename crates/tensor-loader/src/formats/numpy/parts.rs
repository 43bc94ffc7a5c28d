//! What a pickled array is made of. Other libraries pass the same parts to functions of their own.

use pickle_vm::{Items, Kind, Value};

use crate::formats::python::named_call;

pub(super) fn is_numpy(module: &str) -> bool {
    module == "numpy" || module.starts_with("numpy.")
}

pub(super) fn is_dtype(value: Value<'_>) -> bool {
    named_call(value).is_some_and(|(_, class)| {
        is_numpy(class.module()) && (class.name() == "dtype" || class.name().ends_with("stringdtype_kwargs"))
    })
}

pub(super) struct Parts<'p> {
    pub(super) dtype: Value<'p>,
    /// `None` for a scalar.
    pub(super) shape: Option<Value<'p>>,
    pub(super) is_fortran: bool,
    /// Bytes, or a list if the items hold objects.
    pub(super) data: Value<'p>,
    /// The axes of the stored array in the order of the real one.
    pub(super) axis_order: Option<Value<'p>>,
    /// What a subclass of `ndarray` has appended to the state.
    pub(super) rest: Option<Items<'p>>,
}

impl<'p> Parts<'p> {
    /// The state that `_reconstruct`'s empty array receives: `(version, shape, dtype, is_fortran, data, …)`.
    pub(super) fn of_state(state: &Items<'p>) -> Option<Self> {
        let mut rest = state.clone();
        // The oldest pickles have no version in front.
        if rest.get(0)?.as_i64().is_some() {
            rest.next();
        }
        let [shape, dtype, order, data] = rest.first_chunk()?;
        shape.as_sequence()?;
        rest.nth(3);
        let is_fortran = order.as_bool().or(order.as_i64().map(|order| order == 1))?;
        Some(Self { dtype, shape: Some(shape), is_fortran, data, axis_order: None, rest: Some(rest) })
    }

    /// The arguments of `_frombuffer`: `(data, dtype, shape, order[, axis order])`.
    pub(super) fn of_buffer(arguments: &Items<'p>) -> Option<Self> {
        let [data, dtype, shape, order] = arguments.first_chunk()?;
        let axis_order = arguments.get(4).filter(|order| !order.is_none());
        Some(Self { dtype, shape: Some(shape), is_fortran: order == "F", data, axis_order, rest: None })
    }

    /// The arguments of `scalar`: `(dtype, data)`.
    pub(super) fn of_scalar(arguments: &Items<'p>) -> Option<Self> {
        let [dtype, data] = arguments.first_chunk()?;
        Some(Self { dtype, shape: None, is_fortran: false, data, axis_order: None, rest: None })
    }

    /// Recognises a state or `_frombuffer`'s arguments by their contents alone.
    pub(super) fn of(items: &Items<'p>) -> Option<Self> {
        let is_order = |order: Value<'_>| ["C", "F", "K"].into_iter().any(|letter| order == letter);
        let parts = match items.first_chunk()? {
            [_, dtype, _, order] if is_order(order) && is_dtype(dtype) && items.len() <= 5 => {
                Self::of_buffer(items)
            }
            _ => Self::of_state(items).filter(|parts| is_dtype(parts.dtype)),
        }?;
        let has_data =
            parts.data.as_bytes().is_some() || matches!(parts.data.kind(), Kind::List(_) | Kind::Buffer(_));
        (has_data && parts.shape?.as_sequence().is_some()).then_some(parts)
    }
}
