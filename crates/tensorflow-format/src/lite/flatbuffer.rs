//! Tables and vectors of a flatbuffer whose bytes are not in memory.
//!
//! The `flatbuffers` crate wants the whole file as one slice, and `unsafe` for each field. Here all tables of one
//! kind are read together and in the order of the file, so that a distant file takes few round trips.

use std::collections::HashMap;
use std::ops::Range;

use protoview::Reader;

use crate::{Error, Result};

/// No later slot of any table is needed.
const SLOTS: usize = 11;
/// What is asked for around a table or a vector. Its vtable mostly lies just before it, and its contents after.
const AROUND: u64 = 128;
/// Any number of offsets can point to one table or vector. So many bytes may be copied for each byte of the file.
const COPIES: u64 = 8;

#[derive(Clone, Default)]
pub(super) struct Table {
    position: u64,
    /// Within the table. Zero for an absent slot.
    offsets: [u16; SLOTS],
    /// The eight bytes from each slot on, of which its type says how many count.
    values: [u64; SLOTS],
}

impl Table {
    pub(super) fn scalar(&self, slot: usize) -> u64 {
        self.values[slot]
    }

    /// Where the table, vector or string of a slot lies.
    pub(super) fn child(&self, slot: usize) -> Option<u64> {
        let offset = u64::from(self.offsets[slot]);
        (offset != 0).then(|| self.position + offset + u64::from(self.values[slot] as u32))
    }
}

pub(super) struct Flatbuffer<'i> {
    reader: Reader<'i>,
    vtables: HashMap<u64, [u16; SLOTS]>,
    may_copy: u64,
}

pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl<'i> Flatbuffer<'i> {
    pub(super) fn new(reader: Reader<'i>) -> Self {
        Self { may_copy: reader.whole().end.saturating_mul(COPIES), reader, vtables: HashMap::new() }
    }

    pub(super) fn check(&self, range: &Range<u64>) -> Result<()> {
        self.reader.check(range)
    }

    pub(super) fn root(&mut self) -> Result<Table> {
        let position = self.number(0, 4)?;
        Ok(self.tables(vec![Some(position)])?.remove(0))
    }

    fn number(&mut self, position: u64, len: u64) -> Result<u64> {
        self.reader.bytes(position..position + len).map(little_endian)
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        let left = self.may_copy.checked_sub(bytes);
        self.may_copy = left.ok_or_else(|| Error::malformed("too many offsets point to the same bytes"))?;
        Ok(())
    }

    /// Reads each of `ranges` in the order of the file. One that is absent gives the default.
    fn each<T: Clone + Default>(
        &mut self,
        ranges: Vec<Option<Range<u64>>>,
        mut read: impl FnMut(&mut Self, Range<u64>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut results = vec![T::default(); ranges.len()];
        let mut order: Vec<_> =
            ranges.into_iter().enumerate().filter_map(|(at, range)| Some((range?, at))).collect();
        order.sort_unstable_by_key(|(range, _)| range.start);
        let around = order.iter().map(|(range, _)| range.start.saturating_sub(AROUND)..range.end + AROUND);
        self.reader.expect(&around.collect::<Vec<_>>())?;
        for (range, at) in order {
            results[at] = read(self, range)?;
        }
        Ok(results)
    }

    /// An absent table has no slots.
    pub(super) fn tables(&mut self, positions: Vec<Option<u64>>) -> Result<Vec<Table>> {
        let ranges = positions.into_iter().map(|position| position.map(|at| at..at + 4)).collect();
        self.each(ranges, |this, range| this.table(range.start))
    }

    fn table(&mut self, position: u64) -> Result<Table> {
        let back = self.number(position, 4)? as i32;
        let vtable = position.checked_add_signed(-i64::from(back));
        let vtable = vtable
            .ok_or_else(|| Error::malformed(format_args!("the table at offset {position} is damaged")))?;
        let offsets = match self.vtables.get(&vtable) {
            Some(known) => *known,
            None => self.vtable(vtable)?,
        };
        let (mut values, end) = ([0; SLOTS], self.reader.whole().end);
        for (value, &offset) in values.iter_mut().zip(&offsets).filter(|(_, offset)| **offset != 0) {
            let start = position + u64::from(offset);
            *value = self.number(start, end.saturating_sub(start).clamp(1, 8))?;
        }
        Ok(Table { position, offsets, values })
    }

    fn vtable(&mut self, position: u64) -> Result<[u16; SLOTS]> {
        let (len, mut offsets) = (self.number(position, 2)?.clamp(4, 4 + 2 * SLOTS as u64), [0; SLOTS]);
        let (pairs, _) = self.reader.bytes(position + 4..position + len)?.as_chunks();
        offsets.iter_mut().zip(pairs).for_each(|(offset, pair)| *offset = u16::from_le_bytes(*pair));
        self.vtables.insert(position, offsets);
        Ok(offsets)
    }

    /// Where the items lie of the vector that each of `tables` has in `slot`. Each takes `width` bytes.
    pub(super) fn vectors(&mut self, tables: &[Table], slot: usize, width: u64) -> Result<Vec<Range<u64>>> {
        let heads = tables.iter().map(|table| table.child(slot).map(|at| at..at + 4)).collect();
        self.each(heads, |this, head| {
            let items = head.end..head.end + width * this.number(head.start, 4)?;
            this.check(&items).map(|()| items)
        })
    }

    pub(super) fn copies(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
        ranges.iter().try_for_each(|range| self.charge(range.end - range.start))?;
        let ranges = ranges.iter().map(|range| (!range.is_empty()).then(|| range.clone())).collect();
        self.each(ranges, |this, range| this.reader.bytes(range).map(<[u8]>::to_vec))
    }

    /// The contents of [`vectors`](Self::vectors).
    pub(super) fn contents(&mut self, tables: &[Table], slot: usize, width: u64) -> Result<Vec<Vec<u8>>> {
        let ranges = self.vectors(tables, slot, width)?;
        self.copies(&ranges)
    }

    pub(super) fn texts(&mut self, tables: &[Table], slot: usize) -> Result<Vec<String>> {
        Ok(self
            .contents(tables, slot, 1)?
            .iter()
            .map(|text| String::from_utf8_lossy(text).into_owned())
            .collect())
    }

    /// The vector of tables that `parent` has in `slot`.
    pub(super) fn list(&mut self, parent: &Table, slot: usize) -> Result<Vec<Table>> {
        let range = self.vectors(std::slice::from_ref(parent), slot, 4)?.remove(0);
        // A table takes much more memory than its offset.
        self.charge(4 * (range.end - range.start))?;
        let offsets = self.copies(std::slice::from_ref(&range))?.remove(0);
        let positions =
            range.step_by(4).zip(offsets.chunks(4)).map(|(at, offset)| Some(at + little_endian(offset)));
        self.tables(positions.collect())
    }
}
