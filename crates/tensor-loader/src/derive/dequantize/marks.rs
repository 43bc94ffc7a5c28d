//! Lets each tensor of a model folder know its place in a quantized layer, under whatever name it gets later.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::QuantizedLayer;
use super::codes::may_be_codes;
use super::leftovers::is_like_scale;
use super::pairing::Pairing;
use crate::catalog::{Array, Builder, Catalog, Extra, Pairings};
use crate::error::ATTEMPT;
use crate::view::{LayerPart, Quantization, StoredLayer};
use crate::{Error, ErrorKind, Result, Tensor};

/// The layers of a model as it was opened, whose names its settings use.
struct Layers {
    /// `None` for a slice of one layer, whose places are known from the start.
    opened: Option<Catalog>,
    places: OnceLock<Vec<Place>>,
    /// What holds while the settings cannot be read. The next step tries again.
    unread: OnceLock<Vec<Place>>,
    /// The attempt of an inbox in which that failure was only that bytes had not come yet.
    pending_in: AtomicU64,
}

/// What a tensor is to the quantized layers of its model.
#[derive(Clone)]
pub(super) enum Place {
    Plain,
    Codes(Arc<(QuantizedLayer, Quantization)>),
    /// A scale or another part of a layer, a marker, or a scale for activations.
    Auxiliary,
    /// It lies among layers that are not understood, and may have an unknown quantization itself.
    Unknown(Arc<Refusal>, Option<Arc<Quantization>>),
}

pub(super) struct Refusal {
    pub(super) reason: Error,
    /// Of all listed tensors that it concerns. Any of them may be a scale.
    positions: Vec<u32>,
}

/// Marks the tensors if some look like codes. That costs a look at their types, and reads nothing.
pub(crate) fn marked_if_quantized(catalog: Catalog) -> Catalog {
    if catalog.tensors().any(|tensor| may_be_codes(&tensor)) { marked(catalog) } else { catalog }
}

pub(super) fn marked(opened: Catalog) -> Catalog {
    let (mut catalog, mut positions) = (opened.clone(), 0..);
    let table = opened.table.clone();
    let layers: Arc<dyn Pairings> = Arc::new(Layers {
        opened: Some(opened),
        places: OnceLock::new(),
        unread: OnceLock::new(),
        pending_in: AtomicU64::new(NOT_PENDING),
    });
    catalog.change_arrays(|array| {
        let position = positions.next().unwrap_or_default();
        // A scale of GGUF is wide because it is one.
        if matches!(array.extra.as_deref(), Some(Extra::LeftWide))
            && (position as usize) < table.entries.len()
            && is_like_scale(table.name(position))
        {
            array.extra = None;
        }
        array.extra.get_or_insert_with(|| Arc::new(Extra::Paired(layers.clone(), position)));
    });
    catalog
}

/// The same layer, whose plain parts now know that they belong together.
pub(super) fn marked_layer(layer: QuantizedLayer) -> Result<QuantizedLayer> {
    let mut places = vec![Place::Auxiliary; layer.stored().len()];
    places[0] = Place::of_codes(layer.clone(), 1..);
    let layers: Arc<dyn Pairings> = Arc::new(Layers {
        opened: None,
        places: places.into(),
        unread: OnceLock::new(),
        pending_in: AtomicU64::new(NOT_PENDING),
    });
    let mark = |(part, position): (&Tensor, u32)| {
        let extra = Some(Arc::new(Extra::Paired(layers.clone(), position)));
        part.with_array(Ok(Array { view: part.view().clone(), extra }))
    };
    Ok(layer.stored_as(layer.stored().iter().zip(0..).map(mark).collect::<Result<_>>()?))
}

impl Place {
    /// `positions` are those of the layer's other parts.
    fn of_codes(layer: QuantizedLayer, positions: impl Iterator<Item = u32>) -> Self {
        let part = |(part, position): (&Tensor, u32)| LayerPart {
            name: part.name().to_owned(),
            view: part.view().clone(),
            position,
        };
        let stem = layer.name().strip_suffix("weight").unwrap_or(layer.name());
        let ending = |part: &Tensor| part.name().strip_prefix(stem).unwrap_or(part.name()).to_owned();
        let quantization = Quantization::Layer(Arc::new(StoredLayer {
            scheme: layer.scheme().to_owned(),
            values: layer.dequantized().view().clone(),
            endings: layer.stored().iter().map(ending).collect(),
            is_elementwise: layer.shape() == layer.codes().shape() && !layer.form.is_transposed,
            parts: layer.stored()[1..].iter().zip(positions).map(part).collect(),
        }));
        Self::Codes(Arc::new((layer, quantization)))
    }

