//! The layouts that one model can have.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::catalog::{Extra, parse_json};
use crate::derive::architecture::Architecture;
use crate::derive::layout::{self, Tokens, llama_cpp};
use crate::error::error;
use crate::{Error, ErrorKind, Format, Remedy, Result, Tensor, Weights};

/// A way to name and arrange the tensors of a model. [`Weights::in_layout`] goes from any to any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// The keys and shapes of `state_dict()` in transformers 5: experts are stacked, and tied tensors are
    /// listed under each of their names.
    Transformers,
    /// As `save_pretrained` writes it, and as most other programs expect it.
    Hub,
    /// As llama.cpp runs it: GGUF's names and order of rows, with the settings and the tokenizer as metadata.
    LlamaCpp,
}

impl Layout {
    /// Every layout.
    pub const ALL: &[Self] = &[Self::Transformers, Self::Hub, Self::LlamaCpp];

    /// Its name in lower case, which also parses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Transformers => "transformers",
            Self::Hub => "hub",
            Self::LlamaCpp => "llama.cpp",
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let name = if matches!(name, "llama-cpp" | "llama_cpp" | "llamacpp") { "llama.cpp" } else { name };
        Self::ALL.iter().copied().find(|layout| layout.name() == name).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|layout| layout.name()).collect();
            error!(InvalidArgument, "{name:?} is no layout; there are {}", known.join(", "))
        })
    }
}

impl Weights {
    /// The same model in another layout. This reads `config.json`, and every tensor stays lazy.
    ///
    /// A model that already has the layout comes back unchanged. Between the layouts of transformers and the Hub,
    /// so does one whose type the tables of `model-layouts` lack. To and from llama.cpp's, the settings and the
    /// tokenizer move too. `docs/layouts.md` and `docs/llama-cpp.md` have the details.
    ///
    /// ```
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/architectures/mixtral");
    /// use tensor_loader::{Layout, Weights};
    ///
    /// let stored = Weights::open(path)?;
    /// assert_eq!(stored.tensor("model.layers.0.block_sparse_moe.experts.1.w3.weight")?.shape(), [6, 8]);
    /// let module = stored.in_layout(Layout::Transformers)?;
    /// assert_eq!(module.tensor("model.layers.0.mlp.experts.gate_up_proj")?.shape(), [3, 12, 8]);
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If tensors must be stacked or cut, but one is missing, misshapen or quantized. The message names it.
    /// To or from llama.cpp's layout, also for an architecture, a setting, a tensor or a tokenizer that is not known.
    pub fn in_layout(&self, layout: Layout) -> Result<Self> {
        self.arranged(layout, None)
    }

    /// As [`in_layout`](Self::in_layout), for the model that `config` describes: the text of a `config.json`,
    /// whose `architectures` names the class. That is for a bare file, or for another head than the saved one.
    ///
    /// # Errors
    ///
    /// As `in_layout`, and if `config` is no JSON.
    pub fn in_layout_for(&self, layout: Layout, config: &str) -> Result<Self> {
        let settings = parse_json(config.as_bytes()).map_err(|error| error.at("the given settings"))?;
        self.arranged(layout, Some(settings))
    }

    /// The same model under the names of `other`, to compare the two: a model of llama.cpp goes to the layout of
    /// the Hub, unless `other` has its names too. Any other comes back unchanged.
    ///
    /// # Errors
    ///
    /// As [`in_layout`](Self::in_layout), for an architecture that is known.
    pub fn named_like(&self, other: &Self) -> Result<Self> {
        let renamed = llama_cpp::named_like(self.catalog(), other.catalog());
        Ok(renamed.map_err(|error| self.here(error))?.map_or_else(|| self.clone(), Self::of))
    }

    /// Whether this model came from llama.cpp's layout, and `tensor` is in `float32` only because that needs it.
    pub(crate) fn had_to_widen(&self, tensor: &Tensor) -> bool {
        let has_left = self.format() == Format::Gguf && self.catalog().notes.typed_header.is_none();
        has_left && matches!(tensor.entry().array.extra.as_deref(), Some(Extra::LeftWide))
    }

    /// What a GGUF target takes: a model's folder as llama.cpp runs it, and anything else as it is.
    pub(crate) fn for_gguf(&self) -> Result<Self> {
        let architecture = Architecture::of(self.catalog()).map_err(|error| self.here(error))?;
        if architecture.model_type().is_none() {
            return Ok(self.clone());
        }
        self.in_layout(Layout::LlamaCpp).map_err(|error| match error.kind() {
            // Without its settings, it is a bare container.
            ErrorKind::Unsupported | ErrorKind::NotFound if error.remedies().is_empty() => {
                error.with_remedies([Remedy::FilterFiles])
            }
            _ => error,
        })
    }

    /// `settings` stand in for the model's own.
    fn arranged(&self, layout: Layout, settings: Option<Value>) -> Result<Self> {
        let rearrange = match (layout, llama_cpp::is_llama_cpp(self.catalog())) {
            (Layout::LlamaCpp, true) => return Ok(self.clone()),
            (Layout::LlamaCpp, false) => {
                return self.step(|catalog| llama_cpp::as_llama_cpp(catalog, settings));
            }
            (_, true) => {
                let tokens = if layout == Layout::Hub { Tokens::Needed } else { Tokens::IfKnown };
                return self
                    .step(|catalog| llama_cpp::from_llama_cpp(catalog, tokens))?
                    .arranged(layout, settings);
            }
            (Layout::Transformers, false) => layout::as_module,
            (Layout::Hub, false) => layout::as_file,
        };
        let architecture = match settings {
            Some(settings) => Ok(Architecture::with_settings(self.catalog(), settings)),
            None => Architecture::of(self.catalog()),
        };
        let arranged = architecture.and_then(|architecture| rearrange(self.catalog(), &architecture));
        Ok(arranged.map_err(|error| self.here(error))?.map_or_else(|| self.clone(), Self::of))
    }
}
