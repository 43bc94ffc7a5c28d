//! Finds the finite values that a cast cannot hold. PyTorch makes them infinite, or NaN, without a word.
//!
//! To stay cheap, the output is only searched for the bit pattern that such values get. The few tensors that hold
//! it are then read again, to tell an overflow from a value that was infinite in the source.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::blocks::blocks;
use crate::view::View;
use crate::{DType, Notice, Result, Tensor};

/// For each type that a tensor was narrowed to, the bit pattern of an overflow.
pub(super) struct Overflows(HashMap<DType, Code>);

/// What a type makes of a number that is too large for it, of either sign.
#[derive(Clone, Copy)]
pub(super) struct Code {
    width: usize,
    bits: u32,
    /// The bits that do not depend on the sign.
    mask: u32,
}

/// `tensor` before its cast, if that was to a type that may be too narrow.
fn original(tensor: &Tensor) -> Option<&View> {
    let view = &tensor.entry().array.unrounded()?.view;
    (view.dtype() != tensor.dtype() && view.dtype().size() >= tensor.dtype().size()).then_some(view)
}

impl Overflows {
    pub(super) fn among(tensors: &[&Tensor]) -> Result<Self> {
        let mut codes = HashMap::default();
        for tensor in tensors.iter().filter(|tensor| original(tensor).is_some()) {
            if let Entry::Vacant(entry) = codes.entry(tensor.dtype()) {
                entry.insert(Code::of(tensor.dtype())?);
            }
        }
        Ok(Self(codes))
    }

    /// What to look for in the bytes of `tensor`, if anything.
    pub(super) fn code_for(&self, tensor: &Tensor) -> Option<Code> {
        original(tensor).and(self.0.get(&tensor.dtype()).copied())
    }

    /// `suspects` are the tensors whose output held the bit pattern of an overflow.
    pub(super) fn notices(&self, suspects: &[&Tensor]) -> Result<Vec<Notice>> {
        let mut notices = Vec::new();
        for &dtype in DType::ALL.iter().filter(|dtype| self.0.contains_key(dtype)) {
            let (top, mut total, mut names) = (through(dtype, &[f64::MAX])?[0], 0, Vec::new());
            for suspect in suspects.iter().filter(|suspect| suspect.dtype() == dtype) {
                let Some(original) = original(suspect) else { continue };
                let count =
                    count_overflows(&suspect.with_view(suspect.name(), original.clone()), dtype, top)?;
                total += count;
                names.extend((count > 0).then(|| suspect.name()));
            }
            let result = if top.is_infinite() { "infinite".into() } else { top.to_string() };
            let values = if total == 1 { "value" } else { "values" };
            let what = format!("{total} finite {values} too large for {dtype} became {result}");
            notices.extend(Notice::about(&what, names));
        }
        Ok(notices)
    }
}

impl Code {
    fn of(dtype: DType) -> Result<Self> {
        let code = |value: f64| -> Result<u32> {
            let cast = Tensor::from_slice("", &[value], &[])?.cast(dtype)?;
            Ok(cast.bytes()?.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte)))
        };
        let (positive, negative) = (code(f64::MAX)?, code(f64::MIN)?);
        let mask = !(positive ^ negative);
        Ok(Self { width: dtype.size(), bits: positive & mask, mask })
    }

    pub(super) fn is_in(self, bytes: &[u8]) -> bool {
        // Without an early exit, so that the compiler can use vectors.
        macro_rules! search {
            ($word:ty) => {{
                let (bits, mask) = (self.bits as $word, self.mask as $word);
                let codes = bytes.as_chunks().0.iter().map(|&code| <$word>::from_le_bytes(code));
                codes.fold(0, |found: $word, code| found | <$word>::from(code & mask == bits)) != 0
            }};
        }
        match self.width {
            1 => search!(u8),
            2 => search!(u16),
            _ => search!(u32),
        }
    }
}

/// `values` as they come back from `dtype`.
fn through(dtype: DType, values: &[f64]) -> Result<Vec<f64>> {
    Tensor::from_slice("", values, &[values.len()])?.cast(dtype)?.cast(DType::Float64)?.to_vec()
}

/// `top` is what too large a number becomes: infinite, NaN, or in a type that saturates its largest value.
fn count_overflows(original: &Tensor, dtype: DType, top: f64) -> Result<usize> {
    let (wide, mut count) = (original.cast(DType::Float64)?, 0);
    for block in blocks(&wide) {
        let values: Vec<f64> = block?.to_vec()?;
        let overflows =
            |&(before, after): &(&f64, f64)| before.is_finite() && (!after.is_finite() || before.abs() > top);
        count += values.iter().zip(through(dtype, &values)?).filter(overflows).count();
    }
    Ok(count)
}
