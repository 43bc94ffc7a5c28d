//! NumPy's type strings, such as `<f4`.

use std::fmt;
use std::str::FromStr;

use crate::error::quoted;
use crate::{Error, ErrorKind, Result};

/// The family of a scalar type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// `b1`: one byte, 0 or 1.
    Bool,
    /// `i1` to `i8`.
    Int,
    /// `u1` to `u8`.
    UInt,
    /// `f2`, `f4`, `f8`. Larger sizes are a platform's long double, and `f1` is ml_dtypes' `float8_e5m2`.
    Float,
    /// `c8`, `c16` and the long double sizes: a real, then an imaginary float.
    Complex,
    /// `M8`: 64-bit ticks since 1970, with `i64::MIN` for "not a time".
    Datetime,
    /// `m8`: a duration in 64-bit ticks.
    Timedelta,
    /// `U`: a fixed number of UTF-32 units, padded with NUL.
    Unicode,
    /// `S`: a fixed number of bytes, padded with NUL.
    Bytes,
    /// `V`: opaque bytes. ml_dtypes saves `bfloat16` as `<V2`, which keeps its `<` when printed.
    Void,
    /// `O`: a Python object.
    Object,
}

/// A scalar type: kind, size, byte order and, for times, a unit.
///
/// It parses NumPy's spellings (`<f4`, `f4`, `f`, `float32`) and prints the one that NumPy writes.
/// A type without a byte order has the host's. C's `long` and pointers count as 64 bits wide.
///
/// ```
/// use npy_format::{Kind, TypeStr};
///
/// let text: TypeStr = ">U5".parse()?;
/// assert_eq!((text.kind(), text.size(), text.is_big_endian()), (Kind::Unicode, 20, true));
/// assert_eq!("uint8".parse::<TypeStr>()?.to_string(), "|u1");
/// # Ok::<(), npy_format::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TypeStr {
    /// `<`, `>`, or `|` where order has no meaning.
    order: char,
    kind: Kind,
    size: usize,
    unit: Option<Box<str>>,
}

const HOST_ORDER: char = if cfg!(target_endian = "big") { '>' } else { '<' };
const TIME_UNITS: [&str; 13] = ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"];
const LETTERS: [(char, Kind); 11] = [
    ('b', Kind::Bool),
    ('i', Kind::Int),
    ('u', Kind::UInt),
    ('f', Kind::Float),
    ('c', Kind::Complex),
    ('M', Kind::Datetime),
    ('m', Kind::Timedelta),
    ('U', Kind::Unicode),
    ('S', Kind::Bytes),
    ('V', Kind::Void),
    ('O', Kind::Object),
];

impl TypeStr {
    /// The family of the type.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The size in bytes, so 20 for `U5`. An object counts as 8.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether the most significant byte comes first. False where order has no meaning.
    pub fn is_big_endian(&self) -> bool {
        self.order == '>'
    }

    /// The tick of a datetime or timedelta, with any multiplier: `"ns"`, `"25ms"`.
    pub fn unit(&self) -> Option<&str> {
        self.unit.as_deref()
    }

    /// A type of a valid size, in the host's byte order if it has any.
    pub(crate) fn native(kind: Kind, size: usize) -> Self {
        let is_ordered = match kind {
            Kind::Bool | Kind::Bytes | Kind::Void | Kind::Object => false,
            Kind::Int | Kind::UInt => size > 1,
            _ => true,
        };
        Self { order: if is_ordered { HOST_ORDER } else { '|' }, kind, size, unit: None }
    }

    pub(crate) fn needs_swap(&self) -> bool {
        self.order != '|' && self.order != HOST_ORDER
    }

