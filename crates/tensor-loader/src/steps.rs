//! The steps that take `Weights` and give `Weights`. Each is lazy, and changes the whole model or fails.

use std::borrow::Borrow;

use crate::catalog::Catalog;
use crate::derive::layout::{Tokens, llama_cpp};
use crate::hub::PIPELINE_INDEX;
use crate::{DType, QuantizedLayer, Result, Tensor, Weights, derive};

impl Weights {
    /// A model of loose tensors, without settings or side files. Threads and progress follow the
    /// [`OpenOptions`](crate::OpenOptions) of the first.
    ///
    /// # Errors
    ///
    /// If two have the same name.
    pub fn from_tensors(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<Self> {
        derive::from_tensors(&collect(tensors)).map(Self::of)
    }

    /// The same model with each of `tensors` in the place of its namesake, or else added. The settings stay as
    /// they are, so keep the shapes that they describe.
    ///
    /// # Errors
    ///
    /// If two new ones have the same name, or one would replace the codes or the scales of a quantized layer.
    pub fn with_tensors(&self, tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<Self> {
        self.step(|catalog| derive::with_tensors(catalog, &collect(tensors)))
    }

    /// What lies under `prefix`, named without it: `subtree("model")` turns `model.bias` into `bias`. A component
    /// of a pipeline keeps its own side files, and no others.
    ///
    /// # Errors
    ///
    /// If nothing does.
    pub fn subtree(&self, prefix: &str) -> Result<Self> {
        let prefix = prefix.trim_end_matches(['.', '/']);
        if prefix.is_empty() {
            return Ok(self.clone());
        }
        let subtree = self.step(|catalog| derive::subtree(catalog, prefix))?;
        if subtree.is_empty() && subtree.metadata().is_empty() && subtree.skipped().is_empty() {
            return Err(self.here(derive::nothing_under(self.catalog(), prefix)));
        }
        Ok(subtree)
    }

    /// The model's weights, under the names that PyTorch's `state_dict()` would give them.
    ///
    /// Looks under the usual wrappers (`state_dict`, `model`, `module.`, `_orig_mod.`), passes over
    /// optimizers and trainers, and takes the parameters and persistent buffers of a whole pickled module.
    /// [`notices`](Self::notices) names every tensor that is left out.
    ///
    /// # Errors
    ///
    /// If this is only [one rank's part](Self::part_of) of a model, if there are no weights, or if there are
    /// several candidates, such as `model` and `ema`. The message lists them; pick one with
    /// [`subtree`](Self::subtree) and ask that for its state dict.
    pub fn state_dict(&self) -> Result<Self> {
        self.step(derive::state_dict)
    }

    /// What a folder target takes: the [state dict](Self::state_dict), unless this is one already or is a pipeline,
    /// whose components each have their own. A model of llama.cpp goes to the [layout](Self::in_layout) of the Hub.
    /// Take it first to filter or rename by the names that the folder will have.
    ///
    /// # Errors
    ///
    /// As `state_dict` and `in_layout`.
    pub fn served(&self) -> Result<Self> {
        if llama_cpp::is_llama_cpp(self.catalog()) {
            return self.step(|catalog| llama_cpp::from_llama_cpp(catalog, Tokens::Needed));
        }
        let is_final = self.catalog().notes.is_state_dict || self.files().get(PIPELINE_INDEX).is_some();
        if is_final { Ok(self.clone()) } else { self.state_dict() }
    }

    /// The tensors and skipped entries whose names `keeps`. Metadata and side files stay, and codes still
    /// dequantize without the tensors that held their scales.
    ///
    /// ```
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
    /// use tensor_loader::{DType, Weights};
    ///
    /// let model = Weights::open(path)?
    ///     .state_dict()?
    ///     .filtered(|name| name.starts_with("mlp."))?
    ///     .renamed(|name| name.replace("mlp.", "fc"))?
    ///     .cast(DType::BFloat16)?;
    /// assert_eq!(model.tensor("fc0.bias")?.dtype(), DType::BFloat16);
    /// assert_eq!(model.notices()[0].names(), ["embed.weight", "head.weight"]);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// None of its own; it returns a `Result` to chain like the other steps.
    pub fn filtered(&self, keeps: impl FnMut(&str) -> bool) -> Result<Self> {
        self.step(|catalog| derive::filter::tensors(catalog, keeps))
    }

    /// The same model with only the metadata whose names `keeps`. A GGUF model keeps all of its own, since that
    /// is its settings and its tokenizer.
    #[must_use]
    pub fn filtered_metadata(&self, keeps: impl FnMut(&str) -> bool) -> Self {
        Self::of(derive::filter::metadata(self.catalog(), keeps))
    }

    /// The same model with only the side files whose names `keeps`.
    #[must_use]
    pub fn filtered_files(&self, keeps: impl FnMut(&str) -> bool) -> Self {
        Self::of(derive::filter::files(self.catalog(), keeps))
    }

    /// The same model with each tensor under the name that `rename` gives it. Ties, quantized layers, the
    /// versions of modules and the names in a quantizer's settings follow.
    ///
    /// # Errors
    ///
    /// If two tensors get the same name.
    pub fn renamed<N: Into<String>>(&self, mut rename: impl FnMut(&str) -> N) -> Result<Self> {
        self.step(|catalog| derive::renamed(catalog, |name| rename(name).into()))
    }

    /// The same model with its floats in `dtype`, which its configuration then names.
    ///
    /// Integers stay as they are, and so do the codes and scales of quantized layers and what the architecture
    /// keeps in `float32`. After a merge it rounds the exact sums, and so only once. Saving reports the finite
    /// values that are too large for `dtype`.
    ///
    /// # Errors
    ///
    /// If `dtype` is no float, or the model is quantized in a way that is not understood.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.step(|catalog| derive::cast(catalog, dtype))
    }

    /// The same model with each quantized layer as one lazy `float32` tensor, without the scales and without
    /// the settings that described them.
    ///
    /// In a model folder, the parts of a layer `X` become `X.weight`. Everything else stays as it is, so a
    /// plain model comes back unchanged. This reads the folder's settings and small parts such as `g_idx`,
    /// but no codes.
    ///
    /// ```
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/quantized/awq-gemm");
    /// use tensor_loader::{DType, Weights};
    ///
    /// let stored = Weights::open(path)?;
    /// assert_eq!(stored.tensor("mlp.up.qweight")?.shape(), [96, 4]);
    /// let weight = stored.dequantized()?.tensor("mlp.up.weight")?;
    /// assert_eq!(weight.shape(), [32, 96]);
    /// let columns = weight.narrow(1, 48..)?.cast(DType::BFloat16)?;
    /// assert_eq!(columns.bytes()?.len(), 32 * 48 * 2);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the scheme is not supported, a layer lacks a part, or a shape does not fit. The message names it.
    pub fn dequantized(&self) -> Result<Self> {
        let real = derive::dequantized(self.catalog()).map_err(|error| self.here(error))?;
        Ok(real.map_or_else(|| self.clone(), Self::of))
    }

    /// The layers that [`dequantized`](Self::dequantized) replaces, in the order of their codes.
    ///
    /// # Errors
    ///
    /// As `dequantized`.
    pub fn quantized_layers(&self) -> Result<Vec<QuantizedLayer>> {
        derive::quantized_layers(self.catalog()).map_err(|error| self.here(error))
    }

    pub(crate) fn step(&self, step: impl FnOnce(&Catalog) -> Result<Catalog>) -> Result<Self> {
        step(self.catalog()).map(Self::of).map_err(|error| self.here(error))
    }
}

fn collect(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Vec<Tensor> {
    tensors.into_iter().map(|tensor| tensor.borrow().clone()).collect()
}
