//! Cuts a tensor into lazy views that are small enough to read whole.

use crate::offsets::capped;
use crate::{Result, Tensor};

const PIECE_LEN: usize = 1 << 20;

/// The pieces in row-major order. Tensors of one shape are cut alike, whatever their types.
pub(super) fn pieces(tensor: &Tensor) -> impl Iterator<Item = Result<Tensor>> {
    // Fewer than 64 axes can be longer than 1, which bounds the work at any rank.
    let mut outer: Vec<_> = tensor.shape().iter().copied().enumerate().filter(|&(_, len)| len != 1).collect();
    let mut inner_len = 1;
    while let Some((_, len)) = outer.pop_if(|&mut (_, len)| len.saturating_mul(inner_len) <= PIECE_LEN) {
        inner_len *= len;
    }
    // The last of the outer axes is taken several indices at a time, and the others one by one.
    let mut cuts: Vec<_> = outer.into_iter().map(|(axis, len)| Cut { axis, len, step: 1 }).collect();
    if let Some(last) = cuts.last_mut() {
        last.step = PIECE_LEN / inner_len;
    }
    let count = if tensor.is_empty() { 0 } else { cuts.iter().map(Cut::parts).product::<u64>() };
    (0..count).map(move |mut index| {
        cuts.iter().rev().try_fold(tensor.clone(), |piece, cut| {
            let start = capped(index % cut.parts()) * cut.step;
            index /= cut.parts();
            // Only the view is cut, since a piece may end within a block of quantized codes.
            piece.with_array(
                piece
                    .view()
                    .narrow(cut.axis, start..cut.len.min(start.saturating_add(cut.step)))
                    .map(Into::into),
            )
        })
    })
}

struct Cut {
    axis: usize,
    len: usize,
    step: usize,
}

impl Cut {
    fn parts(&self) -> u64 {
        self.len.div_ceil(self.step) as u64
    }
}
