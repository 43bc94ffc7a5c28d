//! A model with real values in place of its quantized layers.
//!
//! Some formats hand out tensors that know their own quantization. A model folder instead stores a layer as
//! several plain tensors, and its settings say how they belong together: `pairing` finds those, and `marks`
//! ties what it finds to the tensors.

mod codes;
mod form;
mod json;
mod known;
mod layer;
mod leftovers;
mod marks;
mod narrow;
mod orientation;
mod pairing;
mod parts;
mod schemes;
mod self_contained;
mod settings;
mod slices;

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

pub use self::layer::QuantizedLayer;
use self::marks::Place;
pub(crate) use self::marks::marked_if_quantized;
use self::schemes::{comfy, torchao};
use super::config::{ConfigEditor, is_file};
use super::{edit, true_shapes, types};
use crate::catalog::{Array, Catalog};
use crate::hub::{CONFIG, FileRole, PARAMS};
use crate::{Format, Notice, Result, Tensor};

const CTRANSLATE2_SETTINGS: [&str; 3] = ["quantization_type", "quantization_bits", "quantization_group_size"];

/// In the order of their codes.
pub(crate) fn quantized_layers(catalog: &Catalog) -> Result<Vec<QuantizedLayer>> {
    marks::retry(catalog);
    let mut layers = marks::layers(catalog)?;
    layers.extend(self_contained::layers(catalog)?);
    layers.sort_by_key(|layer| layer.stored()[0].position());
    Ok(layers)
}

/// The names of the tensors that hold no real values: codes, scales and the other parts of quantized layers.
pub(crate) fn quantized_names(catalog: &Catalog) -> Result<HashSet<&str>> {
    marks::retry(catalog);
    let mut names = HashSet::default();
    for (name, array) in catalog.arrays() {
        match Place::of(array) {
            Place::Plain if array.own_quantization().is_none() && !array.is_quantization_part() => {}
            Place::Unknown(refusal, _) => return Err(refusal.reason.clone()),
            _ => drop(names.insert(name)),
        }
    }
    let scales = self_contained::listed_scales(catalog).into_values().flatten();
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
        if catalog.format == Format::CTranslate2 {
            CTRANSLATE2_SETTINGS.iter().for_each(|key| config.remove(key));
        }
        if config.is_quantized() {
            config.remove("expert_dtype");
            dtype.into_iter().for_each(|dtype| config.set_dtype(dtype));
        }
        config.drop_quantization();
    })?;
    for name in Vec::from_iter(notes.files.0.keys().filter(|name| is_file(name, PARAMS)).cloned()) {
        notes.edit_config(&name, ConfigEditor::drop_quantization)?;
    }
    let has_torchao = layers.iter().any(|layer| layer.scheme().starts_with(torchao::NAME));
    notes.metadata.0.retain(|name, value| {
        !(comfy::is_header_key(name) || has_torchao && torchao::is_description(name, value))
    });
    // What cannot be decoded must not be copied among real values.
    notes.skipped.iter_mut().for_each(|skipped| skipped.stored = None);
    notes.files.0.retain(|name, _| {
        let describes_codes = FileRole::Quantization.names().any(|file| is_file(name, file));
        dropped.extend(describes_codes.then(|| name.to_string()));
        !describes_codes
    });
    notes
        .notices
        .extend(Notice::about("applied by dequantizing, and so left out", dropped).map(Notice::routine));
    types::update_gguf_file_type(&mut real, dtype);
    real.notes.notices.extend(true_shapes::notice(&real));
    Ok(Some(real))
}

fn unmarked(tensor: &Tensor) -> Result<Tensor> {
    match tensor.entry().array.pairing() {
        Some(_) => tensor.with_array(Ok(tensor.view().clone().into())),
        None => Ok(tensor.clone()),
    }
}

/// Whether anything but the tensors tells of a quantization, as settings do after all codes were filtered out.
fn has_settings(catalog: &Catalog) -> Result<bool> {
    for (_, file) in
        catalog.notes.files.iter().filter(|(name, _)| is_file(name, CONFIG) || is_file(name, PARAMS))
    {
        if ConfigEditor::parse(&file.read()?).is_some_and(|config| config.is_quantized()) {
            return Ok(true);
        }
    }
    let has_blocks = catalog.notes.skipped.iter().any(|skipped| skipped.stored.is_some());
    Ok(has_blocks || catalog.notes.metadata.0.keys().any(|name| comfy::is_header_key(name)))
}
