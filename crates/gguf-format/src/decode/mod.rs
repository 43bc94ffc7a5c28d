//! From blocks to `f32`.
//!
//! Every type comes down to small signed integers, times a scale and plus an offset that change every 16
//! values at most. So a type only says how to unpack one [`run::Run`] of 32 values from a block, and one
//! loop does the rest. Both are compiled for several instruction sets, and one is picked at run time.

mod grids;
mod k_quants;
mod levels;
mod linear;
mod run;
mod tables;
#[cfg(test)]
mod tests;

use fearless_simd::{Level, dispatch};
use half::{bf16, f16};

use crate::{ByteOrder, Error, ErrorKind, Result, TensorType};

/// Takes little-endian blocks, and writes `f32` at any alignment.
type Kernel = fn(Level, &[u8], &mut [u8]);

/// The position of a number in a block, and its width.
type Number = (usize, usize);

/// Turns the data of one type into `f32`, with the same results as ggml.
///
/// Blocks are independent, so any whole number of them can be decoded, on any thread.
#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    tensor_type: TensorType,
    level: Level,
    /// The numbers in a block whose bytes must be swapped first.
    swapped: &'static [Number],
}

impl Decoder {
    /// A decoder for data of this type, from a file of this byte order.
    ///
    /// # Errors
    ///
    /// For big-endian `IQ1_S`, `IQ1_M`, `IQ2_XXS`, `IQ2_XS`, `IQ3_XXS` and `IQ4_XS`. These
    /// pack bits into words, and nothing says which of the words are swapped.
    pub fn new(tensor_type: TensorType, byte_order: ByteOrder) -> Result<Self> {
        let swapped = match byte_order {
            ByteOrder::Little => &[][..],
            ByteOrder::Big => wide_numbers(tensor_type).ok_or_else(|| {
                Error::new(ErrorKind::Unsupported, format!("big-endian {tensor_type} has no agreed layout"))
            })?,
        };
        Ok(Self { tensor_type, level: Level::new(), swapped })
    }

    /// Fills `out` with the values of `blocks`.
    ///
    /// # Errors
    ///
    /// Unless `blocks` are whole, and `out` has room for exactly their values.
    pub fn decode(&self, blocks: &[u8], out: &mut [f32]) -> Result<()> {
        self.decode_to_bytes(blocks, bytemuck::cast_slice_mut(out))
    }

    /// As [`decode`](Self::decode), into memory of any alignment, in this machine's byte order.
    ///
    /// # Errors
    ///
    /// As for [`decode`](Self::decode).
    pub fn decode_to_bytes(&self, blocks: &[u8], out: &mut [u8]) -> Result<()> {
        let Self { tensor_type, level, swapped: numbers } = *self;
        let (block_len, out_len) = (tensor_type.block_bytes(), 4 * tensor_type.block_values());
        let count = blocks.len() / block_len;
        if blocks.len() != count * block_len || count.checked_mul(out_len) != Some(out.len()) {
            let (bytes, values) = (blocks.len(), out.len() / 4);
            return Err(Error::invalid(format!("{bytes} bytes of {tensor_type} are not {values} values")));
        }
        let kernel = kernel(tensor_type);
        if numbers.is_empty() {
            kernel(level, blocks, out);
            return Ok(());
        }
        let mut buffer = [0; 2048];
        let batch = buffer.len() / block_len;
        for (blocks, out) in blocks.chunks(batch * block_len).zip(out.chunks_mut(batch * out_len)) {
            let swapped = &mut buffer[..blocks.len()];
            swapped.copy_from_slice(blocks);
            for block in swapped.chunks_exact_mut(block_len) {
                numbers.iter().for_each(|&(position, width)| block[position..][..width].reverse());
            }
            kernel(level, swapped, out);
        }
        Ok(())
    }
}

