use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Chunk, ChunkCodec, Grid, Streamer};
use crate::context::Context;
use crate::source::{Decoding, Fetched, Region, Storage};
use crate::view::window::{self, Window};
use crate::view::{View, row_major_strides};
use crate::{DType, ErrorKind, Limit};

const FILL: u32 = 0xDEAD_BEEF;

/// Leaves the bytes as they are. Variant 0 says so, 1 hides it, and 2 also streams.
#[derive(Default)]
struct Copying(AtomicUsize);

impl ChunkCodec for Copying {
    fn decode(&self, _: u32, stored: &[u8], out: &mut [u8]) -> crate::Result<()> {
        self.0.fetch_add(1, Relaxed);
        out.copy_from_slice(stored);
        Ok(())
    }

    fn is_plain(&self, variant: u32) -> bool {
        variant == 0
    }

    fn streamer(&self, variant: u32) -> Option<Streamer> {
        (variant == 2).then_some(|packed| packed)
    }
}

/// Each element is its own position. Variant 3 stands for a missing chunk.
fn counting(shape: &[usize], chunk_shape: &[usize], variants: &[u32]) -> (View, Vec<u32>, Arc<Copying>) {
    let (context, codec) = (Arc::<Context>::default(), Arc::<Copying>::default());
    let mut grid = Grid::new(DType::UInt32, shape, chunk_shape).unwrap();
    grid.big_endian = variants.len().is_multiple_of(2);
    grid.background = Some(View::repeating(&context, DType::UInt32, shape, &FILL.to_le_bytes()).unwrap());
    let (mut expected, mut chunks) = (vec![FILL; shape.iter().product()], Vec::new());
    for (number, &variant) in (0..grid.counts().iter().product()).zip(variants.iter().cycle()) {
        let (bounds, mut stored) = (grid.bounds(number), vec![0u32; grid.chunk_len / 4]);
        let inner = window::positions(&window::relative(&bounds, &bounds), &row_major_strides(chunk_shape));
        for (from, to) in window::positions(&bounds, &row_major_strides(shape)).zip(inner) {
            expected[from] = if variant == 3 { FILL } else { from as u32 };
            stored[to] = if grid.big_endian { (from as u32).to_be() } else { (from as u32).to_le() };
        }
        let storage = Storage::new(Region::held(&context, bytemuck::cast_slice::<_, u8>(&stored).to_vec()));
        chunks.extend((variant != 3).then_some(Chunk {
            number,
            storage,
            range: 0..grid.chunk_len as u64,
            variant,
        }));
    }
    (grid.view(&context, codec.clone(), move || Ok(chunks.clone())).unwrap(), expected, codec)
}

fn read(view: &View, blocks: impl Iterator<Item = Window>, expected: &[u32]) {
    let decoding = Decoding::new(2, view.byte_len_u64());
    let fetched = Fetched { decoding: Some(&decoding), ..Fetched::default() };
    for block in blocks {
        let wanted: Vec<_> =
            window::positions(&block, view.strides()).map(|at| expected[at].to_le()).collect();
        assert_eq!(&*view.bytes(&block, &fetched).unwrap(), bytemuck::cast_slice::<_, u8>(&wanted));
    }
    decoding.finish().unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn any_window_in_any_order_gives_its_elements(
        axes in prop::collection::vec((1..24usize, 1..20usize, 0..8usize), 0..4),
        variants in prop::collection::vec(0..4u32, 1..5),
        block_len in 8..2000usize,
    ) {
        let (shape, chunk_shape): (Vec<_>, Vec<_>) = axes.iter().map(|axis| (axis.0, axis.1)).unzip();
        let (view, expected, _) = counting(&shape, &chunk_shape, &variants);
        let window: Window = axes.iter().map(|&(len, _, start)| start % len..len).collect();
        let blocks: Vec<_> = window::blocks(&window, block_len).collect();
        read(&view, [view.whole()].into_iter(), &expected);
        read(&view, blocks.iter().cloned(), &expected);
        read(&view, blocks.into_iter().rev(), &expected);
    }
}

#[test]
fn reading_in_order_decodes_each_chunk_once_and_a_slice_only_its_own() {
    let (view, expected, codec) = counting(&[50, 70], &[16, 20], &[1]);
    read(&view, window::blocks(&view.whole(), 30), &expected);
    assert_eq!(codec.0.swap(0, Relaxed), 4 * 4);
    read(&view, [Window::from(&[17..20, 15..25][..])].into_iter(), &expected);
    assert_eq!(codec.0.load(Relaxed), 2);
}

#[test]
fn large_chunks_are_streamed() {
    let (view, expected, codec) = counting(&[100, 70], &[64, 40], &[2]);
    read(&view, window::blocks(&view.whole(), 300), &expected);
    assert_eq!(codec.0.load(Relaxed), 0);
}

#[test]
fn a_tiny_array_in_a_huge_chunk_counts_against_the_limits() {
    let context = Arc::<Context>::default();
    let chunk =
        Chunk { number: 0, storage: Storage::new(Region::held(&context, [0])), range: 0..1, variant: 1 };
    let grid = Grid::new(DType::UInt8, &[1], &[2_000_000_000]).unwrap();
    let view = grid.view(&context, Arc::<Copying>::default(), move || Ok(vec![chunk.clone()])).unwrap();
    let refusal = view.bytes(&view.whole(), &Fetched::default()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Limit(Limit::Expansion));
}
