//! Whether the scales of a quantized tensor are tensors of their own, which travel and compare by name.

use std::cell::OnceCell;
use std::collections::HashSet;

use tensor_loader::{StorageId, Tensor};

use crate::selection::Selected;

pub(crate) struct ListedScales<'t> {
    selected: &'t Selected,
    storages: OnceCell<HashSet<StorageId>>,
}

impl<'t> ListedScales<'t> {
    pub(crate) fn among(selected: &'t Selected) -> Self {
        Self { selected, storages: OnceCell::new() }
    }

    /// Whether the listed tensors say all there is to say about the real values of `tensor`.
    pub(crate) fn cover(&self, tensor: &Tensor) -> bool {
        let storages = || {
            self.storages.get_or_init(|| self.selected.tensors.iter().filter_map(Tensor::storage).collect())
        };
        let is_listed = |part: &Tensor| part.storage().is_some_and(|storage| storages().contains(&storage));
        !tensor.is_quantized() || tensor.parts().iter().all(is_listed)
    }
}
