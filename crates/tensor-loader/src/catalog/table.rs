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
}

impl Array {
    pub(crate) fn quantized(view: View, quantization: Option<Quantization>) -> Self {
        Self { view, extra: quantization.map(|quantization| Arc::new(Extra::Quantized(quantization))) }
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
    /// It only hangs on a module or on another tensor.
    Attribute,
}

impl Role {
    pub(crate) fn of_module(keys: usize) -> Self {
        Self::State { module_keys: u16::try_from(keys).unwrap_or(u16::MAX) }
    }
}
