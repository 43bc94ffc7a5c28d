//! A heap whose blocks double in size, row by row.

use std::collections::{BTreeMap, HashMap};

use super::tree_records;
use crate::Result;
use crate::checksum::lookup3;
use crate::cursor::{Block, Cursor, width_of};
use crate::error::bail;
use crate::reader::Reader;
use crate::rounds::join;

const WHAT: &str = "the fractal heap";

pub(super) struct FractalHeap {
    offset_width: u64,
    length_width: u64,
    /// By their offset in the heap.
    blocks: BTreeMap<u64, Block>,
    /// The address and length of each object that is too large for a block.
    huge: HashMap<u64, (u64, u64)>,
}

/// The shape of the heap's table of blocks.
struct Table {
    width: u64,
    first_len: u64,
    longest_direct: u64,
}

#[derive(Clone, Copy)]
enum Node {
    /// Holds objects in this many bytes.
    Direct(u64),
    /// Holds the addresses of this many rows of blocks.
    Indirect(u64),
}

impl Table {
    /// What the blocks of a row are. An indirect one always has fewer rows than lie before it.
    fn node(&self, row: u64) -> Node {
        let power = u64::from(self.first_len.ilog2()) + row.saturating_sub(1);
        if power <= self.longest_direct.ilog2().into() {
            return Node::Direct(1 << power);
        }
        Node::Indirect(row.saturating_sub(self.width.ilog2().into()))
    }
}

impl FractalHeap {
    pub(super) async fn read(reader: &Reader<'_>, address: u64) -> Result<Self> {
        let sizes = reader.sizes;
        let header = reader.block(WHAT, address, 26 + 3 * sizes.address + 12 * sizes.length).await?;
        if header.signed(b"FRHP\0")?.skip(2)?.number(2)? != 0 {
            bail!(Unsupported, "its links or attributes are compressed, which is not supported");
        }
        let mut fields = header.checked(b"FRHP\0")?;
        let (has_checksums, longest_managed) = (fields.skip(4)?.byte()? & 2 != 0, fields.number(4)?);
        let huge_tree = fields.skip(sizes.length)?.address()?;
        fields.skip(sizes.address + 9 * sizes.length)?;
        let table =
            Table { width: fields.number(2)?, first_len: fields.length()?, longest_direct: fields.length()? };
        let (offset_bits, root, rows) = (fields.number(2)?, fields.skip(2)?.address()?, fields.number(2)?);
        if ![table.width, table.first_len, table.longest_direct].iter().all(|len| len.is_power_of_two())
            || rows > 64
        {
            return Err(fields.malformed("has a table of impossible sizes"));
        }
        let mut heap = Self {
            offset_width: offset_bits.div_ceil(8),
            length_width: u64::from(table.longest_direct.ilog2().div_ceil(8)).min(width_of(longest_managed)),
            blocks: BTreeMap::new(),
            huge: HashMap::new(),
        };
        let top = if rows == 0 { Node::Direct(table.first_len) } else { Node::Indirect(rows) };
        heap.read_blocks(reader, &table, Vec::from_iter(root.map(|root| (root, top))), has_checksums).await?;
        if let Some(tree) = huge_tree {
            for record in tree_records(reader, tree).await? {
                let mut fields = record.cursor();
                let place = (fields.required_address()?, fields.length()?);
                // Where a place fits into an id, the records have no key.
                heap.huge.insert(fields.number(fields.left())?, place);
            }
        }
        Ok(heap)
    }

    async fn read_blocks(
        &mut self,
        reader: &Reader<'_>,
        table: &Table,
        mut nodes: Vec<(u64, Node)>,
        has_checksums: bool,
    ) -> Result<()> {
        let address_len = reader.sizes.address;
        let prefix = 5 + address_len + self.offset_width;
        // Rows need not fall in a table that is one block wide, so the levels are counted.
        for _ in 0..64 {
            let read = |(address, node)| async move {
                let len = match node {
                    Node::Direct(len) => len,
                    Node::Indirect(rows) => prefix + rows * table.width * address_len + 4,
                };
                Ok((reader.block(WHAT, address, len).await?, node))
            };
            for (mut block, node) in join(nodes.drain(..).map(read)).await? {
                let Node::Indirect(rows) = node else {
                    let offset = block.signed(b"FHDB\0")?.skip(address_len)?.number(self.offset_width)?;
                    if has_checksums {
                        check_direct(&mut block, prefix)?;
                    }
                    self.blocks.insert(offset, block);
                    continue;
                };
                let mut children = block.checked(b"FHIB\0")?;
                children.skip(prefix - 5)?;
                for position in 0..rows * table.width {
                    nodes
                        .extend(children.address()?.map(|child| (child, table.node(position / table.width))));
                }
            }
            if nodes.is_empty() {
                return Ok(());
            }
        }
        bail!(Malformed, "a fractal heap is too deep")
    }

    pub(super) async fn get(&self, reader: &Reader<'_>, mut id: Cursor<'_>) -> Result<Block> {
        let first = id.byte()?;
        let object = match first >> 4 {
            0 => {
                let (offset, len) = (id.number(self.offset_width)?, id.number(self.length_width)?);
                let block = self.blocks.range(..=offset).next_back();
                let (start, block) = block.ok_or_else(|| id.malformed("points outside its heap"))?;
                block.cursor().skip(offset - start)?.part(len)?
            }
            1 => {
                let place = match id.left() >= reader.sizes.address + reader.sizes.length {
                    true => Some((id.required_address()?, id.length()?)),
                    false => self.huge.get(&id.number(id.left().min(8))?).copied(),
                };
                let (address, len) = place.ok_or_else(|| id.malformed("points outside its heap"))?;
                return reader.block(WHAT, address, len).await;
            }
            2 => id.part(u64::from(first & 15) + 1)?,
            _ => return Err(id.malformed("points into a heap in an unknown way")),
        };
        reader.budget.charge(object.left())?;
        Ok(Block { what: WHAT, offset: object.offset(), bytes: object.rest().to_vec(), sizes: reader.sizes })
    }
}

/// The checksum lies within the block, and counts as zeros.
fn check_direct(block: &mut Block, at: u64) -> Result<()> {
    let stated = block.cursor().skip(at)?.number(4)?;
    block.bytes[at as usize..][..4].fill(0);
    if stated != u64::from(lookup3(&block.bytes)) {
        return Err(block.cursor().malformed("is damaged: its checksum does not match"));
    }
    Ok(())
}
