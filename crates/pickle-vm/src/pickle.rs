use std::fmt;
use std::sync::Arc;

use crate::arena::{Arena, Container};
use crate::machine::{InlineData, Machine};
use crate::{Error, Global, Id, Object, Value};

/// One evaluated pickle. It owns its values; strings and bytes borrow from the input.
#[derive(Clone)]
pub struct Pickle<'a> {
    arena: Arena<'a>,
    root: Id,
    end: usize,
    protocol: u8,
    opcodes: usize,
    text_cost: usize,
}

impl<'a> Pickle<'a> {
    /// Evaluates the first pickle in `input`. Bytes after its `STOP` are not looked at.
    ///
    /// # Errors
    ///
    /// If the pickle is cut off or malformed. The error gives the position of the opcode.
    pub fn parse(input: &'a [u8]) -> Result<Self, Error> {
        Self::options().parse(input)
    }

    /// The default settings, to be changed before parsing.
    pub fn options() -> Options {
        Options::default()
    }

    /// The value that was pickled.
    pub fn root(&self) -> Value<'_> {
        Value::new(&self.arena, self.root)
    }

    /// The position just after `STOP`, where a next pickle would start.
    pub fn end(&self) -> usize {
        self.end
    }

    /// The protocol that the pickle declares. Protocols 0 and 1 declare none, and give 0.
    pub fn protocol(&self) -> u8 {
        self.protocol
    }

    /// How many opcodes were evaluated.
    pub fn opcode_count(&self) -> usize {
        self.opcodes
    }

    /// How much of [`Options::max_opcodes`] this pickle needed, for those who share one limit among many.
    pub fn cost(&self) -> usize {
        self.opcodes.max(self.text_cost)
    }

    /// Every name that Python would import, in order, whether or not it ends up in the root.
    pub fn globals(&self) -> impl Iterator<Item = Global<'_>> {
        self.arena.globals.iter().filter_map(|&id| Value::new(&self.arena, id).as_global())
    }

    /// Every value that was made, whether or not it ends up in the root, except for numbers, `None`,
    /// strings and the empty tuple, of which only some appear.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        self.arena.node_ids().map(|id| Value::new(&self.arena, id))
    }
}

impl fmt::Debug for Pickle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pickle").field(&self.root()).finish()
    }
}

/// Settings for evaluating a pickle.
#[derive(Clone)]
pub struct Options {
    max_opcodes: usize,
    inline_data: Option<InlineData>,
}

impl Default for Options {
    fn default() -> Self {
        Self { max_opcodes: Arena::MAX_OPCODES, inline_data: None }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("max_opcodes", &self.max_opcodes).finish_non_exhaustive()
    }
}

impl Options {
    /// Refuses a pickle with more opcodes than this, which bounds both time and memory.
    /// The default, 400 million, is also the most. It also bounds the text arguments of protocol 0 beyond
    /// their first MiB: 8 bytes cost as much as an opcode, and a big integer's digits five times as much.
    #[must_use]
    pub fn max_opcodes(mut self, limit: usize) -> Self {
        self.max_opcodes = limit;
        self
    }

    /// Lets objects take raw bytes out of the stream, as joblib's arrays do.
    ///
    /// After each `BUILD`, `measure` gets the object and the rest of the input. It says how many bytes
    /// belong to the object, if any do. These are passed over and become [`Object::inline_data`].
    #[must_use]
    pub fn inline_data(
        mut self,
        measure: impl Fn(Object<'_>, &[u8]) -> Result<Option<usize>, String> + Send + Sync + 'static,
    ) -> Self {
        self.inline_data = Some(Arc::new(measure));
        self
    }

    /// Evaluates the first pickle in `input`.
    ///
    /// # Errors
    ///
    /// As [`Pickle::parse`], and when a limit is exceeded.
    pub fn parse<'a>(&self, input: &'a [u8]) -> Result<Pickle<'a>, Error> {
        match self.salvage(input) {
            (pickle, None) => Ok(pickle),
            (_, Some(error)) => Err(error),
        }
    }

    /// Evaluates as far as the pickle is sound. Python runs that much before it fails, so a scanner needs
    /// the [`globals`](Pickle::globals) of a broken pickle too.
    ///
    /// After an error the root is an empty tuple, and [`Pickle::end`] is where evaluation stopped.
    pub fn salvage<'a>(&self, input: &'a [u8]) -> (Pickle<'a>, Option<Error>) {
        let mut machine = Machine::new(input, self.max_opcodes, self.inline_data.clone());
        let (root, error) = match machine.run() {
            Ok(root) => (root, None),
            Err(error) => (machine.arena.add_container(Container::Tuple, &[]), Some(error)),
        };
        let Machine { arena, offset: end, protocol, opcodes, text_cost, .. } = machine;
        (Pickle { arena, root, end, protocol, opcodes, text_cost }, error)
    }
}
