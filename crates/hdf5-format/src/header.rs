//! Object headers: the messages that say what a group or a dataset is.

use std::collections::HashSet;

use crate::cursor::{Block, Cursor};
use crate::error::bail;
use crate::reader::Reader;
use crate::rounds::join;
use crate::{Budget, Result};

/// The kinds of messages.
pub(crate) mod kind {
    pub(crate) const DATASPACE: u64 = 0x01;
    pub(crate) const LINK_INFO: u64 = 0x02;
    pub(crate) const DATATYPE: u64 = 0x03;
    pub(crate) const OLD_FILL_VALUE: u64 = 0x04;
    pub(crate) const FILL_VALUE: u64 = 0x05;
    pub(crate) const LINK: u64 = 0x06;
    pub(crate) const EXTERNAL_FILES: u64 = 0x07;
    pub(crate) const LAYOUT: u64 = 0x08;
    pub(crate) const FILTERS: u64 = 0x0b;
    pub(crate) const ATTRIBUTE: u64 = 0x0c;
    pub(crate) const CONTINUATION: u64 = 0x10;
    pub(crate) const SYMBOL_TABLE: u64 = 0x11;
    pub(crate) const ATTRIBUTE_INFO: u64 = 0x15;
    pub(crate) const LAST_KNOWN: u64 = 0x18;
}

const WHAT: &str = "the object header";
/// Flags of a message.
const SHARED: u8 = 0x02;
const MUST_BE_KNOWN: u8 = 0x80;

pub(crate) struct Message {
    kind: u64,
    pub(crate) is_shared: bool,
    pub(crate) body: Block,
}

pub(crate) struct Header {
    messages: Vec<Message>,
    /// Set for version 2.
    flags: Option<u8>,
}

impl Header {
    pub(crate) async fn read(reader: &Reader<'_>, address: u64) -> Result<Self> {
        let start = reader.start(WHAT, address, 40).await?;
        let mut header = Self { messages: Vec::new(), flags: None };
        let mut further = if let Ok(mut prefix) = start.signed(b"OHDR\x02") {
            let flags = *header.flags.insert(prefix.byte()?);
            prefix.skip(if flags & 0x20 != 0 { 16 } else { 0 })?.skip(if flags & 0x10 != 0 {
                4
            } else {
                0
            })?;
            let (len, prefix_len) = (prefix.number(1 << (flags & 3))?, prefix.offset() - address);
            let block = reader.block(WHAT, address, len.saturating_add(prefix_len + 4)).await?;
            header.add(reader.budget, block.checked(&[])?.skip(prefix_len)?)?
        } else {
            let len = start.signed(&[1])?.skip(7)?.number(4)?;
            header.add(reader.budget, &mut reader.block(WHAT, address + 16, len).await?.cursor())?
        };
        let mut seen = HashSet::new();
        while !further.is_empty() {
            if !further.iter().all(|&(at, _)| seen.insert(at)) {
                return Err(start.cursor().malformed("continues in a loop"));
            }
            for block in join(further.drain(..).map(|(at, len)| reader.block(WHAT, at, len))).await? {
                let mut messages =
                    if header.flags.is_some() { block.checked(b"OCHK")? } else { block.cursor() };
                further.extend(header.add(reader.budget, &mut messages)?);
            }
        }
        Ok(header)
    }

    /// Takes the messages of one block, and gives where they continue.
    fn add(&mut self, budget: &Budget, block: &mut Cursor<'_>) -> Result<Vec<(u64, u64)>> {
        let (kind_len, reserved) =
            self.flags.map_or((2, 3), |flags| (1, if flags & 0x04 != 0 { 2 } else { 0 }));
        let mut further = Vec::new();
        while block.left() >= kind_len + 3 + reserved {
            let (kind, len, flags) = (block.number(kind_len)?, block.number(2)?, block.byte()?);
            budget.charge(32)?;
            let mut body = block.skip(reserved)?.part(len)?;
            match kind {
                0 => {}
                kind::CONTINUATION => further.push((body.required_address()?, body.length()?)),
                _ if kind > kind::LAST_KNOWN && flags & MUST_BE_KNOWN != 0 => {
                    bail!(Unsupported, "its header has a message of the unknown kind {kind}")
                }
                _ => {
                    let (offset, bytes, sizes) = (body.offset(), body.rest().to_vec(), body.sizes());
                    let body = Block { what: "the header message", offset, bytes, sizes };
                    self.messages.push(Message { kind, is_shared: flags & SHARED != 0, body });
                }
            }
        }
        Ok(further)
    }

    pub(crate) fn all(&self, kind: u64) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(move |message| message.kind == kind)
    }

    pub(crate) fn has(&self, kind: u64) -> bool {
        self.all(kind).next().is_some()
    }

    /// The first message of this kind, which must be the header's own.
    pub(crate) fn get(&self, kind: u64) -> Result<Option<Cursor<'_>>> {
        match self.all(kind).next() {
            Some(message) if message.is_shared => shared_table(),
            message => Ok(message.map(|message| message.body.cursor())),
        }
    }

    /// The header of the named type that a shared message points to.
    pub(crate) async fn of_named_type(reader: &Reader<'_>, mut shared: Cursor<'_>) -> Result<Self> {
        let address = match (shared.byte()?, shared.byte()?) {
            (1, _) => shared.skip(6 + reader.sizes.length)?.required_address()?,
            (2, _) | (3, 2) => shared.required_address()?,
            _ => return shared_table(),
        };
        Self::read(reader, address).await
    }
}

pub(crate) fn shared_table<T>() -> Result<T> {
    bail!(
        Unsupported,
        "a part of its header lies in the file's table of shared messages, which is not supported"
    )
}
