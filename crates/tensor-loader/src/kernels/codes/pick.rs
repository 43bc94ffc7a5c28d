//! Looks up the group of each element by an index.

use bytemuck::{Pod, bytes_of, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u16x32, u32x16};

/// A shuffle chooses among this many bytes.
const LANES: usize = 64;
/// The size of the groups that are shuffled: two `f32`.
const WIDTH: usize = 8;

pub(super) struct Picker<'p> {
    index: &'p [u32],
    /// The index in bytes, padded to whole vectors. Empty if shuffles cannot follow it.
    short_index: Vec<[u8; LANES]>,
    groups: usize,
    /// Each holds one byte of all groups of the row.
    planes: [[u8; LANES]; WIDTH],
}

impl<'p> Picker<'p> {
    pub(super) fn new<G>(index: &'p [u32]) -> Self {
        let groups = index.iter().max().map_or(0, |&highest| highest as usize + 1);
        let is_short = groups <= LANES && size_of::<G>() == WIDTH;
        let mut short_index = vec![[0; LANES]; if is_short { index.len().div_ceil(LANES) } else { 0 }];
        short_index.as_flattened_mut().iter_mut().zip(index).for_each(|(byte, &group)| *byte = group as u8);
        Self { index, short_index, groups, planes: [[0; LANES]; WIDTH] }
    }

    #[inline(always)]
    pub(super) fn start_row<G: Pod>(&mut self, groups: &[G]) {
        if !self.short_index.is_empty() {
            for (lane, group) in groups[..self.groups].iter().enumerate().take(LANES) {
                self.planes.iter_mut().zip(bytes_of(group)).for_each(|(plane, &byte)| plane[lane] = byte);
            }
        }
    }

    /// Fills `picked` for the columns from `start` on, as far as there are any. Both count whole vectors.
    #[inline(always)]
    pub(super) fn pick<S: Simd, G: Pod>(&self, simd: S, groups: &[G], start: usize, picked: &mut [G]) {
        if self.short_index.is_empty() {
            return picked
                .iter_mut()
                .zip(&self.index[start..])
                .for_each(|(out, &at)| *out = groups[at as usize]);
        }
        let outs = cast_slice_mut::<_, u8>(picked).as_chunks_mut::<LANES>().0.as_chunks_mut::<WIDTH>().0;
        for (index, out) in self.short_index[start / LANES..].iter().zip(outs) {
            let index = u8x64::from_slice(simd, index);
            let (lower, upper) = self.planes.split_at(WIDTH / 2);
            let (lower, upper) = (look_up(simd, lower, index), look_up(simd, upper, index));
            for part in 0..WIDTH / 2 {
                let (first, second) = lower[part].interleave(upper[part]);
                first.bitcast::<u8x64<S>>().store_slice(&mut out[2 * part]);
                second.bitcast::<u8x64<S>>().store_slice(&mut out[2 * part + 1]);
            }
        }
    }
}

/// The words at `index` of a table that four `planes` hold, a byte of each word in each.
#[inline(always)]
fn look_up<S: Simd>(simd: S, planes: &[[u8; LANES]], index: u8x64<S>) -> [u32x16<S>; 4] {
    let mut bytes = [index; 4];
    for (bytes, plane) in bytes.iter_mut().zip(planes) {
        *bytes = u8x64::from_slice(simd, plane).swizzle_dyn(index);
    }
    let (lower, upper) = (bytes[0].interleave(bytes[1]), bytes[2].interleave(bytes[3]));
    let (first, second) = lower.0.bitcast::<u16x32<S>>().interleave(upper.0.bitcast::<u16x32<S>>());
    let (third, fourth) = lower.1.bitcast::<u16x32<S>>().interleave(upper.1.bitcast::<u16x32<S>>());
    [first.bitcast(), second.bitcast(), third.bitcast(), fourth.bitcast()]
}
