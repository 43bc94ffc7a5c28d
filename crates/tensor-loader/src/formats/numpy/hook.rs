//! Which values of a pickle are NumPy's arrays and scalars, whoever rebuilds them.

use pickle_vm::{Object, Value};

use super::descr::Item;
use super::parts::{Parts, is_numpy};
use super::pickled::{Pickled, malformed};
use super::{joblib, lookalike, tree};
use crate::catalog::tree::Slot;
use crate::error::bail;
use crate::formats::python::{Call, Growth, Hook, Node, Pass, Walker, named_call};
use crate::view::View;
use crate::{DType, Error, ErrorKind, Result};

/// A call that rebuilds an array has few arguments.
const MOST_ARGUMENTS: usize = 8;

/// The code by which MLX says that an array of `uint16` holds `bfloat16`.
const MLX_BFLOAT16: i64 = 12;

pub(in crate::formats) struct NumPy;

impl Hook for NumPy {
    fn visit_call<'p>(&self, walker: &mut Walker<'_, 'p>, call: Call<'p>) -> Result<bool> {
        let Call { object, module, name } = call;
        if joblib::is_wrapper(module, name) {
            joblib::list(walker, object)?;
        } else if matches!(name, "NDArrayWrapper" | "ZNDArrayWrapper")
            && module.ends_with("joblib.numpy_pickle")
        {
            bail!(Unsupported, "joblib 0.9 and older keep each array in a file of its own, beside this one");
        } else if let Some(scalar) = self.scalar(walker, object.value())? {
            walker.add_metadata(scalar)?;
        } else if let Some(parts) = own_parts(walker, call)? {
            let is_masked = name == "_mareconstruct";
            Pickled::new(walker, &parts)?.list(walker, object.value().id(), parts.rest, is_masked)?;
        } else if let Some(code) = object.arguments().get(0).and_then(Value::as_str)
            && name == "dtype"
            && is_numpy(module)
        {
            walker.add_metadata(crate::Value::Str(format!("numpy.dtype({code:?})")))?;
        } else if !(visit_mlx(walker, call)? || visit_foreign(walker, object)?) {
            return lookalike::report(walker, object).map(|()| false);
        }
        Ok(true)
    }

    fn visit_value<'p>(&self, walker: &mut Walker<'_, 'p>, value: Value<'p>) -> Result<bool> {
        let Some(parts) = value.as_sequence().and_then(|items| Parts::of(&items)) else { return Ok(false) };
        list_recognised(walker, value, parts, false).map(|()| true)
    }

    fn array<'p>(&self, walker: &mut Walker<'_, 'p>, value: Value<'p>) -> Result<Option<View>> {
        let Some(array) = parse(walker, value)? else { return Ok(None) };
        let Item::Number(dtype) = array.descr.item else { return Ok(None) };
        array.layout(walker)?.view(dtype, array.descr.big_endian).map(Some)
    }

    fn slot<'p>(
        &self,
        walker: &mut Walker<'_, 'p>,
        _: &mut Growth<'p>,
        value: Value<'p>,
    ) -> Result<Option<Slot>> {
        let Some(call) = value.as_object().map(Call::of).filter(|call| tree::is_plain(*call)) else {
            return Ok(None);
        };
        match parse(walker, value) {
            // It stays an object, which holds its bytes.
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            parsed => parsed?.map_or(Ok(None), |pickled| tree::slot(walker, call, &pickled)),
        }
    }

    fn scalar<'p>(&self, walker: &mut Walker<'_, 'p>, value: Value<'p>) -> Result<Option<crate::Value>> {
        if named_call(value).is_none_or(|(_, function)| function.name() != "scalar") {
            return Ok(None);
        }
        parse(walker, value)?.map_or(Ok(None), |scalar| scalar.scalar(walker))
    }
}

fn parse<'p>(walker: &mut Walker<'_, 'p>, value: Value<'p>) -> Result<Option<Pickled<'p>>> {
    let Some(object) = value.as_object() else { return Ok(None) };
    own_parts(walker, Call::of(object))?.map(|parts| Pickled::new(walker, &parts)).transpose()
}

