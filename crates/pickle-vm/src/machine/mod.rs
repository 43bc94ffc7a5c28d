//! The evaluator. This file is the loop over the opcodes that make up nearly all of a large pickle.

mod builtins;
mod memo;
mod rare;
mod stack;

use std::sync::Arc;

use self::memo::Memo;
use self::stack::Stack;
use crate::arena::{Arena, Container, Node};
use crate::opcode::{parse, text};
use crate::{Error, ErrorKind, Id, Object, Opcode, Value};

/// A string up to this length stays a literal, and so is checked again whenever it is read.
const SHORT_STRING: usize = 255;

/// After this many opcodes, the arena is sized for the rest of the input, up to `MAX_GROWTH` times its size.
const SAMPLE: usize = 1 << 16;
const MAX_GROWTH: usize = 128;

/// Says how many of the bytes after a `BUILD` belong to its object.
pub(crate) type InlineData = Arc<dyn Fn(Object<'_>, &[u8]) -> Result<Option<usize>, String> + Send + Sync>;

pub(crate) struct Machine<'a> {
    pub(crate) arena: Arena<'a>,
    pub(crate) protocol: u8,
    pub(crate) opcodes: usize,
    /// Where the machine stopped: after `STOP`, or at the opcode that failed.
    pub(crate) offset: usize,
    stack: Stack,
    memo: Memo,
    buffers: u32,
    copy_budget: usize,
    /// What decoding text arguments has cost, in opcodes. It takes far longer than an opcode does.
    pub(crate) text_cost: usize,
    max_opcodes: usize,
    inline_data: Option<InlineData>,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(input: &'a [u8], max_opcodes: usize, inline_data: Option<InlineData>) -> Self {
        Self {
            arena: Arena::new(input),
            protocol: 0,
            opcodes: 0,
            offset: 0,
            stack: Stack::default(),
            memo: Memo::default(),
            buffers: 0,
            copy_budget: input.len(),
            text_cost: 0,
            max_opcodes: max_opcodes.min(Arena::MAX_OPCODES),
            inline_data,
        }
    }

    /// Evaluates up to `STOP`, and gives the root.
    pub(crate) fn run(&mut self) -> Result<Id, Error> {
        let input = self.arena.input;
        let (mut rest, mut count, mut next_pause) = (input, 0, self.max_opcodes.min(SAMPLE));
        let root = loop {
            let offset = input.len() - rest.len();
            if count == next_pause {
                if count == self.max_opcodes {
                    break Err(ErrorKind::TooManyOpcodes(count));
                }
                self.reserve((input.len() / offset).min(MAX_GROWTH));
                next_pause = self.max_opcodes;
            }
            count += 1;
            match parse::byte(rest) {
                Ok((after, byte)) if Opcode(byte) == Opcode::STOP => {
                    break self.stack.pop().inspect(|_| rest = after);
                }
                Ok((after, byte)) => match self.step(Opcode(byte), offset, after) {
                    Ok(after) => rest = after,
                    Err(kind) => break Err(kind),
                },
                Err(cut) => break Err(cut.into()),
            }
        };
        (self.offset, self.opcodes) = (input.len() - rest.len(), count);
        root.map_err(|kind| Error::at(input, self.offset, kind))
    }

    /// Doubling would copy, and fault in, each vector twice over.
    #[cold]
    fn reserve(&mut self, growth: usize) {
        self.arena.reserve(growth + growth / 4);
        self.memo.reserve(growth + growth / 4);
    }

    /// Executes one opcode, and gives what follows its argument.
    #[inline(always)]
    fn step(&mut self, opcode: Opcode, offset: usize, mut rest: &'a [u8]) -> Result<&'a [u8], ErrorKind> {
        macro_rules! read {
            ($parser:ident) => {{
                let argument;
                (rest, argument) = parse::$parser(rest)?;
                argument
            }};
        }
        macro_rules! literal {
            ($($parser:ident)?) => {{
                $(read!($parser);)?
                self.arena.add_literal(offset)
            }};
        }
        // An arm that changes values and pushes none.
        macro_rules! effect {
            ($effect:expr) => {{
                $effect;
                return Ok(rest);
            }};
        }

        let pushed = match opcode {
            Opcode::NONE | Opcode::NEWTRUE | Opcode::NEWFALSE | Opcode::EMPTY_TUPLE => literal!(),
            Opcode::BININT1 => literal!(byte),
            Opcode::BININT2 => literal!(uint2),
            Opcode::BININT => literal!(int4),
            Opcode::BINFLOAT => literal!(float8),
            Opcode::SHORT_BINUNICODE => self.string(offset, read!(counted1))?,
            Opcode::BINUNICODE => self.string(offset, read!(counted4))?,

            Opcode::BINGET => self.memo.get(read!(byte).into())?,
            Opcode::LONG_BINGET => self.memo.get(read!(uint4).into())?,
            Opcode::BINPUT => effect!(self.memo.put(read!(byte).into(), self.stack.top()?)),
            Opcode::LONG_BINPUT => effect!(self.memo.put(read!(uint4).into(), self.stack.top()?)),
            Opcode::MEMOIZE => effect!(self.memo.put(self.memo.len(), self.stack.top()?)),

            Opcode::MARK => effect!(self.stack.mark()),
            Opcode::EMPTY_LIST => self.arena.add(Node::Container(Container::List, Default::default())),
            Opcode::EMPTY_DICT => self.arena.add(Node::Container(Container::Dict, Default::default())),
            Opcode::TUPLE1 => self.collect(Container::Tuple, self.stack.below(1)?),
            Opcode::TUPLE2 => self.collect(Container::Tuple, self.stack.below(2)?),
            Opcode::TUPLE3 => self.collect(Container::Tuple, self.stack.below(3)?),
            Opcode::TUPLE => self.collect_marked(Container::Tuple)?,
            Opcode::APPEND => effect!(self.extend(Container::List, self.stack.below(1)?)?),
            Opcode::SETITEM => effect!(self.extend(Container::Dict, self.stack.below(2)?)?),
            Opcode::APPENDS => effect!(self.extend_marked(Container::List)?),
            Opcode::SETITEMS => effect!(self.extend_marked(Container::Dict)?),

            Opcode::REDUCE | Opcode::NEWOBJ => {
                let arguments = self.stack.pop()?;
                let callable = self.stack.pop()?;
                self.call(callable, arguments)?
            }
            Opcode::BINPERSID => self.arena.add(Node::Persistent(self.stack.pop()?)),
            _ => return self.rare_step(opcode, rest),
        };
        self.stack.push(pushed);
        Ok(rest)
    }

    fn value(&self, id: Id) -> Value<'_> {
        Value::new(&self.arena, id)
    }

    #[inline(always)]
    fn string(&mut self, offset: usize, bytes: &'a [u8]) -> Result<Id, ErrorKind> {
        if bytes.len() <= SHORT_STRING && bytes.is_ascii() {
            return Ok(self.arena.add_literal(offset));
        }
        Ok(self.arena.add_decoded(text::utf8(bytes)?, bytes))
    }

    /// Replaces the values above `height` with a container of them.
    #[inline(always)]
    fn collect(&mut self, kind: Container, height: usize) -> Id {
        let id = self.arena.add_container(kind, self.stack.above(height));
        self.stack.truncate(height);
        id
    }

    #[inline(always)]
    fn collect_marked(&mut self, kind: Container) -> Result<Id, ErrorKind> {
        let height = self.pop_mark_for(kind)?;
        Ok(self.collect(kind, height))
    }

    /// Moves the values above `height` into the container under them.
    #[inline]
    fn extend(&mut self, kind: Container, height: usize) -> Result<(), ErrorKind> {
        self.arena.extend(self.stack.under(height)?, kind, self.stack.above(height))?;
        self.stack.truncate(height);
        Ok(())
    }

    #[inline]
    fn extend_marked(&mut self, kind: Container) -> Result<(), ErrorKind> {
        let height = self.pop_mark_for(kind)?;
        self.extend(kind, height)
    }

    #[inline(always)]
    fn pop_mark_for(&mut self, kind: Container) -> Result<usize, ErrorKind> {
        let height = self.stack.pop_mark()?;
        if kind == Container::Dict && self.stack.above(height).len() % 2 == 1 {
            return Err(ErrorKind::Invalid("an odd number of items: a key has no value"));
        }
        Ok(height)
    }

    #[inline(always)]
    fn call(&mut self, callable: Id, arguments: Id) -> Result<Id, ErrorKind> {
        if !self.value(arguments).is_tuple() {
            return Err(ErrorKind::Invalid("the arguments of a call are not a tuple"));
        }
        if let Some(Node::Global { builtin: Some(builtin), .. }) = self.arena.node(callable) {
            if let Some(value) = self.call_builtin(builtin, arguments)? {
                return Ok(value);
            }
        }
        Ok(self.arena.add(Node::Call { callable, arguments }))
    }
}
