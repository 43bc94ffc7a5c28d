//! The fast way through the codes of GPTQ and AWQ, which are stored as `[inputs, outputs]`.

use std::ops::Range;

use super::{BAND, Grouped, MOST_ROWS};
use crate::error::bail;
use crate::kernels::{Columns, Packing, SIDE, Sharing};
use crate::source::Fetched;
use crate::view::window::{self, Window};
use crate::view::{Identity, Recipe, View, Visit};
use crate::{DType, Result};

/// Inputs come in whole words, whatever their width.
const INPUT_STEP: usize = 16;

/// A band has fewer than `MOST_ROWS` where they would be more elements than this.
const LARGEST_BAND: usize = 2 << 20;

/// The parts of a layer, as they are stored.
#[derive(Clone)]
pub(crate) struct ByColumns {
    pub(crate) words: View,
    pub(crate) packing: Packing,
    pub(crate) sharing: Sharing,
    /// Both are `[groups, outputs]`.
    pub(crate) scales: View,
    pub(crate) zeros: View,
}

struct Squares {
    stored: ByColumns,
    /// The same values, for which this is only another way.
    plain: Grouped,
}

impl ByColumns {
    /// The `float32` values of `shape`, which is `[outputs, inputs]`, in groups of `len` or by an `index`.
    pub(crate) fn values(self, shape: [usize; 2], len: usize, index: Option<View>) -> Result<View> {
        let (Packing { bits, order }, axis) = (self.packing, usize::from(self.sharing == Sharing::Inputs));
        let codes = self.words.permute(&[1, 0])?.unpack(axis, shape[axis], bits, order)?;
        let plain = Grouped::along_rows(codes, self.scales.permute(&[1, 0])?, len);
        let plain = plain.zero(Some(self.zeros.permute(&[1, 0])?)).index(index);
        let has_squares = shape[0].is_multiple_of(SIDE) && shape[1].is_multiple_of(INPUT_STEP);
        if !has_squares || 32 % bits != 0 || self.scales.dtype == DType::Float64 {
            return plain.finish();
        }
        View::computed(DType::Float32, &shape, Squares { stored: self, plain: plain.checked()? })
    }
}

impl Squares {
    fn widened(window: &[Range<usize>]) -> [Range<usize>; 2] {
        let to =
            |step: usize, range: &Range<usize>| range.start / step * step..range.end.next_multiple_of(step);
        [to(SIDE, &window[0]), to(INPUT_STEP, &window[1])]
    }

    /// The windows of the words, and of the scales and zero points, that a widened one needs.
    fn sources(&self, wide: &[Range<usize>; 2]) -> [[Range<usize>; 2]; 2] {
        let per_word = 32 / self.stored.packing.bits;
        let in_words = |range: &Range<usize>| range.start / per_word..range.end / per_word;
        let words = match self.stored.sharing {
            Sharing::Inputs => [in_words(&wide[1]), wide[0].clone()],
            Sharing::Outputs => [wide[1].clone(), in_words(&wide[0])],
        };
        [words, [self.plain.groups_of(wide)[1].clone(), wide[0].clone()]]
    }

    /// The group of each of `inputs`, counted from the first of `groups`.
    fn groups(
        &self,
        inputs: &Range<usize>,
        groups: &Range<usize>,
        fetched: &Fetched<'_>,
    ) -> Result<Vec<u32>> {
        let Some(index) = &self.plain.index else {
            let (len, mut each) = (self.plain.group[1], Vec::with_capacity(inputs.len()));
            for (number, group) in (0..).zip(groups.clone()) {
                each.resize(len.saturating_mul(group + 1).min(inputs.end) - inputs.start, number);
            }
            return Ok(each);
        };
        let each = index.read_as::<u32>(std::slice::from_ref(inputs), fetched)?;
        let highest = each.iter().copied().max().unwrap_or(0);
        if highest as usize >= groups.len() {
            bail!(Malformed, "its index names group {highest} of {}", groups.len());
        }
        Ok(each)
    }
}

impl Recipe for Squares {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        for (band, out) in window::split(window, self.block_len(window, 0), 4, out) {
            let wide = Self::widened(&band);
            let [words, parameters] = self.sources(&wide);
            let columns = Columns {
                packing: self.stored.packing,
                sharing: self.stored.sharing,
                words: &self.stored.words.bytes(&words, fetched)?,
                outputs: wide[0].len(),
                groups: &self.groups(&wide[1], &parameters[0], fetched)?,
                scales: &self.stored.scales.read_as(&parameters, fetched)?,
                zeros: &self.stored.zeros.read_as(&parameters, fetched)?,
            };
            let wanted: Window = window::relative(&band, &wide);
            columns.scale([wanted[0].clone(), wanted[1].clone()], out);
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        let wide = Self::widened(window);
        let [words, parameters] = self.sources(&wide);
        self.stored.words.inputs(&words, visit)?;
        self.stored.scales.inputs(&parameters, visit)?;
        self.stored.zeros.inputs(&parameters, visit)?;
        self.plain.index.iter().try_for_each(|index| index.inputs(&wide[1..], visit))
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        if self.stored.words.block_len(&self.sources(&Self::widened(window))[0], BAND) == usize::MAX {
            return usize::MAX;
        }
        let row = window[1].len().max(1);
        let most = row.saturating_mul(MOST_ROWS).clamp(BAND, LARGEST_BAND).max(wanted);
        // Bands then start at whole cache lines of the words, or at least at whole squares.
        let rows = [MOST_ROWS, SIDE].into_iter().find(|&rows| rows <= most / row);
        rows.map_or(most, |rows| most / row / rows * rows * row)
    }

    fn identify(&self, identity: &mut Identity) {
        self.plain.identify(identity);
    }
}
