//! Every opcode of protocols 0 to 5, with the shape of its argument.

use std::fmt;

use nom::Parser;

use super::{Argument, parse};
use crate::ErrorKind;

/// An opcode. The constants have the names that Python's `pickletools` uses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Opcode(pub(crate) u8);

macro_rules! argument {
    (none, $input:expr) => {
        Ok(($input, Argument::None))
    };
    (float8, $input:expr) => {
        argument!(float8, $input, Argument::Float)
    };
    (line, $input:expr) => {
        argument!(line, $input, Argument::Line)
    };
    (two_lines, $input:expr) => {
        argument!(two_lines, $input, |(module, name)| Argument::Lines(module, name))
    };
    (counted1, $input:expr) => {
        argument!(counted1, $input, Argument::Bytes)
    };
    (counted4, $input:expr) => {
        argument!(counted4, $input, Argument::Bytes)
    };
    (counted8, $input:expr) => {
        argument!(counted8, $input, Argument::Bytes)
    };
    ($integer:ident, $input:expr) => {
        argument!($integer, $input, |value| Argument::Int(i128::from(value)))
    };
    ($parser:ident, $input:expr, $wrap:expr) => {
        Ok(nom::combinator::map(parse::$parser, $wrap).parse($input)?)
    };
}

macro_rules! opcodes {
    ($($name:ident = $byte:literal, $shape:ident;)*) => {
        impl Opcode {
            $(
                #[doc = concat!("The byte `", stringify!($byte), "`.")]
                pub const $name: Self = Self($byte);
            )*

            fn known_name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }

            pub(crate) fn argument(self, input: &[u8]) -> Result<(&[u8], Argument<'_>), ErrorKind> {
                match self {
                    $(Self::$name => argument!($shape, input),)*
                    Self(byte) => Err(ErrorKind::UnknownOpcode(byte)),
                }
            }
        }
    };
}

opcodes! {
    // Protocol 0
    INT = b'I', line;
    LONG = b'L', line;
    STRING = b'S', line;
    NONE = b'N', none;
    UNICODE = b'V', line;
    FLOAT = b'F', line;
    APPEND = b'a', none;
    LIST = b'l', none;
    TUPLE = b't', none;
    DICT = b'd', none;
    SETITEM = b's', none;
    POP = b'0', none;
    DUP = b'2', none;
    MARK = b'(', none;
    GET = b'g', line;
    PUT = b'p', line;
    GLOBAL = b'c', two_lines;
    REDUCE = b'R', none;
    BUILD = b'b', none;
    INST = b'i', two_lines;
    STOP = b'.', none;
    PERSID = b'P', line;
    // Protocol 1
    BININT = b'J', int4;
    BININT1 = b'K', byte;
    BININT2 = b'M', uint2;
    BINSTRING = b'T', counted4;
    SHORT_BINSTRING = b'U', counted1;
    BINUNICODE = b'X', counted4;
    BINFLOAT = b'G', float8;
    EMPTY_LIST = b']', none;
    APPENDS = b'e', none;
    EMPTY_TUPLE = b')', none;
    EMPTY_DICT = b'}', none;
    SETITEMS = b'u', none;
    POP_MARK = b'1', none;
    BINGET = b'h', byte;
    LONG_BINGET = b'j', uint4;
    BINPUT = b'q', byte;
    LONG_BINPUT = b'r', uint4;
    OBJ = b'o', none;
    BINPERSID = b'Q', none;
    // Protocol 2
    LONG1 = 0x8a, counted1;
    LONG4 = 0x8b, counted4;
    NEWTRUE = 0x88, none;
    NEWFALSE = 0x89, none;
    TUPLE1 = 0x85, none;
    TUPLE2 = 0x86, none;
    TUPLE3 = 0x87, none;
    EXT1 = 0x82, byte;
    EXT2 = 0x83, uint2;
    EXT4 = 0x84, int4;
    NEWOBJ = 0x81, none;
    PROTO = 0x80, byte;
    // Protocol 3
    BINBYTES = b'B', counted4;
    SHORT_BINBYTES = b'C', counted1;
    // Protocol 4
    BINBYTES8 = 0x8e, counted8;
    SHORT_BINUNICODE = 0x8c, counted1;
    BINUNICODE8 = 0x8d, counted8;
    EMPTY_SET = 0x8f, none;
    ADDITEMS = 0x90, none;
    FROZENSET = 0x91, none;
    MEMOIZE = 0x94, none;
    STACK_GLOBAL = 0x93, none;
    NEWOBJ_EX = 0x92, none;
    FRAME = 0x95, uint8;
    // Protocol 5
    BYTEARRAY8 = 0x96, counted8;
    NEXT_BUFFER = 0x97, none;
    READONLY_BUFFER = 0x98, none;
}

impl Opcode {
    /// The opcode that `byte` stands for, if any.
    pub fn from_byte(byte: u8) -> Option<Self> {
        Self(byte).known_name().map(|_| Self(byte))
    }

    /// The byte in the stream.
    pub fn byte(self) -> u8 {
        self.0
    }

    /// The name, such as `"BINPUT"`.
    pub fn name(self) -> &'static str {
        self.known_name().unwrap_or_default()
    }
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