/// What byte order changes in a block: its scales, and the word with the fifth bits of its codes.
fn wide_numbers(tensor_type: TensorType) -> Option<&'static [Number]> {
    use TensorType::*;
    Some(match tensor_type {
        I8 | F8_E4M3 | MXFP4 | NVFP4 => &[],
        F16 | BF16 | I16 | Q1_0 | Q2_0 | Q4_0 | Q8_0 | Q8_1 | IQ2_S | IQ3_S | IQ4_NL => &[(0, 2)],
        F32 | I32 | Q8_K => &[(0, 4)],
        F64 | I64 => &[(0, 8)],
        Q4_1 | Q4_K | Q5_K => &[(0, 2), (2, 2)],
        Q5_0 => &[(0, 2), (2, 4)],
        Q5_1 => &[(0, 2), (2, 2), (4, 4)],
        Q2_K => &[(80, 2), (82, 2)],
        Q3_K => &[(108, 2)],
        Q6_K => &[(208, 2)],
        TQ1_0 => &[(52, 2)],
        TQ2_0 => &[(64, 2)],
        IQ1_S | IQ1_M | IQ2_XXS | IQ2_XS | IQ3_XXS | IQ4_XS => return None,
    })
}

macro_rules! kernels {
    (plain { $($plain:ident: $number:ty, $widen:expr;)* } blocks { $($name:ident: $unpack:path,)* }) => {
        fn kernel(tensor_type: TensorType) -> Kernel {
            match tensor_type {
                $(TensorType::$plain => |_, numbers, out| {
                    for (number, out) in numbers.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
                        *out = f32::to_ne_bytes($widen(<$number>::from_le_bytes(*number)));
                    }
                },)*
                $(TensorType::$name => |level, blocks, out| {
                    const BYTES: usize = TensorType::$name.block_bytes();
                    const RUNS: usize = TensorType::$name.block_values() / run::LEN;
                    let blocks = blocks.as_chunks::<BYTES>().0;
                    let out = out.as_chunks_mut().0.as_chunks_mut::<RUNS>().0;
                    dispatch!(level, simd => for (&block, out) in blocks.iter().zip(out) {
                        // The block is a copy, or the compiler would read its scales again after each store.
                        for (run, out) in out.iter_mut().enumerate() {
                            $unpack(simd, &block, run).store(out);
                        }
                    })
                },)*
            }
        }
    };
}

kernels! {
    plain {
        F32: f32, f32::from;
        F16: f16, f16::to_f32;
        BF16: bf16, bf16::to_f32;
        F64: f64, |number| number as f32;
        F8_E4M3: u8, levels::e4m3;
        I8: i8, f32::from;
        I16: i16, f32::from;
        I32: i32, |number| number as f32;
        I64: i64, |number| number as f32;
    }
    blocks {
        Q1_0: linear::q1_0,
        Q2_0: linear::q2_0,
        Q4_0: linear::q4_0,
        Q4_1: linear::q4_1,
        Q5_0: linear::q5_0,
        Q5_1: linear::q5_1,
        Q8_0: linear::q8_0,
        Q8_1: linear::q8_1,
        TQ1_0: linear::tq1_0,
        TQ2_0: linear::tq2_0,
        Q2_K: k_quants::q2_k,
        Q3_K: k_quants::q3_k,
        Q4_K: k_quants::q4_k,
        Q5_K: k_quants::q5_k,
        Q6_K: k_quants::q6_k,
        Q8_K: k_quants::q8_k,
        IQ1_S: grids::iq1_s,
        IQ1_M: grids::iq1_m,
        IQ2_XXS: grids::iq2_xxs,
        IQ2_XS: grids::iq2_xs,
        IQ2_S: grids::iq2_s,
        IQ3_XXS: grids::iq3_xxs,
        IQ3_S: grids::iq3_s,
        IQ4_NL: levels::iq4_nl,
        IQ4_XS: levels::iq4_xs,
        MXFP4: levels::mxfp4,
        NVFP4: levels::nvfp4,
    }
}
