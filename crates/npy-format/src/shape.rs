//! Shapes: their literal form and their checked size.

use crate::error::quoted;
use crate::literal::Literal;
use crate::{Error, ErrorKind, Result};

/// NumPy's own limit.
const MAX_RANK: usize = 64;

/// The bytes of an array. Its dimensions other than 0 must not overflow either, so that strides do not.
pub(crate) fn byte_len(shape: &[usize], item_size: usize) -> Result<u64> {
    if shape.len() > MAX_RANK {
        let message = format!("a shape of {} dimensions exceeds NumPy's limit of {MAX_RANK}", shape.len());
        return Err(Error::new(ErrorKind::Overflow, message));
    }
    let extent =
        shape.iter().try_fold(item_size.max(1) as u64, |extent, &len| extent.checked_mul(len.max(1) as u64));
    match extent.filter(|&extent| i64::try_from(extent).is_ok()) {
        Some(_) if item_size == 0 || shape.contains(&0) => Ok(0),
        Some(extent) => Ok(extent),
        None => {
            let message = format!("the size of shape {shape:?} with {item_size}-byte elements overflows");
            Err(Error::new(ErrorKind::Overflow, message))
        }
    }
}

/// A size for memory. One that the platform cannot count becomes `usize::MAX`, which no allocation and no slice takes.
pub(crate) fn capped(size: u64) -> usize {
    size.try_into().unwrap_or(usize::MAX)
}

pub(crate) fn from_literal(shape: &Literal) -> Result<Vec<usize>> {
    match shape {
        Literal::Tuple(dimensions) => dimensions.iter().map(dimension).collect(),
        _ => Err(Error::invalid_header("a shape is not a tuple")),
    }
}

pub(crate) fn dimension(literal: &Literal) -> Result<usize> {
    let too_large = || {
        let message = format!(
            "the dimension {} is too large for a {}-bit machine",
            quoted(&literal.to_string()),
            usize::BITS
        );
        Error::new(ErrorKind::Overflow, message)
    };
    match literal {
        Literal::Int(len @ ..0) => {
            Err(Error::invalid_header(format_args!("the dimension {len} is negative")))
        }
        Literal::Int(len) => usize::try_from(*len).map_err(|_| too_large()),
        Literal::Verbatim(text) if text.bytes().all(|byte| byte.is_ascii_digit()) => Err(too_large()),
        _ => Err(Error::invalid_header("a dimension of a shape is not an integer")),
    }
}

/// `shape` must have passed [`byte_len`].
pub(crate) fn to_literal(shape: &[usize]) -> Literal {
    Literal::Tuple(shape.iter().map(|&len| Literal::Int(len as i64)).collect())
}
