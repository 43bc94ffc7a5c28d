//! Widens the fields of a little-endian bit stream to a byte each.

use bytemuck::{Pod, pod_read_unaligned};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x32, u16x8};

use crate::kernels::map;

/// Which field of the stream holds each item. Every order repeats after eight items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Rising,
    /// Of two neighbours, the first has the higher bits.
    PairsSwapped,
    /// The four even items, then the four odd ones.
    EvenThenOdd,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Packing {
    /// From 1 to 8.
    pub(crate) bits: usize,
    pub(crate) order: Order,
}

impl Packing {
    /// So many items take whole bytes, whatever their width and order.
    pub(crate) const PERIOD: usize = 8;

    /// Where `item` starts in the stream.
    #[inline(always)]
    pub(crate) fn first_bit(self, item: usize) -> usize {
        let field = match self.order {
            Order::Rising => item,
            Order::PairsSwapped => item ^ 1,
            Order::EvenThenOdd => item / 8 * 8 + item % 2 * 4 + item % 8 / 2,
        };
        field * self.bits
    }

    #[inline(always)]
    fn mask(self) -> u8 {
        u8::MAX >> (8 - self.bits)
    }

    #[inline(always)]
    fn item(self, stream: &[u8], item: usize) -> u8 {
        let bit = self.first_bit(item);
        let pair = [stream[bit / 8], stream.get(bit / 8 + 1).copied().unwrap_or(0)];
        (u16::from_le_bytes(pair) >> (bit % 8)) as u8 & self.mask()
    }

    /// Each of the `rows` of `source` is a stream. Its items from `first` on fill a row of `out`.
    pub(crate) fn unpack_along(self, source: &[u8], rows: usize, first: usize, out: &mut [u8]) {
        dispatch!(Level::new(), simd => self.unpack_along_with(simd, source, rows, first, out));
    }

    #[inline(always)]
    pub(super) fn unpack_along_with<S: Simd>(
        self,
        simd: S,
        source: &[u8],
        rows: usize,
        first: usize,
        out: &mut [u8],
    ) {
        // A lane of 16 bits gets the two bytes around its item, and a product lifts that into the upper one.
        let pairs = [0, 8].map(|half| {
            u8x16::from_fn(simd, |byte| (self.first_bit(half + byte / 2) / 8 + byte % 2).min(15) as u8)
        });
        let lift = u16x8::from_fn(simd, |item| 256 >> (self.first_bit(item) % 8));
        let mask = u8x16::splat(simd, self.mask());

        let (stride, len) = (source.len() / rows, out.len() / rows);
        let head = (first.next_multiple_of(Self::PERIOD) - first).min(len);
        for (row, out) in out.chunks_exact_mut(len).enumerate() {
            // A vector may reach into the next row, but takes no item from there.
            let stream = &source[row * stride..];
            let (mut done, mut byte) = (head, (first + head) * self.bits / 8);
            if self.bits == 4 && self.order != Order::EvenThenOdd {
                for (bytes, items) in
                    stream[byte..].as_chunks::<32>().0.iter().zip(out[done..].as_chunks_mut::<64>().0)
                {
                    let bytes = u8x32::from_slice(simd, bytes);
                    let (low, high) = (bytes & 15, bytes >> 4);
                    let (front, back) =
                        if self.order == Order::Rising { low.interleave(high) } else { high.interleave(low) };
                    simd.combine_u8x32(front, back).store_slice(items);
                    (done, byte) = (done + 64, byte + 32);
                }
            }
            while let (Some(bytes), Some(items)) = (stream.get(byte..byte + 16), out.get_mut(done..done + 16))
            {
                let bytes = u8x16::from_slice(simd, bytes);
                let low = (bytes.swizzle_dyn(pairs[0]).bitcast::<u16x8<S>>() * lift) >> 8;
                let high = (bytes.swizzle_dyn(pairs[1]).bitcast::<u16x8<S>>() * lift) >> 8;
                (simd.relaxed_narrow_u16x8(low, high) & mask).store_slice(items);
                (done, byte) = (done + 16, byte + 2 * self.bits);
            }
            for item in (0..head).chain(done..len) {
                out[item] = self.item(stream, first + item);
            }
        }
    }

    /// Each column of `source` is a stream of words of `width` bytes, 1 or 4. Fills `out` with `item` of each.
    pub(crate) fn unpack_across(self, source: &[u8], width: usize, item: usize, out: &mut [u8]) {
        match width {
            1 => self.unpack_words::<u8>(source, item, out),
            _ => self.unpack_words::<u32>(source, item, out),
        }
    }

    fn unpack_words<W: Pod + Into<u32>>(self, source: &[u8], item: usize, out: &mut [u8]) {
        let (width, bit, mask) = (size_of::<W>(), self.first_bit(item), self.mask());
        let (words, shift) = (&source[bit / (8 * width) * width * out.len()..], bit % (8 * width));
        map(words, out, move |word: W| (word.into() >> shift) as u8 & mask);
        let taken = 8 * width - shift;
        if taken < self.bits {
            let next = words[width * out.len()..].chunks_exact(width);
            dispatch!(Level::new(), _ => for (item, word) in out.iter_mut().zip(next) {
                *item |= (pod_read_unaligned::<W>(word).into() << taken) as u8 & mask;
            });
        }
    }
}
