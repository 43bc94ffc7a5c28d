//! The links of a group, in its old and its new form.

use crate::Result;
use crate::cursor::{self, Block, Cursor};
use crate::header::{Header, kind};
use crate::reader::Reader;
use crate::rounds::join;
use crate::structures::{dense_messages, old_tree_leaves};

#[derive(Clone, Debug)]
pub(crate) enum Destination {
    Object(u64),
    Path(String),
    /// With the name of the file.
    External(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(crate) name: String,
    pub(crate) destination: Destination,
    /// When it was made, if the group tracks that.
    pub(crate) order: u64,
}

pub(crate) fn is_group(header: &Header) -> bool {
    header.has(kind::SYMBOL_TABLE) || header.has(kind::LINK_INFO)
}

/// Sorted by name.
pub(crate) async fn links(reader: &Reader<'_>, header: &Header) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    if let Some(mut info) = header.get(kind::LINK_INFO)? {
        let has_order = info.skip(1)?.byte()? & 1 != 0;
        // A record has the hash of a name, and then the place of its message.
        let dense = dense_messages(reader, info.skip(if has_order { 8 } else { 0 })?, |mut record| {
            record.skip(4).cloned()
        })
        .await?;
        for message in header.all(kind::LINK).map(|message| &message.body).chain(&dense) {
            links.push(parse_link(&mut message.cursor())?);
        }
    } else if let Some(table) = header.get(kind::SYMBOL_TABLE)? {
        links = symbol_table(reader, table).await?;
    }
    reader.budget.charge(64 * links.len() as u64)?;
    links.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(links)
}

fn parse_link(fields: &mut Cursor<'_>) -> Result<Link> {
    let flags = fields.skip(1)?.byte()?;
    let mut optional = |flag: u8, width: u64| fields.number(if flags & flag != 0 { width } else { 0 });
    let (class, order, _charset) = (optional(0x08, 1)?, optional(0x04, 8)?, optional(0x10, 1)?);
    let len = fields.number(1 << (flags & 3))?;
    let name = cursor::name(fields.bytes(len)?);
    let destination = if class == 0 {
        Destination::Object(fields.required_address()?)
    } else {
        let len = fields.number(2)?;
        let mut value = fields.part(len)?;
        match class {
            1 => Destination::Path(cursor::name(value.rest())),
            64 => Destination::External(cursor::name(value.skip(1)?.text(1)?)),
            // The program that wrote it knows what it means.
            _ => Destination::External(String::new()),
        }
    };
    Ok(Link { name, destination, order })
}

async fn symbol_table(reader: &Reader<'_>, mut table: Cursor<'_>) -> Result<Vec<Link>> {
    const HEAP: &str = "the heap of a group";
    const NODE: &str = "the node of a group";
    let (tree, heap, sizes) = (table.required_address()?, table.required_address()?, reader.sizes);
    let entry_len = sizes.length + sizes.address + 24;
    let leaves = old_tree_leaves(reader, tree, 0, sizes.length, |_, child| Ok(child)).await?;
    // The heap and the nodes do not wait for each other.
    let blocks = [None].into_iter().chain(leaves.into_iter().map(Some)).map(|node| async move {
        let Some(node) = node else {
            let start = reader.block(HEAP, heap, 8 + 2 * sizes.length + sizes.address).await?;
            let mut fields = start.signed(b"HEAP\0")?;
            let len = fields.skip(3)?.length()?;
            return reader.block(HEAP, fields.skip(sizes.length)?.required_address()?, len).await;
        };
        let count = reader.block(NODE, node, 8).await?.signed(b"SNOD\x01")?.skip(1)?.number(2)?;
        reader.block(NODE, node + 8, count * entry_len).await
    });
    let (blocks, mut links): (Vec<Block>, _) = (join(blocks).await?, Vec::new());
    let text = |offset: u64| -> Result<String> {
        let text = blocks[0].cursor().skip(offset)?.text(1)?;
        reader.budget.charge(text.len() as u64).map(|()| cursor::name(text))
    };
    for mut entries in blocks[1..].iter().map(Block::cursor) {
        while entries.left() > 0 {
            let mut entry = entries.part(entry_len)?;
            let (name, mut header) = (text(entry.length()?)?, entry.part(sizes.address)?);
            let destination = match entry.number(4)? {
                2 => Destination::Path(text(entry.skip(4)?.number(4)?)?),
                _ => Destination::Object(header.required_address()?),
            };
            links.push(Link { name, destination, order: 0 });
        }
    }
    Ok(links)
}
