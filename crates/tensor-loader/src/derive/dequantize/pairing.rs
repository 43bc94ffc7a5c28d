//! Sorts the tensors of a model folder into layers, and refuses whatever would be left half quantized.
//!
//! The tensors say which layers are quantized, since every producer matches its list of exceptions differently.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::QuantizedLayer;
use super::parts::{Parts, may_be_codes};
use super::schemes::{SCHEMES, Scheme};
use super::settings::{Settings, component_of};
use crate::catalog::Catalog;
use crate::error::{bail, error};
use crate::{Error, ErrorKind, ReadOptions, Result, Tensor};

/// Layers whose small parts are fetched together, so that a far store is not asked for each in turn.
const BATCH: usize = 1024;
const MOST_FETCHED_AHEAD: usize = 256 << 10;

/// The last keys of the scales that a runtime applies to activations and caches. Real weights need none.
const RUNTIME_SCALES: &[&str] = &[
    "input_scale",
    "input_global_scale",
    "input_zero_point",
    "input_scale_ub",
    "activation_scale",
    "k_scale",
    "v_scale",
    "k_zero_point",
    "v_zero_point",
];
/// The same, where the key could also be a model's own. Such a scale is one number.
const RUNTIME_SCALARS: &[&str] = &["q_scale", "kv_scale", "prob_scale", "output_scale"];

#[derive(Default)]
pub(super) struct Pairing {
    pub(super) layers: Vec<QuantizedLayer>,
    pub(super) runtime_scales: Vec<Tensor>,
    /// The tensors of each component whose layers are not understood, and why.
    pub(super) refused: Vec<(Vec<Tensor>, Error)>,
}

impl Pairing {
    /// `catalog` is the model as it was opened.
    pub(super) fn of(catalog: &Catalog) -> Result<Self> {
        let settings = Settings::of(catalog)?;
        let mut scopes = BTreeMap::<_, Vec<Tensor>>::new();
        for tensor in catalog.tensors().filter(|tensor| !tensor.is_quantized()) {
            let scope = settings.get_key_value(component_of(tensor.name())).map_or("", |(scope, _)| scope);
            scopes.entry(scope).or_default().push(tensor);
        }
        let mut pairing = Self::default();
        for (name, tensors) in scopes {
            let component_prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
            let (scope, before) =
                (Scope { catalog, tensors: &tensors, component_prefix }, pairing.layers.len());
            let paired = match settings.get(name) {
                Some(settings) => Scheme::named(&settings.method)
                    .and_then(|scheme| scope.pair(scheme, settings, &mut pairing)),
                None => scope.pair_without_settings(&mut pairing),
            };
            match paired {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                Err(error) => {
                    pairing.layers.truncate(before);
                    pairing.refused.push((tensors, error));
                }
            }
        }
        Ok(pairing)
    }
}

/// Tensors that have the same settings.
struct Scope<'s> {
    catalog: &'s Catalog,
    tensors: &'s [Tensor],
    /// Their folder in a pipeline, which the names in their settings lack.
    component_prefix: String,
}

