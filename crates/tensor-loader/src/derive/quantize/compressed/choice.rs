//! Which layers of a model folder get which scheme. The table of layouts says what each layer is.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use model_layouts::{Side, serving};

use super::experts::Experts;
use super::{Scheme, WEIGHT};
use crate::catalog::Catalog;
use crate::derive::architecture::Architecture;
use crate::derive::quantize::Rules;
use crate::error::{bail, error};
use crate::hub::CONFIG;
use crate::kernels::quantize::Levels;
use crate::{DType, Notice, Result, Tensor};

pub(super) struct Choice {
    /// By the names of the layers.
    pub(super) layers: IndexMap<String, (Tensor, &'static Scheme), RandomState>,
    /// The layers that stay as they are, in each of their spellings.
    pub(super) ignored: Vec<String>,
    pub(super) experts: Experts,
    pub(super) notices: Vec<Notice>,
}

/// Whether transformers cuts or joins it as it loads it.
fn is_reworked(architecture: &Architecture, weight: &Tensor) -> bool {
    let name = architecture.module_name(weight.name());
    architecture.holder(&name).is_some_and(|(model, _, rest)| model.member(Side::File, rest).is_some())
}

/// Loaders take codes only for linear layers that they load as they are, or as one of several experts.
fn is_loaded_as_linear(architecture: &Architecture, weight: &Tensor) -> bool {
    weight.shape().len() == 2
        && !architecture.is_transposed(weight.name())
        && (!is_reworked(architecture, weight)
            || serving::is_among_experts(&architecture.module_name(weight.name())))
}

impl Choice {
    pub(super) fn of(
        catalog: &Catalog,
        architecture: &Architecture,
        main: &'static Scheme,
        rules: &Rules,
    ) -> Result<Self> {
        match architecture.model_type() {
            None => {
                bail!(InvalidArgument, "{} needs a model with a {CONFIG} that names its type", main.name())
            }
            Some(unknown) if architecture.class().is_none() => {
                bail!(
                    Unsupported,
                    "the type {unknown:?} is not in the table of layouts, which tells the layers to spare"
                )
            }
            Some(_) => {}
        }
        let in_module: Vec<_> = catalog.arrays().map(|(name, _)| architecture.module_name(name)).collect();
        let ties = architecture.ties(in_module.iter().map(String::as_str));
        let tied: IndexSet<_, RandomState> =
            ties.iter().flat_map(|tie| &tie.names).map(String::as_str).collect();

        let (mut spared, mut unfit, mut candidates) = (Vec::new(), Vec::new(), Vec::new());
        for (tensor, module_name) in catalog.tensors().zip(&in_module) {
            let (name, rank) = (tensor.name(), tensor.shape().len());
            let layer = name.strip_suffix(WEIGHT);
            let is_special = architecture.role(name).is_some()
                || tied.contains(module_name.as_str())
                || layer.is_some_and(serving::is_shared_router);
            let is_stack = rank == 3 && serving::is_among_experts(name);
            if is_stack || layer.is_some() && !is_special && is_loaded_as_linear(architecture, &tensor) {
                candidates.push(tensor);
            } else if layer.is_some() {
                unfit.extend((!is_special && rank > 1).then(|| name.to_owned()));
                spared.push(name.to_owned());
            }
        }

        let (mut layers, mut experts) = (IndexMap::default(), Experts::default());
        for (given, tensor) in rules.types(candidates.iter().map(Tensor::name))?.into_iter().zip(candidates) {
            let scheme = given.map_or(Some(main), Scheme::named);
            if tensor.shape().len() == 2 && is_reworked(architecture, &tensor) {
                experts.add(&tensor, scheme, given.is_some())?;
            }
            match (scheme, tensor.name().strip_suffix(WEIGHT)) {
                (None, _) => spared.push(tensor.name().to_owned()),
                (Some(scheme), Some(layer)) if tensor.shape().len() == 2 => {
                    scheme.require_servable(&tensor)?;
                    layers.insert(layer.to_owned(), (tensor.clone(), scheme));
                }
                _ => {
                    let refusal = error!(
                        Unsupported,
                        "its experts are stacked in the file, and compressed-tensors holds only single ones; give it \
                         the type `keep` to quantize the rest"
                    );
                    return Err(tensor.here(refusal));
                }
            }
        }
        if layers.is_empty() {
            bail!(InvalidArgument, "it has no linear layer that compressed-tensors can hold");
        }

        // A tied head is in no file, but a loader builds it, and must not expect codes for it.
        let spellings = spared.iter().flat_map(|name| [name.clone(), architecture.module_name(name)]);
        let all = spellings.chain(tied.iter().map(|&name| name.to_owned()));
        let ignored: IndexSet<_, RandomState> =
            all.filter_map(|name| name.strip_suffix(WEIGHT).map(str::to_owned)).collect();
        let notices = [
            Notice::about("not quantized, as compressed-tensors holds only plain linear layers", unfit),
            Notice::about("spared, and so not quantized", spared).map(Notice::routine),
        ];
        Ok(Self {
            layers,
            ignored: ignored.into_iter().collect(),
            experts,
            notices: notices.into_iter().flatten().collect(),
        })
    }

    /// What vLLM serves, but transformers 5.27 does not simply load.
    pub(super) fn cautions(&self) -> Vec<Notice> {
        let such = |is: fn(&Tensor, &Scheme) -> bool| {
            self.layers
                .values()
                .filter(move |(weight, scheme)| is(weight, scheme))
                .map(|(weight, _)| weight.name())
        };
        let cautions = [
            Notice::about(
                "transformers reads 4-bit floats as bfloat16, so load the model in that type, or cast it first",
                such(|weight, scheme| {
                    scheme.form.levels == Levels::E2M1 && weight.dtype() != DType::BFloat16
                }),
            ),
            self.experts.caution(self.layers.values().map(|&(_, scheme)| scheme)),
        ];
        cautions.into_iter().flatten().collect()
    }

    /// The groups of quantized layers that a server loads as one matrix.
    pub(super) fn packs<'c>(&'c self, catalog: &'c Catalog) -> Result<Vec<Vec<&'c str>>> {
        let mut packs =
            serving::packed_together(catalog.arrays().filter_map(|(name, _)| name.strip_suffix(WEIGHT)));
        let scheme = |layer: &str| self.layers.get(layer).map(|(_, scheme)| scheme.name());
        for pack in &packs {
            if let Some(odd) = pack.iter().find(|layer| scheme(layer) != scheme(pack[0])) {
                bail!(
                    InvalidArgument,
                    "vLLM loads {:?} and {odd:?} as one matrix, so they need the same type",
                    pack[0]
                );
            }
        }
        packs.retain(|pack| scheme(pack[0]).is_some());
        Ok(packs)
    }
}
