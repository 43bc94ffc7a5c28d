//! Looks at the values of a tensor, apart from writing it, in bounded memory.

use crate::view::window;
use crate::{Result, Tensor};

const BLOCK_LEN: usize = 1 << 20;

/// Lazy parts that are small enough to read whole. Tensors of one shape are cut alike.
pub(super) fn blocks(tensor: &Tensor) -> impl Iterator<Item = Result<Tensor>> {
    window::blocks(&tensor.view().whole(), BLOCK_LEN).map(|block| {
        let mut axes = block.iter().cloned().enumerate();
        axes.try_fold(tensor.codes(), |part, (axis, range)| part.narrow(axis, range))
    })
}

/// Stops at the first block that differs.
pub(super) fn are_equal(a: &Tensor, b: &Tensor) -> Result<bool> {
    if a.view_id() == b.view_id() {
        return Ok(true);
    }
    if a.dtype() != b.dtype() || a.shape() != b.shape() {
        return Ok(false);
    }
    for (a, b) in blocks(a).zip(blocks(b)) {
        if a?.to_bytes()? != b?.to_bytes()? {
            return Ok(false);
        }
    }
    Ok(true)
}
