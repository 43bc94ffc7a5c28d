//! Transposes through a small tile, so that both the reads and the writes of memory run along rows.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u16x8, u32x4, u64x2};

const TILE: usize = 64;
const VECTOR: usize = 16;

/// `out[row * out_stride + column * WIDTH] = source[column * source_stride + row * WIDTH]`, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) source_stride: usize,
    pub(super) out_stride: usize,
}

pub(super) struct Transposer<const WIDTH: usize> {
    plane: Plane,
    /// One line for each column of the output. Large strides that are powers of two would map every line
    /// of the source to one cache set; here they lie side by side.
    tile: Vec<[[u8; WIDTH]; TILE]>,
}

impl<const WIDTH: usize> Transposer<WIDTH> {
    const LANES: usize = VECTOR / WIDTH;

    pub(super) fn new(plane: Plane) -> Self {
        Self { plane, tile: vec![[[0; WIDTH]; TILE]; plane.columns.min(TILE)] }
    }

    pub(super) fn run(&mut self, source: &[u8], out: &mut [u8]) {
        dispatch!(Level::new(), simd => self.run_with(simd, source, out));
    }

    #[inline(always)]
    fn run_with<S: Simd>(&mut self, simd: S, source: &[u8], out: &mut [u8]) {
        let Plane { rows, columns, source_stride, out_stride } = self.plane;
        for column in (0..columns).step_by(TILE) {
            let tile = &mut self.tile[..TILE.min(columns - column)];
            for row in (0..rows).step_by(TILE) {
                let height = TILE.min(rows - row);
                for (index, line) in tile.iter_mut().enumerate() {
                    let from = &source[(column + index) * source_stride + row * WIDTH..];
                    let line = line.as_flattened_mut();
                    // A copy of constant length is inlined.
                    if height == TILE {
                        line.copy_from_slice(&from[..TILE * WIDTH]);
                    } else {
                        line[..height * WIDTH].copy_from_slice(&from[..height * WIDTH]);
                    }
                }
                Self::write_tile(
                    simd,
                    tile,
                    height,
                    &mut out[row * out_stride + column * WIDTH..],
                    out_stride,
                );
            }
        }
    }

    #[inline(always)]
    fn write_tile<S: Simd>(
        simd: S,
        tile: &[[[u8; WIDTH]; TILE]],
        height: usize,
        out: &mut [u8],
        stride: usize,
    ) {
        let lanes = Self::LANES;
        let (square_rows, square_columns) = (height / lanes * lanes, tile.len() / lanes * lanes);
        for row in (0..square_rows).step_by(lanes) {
            for (index, lines) in tile.chunks_exact(lanes).enumerate() {
                let mut square = [u8x16::splat(simd, 0); VECTOR];
                for (vector, line) in square.iter_mut().zip(lines) {
                    *vector = u8x16::from_slice(simd, line[row..row + lanes].as_flattened());
                }
                for (lane, vector) in Self::transposed(square)[..lanes].iter().enumerate() {
                    vector.store_slice(&mut out[(row + lane) * stride + index * VECTOR..][..VECTOR]);
                }
            }
        }
        for row in 0..height {
            let first = if row < square_rows { square_columns } else { 0 };
            for (column, line) in tile.iter().enumerate().skip(first) {
                out[row * stride + column * WIDTH..][..WIDTH].copy_from_slice(&line[row]);
            }
        }
    }

    /// Each round of interleaving moves one bit of the row index into the column index.
    #[inline(always)]
    fn transposed<S: Simd>(mut square: [u8x16<S>; VECTOR]) -> [u8x16<S>; VECTOR] {
        macro_rules! interleave {
            ($vector:ident, $a:expr, $b:expr) => {{
                let (low, high) = $a.bitcast::<$vector<S>>().interleave($b.bitcast::<$vector<S>>());
                (low.bitcast(), high.bitcast())
            }};
        }
        let half = Self::LANES / 2;
        for _ in 0..Self::LANES.ilog2() {
            let before = square;
            for index in 0..half {
                let (a, b) = (before[index], before[index + half]);
                (square[2 * index], square[2 * index + 1]) = match WIDTH {
                    1 => a.interleave(b),
                    2 => interleave!(u16x8, a, b),
                    4 => interleave!(u32x4, a, b),
                    _ => interleave!(u64x2, a, b),
                };
            }
        }
        square
    }
}
