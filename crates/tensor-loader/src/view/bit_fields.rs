//! Integers of up to eight bits that are packed into words along one axis.

use std::ops::Range;

use super::window::{self, Window};
use super::{Dims, Identity, Recipe, Tag, View, Visit};
use crate::error::bail;
use crate::kernels::{Order, Packing};
use crate::source::Fetched;
use crate::{DType, Result};

/// The words along `axis` form a little-endian bit stream. Each of its items is widened to a byte.
struct BitFields {
    words: View,
    axis: usize,
    packing: Packing,
}

impl BitFields {
    /// The words that hold `window`, and how many items precede it in them.
    fn words_of(&self, window: &[Range<usize>]) -> (Window, usize) {
        let (bits, word_bits) = (self.packing.bits, 8 * self.words.dtype.size());
        // Only at a multiple of this many items does a word start with an item, in every order.
        let period = (word_bits >> bits.trailing_zeros()).max(Packing::PERIOD);
        let Range { start, end } = window[self.axis];
        let first = start / period * period;
        let end_word = (end.next_multiple_of(Packing::PERIOD) * bits).div_ceil(word_bits);
        let mut words = Window::from(window);
        words[self.axis] = first * bits / word_bits..end_word.min(self.words.shape()[self.axis]);
        (words, start - first)
    }
}

impl Recipe for BitFields {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let (words, first) = self.words_of(window);
        let source = self.words.bytes(&words, fetched)?;
        let (outer, inner) = (window::count(&window[..self.axis]), window::count(&window[self.axis + 1..]));
        if inner == 1 {
            self.packing.unpack_along(&source, outer, first, out);
            return Ok(());
        }
        let planes = source.chunks_exact(source.len() / outer).zip(out.chunks_exact_mut(out.len() / outer));
        for (source, out) in planes {
            for (item, out) in (first..).zip(out.chunks_exact_mut(inner)) {
                self.packing.unpack_across(source, self.words.dtype.size(), item, out);
            }
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.words.inputs(&self.words_of(window).0, visit)
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        self.words.block_len(&self.words_of(window).0, wanted)
    }

    fn takes_any_size(&self) -> bool {
        true
    }

    fn identify(&self, identity: &mut Identity) {
        let Packing { bits, order } = self.packing;
        identity.extend([Tag::BitFields as u64, self.axis as u64, bits as u64, order as u64]);
        self.words.identify(identity);
    }
}

impl View {
    /// The first `len` items of `bits` bits that these words hold along `axis`, as `uint8`.
    pub(crate) fn unpack(&self, axis: usize, len: usize, bits: usize, order: Order) -> Result<Self> {
        let (mut shape, width) = (Dims::from(self.shape()), self.dtype.size());
        let period = match order {
            Order::Rising => 1,
            Order::PairsSwapped => 2,
            Order::EvenThenOdd => 8,
        };
        let needed = len.checked_next_multiple_of(period).and_then(|len| len.checked_mul(bits));
        // Rounding a window up to whole periods must not overflow either.
        let fits = |words: usize| {
            needed.is_some_and(|bits| bits < usize::MAX / 2 && bits.div_ceil(8 * width) <= words)
        };
        let is_packing = (1..=8).contains(&bits) && (width == 1 || width == 4 || axis + 1 == shape.len());
        match shape.get_mut(axis) {
            Some(words) if is_packing && fits(*words) => *words = len,
            _ => bail!(Malformed, "{} of shape {shape:?} cannot hold {len} codes of {bits} bits", self.dtype),
        }
        let recipe = BitFields { words: self.clone(), axis, packing: Packing { bits, order } };
        Self::computed(DType::UInt8, &shape, recipe)
    }
}
