//! The layouts that one model can have.

use std::fmt;
use std::str::FromStr;

use crate::catalog::parse_json;
use crate::derive::architecture::Architecture;
use crate::derive::layout::{self};
use crate::error::error;
use crate::{Error, Result, Weights};

/// A way to name and arrange the tensors of a model. [`Weights::in_layout`] goes from any to any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// The keys and shapes of `state_dict()` in transformers 5: experts are stacked, and tied tensors are
    /// listed under each of their names.
    Transformers,
    /// As `save_pretrained` writes it, and as most other programs expect it.
    Hub,
}

impl Layout {
    /// Every layout.
    pub const ALL: &[Self] = &[Self::Transformers, Self::Hub];

    /// Its name in lower case, which also parses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Transformers => "transformers",
            Self::Hub => "hub",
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
        Self::ALL.iter().copied().find(|layout| layout.name() == name).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|layout| layout.name()).collect();
            error!(InvalidArgument, "{name:?} is no layout; there are {}", known.join(", "))
        })
    }
}

impl Weights {
    /// The same model in another layout. This reads `config.json`, and every tensor stays lazy.
    ///
    /// A model that already has the layout comes back unchanged, and so does one whose type the tables of
    /// `model-layouts` lack. `docs/layouts.md` has the details.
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
    pub fn in_layout(&self, layout: Layout) -> Result<Self> {
        self.arranged(layout, Architecture::of(self.catalog()))
    }

    /// As [`in_layout`](Self::in_layout), for the model that `config` describes: the text of a `config.json`,
    /// whose `architectures` names the class. That is for a bare file, or for another head than the saved one.
    ///
    /// # Errors
    ///
    /// As `in_layout`, and if `config` is no JSON.
    pub fn in_layout_for(&self, layout: Layout, config: &str) -> Result<Self> {
        let settings = parse_json(config.as_bytes()).map_err(|error| error.at("the given settings"))?;
        self.arranged(layout, Ok(Architecture::with_settings(self.catalog(), settings)))
    }

    fn arranged(&self, layout: Layout, architecture: Result<Architecture>) -> Result<Self> {
        let arranged = architecture.and_then(|architecture| match layout {
            Layout::Transformers => layout::as_module(self.catalog(), &architecture),
            Layout::Hub => layout::as_file(self.catalog(), &architecture),
        });
        Ok(arranged.map_err(|error| self.here(error))?.map_or_else(|| self.clone(), Self::of))
    }
}