    pub(super) fn of(array: &Array) -> &Self {
        let place = array.pairing().and_then(|(pairings, position)| {
            (pairings as &dyn Any).downcast_ref::<Layers>()?.places().get(position as usize)
        });
        place.unwrap_or(&Self::Plain)
    }
}

const NOT_PENDING: u64 = u64::MAX;

impl Layers {
    fn places(&self) -> &[Place] {
        let is_current =
            |_: &&Vec<Place>| [NOT_PENDING, ATTEMPT.load(Relaxed)].contains(&self.pending_in.load(Relaxed));
        self.places
            .get()
            .or_else(|| self.unread.get().filter(is_current))
            .map_or_else(|| self.read_places(), Vec::as_slice)
    }

    fn read_places(&self) -> &[Place] {
        let (None, Some(opened)) = (self.places.get(), &self.opened) else {
            return self.places.get_or_init(Vec::new);
        };
        match Self::find_places(opened) {
            Ok(places) => self.places.get_or_init(|| places),
            Err(error) => {
                self.pending_in
                    .store(if error.is_pending() { ATTEMPT.load(Relaxed) } else { NOT_PENDING }, Relaxed);
                let is_passing = matches!(error.kind(), ErrorKind::Io | ErrorKind::OutOfMemory);
                let (kept, tensors) =
                    (if is_passing { &self.unread } else { &self.places }, Vec::from_iter(opened.tensors()));
                kept.get_or_init(|| unknown(&tensors, tensors.len(), error).collect())
            }
        }
    }

    /// In the order of [`Catalog::change_arrays`].
    fn find_places(opened: &Catalog) -> Result<Vec<Place>> {
        let (whole, positions) = Self::with_unlisted(opened)?;
        let Pairing { layers, for_runtime, refused } = Pairing::of(&whole)?;
        let position = |tensor: &Tensor| positions[tensor.position() as usize];
        let mut places = vec![Place::Plain; positions.last().map_or(0, |last| *last as usize + 1)];
        for part in layers.iter().flat_map(|layer| &layer.stored()[1..]).chain(&for_runtime) {
            places[position(part) as usize] = Place::Auxiliary;
        }
        for layer in layers {
            let positions: Vec<_> = layer.stored().iter().map(position).collect();
            places[positions[0] as usize] = Place::of_codes(layer, positions[1..].iter().copied());
        }
        for (tensors, error) in refused {
            tensors.iter().zip(unknown(&tensors, opened.table.entries.len(), error)).for_each(
                |(tensor, place)| {
                    places[position(tensor) as usize] = place;
                },
            );
        }
        Ok(places)
    }

    /// The model with the second names of tied parts, which a file may only note. Gives each tensor's position
    /// among the marked ones too.
    fn with_unlisted(opened: &Catalog) -> Result<(Catalog, Vec<u32>)> {
        let listed = opened.table.entries.len() as u32;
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

/// The places of `tensors`, whose layers cannot be told for this reason. The model lists `listed` tensors.
fn unknown(tensors: &[Tensor], listed: usize, reason: Error) -> impl Iterator<Item = Place> {
    // bitsandbytes may declare its bytes as floats, but their description gives them away.
    let described: HashSet<_> =
        tensors.iter().filter_map(|tensor| Some(tensor.name().split_once(".quant_state.")?.0)).collect();
    let positions = tensors.iter().map(Tensor::position).filter(|&at| (at as usize) < listed).collect();
    let quantization = Arc::new(Quantization::Unknown(reason.clone()));
    let refusal = Arc::new(Refusal { reason, positions });
    tensors.iter().map(move |tensor| {
        let is_codes = may_be_codes(tensor) || described.contains(tensor.name());
        Place::Unknown(refusal.clone(), is_codes.then(|| quantization.clone()))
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

    fn not_understood_with(&self, position: u32) -> &[u32] {
        match self.places().get(position as usize) {
            Some(Place::Unknown(refusal, _)) => &refusal.positions,
            _ => &[],
        }
    }
}

/// Tries once more to read the settings that a passing failure kept from the tensors of `catalog`.
pub(super) fn retry(catalog: &Catalog) {
    let mut tried = HashSet::default();
    for (pairings, _) in catalog.arrays().filter_map(|(_, array)| array.pairing()) {
        if let Some(layers) = (pairings as &dyn Any).downcast_ref::<Layers>()
            && layers.unread.get().is_some()
            && tried.insert(std::ptr::from_ref(layers))
        {
            layers.read_places();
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
            Place::Unknown(refusal, _) => return Err(refusal.reason.clone()),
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
