//! A pickle as a list of instructions, without evaluating it.

use std::fmt;
use std::iter::FusedIterator;

use crate::opcode::parse;
use crate::{Argument, Error, ErrorKind, Opcode};

/// One opcode with its argument and position. Prints as a line of a disassembly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instruction<'a> {
    offset: usize,
    opcode: Opcode,
    argument: Argument<'a>,
}

impl<'a> Instruction<'a> {
    /// The position of the opcode, from the start of the input.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The opcode.
    pub fn opcode(&self) -> Opcode {
        self.opcode
    }

    /// The argument.
    pub fn argument(&self) -> Argument<'a> {
        self.argument
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>7}: {}", self.offset, self.opcode)?;
        match self.argument {
            Argument::None => Ok(()),
            Argument::Int(value) => write!(f, " {value}"),
            Argument::Float(value) => write!(f, " {value:?}"),
            Argument::Bytes(bytes) | Argument::Line(bytes) => write!(f, " '{}'", bytes.escape_ascii()),
            Argument::Lines(module, name) => write!(f, " {} {}", module.escape_ascii(), name.escape_ascii()),
        }
    }
}

/// Lists the instructions of the first pickle in `input`, up to and including its `STOP`.
pub fn instructions(input: &[u8]) -> Instructions<'_> {
    Instructions { input, offset: 0, ended: false }
}

/// The iterator of [`instructions`]. It ends after `STOP` or after an error.
#[derive(Clone, Debug)]
pub struct Instructions<'a> {
    input: &'a [u8],
    offset: usize,
    ended: bool,
}

impl<'a> Instructions<'a> {
    /// The position of the next instruction; after `STOP`, the length of the pickle.
    pub fn offset(&self) -> usize {
        self.offset
    }

    fn read(&mut self) -> Result<Instruction<'a>, ErrorKind> {
        let (rest, byte) = parse::byte(&self.input[self.offset..])?;
        let (rest, argument) = Opcode(byte).argument(rest)?;
        let offset = std::mem::replace(&mut self.offset, self.input.len() - rest.len());
        Ok(Instruction { offset, opcode: Opcode(byte), argument })
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = Result<Instruction<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let next = self.read().map_err(|kind| Error::at(self.input, self.offset, kind));
        self.ended = !next.as_ref().is_ok_and(|instruction| instruction.opcode != Opcode::STOP);
        Some(next)
    }
}

impl FusedIterator for Instructions<'_> {}
