//! The opcodes that a pickle has few of, and those of the text protocol. Kept out of the hot loop.

use std::borrow::Cow;

use num_bigint::BigInt;

use super::{Machine, builtins};
use crate::arena::{Blob, Container, Node, Packed};
use crate::opcode::text;
use crate::{Argument, ErrorKind, Id, Kind, Opcode};

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn rare_step(&mut self, opcode: Opcode, input: &'a [u8]) -> Result<&'a [u8], ErrorKind> {
        let (rest, argument) = opcode.argument(input)?;
        let pushed = match argument {
            Argument::None if opcode == Opcode::BUILD => return self.build(rest),
            Argument::None => self.without_argument(opcode)?,
            Argument::Int(number) => self.with_number(opcode, number)?,
            Argument::Float(value) => Some(self.arena.add(Node::Float(Packed(value)))),
            Argument::Bytes(bytes) => Some(self.with_bytes(opcode, bytes)?),
            Argument::Line(line) => self.with_line(opcode, line)?,
            Argument::Lines(module, name) => Some(self.with_global(opcode, module, name)?),
        };
        if let Some(id) = pushed {
            self.stack.push(id);
        }
        Ok(rest)
    }

    fn without_argument(&mut self, opcode: Opcode) -> Result<Option<Id>, ErrorKind> {
        Ok(Some(match opcode {
            Opcode::LIST => self.collect_marked(Container::List)?,
            Opcode::DICT => self.collect_marked(Container::Dict)?,
            Opcode::FROZENSET => self.collect_marked(Container::FrozenSet)?,
            Opcode::EMPTY_SET => self.arena.add_container(Container::Set, &[]),
            Opcode::ADDITEMS => return self.extend_marked(Container::Set).map(|()| None),
            Opcode::DUP => self.stack.top()?,
            Opcode::READONLY_BUFFER => self.stack.pop()?,
            Opcode::NEXT_BUFFER => {
                self.buffers += 1;
                self.arena.add(Node::Buffer(self.buffers - 1))
            }
            Opcode::POP => {
                // With nothing above it, the `MARK` itself is popped.
                if self.stack.pop().is_err() {
                    self.stack.pop_mark().map_err(|_| ErrorKind::StackUnderflow)?;
                }
                return Ok(None);
            }
            Opcode::POP_MARK => {
                let height = self.stack.pop_mark()?;
                self.stack.truncate(height);
                return Ok(None);
            }
            Opcode::STACK_GLOBAL => {
                let (name, module) = (self.stack.pop()?, self.stack.pop()?);
                self.global(module, name)?
            }
            Opcode::NEWOBJ_EX => self.call_with_keywords()?,
            Opcode::OBJ => {
                let height = self.stack.pop_mark()?;
                let class = *self.stack.above(height).first().ok_or(ErrorKind::StackUnderflow)?;
                let arguments = self.collect(Container::Tuple, height + 1);
                self.stack.truncate(height);
                self.call(class, arguments)?
            }
            Opcode(byte) => return Err(ErrorKind::UnknownOpcode(byte)),
        }))
    }

    fn with_number(&mut self, opcode: Opcode, number: i128) -> Result<Option<Id>, ErrorKind> {
        match opcode {
            Opcode::PROTO if number > 5 => return Err(ErrorKind::UnknownProtocol(number as u8)),
            Opcode::PROTO => self.protocol = number as u8,
            // Frames only help a reader of streams to buffer.
            Opcode::FRAME => {}
            _ => return Ok(Some(self.arena.add(Node::Extension(number as i32)))),
        }
        Ok(None)
    }

    fn with_bytes(&mut self, opcode: Opcode, bytes: &'a [u8]) -> Result<Id, ErrorKind> {
        let kind = match opcode {
            Opcode::BINUNICODE8 => return Ok(self.arena.add_decoded(text::utf8(bytes)?, bytes)),
            Opcode::LONG1 | Opcode::LONG4 => return Ok(self.long(bytes.into())),
            Opcode::BINSTRING | Opcode::SHORT_BINSTRING => Blob::Python2Str,
            Opcode::BYTEARRAY8 => Blob::ByteArray,
            _ => Blob::Bytes,
        };
        Ok(self.arena.add_blob(kind, bytes.into()))
    }

    fn charge_text(&mut self, cost: usize) -> Result<(), ErrorKind> {
        /// A limit of a few opcodes, to peek at a pickle, should not fail at its first string.
        const FREE: usize = (1 << 20) / 8;
        self.text_cost = self.text_cost.saturating_add(cost);
        if self.text_cost > self.max_opcodes + FREE {
            Err(ErrorKind::TooManyOpcodes(self.max_opcodes))
        } else {
            Ok(())
        }
    }

    fn with_line(&mut self, opcode: Opcode, line: &'a [u8]) -> Result<Option<Id>, ErrorKind> {
        self.charge_text(line.len() / 8)?;
        Ok(Some(match opcode {
            Opcode::INT if matches!(line, b"00" | b"01") => self.arena.add(Node::Bool(line == b"01")),
            Opcode::INT | Opcode::LONG => {
                let digits = line.strip_suffix(b"L").unwrap_or(line);
                match text::number(digits) {
                    Ok(value) => self.arena.add(Node::Int(Packed(value))),
                    Err(_) => {
                        let value: BigInt = text::number(digits)?;
                        self.charge_text(digits.len() / 2)?;
                        self.long(value.to_signed_bytes_le().into())
                    }
                }
            }
            Opcode::FLOAT => self.arena.add(Node::Float(Packed(text::number(line)?))),
            Opcode::STRING => self.arena.add_blob(Blob::Python2Str, text::quoted(line)?),
            Opcode::UNICODE => self.arena.add_text(text::raw_unicode(line)?),
            Opcode::PERSID => {
                let key = self.arena.add_text(text::utf8(line)?);
                self.arena.add(Node::Persistent(key))
            }
            Opcode::GET => self.memo.get(text::number(line)?)?,
            _ => {
                self.memo.put(text::number(line)?, self.stack.top()?);
                return Ok(None);
            }
        }))
    }

    fn with_global(&mut self, opcode: Opcode, module: &'a [u8], name: &'a [u8]) -> Result<Id, ErrorKind> {
        let module = self.arena.add_text(text::utf8(module)?);
        let name = self.arena.add_text(text::utf8(name)?);
        let global = self.global(module, name)?;
        if opcode == Opcode::GLOBAL {
            return Ok(global);
        }
        let arguments = self.collect_marked(Container::Tuple)?;
        self.call(global, arguments)
    }

    fn global(&mut self, module: Id, name: Id) -> Result<Id, ErrorKind> {
        let (Some(module_text), Some(name_text)) = (self.value(module).as_str(), self.value(name).as_str())
        else {
            return Err(ErrorKind::Invalid("the name of a global is not a string"));
        };
        let builtin = builtins::named(module_text, name_text);
        let id = self.arena.add(Node::Global { module, name, builtin });
        self.arena.globals.push(id);
        Ok(id)
    }

    /// An integer from its two's complement. Whatever fits 64 bits is a plain integer, however it is spelled.
    fn long(&mut self, bytes: Cow<'a, [u8]>) -> Id {
        let sign = if bytes.last().is_some_and(|&last| last >= 0x80) { 0xff } else { 0 };
        let (low, high) = bytes.split_at(bytes.len().min(8));
        let mut word = [sign; 8];
        word[..low.len()].copy_from_slice(low);
        let value = i64::from_le_bytes(word);
        if high.iter().all(|&byte| byte == sign) && (value < 0) == (sign != 0) {
            return self.arena.add(Node::Int(Packed(value)));
        }
        self.arena.add_blob(Blob::Long, bytes)
    }

    fn call_with_keywords(&mut self) -> Result<Id, ErrorKind> {
        let (keywords, arguments, callable) = (self.stack.pop()?, self.stack.pop()?, self.stack.pop()?);
        if !self.value(arguments).is_tuple() || !matches!(self.value(keywords).kind(), Kind::Dict(_)) {
            return Err(ErrorKind::Invalid("the arguments of a call are not a tuple and a dict"));
        }
        let id = self.arena.add(Node::Call { callable, arguments });
        self.arena.record_mut(id)?.keywords = Some(keywords);
        Ok(id)
    }

    fn build(&mut self, rest: &'a [u8]) -> Result<&'a [u8], ErrorKind> {
        let state = self.stack.pop()?;
        let target = self.stack.top()?;
        self.arena.extend_record(target, |record| &mut record.states, &[state])?;
        let (Some(measure), Some(object)) = (&self.inline_data, self.value(target).as_object()) else {
            return Ok(rest);
        };
        let Some(len) = measure(object, rest).map_err(ErrorKind::InlineData)? else { return Ok(rest) };
        let (data, rest) = rest.split_at_checked(len).ok_or(ErrorKind::Truncated)?;
        self.arena.record_mut(target)?.inline_data = Some(data);
        Ok(rest)
    }
}
