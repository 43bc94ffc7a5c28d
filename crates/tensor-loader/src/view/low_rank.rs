//! A matrix plus the product of two thin ones.

use std::ops::Range;

use super::window::{self, Window};
use super::{Identity, Recipe, Tag, View, Visit};
use crate::source::Fetched;
use crate::source::memory::zeroed_vec;
use crate::{DType, Result, kernels};

/// A tile has at least this many rows, over which the cost of packing the right factor is spread.
const TILE_ROWS: usize = 64;
const MAX_TILE: usize = 1 << 20;

/// `base + scale * left · right`, all in `float32`.
pub(crate) struct LowRank {
    pub(super) base: View,
    left: View,
    right: View,
    scale: f32,
}

impl LowRank {
    /// The factors fit the matrix `base`, and their rank is not 0.
    pub(crate) fn new(base: &View, scale: f32, left: &View, right: &View) -> Result<Self> {
        let [base, left, right] = [base, left, right].map(|view| view.cast(DType::Float32));
        Ok(Self { base: base?, left: left?, right: right?, scale })
    }

    pub(crate) fn into_view(self) -> Result<View> {
        View::computed(DType::Float32, self.base.clone().shape(), self)
    }

    /// The windows of the left and the right factor that `window` needs.
    fn factors(&self, window: &[Range<usize>]) -> [Window; 2] {
        let inner = 0..self.left.shape()[1];
        [[window[0].clone(), inner.clone()], [inner, window[1].clone()]].map(Window::from_iter)
    }

    /// `out` holds this window of the base.
    pub(super) fn add_product(
        &self,
        window: &[Range<usize>],
        fetched: &Fetched<'_>,
        out: &mut [u8],
    ) -> Result<()> {
        let [rows, columns] = self.factors(window);
        let mut left = self.left.read_as::<f32>(&rows, fetched)?;
        left.iter_mut().for_each(|value| *value *= self.scale);
        let right = self.right.read_as::<f32>(&columns, fetched)?;
        if let Ok(sums) = bytemuck::try_cast_slice_mut(out) {
            kernels::add_product(sums, &left, &right, rows[1].len());
            return Ok(());
        }
        // The caller's buffer may have any alignment.
        let mut sums = zeroed_vec::<f32>(window::count(window))?;
        bytemuck::cast_slice_mut(&mut sums).copy_from_slice(out);
        kernels::add_product(&mut sums, &left, &right, rows[1].len());
        out.copy_from_slice(bytemuck::cast_slice(&sums));
        Ok(())
    }
}

impl Recipe for LowRank {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.base.fill(window, fetched, out)?;
        self.add_product(window, fetched, out)
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        let [rows, columns] = self.factors(window);
        self.base.inputs(window, visit)?;
        self.left.inputs(&rows, visit)?;
        self.right.inputs(&columns, visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.base.block_len(window, wanted).max(window[1].len().saturating_mul(TILE_ROWS).min(MAX_TILE))
    }

    fn identify(&self, identity: &mut Identity) {
        identity.extend([Tag::LowRank as u64, self.scale.to_bits().into()]);
        [&self.base, &self.left, &self.right].into_iter().for_each(|view| view.identify(identity));
    }
}
