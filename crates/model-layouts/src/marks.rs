//! What the table says of single layers and tensors.

use crate::Swap;
use crate::pattern::Pattern;
use crate::settings::Settings;

/// What a layer is for, where a quantizer or an adapter treats it unlike a plain linear one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A table of rows that are looked up: of words, positions or types.
    Embedding,
    /// Gives a score for each word or label.
    Head,
    /// Chooses among experts.
    Router,
    /// A normalization.
    Norm,
}

/// A type of 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    /// `float16`
    Float16,
    /// `bfloat16`
    BFloat16,
}

/// An axis whose length is a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SizedAxis {
    /// The axis.
    pub axis: usize,
    /// The setting's path in `config.json`, such as `text_config.vocab_size`.
    pub setting: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Mark {
    Role(Role),
    Transposed,
    Float32(Half),
    Ignored,
    Vocabulary(SizedAxis),
    Labels(usize),
    Swapped(Swap),
}

impl Mark {
    /// The mark of a row, and the words that are left: the patterns that have it.
    pub(crate) fn read<'w>(
        kind: &str,
        words: &'w [&'static str],
        settings: &Settings<'_>,
    ) -> Option<(Self, &'w [&'static str])> {
        Some(match (kind, words) {
            ("embedding", _) => (Self::Role(Role::Embedding), words),
            ("head", _) => (Self::Role(Role::Head), words),
            ("router", _) => (Self::Role(Role::Router), words),
            ("norm", _) => (Self::Role(Role::Norm), words),
            ("transposed", _) => (Self::Transposed, words),
            ("not-float16", _) => (Self::Float32(Half::Float16), words),
            ("not-bfloat16", _) => (Self::Float32(Half::BFloat16), words),
            ("ignored", _) => (Self::Ignored, words),
            ("spare", [layer, depth, rest @ ..]) => {
                let is_spare = layer.parse::<usize>().ok()? >= settings.number(depth)?;
                (Self::Ignored, if is_spare { rest } else { &[] })
            }
            ("labels", [axis, rest @ ..]) => (Self::Labels(axis.parse().ok()?), rest),
            ("vocabulary", [axis, key, rest @ ..]) => (
                Self::Vocabulary(SizedAxis { axis: axis.parse().ok()?, setting: settings.place_of(key) }),
                rest,
            ),
            ("swapped", [axis, key, rest @ ..]) => {
                (Self::Swapped(Swap { axis: axis.parse().ok()?, length: settings.number(key)? }), rest)
            }
            _ => return None,
        })
    }

    /// Whether its patterns name layers, so that it also goes for their tensors.
    pub(crate) fn is_of_layers(&self) -> bool {
        matches!(self, Self::Role(_) | Self::Transposed)
    }

    pub(crate) fn is_on(&self, patterns: &[Pattern], name: &str) -> bool {
        let layer = name.rsplit_once('.').filter(|_| self.is_of_layers()).map(|(layer, _)| layer);
        [name].into_iter().chain(layer).any(|name| patterns.iter().any(|pattern| pattern.matches(name)))
    }
}
