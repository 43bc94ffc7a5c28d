//! What a row of the table of families says.

use super::keys::{COMMON, KeyRule};
use super::layers::{FIRST, LAST, Layer, LayerRule};

/// A model type of transformers, and the architecture of llama.cpp that runs it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Family {
    /// As `config.json` has it.
    pub model_type: &'static str,
    /// The one class that llama.cpp has the head of.
    pub class: &'static str,
    /// As `general.architecture` has it.
    pub architecture: &'static str,
    /// A model of several parts, of which this is the language model.
    pub within: Option<Composite>,
    pub(super) block: &'static [&'static [LayerRule]],
    pub(super) keys: &'static [&'static [KeyRule]],
    /// What settings mean that a file leaves out, as a JSON object.
    pub defaults: &'static str,
    /// The settings of which llama.cpp knows one value only, as a JSON object.
    pub fixed: &'static str,
    /// Settings that have no effect in this family, given the fixed ones.
    pub unused: &'static [&'static str],
    /// Other spellings of settings, each with the usual one.
    pub aliases: &'static [(&'static str, &'static str)],
    /// The kinds of rope scaling that llama.cpp applies.
    pub scalings: &'static [Scaling],
    /// Whether the converter writes the base of the rotation even if it is llama.cpp's default.
    pub states_rope_base: bool,
    /// Whether llama.cpp takes heads that together are not as wide as the model.
    pub has_free_head_size: bool,
    /// Which layers see only a window of the context.
    pub windows: Windows,
    /// If `query_pre_attn_scalar` scales attention: the number of layers at which llama.cpp takes it to be the
    /// model's width over its heads. At any other, it takes the size of a head.
    pub layers_scaled_by_width: Option<usize>,
    /// What transformers adds to a norm's weight, and GGUF has added already.
    pub norm_offset: f32,
    /// Whether GGUF holds the head.
    pub head: Head,
    /// How the converter writes the tokenizer.
    pub vocabulary: Vocabulary,
}

/// A model that holds a language model.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Composite {
    /// As `config.json` has it.
    pub model_type: &'static str,
    /// Its class.
    pub class: &'static str,
    /// What stands before the names of the language model.
    pub prefix: &'static str,
    /// How the names of the other parts start, which llama.cpp keeps in a file of their own.
    pub others: &'static [&'static str],
}

/// A way to stretch rotary positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// All frequencies by one factor.
    Linear,
    /// YaRN.
    Yarn,
    /// Llama 3's, which GGUF has as a factor for each frequency.
    Llama3,
    /// A factor for each frequency, for short and for long contexts.
    LongRope,
}

/// Which layers see only a window of the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Windows {
    /// None.
    None,
    /// All, if `sliding_window` is set. llama.cpp does not apply it.
    Ignored,
    /// All but the last of every so many.
    Periodic {
        /// What both programs assume.
        period: usize,
        /// Whether these layers have their own base of rotation, and no scaling.
        has_own_rope: bool,
    },
}

/// Whether GGUF holds the head of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    /// Unless it is tied to the embedding.
    UnlessTied,
    /// Even if it is tied.
    Always,
    /// It must be tied.
    Never,
}

/// Where the converter's families differ in writing a tokenizer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vocabulary {
    /// An added token is a control token if it is special, or looks so.
    Usual,
    /// The same, and what precedes a text is stated even where it is llama.cpp's default.
    Explicit,
    /// Every token that is added to a SentencePiece model is taken as it is declared.
    AsDeclared,
}

impl Family {
    /// The keys that hold one setting each.
    pub fn keys(&self) -> impl Iterator<Item = &'static KeyRule> + use<> {
        COMMON.iter().chain(self.keys.iter().copied().flatten())
    }

    /// The layers of a model with so many blocks, from the embedding to the head.
    pub fn layers(&self, blocks: usize) -> impl Iterator<Item = Layer> + use<> {
        let outer = |rule: &'static LayerRule| Layer { hub: rule.hub.into(), gguf: rule.gguf.into(), rule };
        let block = self.block;
        let inner = (0..blocks).flat_map(move |number| {
            block.iter().copied().flatten().map(move |rule| Layer {
                hub: format!("model.layers.{number}.{}", rule.hub),
                gguf: format!("blk.{number}.{}", rule.gguf),
                rule,
            })
        });
        FIRST.iter().map(outer).chain(inner).chain(LAST.iter().map(outer))
    }
}
