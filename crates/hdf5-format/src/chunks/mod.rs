//! Lists the chunks of a dataset, from any of the six kinds of index.

mod arrays;
mod extensible_array;
mod fixed_array;

use std::ops::Range;

use crate::cursor::Cursor;
use crate::error::bail;
use crate::layout::Index;
use crate::reader::Reader;
use crate::structures::{old_tree_leaves, tree_records};
use crate::{Chunking, Layout, Result};

/// A chunk that was written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// Its position when the cells that cover the dataset's shape are counted in row-major order.
    pub number: u64,
    /// Where it lies in the file.
    pub bytes: Range<u64>,
    /// A set bit says that it went without the filter at that position.
    pub mask: u32,
}

/// What an index says of a chunk.
#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    /// Its size and its mask, if it is filtered.
    filtered: Option<(u64, u32)>,
}

impl Entry {
    /// Takes all of `fields`, which is how wide a size is. `None` for a chunk that was never written.
    fn parse(mut fields: Cursor<'_>) -> Result<Option<Self>> {
        let address = fields.address()?;
        let filtered = match fields.left() {
            0 => None,
            left => Some((fields.number(left.saturating_sub(4))?, fields.number(4)? as u32)),
        };
        Ok(address.map(|address| Self { address, filtered }))
    }
}

struct Listing<'l> {
    reader: &'l Reader<'l>,
    shape: &'l [u64],
    most: &'l [Option<u64>],
    chunking: &'l Chunking,
    chunks: Vec<Chunk>,
}

impl Listing<'_> {
    /// Leaves out a chunk that lies beyond the present shape.
    fn add(&mut self, cell: &[u64], Entry { address, filtered }: Entry) -> Result<()> {
        self.reader.budget.charge(32)?;
        let (mut number, (len, mut mask)) = (0, filtered.unwrap_or((self.chunking.len, 0)));
        for ((&index, &len), &step) in cell.iter().zip(self.shape).zip(&self.chunking.shape) {
            if index >= len.div_ceil(step) {
                return Ok(());
            }
            number = number * len.div_ceil(step) + index;
            if index >= len / step && !self.chunking.filters_edges {
                mask = u32::MAX;
            }
        }
        self.chunks.push(Chunk { number, bytes: self.reader.claim("a chunk", address, len)?, mask });
        Ok(())
    }

    /// Arrays count cells by the shape that the dataset may grow to, with an endless axis as the slowest.
    fn add_counted(&mut self, entries: impl IntoIterator<Item = (u64, Entry)>) -> Result<()> {
        let (most, steps) = (self.most, &self.chunking.shape);
        let (slowest, mut cell) = (most.iter().position(Option::is_none).unwrap_or(0), vec![0; most.len()]);
        entries.into_iter().try_for_each(|(mut position, entry)| {
            for axis in (0..most.len()).rev().filter(|&axis| axis != slowest) {
                let count = most[axis].map_or(u64::MAX, |most| most.div_ceil(steps[axis]).max(1));
                (position, cell[axis]) = (position / count, position % count);
            }
            cell.iter_mut().skip(slowest).take(1).for_each(|index| *index = position);
            self.add(&cell, entry)
        })
    }

    async fn read(&mut self) -> Result<()> {
        let (reader, chunking) = (self.reader, self.chunking);
        let (address, rank) = (chunking.address, chunking.shape.len() as u64);
        match chunking.index {
            Index::Single(filtered) => self.add_counted([(0, Entry { address, filtered })]),
            Index::Implicit => {
                let counts = self.most.iter().zip(&chunking.shape);
                let count = counts.fold(1u64, |count, (most, &step)| {
                    count.saturating_mul(most.unwrap_or(u64::MAX).div_ceil(step))
                });
                reader.claim("a run of chunks", address, count.saturating_mul(chunking.len))?;
                self.add_counted(
                    (0..count).map(|at| (at, Entry { address: address + at * chunking.len, filtered: None })),
                )
            }
            Index::FixedArray => self.add_counted(fixed_array::entries(reader, address).await?),
            Index::ExtensibleArray => self.add_counted(extensible_array::entries(reader, address).await?),
            Index::Tree => tree_records(reader, address).await?.iter().try_for_each(|record| {
                let mut fields = record.cursor();
                let entry = Entry::parse(fields.part(fields.left().saturating_sub(8 * rank))?)?;
                entry.map_or(Ok(()), |entry| self.add(&fields.numbers(rank, 8)?, entry))
            }),
            Index::OldTree => {
                let leaves = old_tree_leaves(reader, address, 1, 16 + 8 * rank, |mut key, address| {
                    let (filtered, mut cell) =
                        (Some((key.number(4)?, key.number(4)? as u32)), key.numbers(rank, 8)?);
                    if cell.iter().zip(&chunking.shape).any(|(start, step)| start % step != 0) {
                        return Err(key.malformed("has a chunk that lies off the grid"));
                    }
                    cell.iter_mut().zip(&chunking.shape).for_each(|(start, step)| *start /= step);
                    self.add(&cell, Entry { address, filtered })
                });
                leaves.await.map(drop)
            }
        }
    }
}

/// Of an array of `shape` that may grow to `most`, sorted by number.
pub(crate) async fn list(
    reader: &Reader<'_>,
    layout: &Layout,
    shape: &[u64],
    most: &[Option<u64>],
) -> Result<Vec<Chunk>> {
    let Layout::Chunked(chunking) = layout else { return Ok(Vec::new()) };
    let mut listing = Listing { reader, shape, most, chunking, chunks: Vec::new() };
    listing.read().await?;
    listing.chunks.sort_unstable_by_key(|chunk| chunk.number);
    if listing.chunks.windows(2).any(|pair| pair[0].number == pair[1].number) {
        bail!(Malformed, "the index at byte {} lists a chunk twice", chunking.address);
    }
    Ok(listing.chunks)
}

/// Copies a decoded chunk to its place among all `items` of an array of `shape`.
pub(crate) fn place(shape: &[u64], chunking: &Chunking, number: u64, decoded: &[u8], items: &mut [u8]) {
    let ([len, inner @ ..], [step, inner_steps @ ..]) = (shape, &chunking.shape[..]) else {
        return items.copy_from_slice(decoded);
    };
    place_rows((*len, inner), (*step, inner_steps), number, decoded, items);
}

fn place_rows(
    (len, inner): (u64, &[u64]),
    (step, inner_steps): (u64, &[u64]),
    number: u64,
    decoded: &[u8],
    items: &mut [u8],
) {
    let inner_cells: u64 = inner.iter().zip(inner_steps).map(|(len, step)| len.div_ceil(*step)).product();
    let (row, chunk_row) = (items.len() / len as usize, decoded.len() / step as usize);
    let items = &mut items[(number / inner_cells * step) as usize * row..];
    let ([next_len, inner @ ..], [next_step, inner_steps @ ..]) = (inner, inner_steps) else {
        let len = items.len().min(decoded.len());
        return items[..len].copy_from_slice(&decoded[..len]);
    };
    for (items, decoded) in items.chunks_exact_mut(row).zip(decoded.chunks_exact(chunk_row)) {
        place_rows((*next_len, inner), (*next_step, inner_steps), number % inner_cells, decoded, items);
    }
}
