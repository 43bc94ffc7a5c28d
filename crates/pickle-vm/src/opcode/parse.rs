//! The shapes that an argument can have. The evaluator inlines these into its loop.

use nom::bytes::complete::take_till;
use nom::{IResult, Parser};

use crate::ErrorKind;

/// An argument can only fail by being cut off, so the error carries nothing.
pub(crate) type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

impl From<nom::Err<()>> for ErrorKind {
    #[cold]
    fn from(_: nom::Err<()>) -> Self {
        Self::Truncated
    }
}

/// nom's `take` and its number parsers make a call that is not inlined, which would be a fifth of the
/// evaluation. These are the same parsers, with the slice cut directly.
#[inline(always)]
fn take(input: &[u8], count: usize) -> Parsed<'_, &[u8]> {
    input.split_at_checked(count).map(|(taken, rest)| (rest, taken)).ok_or(nom::Err::Error(()))
}

macro_rules! numbers {
    ($($name:ident: $number:ident::$from_bytes:ident;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(input: &[u8]) -> Parsed<'_, $number> {
            let (bytes, rest) = input.split_first_chunk().ok_or(nom::Err::Error(()))?;
            Ok((rest, $number::$from_bytes(*bytes)))
        }
    )*};
}

numbers! {
    byte: u8::from_le_bytes;
    uint2: u16::from_le_bytes;
    uint4: u32::from_le_bytes;
    uint8: u64::from_le_bytes;
    int4: i32::from_le_bytes;
    float8: f64::from_be_bytes;
}

#[inline(always)]
fn counted((input, count): (&[u8], impl Into<u64>)) -> Parsed<'_, &[u8]> {
    take(input, usize::try_from(count.into()).unwrap_or(usize::MAX))
}

#[inline(always)]
pub(crate) fn counted1(input: &[u8]) -> Parsed<'_, &[u8]> {
    counted(byte(input)?)
}

#[inline(always)]
pub(crate) fn counted4(input: &[u8]) -> Parsed<'_, &[u8]> {
    counted(uint4(input)?)
}

pub(crate) fn counted8(input: &[u8]) -> Parsed<'_, &[u8]> {
    counted(uint8(input)?)
}

pub(crate) fn line(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (rest, text) = take_till(|byte| byte == b'\n').parse(input)?;
    Ok((byte(rest)?.0, text))
}

pub(crate) fn two_lines(input: &[u8]) -> Parsed<'_, (&[u8], &[u8])> {
    (line, line).parse(input)
}
