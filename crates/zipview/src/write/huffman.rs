//! Deflate without a search for repeats: each byte is only replaced by its Huffman code.
//!
//! zlib has this strategy too, but passes every byte through the buffers of its matcher, at a fifth of the
//! speed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// All bytes, and the end of the block.
const SYMBOLS: usize = 257;
const END: usize = 256;
/// One less than deflate allows, so that four codes and the bits left over fit one word.
const MAX_CODE_LEN: u8 = 14;
/// Bytes that share a table of codes, which takes 139 bytes.
const TABLE_SPAN: usize = 256 << 10;

#[derive(Clone, Copy, Default)]
struct Code {
    /// The first bit to be written is the lowest.
    bits: u16,
    len: u8,
}

/// Gives deflate blocks that end on a byte boundary, where more can follow unless `is_last`.
pub(super) fn deflate(bytes: &[u8], is_last: bool) -> Vec<u8> {
    let mut out = Bits { bytes: Vec::with_capacity(bytes.len() + bytes.len() / 64), ..Bits::default() };
    for part in bytes.chunks(TABLE_SPAN) {
        let counts = counts(part);
        let codes = codes(code_lengths(counts));
        let data_bits: usize =
            counts.iter().zip(&codes).map(|(&count, code)| count as usize * usize::from(code.len)).sum();
        out.reserve(data_bits / 8 + SYMBOLS);
        out.put_table(&codes);
        out.put_data(part, &codes);
    }
    // An empty stored block: three bits, padding, and a length with its complement.
    out.reserve(8);
    out.put(u64::from(is_last), 3);
    out.put(0, out.held.wrapping_neg() % 8);
    out.put(0xffff_0000, 32);
    out.bytes.truncate(out.end);
    out.bytes
}

fn words_and_tail(bytes: &[u8]) -> (&[[u8; 4]], &[u8]) {
    let (words, tail) = bytes.split_at(bytes.len() / 4 * 4);
    (bytemuck::cast_slice(words), tail)
}

fn counts(bytes: &[u8]) -> [u32; SYMBOLS] {
    // One table for each byte of a float, or a run of equal bytes would wait on one counter.
    let mut tables = [[0u32; 256]; 4];
    let (words, tail) = words_and_tail(bytes);
    for word in words {
        tables.iter_mut().zip(word).for_each(|(table, &byte)| table[usize::from(byte)] += 1);
    }
    tail.iter().for_each(|&byte| tables[0][usize::from(byte)] += 1);
    std::array::from_fn(
        |symbol| if symbol == END { 1 } else { tables.iter().map(|table| table[symbol]).sum() },
    )
}

/// Huffman's construction. While its tree is too deep, the counts are flattened.
fn code_lengths(mut counts: [u32; SYMBOLS]) -> [u8; SYMBOLS] {
    loop {
        let leaves = counts.iter().enumerate().filter(|(_, count)| **count > 0);
        let mut lightest: BinaryHeap<_> = leaves.map(|(symbol, &count)| Reverse((count, symbol))).collect();
        let mut parents = vec![None; SYMBOLS];
        while let (Some(Reverse(a)), Some(Reverse(b))) = (lightest.pop(), lightest.pop()) {
            let parent = parents.len();
            parents.push(None);
            (parents[a.1], parents[b.1]) = (Some(parent), Some(parent));
            lightest.push(Reverse((a.0 + b.0, parent)));
        }
        let depth =
            |symbol: usize| std::iter::successors(parents[symbol], |&node| parents[node]).count() as u8;
        let lengths = std::array::from_fn(depth);
        if lengths.iter().all(|&len| len <= MAX_CODE_LEN) {
            return lengths;
        }
        counts = counts.map(|count| count.div_ceil(2));
    }
}

/// The canonical codes of these lengths: shorter ones first, and within a length by symbol.
fn codes(lengths: [u8; SYMBOLS]) -> [Code; SYMBOLS] {
    let (mut codes, mut next) = ([Code::default(); SYMBOLS], 0u16);
    for len in 1..=MAX_CODE_LEN {
        next <<= 1;
        for (code, _) in codes.iter_mut().zip(lengths).filter(|&(_, wanted)| wanted == len) {
            *code = Code { bits: next.reverse_bits() >> (16 - len), len };
            next += 1;
        }
    }
    codes
}

#[derive(Default)]
struct Bits {
    bytes: Vec<u8>,
    /// How many of `bytes` are complete.
    end: usize,
    /// The bits after those, and their number, which is below 8.
    pending: u64,
    held: u32,
}

impl Bits {
    /// Leaves room for the whole word that `put` always writes.
    fn reserve(&mut self, len: usize) {
        self.bytes.resize(self.bytes.len().max(self.end + len + 8), 0);
    }

    #[inline(always)]
    fn put(&mut self, bits: u64, len: u32) {
        self.pending |= bits << self.held;
        self.held += len;
        self.bytes[self.end..self.end + 8].copy_from_slice(&self.pending.to_le_bytes());
        self.end += self.held as usize / 8;
        self.pending >>= self.held & !7;
        self.held %= 8;
    }

    fn put_table(&mut self, codes: &[Code; SYMBOLS]) {
        // Not the last block, dynamic codes, 257 symbols, 2 distances, and 19 kinds of code length.
        [(0, 1), (2, 2), (0, 5), (1, 5), (15, 4)].into_iter().for_each(|(bits, len)| self.put(bits, len));
        // The three kinds that mean repeats come first and are unused. Each plain length takes 4 bits.
        (0..19).for_each(|kind| self.put(if kind < 3 { 0 } else { 4 }, 3));
        // No distance is used, but some readers insist on a complete code for them.
        for len in codes.iter().map(|code| code.len).chain([1, 1]) {
            self.put(u64::from(len.reverse_bits() >> 4), 4);
        }
    }

    fn put_data(&mut self, bytes: &[u8], codes: &[Code; SYMBOLS]) {
        let join = |(bits, len): (u64, u32), code: Code| {
            (bits | u64::from(code.bits) << len, len + u32::from(code.len))
        };
        let code_of = |byte: &u8| codes[usize::from(*byte)];
        let (words, tail) = words_and_tail(bytes);
        // A local, so that its fields stay in registers.
        let mut out = std::mem::take(self);
        for word in words {
            let (bits, len) = word.iter().map(code_of).fold((0, 0), join);
            out.put(bits, len);
        }
        let (bits, len) = tail.iter().map(code_of).chain([codes[END]]).fold((0, 0), join);
        out.put(bits, len);
        *self = out;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use zlib_rs::{InflateConfig, ReturnCode};

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(64)
        })]

        /// Runs whose lengths double make the deepest trees.
        #[test]
        fn zlib_inflates_joined_pieces(
            noise in prop::collection::vec(any::<u8>(), 0..3000),
            doublings in 0..20u8,
            cut: prop::sample::Index,
        ) {
            let runs = (0..doublings).flat_map(|byte| std::iter::repeat_n(byte, 1 << byte));
            let bytes: Vec<u8> = runs.chain(noise).collect();
            let (first, second) = bytes.split_at(cut.index(bytes.len() + 1));
            let stream = [super::deflate(first, false), super::deflate(second, true)].concat();
            let mut room = vec![0; bytes.len() + 1];
            let (inflated, status) = zlib_rs::decompress_slice(&mut room, &stream, InflateConfig { window_bits: -15 });
            prop_assert!(status == ReturnCode::Ok && *inflated == *bytes);
        }
    }
}
