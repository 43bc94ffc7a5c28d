//! Merges other checkpoints and adapters into a model.
//!
//! Each merge computes in `float32`, and rounds provisionally. The next merge, or a cast, starts from the values
//! before that, so that they are rounded only once.

mod average;
#[cfg(feature = "lora")]
mod lora;

use foldhash::{HashMap, HashSet};

pub(crate) use self::average::average;
#[cfg(feature = "lora")]
pub(crate) use self::lora::lora;
use super::architecture::Architecture;
use super::layout::Arrays;
use super::types::main_float;
use super::{edit, quantized_layers};
use crate::catalog::{Array, Builder, Catalog, Extra};
use crate::error::bail;
use crate::{DType, Notice, Result, Tensor};

/// Names the input that `error` concerns.
fn in_input(catalog: &Catalog) -> impl Fn(crate::Error) -> crate::Error {
    |error| error.in_file(catalog.table.context.path.as_deref())
}

/// Arithmetic on the codes of a quantized layer would give nonsense.
fn require_values(quantized: &HashSet<String>, name: &str) -> Result<()> {
    if quantized.contains(name) {
        bail!(Unsupported, "{name:?} is quantized; dequantize the model before merging");
    }
    Ok(())
}

/// The names of a model's quantized layers, and of the tensors that they are stored as.
fn quantized_names(model: &Catalog) -> Result<HashSet<String>> {
    let layers = quantized_layers(model).map_err(in_input(model))?;
    let names = layers.iter().flat_map(|layer| layer.stored().iter().map(Tensor::name).chain([layer.name()]));
    Ok(names.map(str::to_owned).collect())
}

/// The tensors of a model, with its weights in `float32`.
fn widened(model: &Catalog, quantized: &HashSet<String>) -> Result<Arrays> {
    let widen = |(name, array): (&str, &Array)| {
        let is_weight = array.view.dtype().is_float() && !quantized.contains(name);
        let wide = if is_weight { array.rounded(DType::Float32, false)?.view.into() } else { array.clone() };
        Ok((name.to_owned(), wide))
    };
    model.arrays().map(widen).collect()
}

/// `model` with the tensors `after`, which a merge has made of its [`widened`] ones, `before`. Those that are the same
/// stay as they are stored, those that changed get their type back, and new ones get the model's.
fn merged(
    model: &Catalog,
    before: &Arrays,
    after: &Arrays,
    rename: &dyn Fn(&str) -> String,
) -> Result<Catalog> {
    // A file may have a second name for a tensor that only its state dict lists.
    let listed = model.arrays().filter(|_| !model.notes.state.tensors.is_empty());
    let listed: HashMap<_, _> = listed.map(|(name, array)| (array.view.identity(), name)).collect();
    let mut spared = Vec::new();
    let mut edited = edit::tensors(model, |tensor| {
        let (name, old) = (tensor.name(), &tensor.entry().array);
        let name =
            if before.contains_key(name) { Some(name) } else { listed.get(&old.view.identity()).copied() };
        let Some(name) = name else { return Ok(Some(tensor.clone())) };
        let Some(new) = after.get(name) else { return Ok(None) };
        let array = match old.extra.as_deref() {
            _ if new.view.identity() == before[name].view.identity() => Ok(old.clone()),
            Some(Extra::LeftWide) => Ok(Array { view: new.view.clone(), ..old.clone() }),
            // Neighbouring floats of 8 bits lie further apart than most changes reach.
            _ if tensor.dtype().is_float() && tensor.dtype().size() == 1 => {
                spared.push(name.to_owned());
                narrowed(new, DType::BFloat16)
            }
            _ => narrowed(new, tensor.dtype()),
        };
        let (tensor, name) = (tensor.with_array(array)?, rename(tensor.name()));
        Ok(Some(if name == tensor.name() { tensor } else { tensor.with_name(&name) }))
    })?;
    edited
        .notes
        .notices
        .extend(Notice::about("merged as bfloat16, since 8 bits would lose the change", spared));
    let mut added = after.iter().filter(|(name, _)| !before.contains_key(*name)).peekable();
    if added.peek().is_none() {
        return Ok(edited);
    }
    let names = added.clone().map(|(name, _)| rename(name));
    edited.notes.notices.extend(Notice::about("added to the base's tensors", names).map(Notice::routine));
    let (mut builder, dtype) = (Builder::editing(&edited), main_float(model).unwrap_or(DType::Float32));
    edited.tensors().try_for_each(|tensor| edit::add(&mut builder, &tensor, &tensor))?;
    for (name, array) in added {
        edit::take_tie_note(&mut builder.notes, name);
        builder.under(rename(name), |builder| builder.add_tensor(narrowed(array, dtype)?))?;
    }
    Ok(builder.finish())
}

fn narrowed(wide: &Array, dtype: DType) -> Result<Array> {
    let array = Array::from(wide.view.clone());
    if array.view.dtype().is_float() { array.rounded(dtype, true) } else { Ok(array) }
}

/// Rounds to `dtype` each float of `merged` that `base` does not have, unless the model keeps it in `float32`.
pub(crate) fn round_changes(merged: &Catalog, base: &Catalog, dtype: DType) -> Result<Catalog> {
    let unchanged: HashSet<_> = base.arrays().map(|(_, array)| array.view.identity()).collect();
    let architecture = Architecture::of(merged)?;
    edit::tensors(merged, |tensor| {
        if !tensor.dtype().is_float() || unchanged.contains(&tensor.view().identity()) {
            return Ok(Some(tensor.clone()));
        }
        let dtype = if architecture.stays_in_float32(tensor.name(), dtype) { DType::Float32 } else { dtype };
        tensor.with_array(tensor.entry().array.rounded(dtype, false)).map(Some)
    })
}
