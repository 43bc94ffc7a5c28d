use std::fmt;

use crate::{ErrorKind, Opcode};

/// Why a pickle could not be read, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    offset: usize,
    opcode: Option<Opcode>,
}

impl Error {
    #[cold]
    pub(crate) fn at(input: &[u8], offset: usize, kind: ErrorKind) -> Self {
        let opcode = input.get(offset).copied().and_then(Opcode::from_byte);
        Self(Box::new(Details { kind, offset, opcode }))
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The position of the opcode that failed, from the start of the input.
    pub fn offset(&self) -> usize {
        self.0.offset
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pickle byte {}", self.0.offset)?;
        if let Some(opcode) = self.0.opcode {
            write!(f, " ({opcode})")?;
        }
        write!(f, ": {}", self.0.kind)
    }
}

impl std::error::Error for Error {}
