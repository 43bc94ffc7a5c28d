//! Where values live. Everything is flat, so cycles cost nothing and dropping never recurses.

use std::borrow::Cow;

use crate::ErrorKind;

/// The identity of a value within its [`Pickle`](crate::Pickle), like Python's `id()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);

/// Most values are small scalars and short strings. Such a literal gets no node: its id is the position
/// of its opcode, and it is decoded when asked for. Evaluation is bound by the memory that it writes.
const LITERAL: u32 = 1 << 31;

pub(crate) enum Slot<'p> {
    Literal(usize),
    Node(&'p Node),
}

/// Eight bytes that do not raise the alignment, and so the size, of a [`Node`].
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
pub(crate) struct Packed<T: Copy>(pub(crate) T);

/// A run of `Arena::links`, or with `len == GROWN` the index of a vector in `Arena::grown`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    start: u32,
    len: u32,
}

const GROWN: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Tuple,
    List,
    /// Keys and values alternate.
    Dict,
    Set,
    FrozenSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blob {
    Bytes,
    ByteArray,
    Python2Str,
    /// Two's complement, little-endian.
    Long,
}

/// A callable that older protocols use to spell a value for which newer ones have an opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    Encode,
    Blob(Blob),
    Container(Container),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Node {
    /// A literal whose position does not fit an id.
    FarLiteral(Packed<usize>),
    Bool(bool),
    Int(Packed<i64>),
    Float(Packed<f64>),
    Text(u32),
    /// A Python 2 `str` that is UTF-8, so that `as_str` need not check it each time.
    Python2Text(u32),
    Blob(Blob, u32),
    Container(Container, Span),
    Global {
        module: Id,
        name: Id,
        builtin: Option<Builtin>,
    },
    Extension(i32),
    Persistent(Id),
    Buffer(u32),
    Call {
        callable: Id,
        arguments: Id,
    },
    /// A call that has received more than positional arguments: an index into `Arena::records`.
    Record(u32),
}

#[derive(Clone, Debug)]
pub(crate) struct Record<'a> {
    pub(crate) callable: Id,
    pub(crate) arguments: Id,
    pub(crate) keywords: Option<Id>,
    pub(crate) states: Span,
    pub(crate) items: Span,
    pub(crate) entries: Span,
    pub(crate) inline_data: Option<&'a [u8]>,
}

#[derive(Clone, Default)]
pub(crate) struct Arena<'a> {
    pub(crate) input: &'a [u8],
    nodes: Vec<Node>,
    links: Vec<Id>,
    grown: Vec<Vec<Id>>,
    pub(crate) texts: Vec<Cow<'a, str>>,
    /// The bytes of those texts in which surrogates were spelled out, by rising index.
    pub(crate) surrogates: Vec<(u32, &'a [u8])>,
    pub(crate) blobs: Vec<Cow<'a, [u8]>>,
    pub(crate) records: Vec<Record<'a>>,
    pub(crate) globals: Vec<Id>,
}

impl<'a> Arena<'a> {
    /// An opcode adds at most five nodes and each stack slot is linked once, so below this many opcodes
    /// every index fits its 31 bits.
    pub(crate) const MAX_OPCODES: usize = 400_000_000;

    pub(crate) fn new(input: &'a [u8]) -> Self {
        Self { input, ..Self::default() }
    }

    pub(crate) fn reserve(&mut self, growth: usize) {
        self.nodes.reserve(self.nodes.len() * growth);
        self.links.reserve(self.links.len().min(1 << 16) * growth);
    }

