//! Lets each tensor of a model folder know its place in a quantized layer, under whatever name it gets later.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::QuantizedLayer;
use super::pairing::Pairing;
use super::parts::may_be_codes;
use crate::catalog::{Array, Builder, Catalog, Extra, Pairings};
use crate::view::{LayerPart, Quantization, StoredLayer};
use crate::{Error, ErrorKind, Result, Tensor};

/// The layers of a model as it was opened, whose names its settings use.
struct Layers {
    opened: Catalog,
    places: OnceLock<Vec<Place>>,
    /// What holds while the settings cannot be read. The next question tries again.
    unread: OnceLock<Vec<Place>>,
}

/// What a tensor is to the quantized layers of its model.
#[derive(Clone)]
pub(super) enum Place {
    Plain,
    Codes(Arc<(QuantizedLayer, Quantization)>),
    /// A scale or another part of a layer, or a scale for activations.
    Auxiliary,
    /// It lies among layers that are not understood, and may have an unknown quantization itself.
    Unknown(Arc<Error>, Option<Arc<Quantization>>),
}

/// Marks the tensors if some look like codes. That costs a look at their types, and reads nothing.
pub(crate) fn marked_if_quantized(catalog: Catalog) -> Catalog {
    if catalog.tensors().any(|tensor| may_be_codes(&tensor)) { marked(catalog) } else { catalog }
}

pub(super) fn marked(opened: Catalog) -> Catalog {
    let (mut catalog, mut positions) = (opened.clone(), 0..);
    let layers: Arc<dyn Pairings> =
        Arc::new(Layers { opened, places: OnceLock::new(), unread: OnceLock::new() });
    catalog.change_arrays(|array| {
        let position = positions.next().unwrap_or_default();
        array.extra.get_or_insert_with(|| Arc::new(Extra::Paired(layers.clone(), position)));
    });
    catalog
}

impl Place {
    pub(super) fn of(array: &Array) -> &Self {
        let place = array.pairing().and_then(|(pairings, position)| {
            (pairings as &dyn Any).downcast_ref::<Layers>()?.places().get(position as usize)
        });
        place.unwrap_or(&Self::Plain)
    }
}

impl Layers {
    fn places(&self) -> &[Place] {
        if let Some(places) = self.places.get() {
            return places;
        }
        match self.find_places() {
            Ok(places) => self.places.get_or_init(|| places),
            Err(error) => {
                let is_passing = matches!(error.kind(), ErrorKind::Io | ErrorKind::OutOfMemory);
                let kept = if is_passing { &self.unread } else { &self.places };
                kept.get_or_init(|| unknown(&self.opened.tensors().collect::<Vec<_>>(), error).collect())
            }
        }
    }

    /// In the order of [`Catalog::change_arrays`].
    fn find_places(&self) -> Result<Vec<Place>> {
        let (whole, positions) = self.with_unlisted()?;
        let Pairing { layers, runtime_scales, refused } = Pairing::of(&whole)?;
        let position = |tensor: &Tensor| positions[tensor.position() as usize];
        let mut places = vec![Place::Plain; positions.last().map_or(0, |last| *last as usize + 1)];
        for part in layers.iter().flat_map(|layer| &layer.stored()[1..]).chain(&runtime_scales) {
            places[position(part) as usize] = Place::Auxiliary;
        }
        for layer in layers {
            let part = |part: &Tensor| LayerPart {
                name: part.name().to_owned(),
                view: part.view().clone(),
                position: position(part),
            };
            let codes = &layer.stored()[0];
            let quantization = Quantization::Layer(Arc::new(StoredLayer {
                scheme: layer.scheme().to_owned(),
                values: layer.dequantized().view().clone(),
                is_elementwise: layer.shape() == codes.shape(),
                parts: layer.stored()[1..].iter().map(part).collect(),
            }));
            let at = position(codes) as usize;
            places[at] = Place::Codes(Arc::new((layer, quantization)));
        }
        for (tensors, error) in refused {
            tensors.iter().zip(unknown(&tensors, error)).for_each(|(tensor, place)| {
                places[position(tensor) as usize] = place;
            });
        }
        Ok(places)
    }

    /// The model with the second names of tied parts, which a file may only note. Gives each tensor's position
    /// among the marked ones too.
    fn with_unlisted(&self) -> Result<(Catalog, Vec<u32>)> {
        let (opened, listed) = (&self.opened, self.opened.table.entries.len() as u32);
        let mut positions: Vec<_> = (0..listed).collect();
        if opened.notes.state.tensors.is_empty() {
            return Ok((opened.clone(), positions));
        }
        let mut builder = Builder::selecting_from(opened);
        builder.notes = opened.notes.clone();
        opened
            .arrays()
            .try_for_each(|(name, array)| builder.under(name, |this| this.add_tensor(array.clone())))?;
        for ((name, unlisted), position) in opened.notes.state.tensors.iter().zip(listed..) {
            if opened.position(name).is_none() {
                builder.under(name, |this| this.add_tensor(unlisted.array.clone()))?;
                positions.push(position);
            }
        }
        Ok((builder.finish(), positions))
    }
}

/// The places of `tensors`, whose layers cannot be told for this reason.
fn unknown(tensors: &[Tensor], reason: Error) -> impl Iterator<Item = Place> {
    // bitsandbytes may declare its bytes as floats, but their description gives them away.
    let described: HashSet<_> =
        tensors.iter().filter_map(|tensor| Some(tensor.name().split_once(".quant_state.")?.0)).collect();
    let (quantization, reason) = (Arc::new(Quantization::Unknown(reason.clone())), Arc::new(reason));
    tensors.iter().map(move |tensor| {
        let is_codes = may_be_codes(tensor) || described.contains(tensor.name());
        Place::Unknown(reason.clone(), is_codes.then(|| quantization.clone()))
    })
}

impl Pairings for Layers {
    fn quantization(&self, position: u32) -> Option<&Quantization> {
        match self.places().get(position as usize)? {
            Place::Codes(codes) => Some(&codes.1),
            Place::Unknown(_, quantization) => quantization.as_deref(),
            Place::Plain | Place::Auxiliary => None,
        }
    }
}

/// The layers whose codes are among the tensors of `catalog`, under the names that they have there.
pub(super) fn layers(catalog: &Catalog) -> Result<Vec<QuantizedLayer>> {
    let (mut found, mut auxiliary) = (Vec::new(), HashMap::default());
    for tensor in catalog.tensors() {
        match Place::of(&tensor.entry().array).clone() {
            Place::Plain => {}
            Place::Codes(codes) => found.push((tensor, codes)),
            Place::Auxiliary => auxiliary.extend(tensor.paired_as().map(|key| (key, tensor.clone()))),
            Place::Unknown(reason, _) => return Err(Error::clone(&reason)),
        }
    }
    let current = |(codes, found): (Tensor, Arc<(QuantizedLayer, Quantization)>)| {
        let (layer, keys) = (&found.0, codes.keys_of_parts().unwrap_or_default());
        let parts =
            keys.iter().zip(&layer.stored()[1..]).map(|(key, part)| auxiliary.get(key).unwrap_or(part));
        layer.stored_as([&codes].into_iter().chain(parts).cloned().collect())
    };
    Ok(found.into_iter().map(current).collect())
}
