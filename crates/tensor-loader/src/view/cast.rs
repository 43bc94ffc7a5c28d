use std::ops::Range;

use super::{Identity, Recipe, Tag, View, Visit, window};
use crate::error::bail;
use crate::kernels::Caster;
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;
use crate::{DType, Result};

/// Elements that pass from one step to the next while they are still in the cache.
pub(super) const FUSED_BLOCK: usize = 16 << 10;

struct Cast {
    input: View,
    to: DType,
    caster: Caster,
}

impl Cast {
    fn fill_by(
        &self,
        run: fn(&Caster, &[u8], &mut [u8]),
        window: &[Range<usize>],
        fetched: &Fetched<'_>,
        out: &mut [u8],
    ) -> Result<()> {
        if let Some(source) = self.input.slice(window, fetched)? {
            run(&self.caster, source, out);
            return Ok(());
        }
        let block_len = self.input.block_len(window, FUSED_BLOCK).min(window::count(window));
        let width = self.input.dtype.size();
        let mut scratch = zeroed_vec(block_len * width)?;
        for (block, out) in window::split(window, block_len, self.to.size(), out) {
            let source = &mut scratch[..window::count(&block) * width];
            self.input.fill(&block, fetched, source)?;
            run(&self.caster, source, out);
        }
        Ok(())
    }
}

impl Recipe for Cast {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.fill_by(Caster::run, window, fetched, out)
    }

    fn fill_past_cache(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.fill_by(Caster::run_past_cache, window, fetched, out)
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.input.inputs(window, visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.input.block_len(window, wanted)
    }

    fn takes_any_size(&self) -> bool {
        true
    }

    fn identify(&self, identity: &mut Identity) {
        identity.push(Tag::Cast as u64);
        self.input.identify(identity);
    }
}

impl View {
    pub(crate) fn cast(&self, to: DType) -> Result<Self> {
        if to == self.dtype {
            return Ok(self.clone());
        }
        let Some(caster) = Caster::new(self.dtype, to) else {
            bail!(WrongType, "{} cannot be cast to {to}", self.dtype);
        };
        if !self.has_data() {
            return Self::absent(to, self.shape());
        }
        Self::computed(to, self.shape(), Cast { input: self.clone(), to, caster })
    }
}
