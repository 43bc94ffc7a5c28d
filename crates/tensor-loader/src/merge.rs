use crate::derive::Draft;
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
    /// Starts from `base`, whose names, metadata and side files the result has.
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
    /// `adapter` is a folder as PEFT saves it, with `adapter_config.json`. Whole tensors in it, such as those
    /// of `modules_to_save`, replace the base's whatever the weight.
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
    /// kind that cannot be merged. The message names the layer or the setting.
    pub fn weights(&self) -> Result<Weights> {
        let mut draft = Draft::new(self.base.catalog())?;
        if !self.checkpoints.is_empty() {
            let others: Vec<_> =
                self.checkpoints.iter().map(|(other, weight)| (other.catalog(), *weight)).collect();
            draft.average(&others)?;
        }
        #[cfg(feature = "lora")]
        self.adapters.iter().try_for_each(|(adapter, weight)| draft.lora(adapter.catalog(), *weight))?;
        let mut merged = draft.finish(self.dtype)?.finish();
        #[cfg(feature = "lora")]
        let others = self.checkpoints.iter().chain(&self.adapters);
        #[cfg(not(feature = "lora"))]
        let others = self.checkpoints.iter();
        for other in others.map(|(other, _)| other.catalog()) {
            other
                .notes
                .inputs
                .values()
                .chain([&other.table.context])
                .for_each(|input| merged.notes.add_input(input));
        }
        Ok(Weights::of(merged))
    }
}

impl Weights {
    /// This model with a LoRA or DoRA adapter merged in, lazily. Each tensor keeps its name and its type.
    ///
    /// `adapter` is a folder as PEFT saves it. For several adapters, a weight or another type, see [`Merge`].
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
