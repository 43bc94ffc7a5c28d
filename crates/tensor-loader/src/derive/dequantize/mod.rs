//! A model with real values in place of its quantized layers.
//!
//! Some formats hand out tensors that know their own quantization. A model folder instead stores a layer as
//! several plain tensors, and its settings say how they belong together: `pairing` finds those, and `marks`
//! ties what it finds to the tensors.

mod layer;
mod marks;
mod pairing;
mod parts;
mod schemes;
mod settings;

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

pub use self::layer::QuantizedLayer;
use self::marks::Place;
pub(crate) use self::marks::marked_if_quantized;
use super::config::{ConfigEditor, is_file};
use super::{edit, types};
use crate::catalog::{Array, Catalog};
use crate::hub::FileRole;
use crate::{Notice, Result, Tensor};

/// In the order of their codes.
pub(crate) fn quantized_layers(catalog: &Catalog) -> Result<Vec<QuantizedLayer>> {
    let mut layers = marks::layers(catalog)?;
    layers.extend(layer::self_contained(catalog)?);
    layers.sort_by_key(|layer| layer.stored()[0].position());
    Ok(layers)
}

/// The names of the tensors that hold no real values: codes, scales and the other parts of quantized layers.
pub(crate) fn quantized_names(catalog: &Catalog) -> Result<HashSet<&str>> {
    let mut names = HashSet::default();
    for (name, array) in catalog.arrays() {
        match Place::of(array) {
            Place::Plain if array.own_quantization().is_none() => {}
            Place::Unknown(reason, _) => return Err((**reason).clone()),
            _ => drop(names.insert(name)),
        }
    }
    let scales = layer::listed_scales(catalog).into_values().flatten();
    names.extend(scales.map(|scale| catalog.table.name(scale.position())));
    Ok(names)
}

/// Whether a tensor of a model folder holds codes or scales.
pub(super) fn is_in_layer(array: &Array) -> bool {
    !matches!(Place::of(array), Place::Plain)
}

/// Settings can call a model quantized although none of its tensors looks so, and then they decide.
pub(super) fn with_marks(catalog: &Catalog) -> Cow<'_, Catalog> {
    match catalog.arrays().any(|(_, array)| array.pairing().is_some()) {
        true => Cow::Borrowed(catalog),
        false => Cow::Owned(marks::marked(catalog.clone())),
    }
}

/// `None` if nothing is quantized.
pub(crate) fn dequantized(catalog: &Catalog) -> Result<Option<Catalog>> {
    let marked = with_marks(catalog);
    let (layers, quantized) = (quantized_layers(&marked)?, quantized_names(&marked)?);
    if quantized.is_empty() && !has_settings(catalog)? {
        return Ok(None);
    }
    let by_codes: HashMap<_, _> = layers.iter().map(|layer| (layer.stored()[0].name(), layer)).collect();
    let mut dropped = Vec::new();
    // A layer takes the place of its codes, and its other parts leave none.
    let mut real = edit::tensors(catalog, |tensor| {
        Ok(match (by_codes.get(tensor.name()), Place::of(&tensor.entry().array)) {
            (Some(layer), _) => Some(layer.dequantized().clone()),
            // The second name of tied codes, which only a state dict lists.
            (None, Place::Codes(codes)) => {
                Some(codes.0.stored_as(vec![tensor.clone()]).dequantized().clone())
            }
            (None, Place::Plain) if !quantized.contains(tensor.name()) => Some(unmarked(tensor)?),
            (None, _) => {
                dropped.push(tensor.name().to_owned());
                None
            }
        })
    })?;
    let dtype = types::main_float(&real);
    let notes = &mut real.notes;
    notes.edit_configs(|config| {
        if config.is_quantized() {
            config.drop_quantization();
            dtype.into_iter().for_each(|dtype| config.set_dtype(dtype));
        }
    })?;
    notes.files.0.retain(|name, _| {
        let describes_codes = FileRole::Quantization.names().any(|file| is_file(name, file));
        dropped.extend(describes_codes.then(|| name.to_string()));
        !describes_codes
    });
    notes
        .notices
        .extend(Notice::about("applied by dequantizing, and so left out", dropped).map(Notice::routine));
    types::update_gguf_file_type(&mut real, dtype);
    Ok(Some(real))
}

fn unmarked(tensor: &Tensor) -> Result<Tensor> {
    match tensor.entry().array.pairing() {
        Some(_) => tensor.with_array(Ok(tensor.view().clone().into())),
        None => Ok(tensor.clone()),
    }
}

/// Whether a configuration still describes a quantization, as it does after all codes were filtered out.
fn has_settings(catalog: &Catalog) -> Result<bool> {
    for (_, file) in catalog.notes.files.iter().filter(|(name, _)| is_file(name, crate::hub::CONFIG)) {
        if ConfigEditor::parse(&file.read()?).is_some_and(|config| config.is_quantized()) {
            return Ok(true);
        }
    }
    Ok(false)
}