/// The parts of an array that one of NumPy's own functions rebuilds.
fn own_parts<'p>(walker: &mut Walker<'_, 'p>, call: Call<'p>) -> Result<Option<Parts<'p>>> {
    let parts = match call.name {
        _ if !is_numpy(call.module) => return Ok(None),
        "_frombuffer" => Parts::of_buffer(&call.object.arguments()).ok_or_else(malformed)?,
        "scalar" => Parts::of_scalar(&call.object.arguments()).ok_or_else(malformed)?,
        "_reconstruct" | "_mareconstruct" => {
            let state = call.object.state();
            // Some subclasses pair the state with their attributes.
            let paired = state
                .and_then(|state| state.index(0))
                .and_then(|first| Some((first, Parts::of(&first.as_sequence()?)?)));
            let Some((read, parts)) =
                paired.or_else(|| Some((state?, Parts::of_state(&state?.as_sequence()?)?)))
            else {
                bail!(Unsupported, "this subclass of ndarray has a state of its own")
            };
            walker.mark_seen(read);
            parts
        }
        _ => return Ok(None),
    };
    Ok(Some(parts))
}

/// An MLX array has the state `(NumPy array, type code)`, because NumPy has no `bfloat16`.
fn visit_mlx<'p>(walker: &mut Walker<'_, 'p>, call: Call<'p>) -> Result<bool> {
    let state = call.object.state().filter(|_| (call.module, call.name) == ("mlx.core", "array"));
    let Some([inner, code]) = state.and_then(|state| state.as_sequence()?.first_chunk()) else {
        return Ok(false);
    };
    let Some(array) = parse(walker, inner)? else { return Ok(false) };
    let dtype = match array.descr.item {
        Item::Number(DType::UInt16) if code.as_i64() == Some(MLX_BFLOAT16) => DType::BFloat16,
        Item::Number(dtype) => dtype,
        _ => return Ok(false),
    };
    walker.mark_seen(inner);
    let view = array.layout(walker)?.view(dtype, array.descr.big_endian)?;
    walker.builder.add_tensor(view).map(|()| true)
}

/// Lists a call as an array if it receives the parts of exactly one, and says whether it does.
///
/// JAX and dill pickle an array as `their_function(_reconstruct, arguments, state, …)`.
fn visit_foreign<'p>(walker: &mut Walker<'_, 'p>, object: Object<'p>) -> Result<bool> {
    let arguments = object.arguments();
    let is_only_called = object.state().is_none() && object.items().is_empty() && object.entries().is_empty();
    if !is_only_called || arguments.len() > MOST_ARGUMENTS {
        return Ok(false);
    }
    if let Some(parts) = Parts::of(&arguments) {
        return list_recognised(walker, object.value(), parts, false).map(|()| true);
    }
    let mut arrays =
        arguments.clone().filter_map(|argument| Some((argument, Parts::of(&argument.as_sequence()?)?)));
    let (Some((state, parts)), None) = (arrays.next(), arrays.next()) else { return Ok(false) };
    let function =
        arguments.clone().filter_map(Value::as_global).find(|function| is_numpy(function.module()));
    // Beside NumPy's function, the other arguments only serve the rebuilding.
    let pass = if function.is_some() { Pass::LeftoverArrays } else { Pass::Leftovers };
    walker.mark_seen(state);
    walker.defer("__args__", Node::Items(arguments), pass)?;
    if object.callable().as_object().is_some() {
        walker.defer("__class__", Node::Value(object.callable()), Pass::LeftoverArrays)?;
    }
    let is_masked = function.is_some_and(|function| function.name() == "_mareconstruct");
    list_recognised(walker, object.value(), parts, is_masked).map(|()| true)
}

/// Parts that only look like an array's need not fit each other, so a misfit costs this value alone.
fn list_recognised<'p>(
    walker: &mut Walker<'_, 'p>,
    value: Value<'p>,
    parts: Parts<'p>,
    is_masked: bool,
) -> Result<()> {
    Pickled::new(walker, &parts)
        .and_then(|array| array.list(walker, value.id(), parts.rest, is_masked))
        .map_err(|error| {
            if error.kind() == ErrorKind::Malformed {
                Error::new(ErrorKind::Unsupported, error)
            } else {
                error
            }
        })
}
