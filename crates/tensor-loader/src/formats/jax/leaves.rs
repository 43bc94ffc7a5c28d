//! Adds the leaves of a tree to the catalog, whichever library saved it.

use orbax_format::{ElementType, Scalar};

use crate::catalog::{Builder, Role, Value};
use crate::view::View;
use crate::{DType, Result};

/// Keys under which Optax, `flax.optim` and the trainers on top of them keep an optimizer's state.
const OPTIMIZER_STATE: &[&str] = &["opt_state", "opt_states", "optimizer_state", "param_states"];
/// Keys of an optimizer itself. That of `flax.optim`, and NNX's before 0.11, hold the model too.
const OPTIMIZER: &[&str] = &["optimizer", "optim", "opt"];
const MODEL: &[&str] = &["params", "target", "model"];

/// Runs `add` under `keys`, and says so in an error.
pub(super) fn at_keys(
    builder: &mut Builder,
    keys: &[String],
    add: impl FnOnce(&mut Builder) -> Result<()>,
) -> Result<()> {
    let (mark, outer_role) = (builder.path.mark(), builder.role);
    // The tree is the model, however deep a leaf lies in it.
    builder.role = Role::of_module(0);
    keys.iter().for_each(|key| builder.path.push(key));
    let added = add(builder).map_err(|error| builder.here(error));
    builder.path.restore(mark);
    builder.role = outer_role;
    added
}

fn is_training_state(name: &str, view: &View) -> bool {
    let has = |words: &[&str]| name.split('.').any(|key| words.contains(&key));
    // NNX wraps each variable.
    let is_step =
        view.shape().is_empty() && name.trim_end_matches(".value").rsplit('.').next() == Some("step");
    has(OPTIMIZER_STATE) || (has(OPTIMIZER) || is_step) && !has(MODEL)
}

/// Adds the array that `make` gives for our type of `element`, or skips one for which we have none.
pub(super) fn add_array(
    builder: &mut Builder,
    element: ElementType,
    make: impl FnOnce(DType) -> Result<View>,
) -> Result<()> {
    let Some(dtype) = DType::named(element.widened().unwrap_or(element).name()) else {
        return builder.skip(format_args!("the type {} is not supported", element.name()));
    };
    let mut view = make(dtype)?;
    if element.widened().is_some() {
        view = view.changed(move |elements| element.widen(elements))?;
    }
    if is_training_state(builder.path.text(), &view) {
        builder.role = Role::Attribute;
    }
    builder.add_tensor(view)
}

pub(super) fn value_of(scalar: Scalar) -> Value {
    match scalar {
        Scalar::None => Value::None,
        Scalar::Bool(value) => Value::Bool(value),
        Scalar::Int(value) => {
            i64::try_from(value).map_or_else(|_| Value::BigInt(value.to_string()), Value::Int)
        }
        Scalar::Float(value) => Value::Float(value),
        Scalar::Complex(real, imaginary) => Value::List(vec![Value::Float(real), Value::Float(imaginary)]),
        Scalar::Str(text) => Value::Str(text),
        Scalar::Bytes(bytes) => Value::Bytes(bytes),
    }
}