    #[inline]
    pub(crate) fn slot(&self, id: Id) -> Slot<'_> {
        if id.0 & LITERAL != 0 {
            return Slot::Literal((id.0 ^ LITERAL) as usize);
        }
        match &self.nodes[id.0 as usize] {
            Node::FarLiteral(offset) => Slot::Literal(offset.0),
            node => Slot::Node(node),
        }
    }

    /// The node behind `id`; a literal has none.
    #[inline]
    pub(crate) fn node(&self, id: Id) -> Option<Node> {
        self.nodes.get(id.0 as usize).copied()
    }

    pub(crate) fn node_ids(&self) -> impl Iterator<Item = Id> + use<> {
        (0..self.nodes.len() as u32).map(Id)
    }

    #[inline]
    pub(crate) fn linked(&self, span: Span) -> &[Id] {
        match span.len {
            GROWN => &self.grown[span.start as usize],
            len => &self.links[span.start as usize..][..len as usize],
        }
    }

    /// Whether `count` links fit beside all those that opcodes can still add.
    pub(crate) fn has_room_for(&self, count: usize) -> bool {
        self.links.len().saturating_add(count) < LITERAL as usize
    }

    #[inline(always)]
    pub(crate) fn add_literal(&mut self, offset: usize) -> Id {
        if offset < LITERAL as usize { Id(offset as u32 | LITERAL) } else { self.add_far_literal(offset) }
    }

    #[cold]
    fn add_far_literal(&mut self, offset: usize) -> Id {
        self.add(Node::FarLiteral(Packed(offset)))
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        Id(self.nodes.len() as u32 - 1)
    }

    pub(crate) fn add_text(&mut self, text: Cow<'a, str>) -> Id {
        self.texts.push(text);
        self.add(Node::Text(self.texts.len() as u32 - 1))
    }

    /// `text` is what `bytes` decode to, which borrows them unless they have surrogates.
    pub(crate) fn add_decoded(&mut self, text: Cow<'a, str>, bytes: &'a [u8]) -> Id {
        if matches!(text, Cow::Owned(_)) {
            self.surrogates.push((self.texts.len() as u32, bytes));
        }
        self.add_text(text)
    }

    pub(crate) fn add_blob(&mut self, kind: Blob, bytes: Cow<'a, [u8]>) -> Id {
        if let (Blob::Python2Str, Ok(text)) = (kind, std::str::from_utf8(&bytes)) {
            self.texts.push(match bytes {
                Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
                Cow::Owned(_) => Cow::Owned(text.to_owned()),
            });
            return self.add(Node::Python2Text(self.texts.len() as u32 - 1));
        }
        self.blobs.push(bytes);
        self.add(Node::Blob(kind, self.blobs.len() as u32 - 1))
    }

    #[inline(always)]
    pub(crate) fn add_container(&mut self, kind: Container, items: &[Id]) -> Id {
        let span = self.link(items);
        self.add(Node::Container(kind, span))
    }

    #[inline(always)]
    fn link(&mut self, items: &[Id]) -> Span {
        let start = self.links.len() as u32;
        self.links.extend_from_slice(items);
        Span { start, len: items.len() as u32 }
    }

    /// Most containers are filled by one opcode. One that grows again moves to a vector of its own.
    #[inline]
    fn extended(&mut self, span: Span, items: &[Id]) -> Span {
        match span.len {
            0 => self.link(items),
            GROWN => {
                self.grown[span.start as usize].extend_from_slice(items);
                span
            }
            _ => {
                self.grown.push([self.linked(span), items].concat());
                Span { start: self.grown.len() as u32 - 1, len: GROWN }
            }
        }
    }

    /// Adds `items` to a container of this kind, or to an object that acts as one.
    #[inline]
    pub(crate) fn extend(&mut self, target: Id, kind: Container, items: &[Id]) -> Result<(), ErrorKind> {
        match self.node(target) {
            Some(Node::Container(found, span)) if found == kind => {
                self.nodes[target.0 as usize] = Node::Container(kind, self.extended(span, items));
                Ok(())
            }
            _ if kind == Container::Dict => self.extend_record(target, |record| &mut record.entries, items),
            _ => self.extend_record(target, |record| &mut record.items, items),
        }
    }

    pub(crate) fn extend_record(
        &mut self,
        target: Id,
        part: for<'r> fn(&'r mut Record<'a>) -> &'r mut Span,
        items: &[Id],
    ) -> Result<(), ErrorKind> {
        let span = *part(self.record_mut(target)?);
        *part(self.record_mut(target)?) = self.extended(span, items);
        Ok(())
    }

    pub(crate) fn record_mut(&mut self, target: Id) -> Result<&mut Record<'a>, ErrorKind> {
        let index = match self.node(target) {
            Some(Node::Record(index)) => index,
            Some(Node::Call { callable, arguments }) => {
                let (index, empty) = (self.records.len() as u32, Span::default());
                self.records.push(Record {
                    callable,
                    arguments,
                    keywords: None,
                    states: empty,
                    items: empty,
                    entries: empty,
                    inline_data: None,
                });
                self.nodes[target.0 as usize] = Node::Record(index);
                index
            }
            _ => return Err(ErrorKind::Invalid("the value on the stack cannot be changed by this opcode")),
        };
        Ok(&mut self.records[index as usize])
    }
}
