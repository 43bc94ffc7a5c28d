//! Sorts the tensors of a model into layers, and refuses whatever would be left half quantized.
//!
//! The tensors say which layers are quantized, since every producer matches its list of exceptions differently.
//! Each scheme in turn takes its layers, so one file can mix them.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::codes::may_be_codes;
use super::form::Role;
use super::orientation::Orientation;
use super::parts::{Parts, Scope};
use super::schemes::{Needs, SCHEMES, Scheme, comfy};
use super::settings::{Settings, WITHOUT_SETTINGS, component_of};
use super::{QuantizedLayer, leftovers};
use crate::catalog::Catalog;
use crate::error::error;
use crate::{Error, ErrorKind, ReadOptions, Result, Tensor};

/// Layers whose small parts are fetched together, so that a far store is not asked for each in turn.
const BATCH: usize = 1024;
const MOST_FETCHED_AHEAD: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Pairing {
    pub(super) layers: Vec<QuantizedLayer>,
    /// Markers, and the scales of activations and caches.
    pub(super) for_runtime: Vec<Tensor>,
    /// The tensors of each component whose layers are not understood, and why.
    pub(super) refused: Vec<(Vec<Tensor>, Error)>,
}

impl Pairing {
    /// `catalog` is the model as it was opened.
    pub(super) fn of(catalog: &Catalog) -> Result<Self> {
        let (settings, described, none) =
            (Settings::of(catalog)?, comfy::described(catalog)?, Settings::default());
        let mut components = BTreeMap::<_, Vec<Tensor>>::new();
        let is_unclaimed =
            |tensor: &Tensor| !tensor.is_quantized() && !tensor.entry().array.is_quantization_part();
        for tensor in catalog.tensors().filter(is_unclaimed) {
            let name = settings.get_key_value(component_of(tensor.name())).map_or("", |(name, _)| name);
            components.entry(name).or_default().push(tensor);
        }
        let orientation = Orientation::default();
        let mut pairing = Self::default();
        for (name, tensors) in components {
            let scope = Scope {
                catalog,
                settings: settings.get(name).unwrap_or(&none),
                component_prefix: if name.is_empty() { "" } else { &format!("{name}.") },
                described: &described,
                orientation: &orientation,
            };
            match pair(&scope, tensors.clone()) {
                Ok((layers, for_runtime)) => {
                    pairing.layers.extend(layers);
                    pairing.for_runtime.extend(for_runtime);
                }
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                Err(error) => pairing.refused.push((tensors, error)),
            }
        }
        Ok(pairing)
    }
}

/// The layers among `rest`, and what else goes with their codes.
fn pair(scope: &Scope<'_>, mut rest: Vec<Tensor>) -> Result<(Vec<QuantizedLayer>, Vec<Tensor>)> {
    let (method, mut layers) = (&*scope.settings.method, Vec::new());
    Scheme::require_known(method)?;
    let unnamed = Scope { settings: &Settings::default(), ..*scope };
    for scheme in SCHEMES {
        let found = match scheme.needs {
            _ if scheme.methods.contains(&method) => layers_of(scheme, scope, &rest)?,
            Needs::Nothing if scheme.signs.is_empty() || sign_of(scheme, scope, &rest).is_some() => {
                layers_of(scheme, &unnamed, &rest)?
            }
            Needs::NoOtherSettings if method.is_empty() => {
                layers_of(scheme, scope, &rest).map_err(|error| error.at(WITHOUT_SETTINGS))?
            }
            _ => continue,
        };
        let taken: HashSet<_> = found.iter().flat_map(QuantizedLayer::stored).map(Tensor::position).collect();
        rest.retain(|tensor| !taken.contains(&tensor.position()));
        layers.extend(found);
    }
    if method.is_empty()
        && let Some(codes) = SCHEMES.iter().find_map(|scheme| sign_of(scheme, scope, &rest))
    {
        return Err(error!(Unsupported, "{:?} is quantized", codes.name()).at(WITHOUT_SETTINGS));
    }
    let for_runtime = leftovers::sort_out(scope, &layers, &rest)?;
    Ok((layers, for_runtime))
}

/// The first of `tensors` that holds codes under the names of `scheme`.
fn sign_of<'t>(scheme: &Scheme, scope: &Scope<'_>, tensors: &'t [Tensor]) -> Option<&'t Tensor> {
    let has_scales = |codes: &Tensor, (own, scales): &(&str, &str)| {
        codes.name().strip_suffix(own).is_some_and(|stem| scope.part(stem, scales).is_some())
    };
    tensors
        .iter()
        .find(|codes| may_be_codes(codes) && scheme.signs.iter().any(|sign| has_scales(codes, sign)))
}

fn layers_of(scheme: &Scheme, scope: &Scope<'_>, tensors: &[Tensor]) -> Result<Vec<QuantizedLayer>> {
    let read = (scheme.reader)(scope).map_err(|error| error.at(scheme.name))?;
    let stems: IndexSet<_, RandomState> =
        tensors.iter().filter_map(|tensor| (scheme.stem_of)(tensor, scope)).collect();
    let (stems, mut layers, mut bytes_read) = (Vec::from_iter(stems), Vec::new(), 0);
    for batch in stems.chunks(BATCH) {
        let fetched = fetch(scope, batch, scheme.read_ahead)?;
        let at_hand: HashMap<_, _> = fetched.iter().map(|tensor| (tensor.name(), tensor)).collect();
        for stem in batch {
            let mut parts = Parts {
                scope,
                stem,
                at_hand: &at_hand,
                bytes_read: &mut bytes_read,
                output: [stem, scheme.output].concat(),
                taken: Vec::new(),
            };
            let mut layer =
                read(&mut parts).map_err(|error| error.at(format_args!("{} layer {stem:?}", scheme.name)))?;
            let name = parts.output;
            if scheme.puts_outputs_first
                && layer.values.shape().len() == 2
                && scope.orientation.is_transposed(scope.catalog, &name)?
            {
                layer = layer.transposed()?;
            }
            let role = |part: &Tensor| scheme.role_of(&part.name()[stem.len()..]);
            let roles = [Role::Codes].into_iter().chain(parts.taken[1..].iter().map(role)).collect();
            let values = parts.taken[0].with_view(&name, layer.values);
            layers.push(QuantizedLayer::new(values, layer.form, parts.taken, roles));
        }
    }
    Ok(layers)
}

fn fetch(scope: &Scope<'_>, stems: &[&str], suffixes: &[&str]) -> Result<Vec<Tensor>> {
    let parts = stems.iter().flat_map(|stem| suffixes.iter().filter_map(|suffix| scope.part(stem, suffix)));
    let small = parts.filter(|part| part.byte_len() <= MOST_FETCHED_AHEAD);
    // The caller's observer waits for the progress of a read, and this is none.
    ReadOptions::new().on_progress(|_| ControlFlow::Continue(())).load(small)
}
