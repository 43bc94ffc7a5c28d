use std::any::Any;
use std::sync::Arc;

use super::{Name, Names};
use crate::context::Context;
use crate::view::{Quantization, View};
use crate::{DType, Result};

/// Tensors that share one allocation. A [`Tensor`](crate::Tensor) is a table and a position in it.
#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) context: Arc<Context>,
    pub(crate) names: Arc<Names>,
    pub(crate) entries: Vec<Entry>,
}

impl Table {
    pub(crate) fn name(&self, position: u32) -> &str {
        self.names.text(self.entries[position as usize].name)
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) name: Name,
    pub(crate) role: Role,
    pub(crate) array: Array,
}

/// A tensor without its name.
#[derive(Clone)]
pub(crate) struct Array {
    pub(crate) view: View,
    pub(crate) extra: Option<Arc<Extra>>,
}

/// What is known of an array beyond its elements. It follows the array through every renaming and selection.
pub(crate) enum Extra {
    Quantized(Quantization),
    /// The scales or zero points of codes that know their own quantization. Dequantizing leaves it out.
    #[cfg_attr(not(feature = "onnx"), allow(dead_code))]
    QuantizationPart,
    /// It is the tensor at this position of a model that may store a layer as several tensors.
    Paired(Arc<dyn Pairings>, u32),
    /// A step rounded it from `original`.
    Rounded {
        original: Array,
        /// Nobody asked for this type, so a later cast starts from `original`, and rounds only once.
        is_provisional: bool,
    },
    /// Its producer left it in `float32` among narrower weights, as the producer's runtime needs it.
    #[cfg_attr(not(feature = "gguf"), allow(dead_code))]
    LeftWide,
    /// Its bytes are those of a tensor of GGUF whose type is not known.
    #[cfg(feature = "gguf")]
    Foreign {
        type_id: u32,
        shape: Vec<u64>,
    },
    Sparse(Vec<(&'static str, View)>),
    /// Its integers are times, of a type such as `datetime64[ns]`.
    Time(Arc<str>),
}

/// Which tensors of a model are the codes of which layers. Finding that out reads settings and small parts, so
/// it waits for the first question.
pub(crate) trait Pairings: Any + Send + Sync {
    /// `None` unless the tensor at `position` holds codes.
    fn quantization(&self, position: u32) -> Option<&Quantization>;

    /// If the tensor at `position` lies among layers that are not understood, the positions of all that do.
    fn not_understood_with(&self, position: u32) -> &[u32];
}

impl Array {
    pub(crate) fn quantized(view: View, quantization: Option<Quantization>) -> Self {
        Self { view, extra: quantization.map(|quantization| Arc::new(Extra::Quantized(quantization))) }
    }

    /// Its floats in `dtype`, and what they were before.
    pub(crate) fn rounded(&self, dtype: DType, is_provisional: bool) -> Result<Self> {
        let original = match self.extra.as_deref() {
            Some(Extra::Rounded { original, is_provisional: true }) => original,
            _ if dtype == self.view.dtype() => return Ok(self.clone()),
            _ => self,
        };
        let extra = Extra::Rounded { original: original.clone(), is_provisional };
        Ok(Self { view: original.view.cast(dtype)?, extra: Some(Arc::new(extra)) })
    }

    /// What it was before any step rounded it.
    pub(crate) fn unrounded(&self) -> Option<&Self> {
        let Some(Extra::Rounded { original, .. }) = self.extra.as_deref() else { return None };
        original.unrounded().or(Some(original))
    }

    pub(crate) fn time_type(&self) -> Option<&str> {
        if let Some(Extra::Time(name)) = self.extra.as_deref() { Some(name) } else { None }
    }

    /// Keeps the times of `source`, of whose elements these are a part or a copy.
    pub(crate) fn with_time_of(self, source: &Self) -> Self {
        if source.time_type().is_some() { Self { extra: source.extra.clone(), ..self } } else { self }
    }

    /// A copy of all elements of `source` has its times, and its place in a layer.
    pub(crate) fn copied_from(self, source: &Self) -> Self {
        match source.pairing() {
            Some(_) => Self { extra: source.extra.clone(), ..self },
            None => self.with_time_of(source),
        }
    }

    pub(crate) fn pairing(&self) -> Option<(&dyn Pairings, u32)> {
        let Some(Extra::Paired(pairings, position)) = self.extra.as_deref() else { return None };
        Some((&**pairings, *position))
    }

    pub(crate) fn quantization(&self) -> Option<&Quantization> {
        self.own_quantization().or_else(|| self.pairing().and_then(|(all, at)| all.quantization(at)))
    }

    pub(crate) fn is_quantization_part(&self) -> bool {
        matches!(self.extra.as_deref(), Some(Extra::QuantizationPart))
    }

    /// That which its format gave it, and which needs no other tensor of the model.
    pub(crate) fn own_quantization(&self) -> Option<&Quantization> {
        let Some(Extra::Quantized(quantization)) = self.extra.as_deref() else { return None };
        Some(quantization)
    }
}

impl From<View> for Array {
    fn from(view: View) -> Self {
        Self { view, extra: None }
    }
}

/// Whether a module's `state_dict()` would hold a tensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// It is in no pickled module.
    #[default]
    Free,
    /// A parameter or a persistent buffer of the module at the first `module_keys` keys of its path.
    State { module_keys: u16 },
    /// One of several tensors that make up one value of the dict at the first `holder_keys` keys of its
    /// path, as the codes and scales of a quantized weight do.
    Part { holder_keys: u16 },
    /// It only hangs on a module or on another tensor.
    Attribute,
}

impl Role {
    pub(crate) fn of_module(keys: usize) -> Self {
        Self::State { module_keys: u16::try_from(keys).unwrap_or(u16::MAX) }
    }

    pub(crate) fn part_of(keys: usize) -> Self {
        Self::Part { holder_keys: u16::try_from(keys).unwrap_or(u16::MAX) }
    }

    /// The role of the same tensor on a path with more or fewer keys in front.
    pub(crate) fn map_keys(self, change: impl FnOnce(usize) -> usize) -> Self {
        match self {
            Self::State { module_keys } => Self::of_module(change(module_keys.into())),
            Self::Part { holder_keys } => Self::part_of(change(holder_keys.into())),
            Self::Free | Self::Attribute => self,
        }
    }
}