impl Scope<'_> {
    /// A file that was opened without its folder is still quantized.
    fn pair_without_settings(&self, pairing: &mut Pairing) -> Result<()> {
        let scheme_of = |tensor: &Tensor| {
            let is_sign = |(codes, scales): &(&str, &str)| {
                let stem = tensor.name().strip_suffix(codes);
                stem.is_some_and(|stem| self.catalog.tensor(&[stem, scales].concat()).is_some())
            };
            SCHEMES.iter().find(|scheme| scheme.signs.iter().any(is_sign))
        };
        let mut codes = self.tensors.iter().filter(|tensor| may_be_codes(tensor));
        let Some((sign, scheme)) = codes.find_map(|tensor| Some((tensor, scheme_of(tensor)?))) else {
            return Ok(());
        };
        let (name, before) = (sign.name(), pairing.layers.len());
        let lost =
            format!("{name:?} is quantized, but no settings say how; open a folder with its config.json");
        if !scheme.needs_settings {
            self.pair(scheme, &Settings::default(), pairing).map_err(|error| error.at(&lost))?;
        }
        if pairing.layers.len() == before { Err(error!(Unsupported, "{lost}")) } else { Ok(()) }
    }

    fn pair(&self, scheme: &Scheme, settings: &Settings, pairing: &mut Pairing) -> Result<()> {
        (scheme.check)(&settings.json).map_err(|error| error.at(scheme.methods[0]))?;
        let stems: IndexSet<_, RandomState> = self.tensors.iter().filter_map(scheme.stem_of).collect();
        let (stems, first, mut bytes_read) = (Vec::from_iter(stems), pairing.layers.len(), 0);
        for batch in stems.chunks(BATCH) {
            let fetched = self.fetch(batch, scheme.read_ahead)?;
            let at_hand: HashMap<_, _> = fetched.iter().map(|tensor| (tensor.name(), tensor)).collect();
            for stem in batch {
                let mut parts = Parts {
                    catalog: self.catalog,
                    settings: &settings.json,
                    stem,
                    full_stem: stem.strip_prefix(&self.component_prefix).unwrap_or(stem).to_owned(),
                    component_prefix: &self.component_prefix,
                    at_hand: &at_hand,
                    bytes_read: &mut bytes_read,
                    taken: Vec::new(),
                };
                let in_layer = |error: Error| error.at(format_args!("{} layer {stem:?}", scheme.methods[0]));
                let (label, values) = (scheme.read)(&mut parts).map_err(in_layer)?;
                let values = parts.taken[0].with_view(&[stem, scheme.output].concat(), values);
                pairing.layers.push(QuantizedLayer::new(values, label, parts.taken));
            }
        }
        let scales =
            self.sort_out_rest(&pairing.layers[first..]).map_err(|error| error.at(scheme.methods[0]))?;
        pairing.runtime_scales.extend(scales);
        Ok(())
    }

    fn fetch(&self, stems: &[&str], suffixes: &[&str]) -> Result<Vec<Tensor>> {
        let names = stems.iter().flat_map(|stem| suffixes.iter().map(|suffix| [*stem, suffix].concat()));
        let small = names
            .filter_map(|name| self.catalog.tensor(&name))
            .filter(|part| part.byte_len() <= MOST_FETCHED_AHEAD);
        // The caller's observer waits for the progress of a read, and this is none.
        ReadOptions::new().on_progress(|_| ControlFlow::Continue(())).load(small)
    }

    /// Gives the runtime's scales among the tensors that no layer took. The others must be plain.
    fn sort_out_rest(&self, layers: &[QuantizedLayer]) -> Result<Vec<Tensor>> {
        let taken: HashSet<_> = layers.iter().flat_map(QuantizedLayer::stored).map(Tensor::name).collect();
        let weights: HashSet<_> = layers.iter().map(QuantizedLayer::name).collect();
        let mut scales = Vec::new();
        for tensor in self.tensors.iter().filter(|tensor| !taken.contains(tensor.name())) {
            let name = tensor.name();
            let key = name.rsplit('.').next().unwrap_or(name);
            // Such as `X.weight_offset` or `X.pre_quant_scale`, which would change the values of `X.weight`.
            let marks = [".weight", "._weight", ".global_scale", ".pre_quant_scale"];
            let layer = marks.iter().find_map(|mark| name.rsplit_once(mark)).map(|(layer, _)| layer);
            if weights.contains(name)
                || layer.is_some_and(|layer| weights.contains(&*format!("{layer}.weight")))
            {
                bail!(Unsupported, "{name:?} belongs to a quantized layer, but this scheme has no such part");
            }
            if layer.is_some() && may_be_codes(tensor) {
                bail!(Malformed, "{name:?} is {}, but has no scales that this scheme knows", tensor.dtype());
            }
            if RUNTIME_SCALES.contains(&key) || (RUNTIME_SCALARS.contains(&key) && tensor.len() == 1) {
                scales.push(tensor.clone());
            }
        }
        Ok(scales)
    }
}