    fn parse(text: &str) -> Option<Self> {
        let code = text.strip_prefix(['<', '>', '=', '|']).unwrap_or(text);
        let (code, unit) = match code.split_once('[') {
            Some((code, rest)) => (code, Some(rest.strip_suffix(']')?)),
            None => (code, None),
        };
        let (kind, size) = kind_and_size(expand_alias(code))?;
        let mut parsed = Self::native(kind, size);
        let takes_order = parsed.order != '|' || kind == Kind::Void;
        if let (Some(order @ ('<' | '>')), true) = (text.chars().next(), takes_order) {
            parsed.order = order;
        }
        match (kind, unit) {
            (_, None) | (Kind::Datetime | Kind::Timedelta, Some("generic")) => {}
            (Kind::Datetime | Kind::Timedelta, Some(unit)) => {
                parsed.unit = Some(canonical_unit(unit)?.into())
            }
            _ => return None,
        }
        Some(parsed)
    }
}

fn expand_alias(code: &str) -> &str {
    match code {
        "?" | "bool" | "bool_" => "b1",
        "b" | "int8" | "byte" => "i1",
        "h" | "int16" | "short" => "i2",
        "i" | "int32" | "intc" => "i4",
        "q" | "l" | "n" | "p" | "int64" | "int" | "int_" | "intp" | "long" | "longlong" => "i8",
        "B" | "uint8" | "ubyte" => "u1",
        "H" | "uint16" | "ushort" => "u2",
        "I" | "uint32" | "uintc" => "u4",
        "Q" | "L" | "N" | "P" | "uint64" | "uint" | "uintp" | "ulong" | "ulonglong" => "u8",
        "e" | "float16" | "half" => "f2",
        "f" | "float32" | "single" => "f4",
        "d" | "float64" | "float" | "double" => "f8",
        "g" | "float128" | "longdouble" => "f16",
        "F" | "complex64" | "csingle" => "c8",
        "D" | "complex128" | "complex" | "cdouble" => "c16",
        "G" | "complex256" | "clongdouble" => "c32",
        "M" | "datetime64" => "M8",
        "m" | "timedelta64" => "m8",
        "U" | "str" | "str_" => "U0",
        "S" | "bytes" | "bytes_" => "S0",
        "c" => "S1",
        "V" | "void" => "V0",
        "O" | "O4" | "object" | "object_" => "O8",
        _ => code,
    }
}

fn kind_and_size(code: &str) -> Option<(Kind, usize)> {
    let mut chars = code.chars();
    // `a` is the old letter for `S`.
    let letter = chars.next().map(|letter| if letter == 'a' { 'S' } else { letter })?;
    let (_, kind) = LETTERS.into_iter().find(|&(known, _)| known == letter)?;
    let size = match (kind, chars.as_str().parse::<usize>().ok()?) {
        (Kind::Unicode, units) => units.checked_mul(4)?,
        (Kind::Bool, size @ 1)
        | (Kind::Int | Kind::UInt, size @ (1 | 2 | 4 | 8))
        | (Kind::Float, size @ (1 | 2 | 4 | 8 | 12 | 16))
        | (Kind::Complex, size @ (8 | 16 | 24 | 32))
        | (Kind::Datetime | Kind::Timedelta | Kind::Object, size @ 8)
        | (Kind::Bytes | Kind::Void, size) => size,
        _ => return None,
    };
    Some((kind, size))
}

fn canonical_unit(unit: &str) -> Option<String> {
    let (digits, base) = unit.split_at(unit.find(|c: char| !c.is_ascii_digit())?);
    let multiplier = if digits.is_empty() { 1 } else { digits.parse::<i32>().ok()? };
    let base = if base == "μs" { "us" } else { base };
    TIME_UNITS
        .contains(&base)
        .then(|| if multiplier == 1 { base.to_owned() } else { format!("{multiplier}{base}") })
}

impl FromStr for TypeStr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
            .ok_or_else(|| Error::new(ErrorKind::UnknownType, format!("unknown dtype {}", quoted(text))))
    }
}

impl fmt::Display for TypeStr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (letter, _) = LETTERS.into_iter().find(|&(_, kind)| kind == self.kind).ok_or(fmt::Error)?;
        write!(f, "{}{letter}", self.order)?;
        match (self.kind, self.unit()) {
            (Kind::Object, _) => Ok(()),
            (Kind::Unicode, _) => write!(f, "{}", self.size / 4),
            (_, Some(unit)) => write!(f, "{}[{unit}]", self.size),
            (_, None) => write!(f, "{}", self.size),
        }
    }
}
