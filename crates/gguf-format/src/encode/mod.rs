//! From `f32` to blocks.
//!
//! Values are taken a [`tile::Tile`] at a time. [`search`] finds the scales of its groups, one group in each
//! lane of a vector, by the trials that [`plans`] lists. [`fit`] and [`minima`] say what scales a kind of block
//! can store, and a type only lays out the result.

mod fit;
mod groups;
mod k_quants;
mod lanes;
mod levels;
mod minima;
mod pack;
mod plans;
mod search;
mod small;
mod storable;
#[cfg(test)]
mod tests;
mod tile;

use fearless_simd::{Level, Simd};

use self::lanes::{LANES, LARGEST_HALF};
use self::tile::{RUN, TILE, Tile};
use crate::{Error, ErrorKind, Result, TensorType};

/// Encodes a tile, unless it has a value beyond the limit.
type Kernel = fn(Level, &Tile<'_>, f32, &mut [u8]) -> bool;

/// Turns `f32` into the little-endian blocks of one type.
///
/// A block's bytes depend only on its own values and their importance. So any whole number of blocks can be
/// encoded, on any thread, and every machine gives the same bytes.
#[derive(Clone, Copy, Debug)]
pub struct Encoder {
    tensor_type: TensorType,
    level: Level,
    kernel: Kernel,
    /// The largest magnitude that the type's scales reach.
    limit: f32,
}

impl Encoder {
    /// An encoder for this type.
    ///
    /// # Errors
    ///
    /// Unless the type is one of [`TYPES`](Self::TYPES).
    pub fn new(tensor_type: TensorType) -> Result<Self> {
        let unsupported = || Error::new(ErrorKind::Unsupported, format!("{tensor_type} cannot be encoded"));
        let (kernel, limit) = kernel(tensor_type).ok_or_else(unsupported)?;
        Ok(Self { tensor_type, level: Level::new(), kernel, limit })
    }

    /// Fills `out` with the blocks that are nearest to `values`.
    ///
    /// `importance` has a number for each column, by which the squared error there is weighted. With it,
    /// `values` must be whole rows.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unencodable`] for a value that is NaN, infinite or too large for the type.
    /// [`ErrorKind::InvalidArgument`] if the lengths do not agree, or an importance is negative or not finite.
    pub fn encode(&self, values: &[f32], importance: Option<&[f32]>, out: &mut [u8]) -> Result<()> {
        self.check(values.len(), importance, out.len())?;
        let mut columns = importance.map(|importance| importance.as_chunks::<RUN>().0.iter().cycle());
        let tile_bytes = TILE / self.tensor_type.block_values() * self.tensor_type.block_bytes();
        for (index, (values, out)) in values.chunks(TILE).zip(out.chunks_mut(tile_bytes)).enumerate() {
            let importance =
                columns.as_mut().map(|runs| std::array::from_fn(|_| runs.next().unwrap_or(&[0.0; RUN])));
            let encode =
                |runs, out: &mut _| (self.kernel)(self.level, &Tile { runs, importance }, self.limit, out);
            let mut padded;
            let is_encoded = if let Ok(runs) = values.as_chunks().0.try_into() {
                encode(runs, out)
            } else {
                padded = [[0.0; RUN]; LANES];
                padded.as_flattened_mut()[..values.len()].copy_from_slice(values);
                let mut blocks = [0; LANES * TensorType::Q8_0.block_bytes()];
                let is_encoded = encode(&padded, &mut blocks[..tile_bytes]);
                out.copy_from_slice(&blocks[..out.len()]);
                is_encoded
            };
            if !is_encoded {
                return Err(self.refusal(values, index * TILE));
            }
        }
        Ok(())
    }

    fn check(&self, len: usize, importance: Option<&[f32]>, out_len: usize) -> Result<()> {
        let (tensor_type, block_len) = (self.tensor_type, self.tensor_type.block_values());
        if !len.is_multiple_of(block_len) || len / block_len * tensor_type.block_bytes() != out_len {
            return Err(Error::invalid(format!("{len} values are not {out_len} bytes of {tensor_type}")));
        }
        let Some(importance) = importance else { return Ok(()) };
        let columns = importance.len();
        if !columns.is_multiple_of(block_len) || !len.is_multiple_of(columns) {
            let message = format!("{len} values of {tensor_type} are not rows with {columns} importances");
            return Err(Error::invalid(message));
        }
        let is_wrong = |weight: &f32| !(0.0..=f32::MAX).contains(weight);
        // A loop that cannot stop early is vectorized.
        if importance.iter().fold(false, |any, weight| any | is_wrong(weight)) {
            let column = importance.iter().position(is_wrong).unwrap_or_default();
            return Err(Error::invalid(format!("column {column} has the importance {}", importance[column])));
        }
        Ok(())
    }

    #[cold]
    fn refusal(&self, tile: &[f32], start: usize) -> Error {
        let Self { tensor_type, limit, .. } = *self;
        let index = tile.iter().position(|value| !(-limit..=limit).contains(value)).unwrap_or_default();
        let value = tile[index];
        let reason = if value.is_finite() { format!(": its scales reach {limit:e}") } else { String::new() };
        let message = format!("{tensor_type} cannot hold the value {value:e}{reason}");
        Error::new(ErrorKind::Unencodable(start + index), message)
    }
}

/// As `fearless_simd::dispatch`, for fewer instruction sets. Eight lanes gain little from the others, which
/// would double the time to compile.
macro_rules! dispatch {
    ($level:expr, $function:ident($($argument:expr),*)) => {
        match $level {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            level => match (level.as_avx2(), level.as_sse2()) {
                (Some(simd), _) => $function(simd, $($argument),*),
                #[cfg(target_feature = "sse2")]
                (None, simd) => simd.is_some_and(|simd| $function(simd, $($argument),*)),
                #[cfg(not(target_feature = "sse2"))]
                _ => fearless_simd::dispatch!(level, simd => $function(simd, $($argument),*)),
            },
            #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
            level => fearless_simd::dispatch!(level, simd => $function(simd, $($argument),*)),
        }
    };
}

macro_rules! kernels {
    ($($name:ident: $encode:path, $limit:expr;)*) => {
        impl Encoder {
            /// The types that can be encoded.
            pub const TYPES: &[TensorType] = &[$(TensorType::$name),*];
        }

        fn kernel(tensor_type: TensorType) -> Option<(Kernel, f32)> {
            match tensor_type {
                $(TensorType::$name => {
                    fn encode<S: Simd>(simd: S, tile: &Tile<'_>, limit: f32, out: &mut [u8]) -> bool {
                        simd.vectorize(#[inline(always)] || {
                            let is_within = tile.is_within(simd, limit);
                            if let (true, Some(blocks)) = (is_within, out.as_chunks_mut().0.first_chunk_mut()) {
                                $encode(simd, tile, blocks);
                            }
                            is_within
                        })
                    }
                    Some((|level, tile, limit, out| dispatch!(level, encode(tile, limit, out)), $limit))
                })*
                _ => None,
            }
        }
    };
}

// A limit is the largest half, times the largest factor and level that multiply it.
kernels! {
    Q8_0: small::q8_0, LARGEST_HALF * 127.0;
    Q4_0: small::q4_0, LARGEST_HALF * 8.0;
    Q4_1: small::q4_1, LARGEST_HALF;
    Q5_0: small::q5_0, LARGEST_HALF * 16.0;
    Q5_1: small::q5_1, LARGEST_HALF;
    Q2_K: k_quants::q2_k, LARGEST_HALF * 15.0;
    Q3_K: k_quants::q3_k, LARGEST_HALF * 32.0 * 4.0;
    Q4_K: k_quants::q4_k, LARGEST_HALF * 63.0;
    Q5_K: k_quants::q5_k, LARGEST_HALF * 63.0;
    Q6_K: k_quants::q6_k, LARGEST_HALF * 128.0 * 32.0;
    IQ4_NL: small::iq4_nl, LARGEST_HALF * 127.0;
    IQ4_XS: k_quants::iq4_xs, LARGEST_HALF * 32.0 * 127.0;
    MXFP4: small::mxfp4, f32::MAX / 2.0;
}
