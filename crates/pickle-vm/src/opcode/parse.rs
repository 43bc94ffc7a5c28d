//! The shapes that an argument can have. The evaluator inlines these into its loop.

use nom::bytes::complete::{take, take_till};
use nom::number::complete::{be_f64, le_i32, le_u8, le_u16, le_u32, le_u64};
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

macro_rules! numbers {
    ($($name:ident: $number:ty = $parser:ident;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(input: &[u8]) -> Parsed<'_, $number> {
            $parser(input)
        }
    )*};
}

numbers! {
    byte: u8 = le_u8;
    uint2: u16 = le_u16;
    uint4: u32 = le_u32;
    uint8: u64 = le_u64;
    int4: i32 = le_i32;
    float8: f64 = be_f64;
}

#[inline(always)]
fn counted((input, count): (&[u8], impl Into<u64>)) -> Parsed<'_, &[u8]> {
    take(usize::try_from(count.into()).unwrap_or(usize::MAX)).parse(input)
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
