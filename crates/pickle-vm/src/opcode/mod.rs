//! The syntax of a pickle: opcodes and their arguments, with no meaning attached.

pub(crate) mod parse;
mod table;
pub(crate) mod text;

pub use table::Opcode;

/// What follows an opcode in the stream, as it stands there.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// The opcode takes none.
    None,
    /// A binary integer: a value, a memo slot, a protocol, an extension code or a frame length.
    Int(i128),
    /// A binary float.
    Float(f64),
    /// Counted bytes: a string, a byte string, or a long integer in two's complement.
    Bytes(&'a [u8]),
    /// A line of a text opcode, without its newline and with its escapes.
    Line(&'a [u8]),
    /// The module and the name of a global.
    Lines(&'a [u8], &'a [u8]),
}
