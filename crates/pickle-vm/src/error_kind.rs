use std::fmt;

/// The cause of an [`Error`](crate::Error).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input ends before `STOP`, or a length reaches past its end.
    Truncated,
    /// This byte stands where an opcode belongs.
    UnknownOpcode(u8),
    /// `PROTO` names a protocol above 5.
    UnknownProtocol(u8),
    /// An opcode needs more values than the stack holds.
    StackUnderflow,
    /// An opcode needs a `MARK`, and there is none.
    MissingMark,
    /// This memo slot was read before it was set.
    EmptyMemoSlot(u64),
    /// An argument, or a value on the stack, is not what the opcode needs.
    Invalid(&'static str),
    /// The pickle has more opcodes than [`Options::max_opcodes`](crate::Options::max_opcodes) allows.
    TooManyOpcodes(usize),
    /// The function given to [`Options::inline_data`](crate::Options::inline_data) refused.
    InlineData(String),
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated => f.write_str("truncated: the input ends before STOP"),
            Self::UnknownOpcode(byte) => write!(f, "{byte:#04x} is not an opcode"),
            Self::UnknownProtocol(protocol) => write!(f, "protocol {protocol} is newer than 5"),
            Self::StackUnderflow => f.write_str("stack underflow"),
            Self::MissingMark => f.write_str("there is no MARK on the stack"),
            Self::EmptyMemoSlot(slot) => write!(f, "memo slot {slot} was never set"),
            Self::Invalid(reason) => f.write_str(reason),
            Self::TooManyOpcodes(limit) => write!(f, "more opcodes than the limit of {limit}"),
            Self::InlineData(reason) => f.write_str(reason),
        }
    }
}
