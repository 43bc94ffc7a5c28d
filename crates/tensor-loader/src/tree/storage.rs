use crate::{Result, Tensor};

/// The memory that one or more tensors are views of.
#[derive(Clone, Debug)]
pub struct Storage<'t> {
    pub(super) data: Tensor,
    pub(super) device: &'t str,
}

impl<'t> Storage<'t> {
    /// A tensor whose row-major bytes are all of it.
    pub fn data(&self) -> &Tensor {
        &self.data
    }

    /// Where it was when it was saved, such as `cuda:0`.
    pub fn device(&self) -> &'t str {
        self.device
    }

    /// Where it starts in its file, if a map of that can stand for it: it is not compressed, swapped or unaligned.
    ///
    /// # Errors
    ///
    /// If the header in front of it is damaged.
    pub fn mappable_at(&self) -> Result<Option<u64>> {
        let is_plain = self.data.view().run(&self.data.view().whole())?.is_some();
        let start = self.data.location()?.map(|location| location.range().start);
        Ok(start.filter(|start| is_plain && start.is_multiple_of(self.data.dtype().size() as u64)))
    }
}
