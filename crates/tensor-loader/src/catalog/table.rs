use std::sync::Arc;

use super::{Name, Names};
use crate::context::Context;
use crate::view::{Quantization, View};

/// Tensors that share one allocation. A [`Tensor`](crate::Tensor) is a table and a position in it.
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

pub(crate) enum Extra {
    Quantized(Quantization),
    Sparse(Vec<(&'static str, View)>),
    /// Its integers are times, of a type such as `datetime64[ns]`.
    Time(Arc<str>),
}

impl Array {
    pub(crate) fn quantized(view: View, quantization: Option<Quantization>) -> Self {
        Self { view, extra: quantization.map(|quantization| Arc::new(Extra::Quantized(quantization))) }
    }

    pub(crate) fn time_type(&self) -> Option<&str> {
        if let Some(Extra::Time(name)) = self.extra.as_deref() { Some(name) } else { None }
    }

    /// Keeps the times of `source`, of whose elements these are a part or a copy.
    pub(crate) fn with_time_of(self, source: &Self) -> Self {
        if source.time_type().is_some() { Self { extra: source.extra.clone(), ..self } } else { self }
    }

    pub(crate) fn quantization(&self) -> Option<&Quantization> {
        if let Some(Extra::Quantized(quantization)) = self.extra.as_deref() {
            Some(quantization)
        } else {
            None
        }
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
