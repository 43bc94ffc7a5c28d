//! `Weights` behind burn's `ModuleStore`.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use burn_core::tensor::FloatDType;
use burn_store::burn_pack::Tensor as PackTensor;
use burn_store::{
    ApplyResult, KeyRemapper, ModuleAdapter, ModuleSnapshot, ModuleStore, PathFilter, map_indices_contiguous,
};
use tensor_loader::{DType, Tensor, Weights};

use crate::Error;
use crate::adapter::FromPyTorch;
use crate::tensor::deferred;

/// A store that a burn module can [`load_from`](ModuleSnapshot::load_from).
///
/// A tensor is read when the module comes to it, straight into the memory that burn then takes.
pub struct WeightsStore {
    weights: Weights,
    remapper: KeyRemapper,
    renumbers: bool,
    floats: Option<DType>,
    filter: Option<PathFilter>,
    adapter: Option<Box<dyn ModuleAdapter>>,
    allows_partial: bool,
    skips_enum_variants: bool,
    /// Made on first use, from the settings above.
    listing: Option<Listing>,
}

/// The tensors under their new names, as burn's and as ours.
struct Listing {
    tensors: BTreeMap<String, PackTensor>,
    sources: Arc<HashMap<String, Tensor>>,
}

impl WeightsStore {
    /// A store of `weights`, which it keeps alive. For a training checkpoint, pass its
    /// [`state_dict`](Weights::state_dict), and for a quantized model folder, its
    /// [`dequantized`](Weights::dequantized) form.
    pub fn new(weights: &Weights) -> Self {
        Self {
            weights: weights.clone(),
            remapper: KeyRemapper::new(),
            renumbers: false,
            floats: None,
            filter: None,
            adapter: None,
            allows_partial: false,
            skips_enum_variants: true,
            listing: None,
        }
    }

    /// Renames the tensors, to the paths of the module's parameters.
    #[must_use]
    pub fn remap(self, remapper: KeyRemapper) -> Self {
        Self { remapper, listing: None, ..self }
    }

    /// Whether to close the gaps that layers without weights leave in a `Sequential`, so that `0`, `2` and `4`
    /// fill a `Vec` of three. Off by default.
    #[must_use]
    pub fn map_indices_contiguous(self, renumbers: bool) -> Self {
        Self { renumbers, listing: None, ..self }
    }

    /// Casts every floating-point tensor as it is read. By default a parameter takes the type that it is
    /// stored in, as from burn's own stores, or `f32` if that is quantized or an 8-bit float.
    #[must_use]
    pub fn float_dtype(self, dtype: FloatDType) -> Self {
        let floats = match dtype {
            FloatDType::F64 => DType::Float64,
            FloatDType::F32 | FloatDType::Flex32 => DType::Float32,
            FloatDType::F16 => DType::Float16,
            FloatDType::BF16 => DType::BFloat16,
        };
        Self { floats: Some(floats), listing: None, ..self }
    }

    /// Loads only the parameters whose paths pass `filter`.
    #[must_use]
    pub fn filter(self, filter: PathFilter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// Replaces the default, which does what [`PyTorchToBurnAdapter`](burn_store::PyTorchToBurnAdapter) does.
    /// Weights that burn saved need [`IdentityAdapter`](burn_store::IdentityAdapter).
    #[must_use]
    pub fn with_from_adapter(self, adapter: impl ModuleAdapter + 'static) -> Self {
        Self { adapter: Some(Box::new(adapter)), ..self }
    }

    /// Whether a parameter that the weights lack keeps its value. By default it is an error.
    #[must_use]
    pub fn allow_partial(self, allows_partial: bool) -> Self {
        Self { allows_partial, ..self }
    }

    /// Whether the variants of enum modules leave no trace in a path, as in PyTorch. On by default.
    #[must_use]
    pub fn skip_enum_variants(self, skips_enum_variants: bool) -> Self {
        Self { skips_enum_variants, ..self }
    }

    fn listing(&mut self) -> Result<&Listing, Error> {
        let listing = self.listing.take().map_or_else(|| self.list(), Ok)?;
        Ok(self.listing.insert(listing))
    }

    fn list(&self) -> Result<Listing, Error> {
        let stored = self.weights.tensors().map(|tensor| deferred(tensor.name(), &tensor, self.floats));
        // Both kinds of renaming keep the order.
        let (mut renamed, _) = self.remapper.remap(stored.collect());
        if self.renumbers {
            (renamed, _) = map_indices_contiguous(renamed);
        }
        let (mut tensors, mut sources) = (BTreeMap::new(), HashMap::new());
        for (tensor, source) in renamed.into_iter().zip(self.weights.tensors()) {
            if sources.insert(tensor.name.clone(), source).is_some() {
                return Err(Error::SameName(tensor.name));
            }
            tensors.insert(tensor.name.clone(), tensor);
        }
        Ok(Listing { tensors, sources: Arc::new(sources) })
    }
}

impl ModuleStore for WeightsStore {
    type Error = Error;

    fn collect_from<M: ModuleSnapshot>(&mut self, _: &M) -> Result<(), Error> {
        Err(Error::ReadOnly)
    }

    fn apply_to<M: ModuleSnapshot>(&mut self, module: &mut M) -> Result<ApplyResult, Error> {
        let listing = self.listing()?;
        let (tensors, sources) = (listing.tensors.values().cloned().collect(), listing.sources.clone());
        let adapter = match &self.adapter {
            Some(adapter) => adapter.clone_box(),
            None => Box::new(FromPyTorch { sources, floats: self.floats }),
        };
        let mut result = module.apply(tensors, self.filter.clone(), Some(adapter), self.skips_enum_variants);
        if let Some(filter) = &self.filter {
            // burn counts as missing even what the filter leaves out.
            result
                .missing
                .retain(|(path, containers)| filter.matches_with_container_path_str(path, containers));
        }
        if result.errors.is_empty() && (self.allows_partial || result.missing.is_empty()) {
            return Ok(result);
        }
        Err(Error::Incomplete(Box::new(result)))
    }

    fn get_tensor(&mut self, name: &str) -> Result<Option<&PackTensor>, Error> {
        Ok(self.get_all_tensors()?.get(name))
    }

    fn get_all_tensors(&mut self) -> Result<&BTreeMap<String, PackTensor>, Error> {
        Ok(&self.listing()?.tensors)
    }

    fn keys(&mut self) -> Result<Vec<String>, Error> {
        Ok(self.get_all_tensors()?.keys().cloned().collect())
    }
}

impl fmt::Debug for WeightsStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeightsStore").field("weights", &self.weights).finish_non_exhaustive()
    }
}
