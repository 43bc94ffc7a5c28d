//! Fills a window in the order of its file instead of its own, so that a transposed tensor is read in long runs
//! through a small buffer.

use std::ops::Range;

use super::plan::Plan;
use crate::Result;
use crate::offsets::capped;
use crate::view::View;
use crate::view::window::{self, Window};

/// Bytes of a tile: its input and its output together should stay in the processor's cache.
const TILE: usize = 256 << 10;
/// The transposing kernel works on this many rows of its input at a time.
const KERNEL_ROWS: usize = 64;

/// Cuts a window across `axis` into tiles of `len` indices.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    axis: usize,
    len: usize,
}

impl Tiling {
    /// The smallest tiles that together take at most twice the work of fetching `window` at once.
    pub(super) fn choose(view: &View, window: &[Range<usize>]) -> Result<Option<Self>> {
        let whole = Plan::of(view, window)?;
        let bytes = capped(whole.bytes()).max(window::count(window) * view.dtype().size());
        for tile_bytes in [TILE, 4 * TILE, 16 * TILE] {
            let mut best = None;
            for (axis, range) in window.iter().enumerate() {
                let len = range.len() / bytes.div_ceil(tile_bytes);
                let len = match len {
                    0 => continue,
                    _ if len < KERNEL_ROWS / 8 => len,
                    _ => len.next_multiple_of(KERNEL_ROWS),
                };
                let (tiling, count) = (Self { axis, len }, range.len().div_ceil(len));
                let first = tiling.tiles(window).next().unwrap_or_default();
                let cost = Plan::of(view, &first)?.cost().saturating_mul(count as u64);
                if cost / 2 <= whole.cost() && best.is_none_or(|(least, _)| cost < least) {
                    best = Some((cost, tiling));
                }
            }
            if let Some((_, tiling)) = best {
                return Ok(Some(tiling));
            }
        }
        Ok(None)
    }

    pub(super) fn tiles(self, window: &[Range<usize>]) -> impl Iterator<Item = Window> {
        let Range { start, end } = window[self.axis];
        (start..end).step_by(self.len).map(move |start| {
            let mut tile = Window::from(window);
            tile[self.axis] = start..end.min(start + self.len);
            tile
        })
    }
}

/// Copies the `bytes` of `tile` to their places in `out`, which holds all of `window`.
pub(super) fn place(tile: &[Range<usize>], mut bytes: &[u8], window: &[Range<usize>], out: &mut [u8]) {
    let width = out.len() / window::count(window);
    for run in window::runs(&window::relative(tile, window), &window::shape(window)) {
        let next;
        (next, bytes) = bytes.split_at(run.len() * width);
        out[run.start * width..run.end * width].copy_from_slice(next);
    }
}
