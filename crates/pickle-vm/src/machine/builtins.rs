//! Gives a set or a byte string the same value in every protocol, although older ones spell it as a call.

use std::borrow::Cow;

use super::Machine;
use crate::arena::{Blob, Builtin, Container, Node};
use crate::{ErrorKind, Id, Kind};

pub(super) fn named(module: &str, name: &str) -> Option<Builtin> {
    Some(match (module, name) {
        ("_codecs", "encode") => Builtin::Encode,
        ("builtins" | "__builtin__", "bytes") => Builtin::Blob(Blob::Bytes),
        ("builtins" | "__builtin__", "bytearray") => Builtin::Blob(Blob::ByteArray),
        ("builtins" | "__builtin__", "set") => Builtin::Container(Container::Set),
        ("builtins" | "__builtin__", "frozenset") => Builtin::Container(Container::FrozenSet),
        _ => return None,
    })
}

impl Machine<'_> {
    /// The value of the call, or `None` if its arguments are not the ones that Python writes.
    #[cold]
    pub(super) fn call_builtin(&mut self, builtin: Builtin, arguments: Id) -> Result<Option<Id>, ErrorKind> {
        let Kind::Tuple(arguments) = self.value(arguments).kind() else { return Ok(None) };
        let first = arguments.get(0).map(|first| first.kind());
        let is_latin1 = arguments.len() == 2
            && arguments
                .get(1)
                .and_then(|codec| codec.as_str())
                .is_some_and(|name| matches!(name, "latin1" | "latin-1"));
        let (kind, bytes) = match (builtin, first, arguments.len()) {
            (Builtin::Container(kind), None, _) => return Ok(Some(self.arena.add_container(kind, &[]))),
            (Builtin::Container(kind), Some(Kind::List(items) | Kind::Tuple(items)), 1) => {
                let items = items.ids().to_vec();
                self.charge_copy(items.len())?;
                if !self.arena.has_room_for(items.len()) {
                    return Err(ErrorKind::Invalid("the sets hold more than 2^31 items"));
                }
                return Ok(Some(self.arena.add_container(kind, &items)));
            }
            (Builtin::Blob(kind), None, _) => (kind, Some(Vec::new())),
            (Builtin::Blob(kind), Some(Kind::Bytes(bytes) | Kind::Python2Str(bytes)), 1) => {
                if let Some(Node::Blob(_, index)) = self.arena.node(arguments.ids()[0]) {
                    return Ok(Some(self.arena.add(Node::Blob(kind, index))));
                }
                (kind, Some(bytes.to_vec()))
            }
            (Builtin::Blob(kind), Some(Kind::Str(text)), _) if is_latin1 => (kind, latin1(text)),
            (Builtin::Encode, Some(Kind::Str(text)), _) if is_latin1 => (Blob::Bytes, latin1(text)),
            _ => return Ok(None),
        };
        let bytes = bytes.ok_or(ErrorKind::Invalid("a string that stands for bytes is not Latin-1"))?;
        self.charge_copy(bytes.len())?;
        Ok(Some(self.arena.add_blob(kind, Cow::Owned(bytes))))
    }

    /// Python copies each part of the input once. The memo would let a crafted pickle copy it endlessly.
    fn charge_copy(&mut self, len: usize) -> Result<(), ErrorKind> {
        let left = self.copy_budget.checked_sub(len);
        self.copy_budget =
            left.ok_or(ErrorKind::Invalid("sets and bytes expand beyond the size of the pickle"))?;
        Ok(())
    }
}

fn latin1(text: &str) -> Option<Vec<u8>> {
    text.chars().map(|character| u8::try_from(character).ok()).collect()
}
