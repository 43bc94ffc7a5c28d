//! The loops that every read goes through. Each works on little-endian bytes at any alignment, on one
//! thread, and is compiled for several instruction sets, of which one is picked at run time.

mod arithmetic;
mod cast;
mod codes;
mod gather;
mod past_cache;
#[cfg(feature = "lora")]
mod product;
pub(crate) mod quantize;
mod sums;
mod swap;
mod transpose;

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};

pub(crate) use arithmetic::{add, flip_signs};
pub(crate) use cast::Caster;
pub(crate) use codes::{Code, Columns, Formula, Group, Order, Packing, Rows, SIDE, Sharing, Spread, rotate};
pub(crate) use gather::{Axis, file_offsets, gather};
pub(crate) use past_cache::bypassing_cache_pays;
pub(crate) use sums::{add_scaled, divide};
pub(crate) use swap::swap_bytes;
#[cfg(feature = "lora")]
pub(crate) use {
    product::add_product,
    sums::{add_squares, multiply, sum_of_squares},
};

/// Scratch space that starts on a cache line. A vector store that straddles two pages is very slow.
#[repr(align(64))]
struct Aligned<const LEN: usize>([u8; LEN]);

/// What a closure has captured must be copied into the loop's own frame. Behind a reference, it might
/// change with every store, and the loop would not vectorize.
#[inline(always)]
fn by_value<F: Copy>(closure: F) -> F {
    closure
}

/// Fills `out` with `convert` of each element of `source`.
#[inline(always)]
fn map<A: Pod, B: Pod>(source: &[u8], out: &mut [u8], convert: impl Fn(A) -> B + Copy) {
    dispatch!(Level::new(), _ => {
        let convert = by_value(convert);
        for (out, source) in out.chunks_exact_mut(size_of::<B>()).zip(source.chunks_exact(size_of::<A>())) {
            out.copy_from_slice(bytemuck::bytes_of(&convert(bytemuck::pod_read_unaligned(source))));
        }
    });
}

/// Replaces each element of `bytes` with `change` of it.
#[inline(always)]
fn update<A: Pod>(bytes: &mut [u8], change: impl Fn(A) -> A + Copy) {
    dispatch!(Level::new(), _ => {
        let change = by_value(change);
        for element in bytes.chunks_exact_mut(size_of::<A>()) {
            let changed = change(bytemuck::pod_read_unaligned(element));
            element.copy_from_slice(bytemuck::bytes_of(&changed));
        }
    });
}

#[cfg(test)]
mod tests;
