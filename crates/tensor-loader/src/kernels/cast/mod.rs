//! Casts with the results of PyTorch's `Tensor.to`.
//!
//! A cast widens to a hub type and narrows from it, through a block that stays in the cache. That takes a
//! few dozen loops where every pair of types would take hundreds. The common casts have `f32` on one side
//! and so are one loop.

mod hub;
mod minifloat;

use self::hub::Hub;
pub(super) use self::minifloat::from_e4m3fn;
use self::minifloat::*;
use super::{Aligned, map, past_cache};
use crate::DType;

type Stage = fn(&[u8], &mut [u8]);

const BLOCK: usize = 512;

macro_rules! stage {
    ($convert:expr) => {
        |source, out| map(source, out, $convert)
    };
}

#[derive(Clone, Copy)]
pub(crate) struct Caster {
    from: DType,
    to: DType,
    hub: DType,
    widen: Option<Stage>,
    narrow: Option<Stage>,
}

impl Caster {
    /// `None` for opaque types, and from complex to real, which would drop half of each value.
    pub(crate) fn new(from: DType, to: DType) -> Option<Self> {
        if from.is_complex() && !to.is_complex() {
            return None;
        }
        let (hub, widen) = widening(from.component(), to)?;
        let narrow = match (hub, to.component()) {
            (_, target) if target == hub => None,
            (DType::Int32, target) => Some(narrowing::<i32>(target)?),
            (DType::Int64, target) => Some(narrowing::<i64>(target)?),
            (DType::UInt64, target) => Some(narrowing::<u64>(target)?),
            (DType::Float64, target) => Some(narrowing::<f64>(target)?),
            // PyTorch's NaN depends on whether it has a vector loop for the pair of types.
            (_, DType::BFloat16) if from != DType::Float32 => {
                Some(stage!(|value| to_bf16(value, 0x7fc0)) as Stage)
            }
            (_, target) => Some(narrowing::<f32>(target)?),
        };
        Some(Self { from, to, hub, widen, narrow })
    }

    pub(crate) fn run(&self, source: &[u8], out: &mut [u8]) {
        if self.from.is_complex() || !self.to.is_complex() {
            return self.run_on_components(source, out);
        }
        let width = self.to.component().size();
        let block = &mut Aligned([0; BLOCK * 8]).0;
        for (source, out) in source.chunks(BLOCK * self.from.size()).zip(out.chunks_mut(BLOCK * 2 * width)) {
            self.run_on_components(source, &mut block[..out.len() / 2]);
            out.fill(0);
            for (pair, real) in out.chunks_exact_mut(2 * width).zip(block.chunks_exact(width)) {
                pair[..width].copy_from_slice(real);
            }
        }
    }

    /// As [`run`](Self::run), into memory that is not in the processor's cache and will not be read soon.
    pub(crate) fn run_past_cache(&self, source: &[u8], out: &mut [u8]) {
        let (from, to) = (self.from.size().ilog2(), self.to.size().ilog2());
        let in_source = |bytes: usize| bytes >> to << from;
        past_cache::fill(out, |at, out| self.run(&source[in_source(at)..][..in_source(out.len())], out));
    }

    fn run_on_components(&self, source: &[u8], out: &mut [u8]) {
        let (from, to) = (self.from.component(), self.to.component());
        match (self.widen, self.narrow) {
            (Some(widen), Some(narrow)) if from != to => {
                let block = &mut Aligned([0; BLOCK * 8]).0;
                for (source, out) in source.chunks(BLOCK * from.size()).zip(out.chunks_mut(BLOCK * to.size()))
                {
                    let block = &mut block[..source.len() / from.size() * self.hub.size()];
                    widen(source, block);
                    narrow(block, out);
                }
            }
            (Some(only), None) | (None, Some(only)) => only(source, out),
            _ => out.copy_from_slice(source),
        }
    }
}

fn widening(from: DType, to: DType) -> Option<(DType, Option<Stage>)> {
    // PyTorch turns the NaN of these types, unlike any other, into the integer 0.
    macro_rules! with_one_nan {
        ($decode:expr) => {
            match to.is_integer() {
                true => stage!(|code| Some($decode(code)).filter(|value| !value.is_nan()).unwrap_or(0.0)),
                false => stage!($decode),
            }
        };
    }
    let (hub, stage): (DType, Stage) = match from {
        DType::Int32 | DType::Int64 | DType::UInt64 | DType::Float32 | DType::Float64 => {
            return Some((from, None));
        }
        DType::Bool => (DType::Int32, stage!(|byte: u8| i32::from(byte != 0))),
        DType::UInt8 => (DType::Int32, stage!(<i32 as From<u8>>::from)),
        DType::Int8 => (DType::Int32, stage!(<i32 as From<i8>>::from)),
        DType::UInt16 => (DType::Int32, stage!(<i32 as From<u16>>::from)),
        DType::Int16 => (DType::Int32, stage!(<i32 as From<i16>>::from)),
        DType::UInt32 => (DType::Int64, stage!(<i64 as From<u32>>::from)),
        DType::Float16 => (DType::Float32, stage!(from_f16)),
        DType::BFloat16 => (DType::Float32, stage!(from_bf16)),
        DType::Float8E4M3Fn => (DType::Float32, stage!(from_e4m3fn)),
        DType::Float8E5M2 => (DType::Float32, stage!(from_e5m2)),
        DType::Float8E4M3Fnuz => (DType::Float32, with_one_nan!(from_fnuz::<3, 8>)),
        DType::Float8E5M2Fnuz => (DType::Float32, with_one_nan!(from_fnuz::<2, 16>)),
        DType::Float8E8M0Fnu => (DType::Float32, with_one_nan!(from_e8m0fnu)),
        DType::Float8E5M3Fnu => (DType::Float32, with_one_nan!(from_e5m3fnu)),
        _ => return None,
    };
    Some((hub, Some(stage)))
}

fn narrowing<H: Hub>(to: DType) -> Option<Stage> {
    Some(match to {
        DType::Bool => stage!(|value: H| u8::from(value.is_nonzero())),
        DType::UInt8 => stage!(|value: H| value.to_i64() as u8),
        DType::Int8 => stage!(|value: H| value.to_i32() as u8),
        DType::Int16 | DType::UInt16 => stage!(|value: H| value.to_i32() as u16),
        DType::Int32 => stage!(H::to_i32),
        DType::UInt32 => stage!(|value: H| value.to_i64() as u32),
        DType::Int64 => stage!(H::to_i64),
        DType::UInt64 => stage!(H::to_u64),
        DType::Float32 => stage!(H::to_f32),
        DType::Float64 => stage!(H::to_f64),
        DType::Float16 => stage!(|value: H| to_f16(value.before_narrowing())),
        DType::BFloat16 => stage!(|value: H| to_bf16(value.before_narrowing(), 0xffff)),
        DType::Float8E4M3Fn => stage!(|value: H| to_e4m3fn(value.before_narrowing())),
        DType::Float8E5M2 => stage!(|value: H| to_e5m2(value.before_narrowing())),
        DType::Float8E4M3Fnuz => stage!(|value: H| to_fnuz::<3, 8>(value.before_narrowing())),
        DType::Float8E5M2Fnuz => stage!(|value: H| to_fnuz::<2, 16>(value.before_narrowing())),
        DType::Float8E8M0Fnu => stage!(|value: H| to_e8m0fnu(value.before_narrowing())),
        DType::Float8E5M3Fnu => stage!(|value: H| to_e5m3fnu(value.before_narrowing())),
        _ => return None,
    })
}
