use crate::catalog::Catalog;
use crate::derive::merge;
use crate::{DType, Result, Weights};

/// Merges other checkpoints and LoRA adapters into a model, in `float32`, and rounds once.
///
/// The result is lazy, like any view: a tensor is computed in small tiles when it is read.
///
/// ```no_run
/// use tensor_loader::{DType, Merge, Weights};
///
/// let last = Weights::open("checkpoint-500")?;
/// let earlier = Weights::open("checkpoint-400")?;
/// let mean = Merge::new(&last).average(&earlier, 1.0).dtype(DType::BFloat16).weights()?;
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Merge {
    base: Weights,
    checkpoints: Vec<(Weights, f64)>,
    #[cfg(feature = "lora")]
    adapters: Vec<(Weights, f64)>,
    dtype: Option<DType>,
}

impl Merge {
    /// The most adapters in one merge. Each is a level of calls when a tensor is read.
    #[cfg(feature = "lora")]
    pub const MAX_ADAPTERS: usize = 256;

    /// Starts from `base`, whose names and metadata the result has.
    pub fn new(base: &Weights) -> Self {
        Self {
            base: base.clone(),
            checkpoints: Vec::new(),
            #[cfg(feature = "lora")]
            adapters: Vec::new(),
            dtype: None,
        }
    }

    /// Adds a checkpoint with the base's names and shapes to a weighted mean, in which the base has the
    /// weight 1. Tensors that are not floats stay the base's. The mean is taken before any adapter is added.
    pub fn average(mut self, checkpoint: &Weights, weight: f64) -> Self {
        self.checkpoints.push((checkpoint.clone(), weight));
        self
    }

    /// Adds `weight` times the change that an adapter makes to each layer. Adapters apply in order.
    ///
    /// `adapter` is a folder of PEFT or MLX, or a file of diffusers, kohya or llama.cpp, or a bare one. Whole
    /// tensors in it, such as those of `modules_to_save`, replace the base's whatever the weight. The model's
    /// settings and its tokenizer follow the adapter, and [`Weights::notices`] says how.
    #[cfg(feature = "lora")]
    pub fn lora(mut self, adapter: &Weights, weight: f64) -> Self {
        self.adapters.push((adapter.clone(), weight));
        self
    }

    /// Rounds the tensors that change to this type, and not to the one that each has in the base.
    pub fn dtype(mut self, dtype: DType) -> Self {
        self.dtype = Some(dtype);
        self
    }

    /// The merged model.
    ///
    /// # Errors
    ///
    /// If names or shapes do not fit, if a layer that would change is quantized, or if an adapter is of a
    /// kind that cannot be merged or has a setting that is not known. The message names the layer or the setting.
    pub fn weights(&self) -> Result<Weights> {
        let base = self.base.catalog();
        base.require_whole().map_err(|error| self.base.here(error))?;
        let mut merged = base.edited();
        if !self.checkpoints.is_empty() {
            let others: Vec<_> =
                self.checkpoints.iter().map(|(other, weight)| (other.catalog(), *weight)).collect();
            merged = merge::average(&merged, &others)?;
            others.iter().for_each(|(other, _)| add_inputs(&mut merged, other));
        }
        #[cfg(feature = "lora")]
        for (number, (given, weight)) in self.adapters.iter().enumerate() {
            if number == Self::MAX_ADAPTERS {
                crate::error::bail!(Unsupported, "at most {number} adapters can be merged at once");
            }
            let beside = adapter_beside(given.catalog())?;
            let adapter = beside.as_ref().unwrap_or(given.catalog());
            merged = merge::lora(&merged, adapter, *weight)?;
            [given.catalog(), adapter].into_iter().for_each(|input| add_inputs(&mut merged, input));
        }
        if let Some(dtype) = self.dtype {
            merged = merge::round_changes(&merged, base, dtype)?;
        }
        Ok(Weights::of(merged))
    }
}

fn add_inputs(merged: &mut Catalog, other: &Catalog) {
    other.notes.inputs.values().chain([&other.table.context]).for_each(|input| merged.notes.add_input(input));
}

/// The adapter with its settings, if `given` is only its file, or a folder that opens as the whole model beside it.
#[cfg(feature = "lora")]
fn adapter_beside(given: &Catalog) -> Result<Option<Catalog>> {
    use crate::hub::ADAPTER_CONFIG;
    use crate::hub::weights::{MLX_ADAPTER, PEFT};

    let (context, files) = (&given.table.context, &given.notes.files);
    let with_files = |adapter: &Catalog, folder: &Catalog| {
        let mut adapter = adapter.clone();
        adapter.notes.files = folder.notes.files.clone();
        adapter.notes.add_input(&folder.table.context);
        Some(adapter)
    };
    let is_usual = |name: &str| PEFT.contains(&name) || name.ends_with(MLX_ADAPTER);
    if let Some(path) = context.path.as_deref().filter(|_| files.get(ADAPTER_CONFIG).is_none())
        && path.file_name().and_then(|name| name.to_str()).is_some_and(is_usual)
        && path.with_file_name(ADAPTER_CONFIG).is_file()
    {
        return Ok(with_files(given, context.options.open(path.with_file_name("."))?.catalog()));
    }
    let has_factors = given.arrays().any(|(name, _)| name.contains(".lora_"));
    let address = PEFT.iter().find_map(|name| files.get(name)?.address());
    let Some(address) = address.filter(|_| !has_factors) else { return Ok(None) };
    Ok(with_files(context.options.open_address(address)?.catalog(), given))
}

impl Weights {
    /// This model with a LoRA or DoRA adapter merged in, lazily. Each tensor keeps its name and its type,
    /// except that a float of 8 bits that changes becomes `bfloat16`.
    ///
    /// [`Merge::lora`] says what `adapter` may be, and also takes several, each with a weight.
    ///
    /// ```no_run
    /// use tensor_loader::Weights;
    ///
    /// let tuned = Weights::open("model")?.with_lora(&Weights::open("adapter")?)?;
    /// let rows = tuned.tensor("model.layers.0.self_attn.q_proj.weight")?.narrow(0, ..512)?;
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`Merge::weights`].
    #[cfg(feature = "lora")]
    pub fn with_lora(&self, adapter: &Self) -> Result<Self> {
        Merge::new(self).lora(adapter, 1.0).weights()
    }
}
