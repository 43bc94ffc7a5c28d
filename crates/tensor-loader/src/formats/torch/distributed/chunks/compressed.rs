//! Chunks in zstd. Each is inflated while it is read and freed afterwards, so memory does not grow with the model.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Chunk;
use crate::context::Context;
use crate::offsets::capped;
use crate::source::{Fetched, Shelf, Storage, Transient};
use crate::view::{Dims, Recipe, View, Visit};
use crate::{DType, Result};

/// What the compressed chunks of one checkpoint share.
#[derive(Clone, Default)]
pub(super) struct Zstd(Arc<Shelf<View>>);

impl Zstd {
    pub(super) fn view(&self, chunk: &Chunk, dtype: DType, shape: &[usize]) -> Result<View> {
        let len = shape.iter().fold(dtype.size(), |len, &axis| len.saturating_mul(axis));
        let recipe = Inflated {
            chunk: chunk.clone(),
            dtype,
            shape: shape.into(),
            compressed: Storage::new(chunk.stored.clone()),
            tensor: Transient::new(&self.0, len),
            inflated_len: OnceLock::new(),
        };
        View::computed(dtype, shape, recipe)
    }
}

struct Inflated {
    chunk: Chunk,
    dtype: DType,
    shape: Dims,
    compressed: Arc<Storage>,
    tensor: Transient<View>,
    /// Known once the chunk has been inflated, and paid for.
    inflated_len: OnceLock<u64>,
}

impl Inflated {
    fn inflate(&self) -> Result<(View, usize)> {
        let mut payer = self.chunk.stored.context().clone();
        if let Some(&len) = self.inflated_len.get() {
            // Charging the checkpoint again would let a program that reads it often run into its limits.
            payer = Context::new(None, &payer.options);
            payer.add_input(len);
        }
        let (view, len) = self.chunk.tensor(&payer, self.dtype, &self.shape)?;
        self.inflated_len.get_or_init(|| len);
        if let Some(stored) = view.as_stored().filter(|stored| stored.storage.awaits_crc()) {
            stored.storage.verify().map_err(|error| self.chunk.here(error))?;
        }
        Ok((view, capped(len.max(self.compressed.len()))))
    }
}

impl Recipe for Inflated {
    fn fill(&self, window: &[Range<usize>], _fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.tensor.get(out.len(), || self.inflate())?.fill(window, &Fetched::default(), out)
    }

    /// `fill` fetches the chunk itself, once for all windows. The empty run only tells whether it is far away.
    fn inputs(&self, _window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        visit(&self.compressed, 0..0);
        Ok(())
    }
}
