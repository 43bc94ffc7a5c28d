//! The index of a dataset with one endless axis.
//!
//! Its first entries lie in the index block. The others lie in data blocks, which come in groups: with each group
//! either their size or their number doubles. The index block points to the data blocks of the first groups, and
//! to a secondary block for each later group.

use super::arrays::{Entries, Paging, WHAT, is_set};
use crate::Result;
use crate::cursor::Cursor;
use crate::reader::Reader;
use crate::rounds::join;

struct Array<'a> {
    reader: &'a Reader<'a>,
    paging: Paging,
    /// What comes before the entries of a data block, or the addresses of a secondary one.
    prefix: u64,
}

#[derive(Clone, Copy)]
struct Group {
    first: u64,
    blocks: u64,
    per_block: u64,
}

enum Place<'b> {
    InIndex(Cursor<'b>),
    Secondary(Option<u64>),
}

pub(super) async fn entries(reader: &Reader<'_>, address: u64) -> Result<Entries> {
    let sizes = reader.sizes;
    let header = reader.block(WHAT, address, 16 + 6 * sizes.length + sizes.address).await?;
    let mut fields = header.checked(b"EAHD\0")?;
    let [entry_len, bits, in_index, least_entries, least_blocks, page_bits] =
        fields.skip(1)?.bytes(6)?.first_chunk().map_or([0; 6], |bytes| bytes.map(u64::from));
    let paging = Paging::new(&fields, entry_len, page_bits)?;
    let power = |len: u64| len.is_power_of_two().then(|| u64::from(len.ilog2()));
    let counts = || {
        let (all, direct) = (bits.checked_sub(power(least_entries)?)? + 1, 2 * power(least_blocks)?);
        (bits <= 62).then_some((direct, all.checked_sub(direct)?))
    };
    let (direct, secondary) = counts().ok_or_else(|| fields.malformed("has blocks of an impossible size"))?;
    let Some(address) = fields.skip(6 * sizes.length)?.address()? else { return Ok(Entries::new()) };

    let len = 10 + in_index * entry_len + (1 + 2 * (least_blocks - 1) + secondary) * sizes.address;
    let index = reader.block(WHAT, address, len).await?;
    let mut body = index.checked(b"EAIB\0")?;
    let mut entries = paging.parse(body.skip(1 + sizes.address)?.part(in_index * entry_len)?, 0)?;
    let (mut groups, mut first) = (Vec::new(), in_index);
    for number in 0..direct + secondary {
        let group =
            Group { first, blocks: 1 << (number / 2), per_block: least_entries << number.div_ceil(2) };
        first += group.blocks * group.per_block;
        groups.push(match number < direct {
            true => (group, Place::InIndex(body.part(group.blocks * sizes.address)?)),
            false => (group, Place::Secondary(body.address()?)),
        });
    }
    let array = Array { reader, paging, prefix: 6 + sizes.address + bits.div_ceil(8) };
    entries.extend(join(groups.into_iter().map(|(group, place)| array.group(group, place))).await?.concat());
    Ok(entries)
}

impl Array<'_> {
    async fn group(&self, group: Group, place: Place<'_>) -> Result<Entries> {
        let address = match place {
            Place::InIndex(addresses) => return self.data_blocks(group, addresses, None).await,
            Place::Secondary(None) => return Ok(Entries::new()),
            Place::Secondary(Some(address)) => address,
        };
        let bitmap_len = group.blocks * self.paging.pages(group.per_block).div_ceil(8);
        let len = self.prefix + bitmap_len + group.blocks * self.reader.sizes.address + 4;
        let block = self.reader.block(WHAT, address, len).await?;
        let mut body = block.checked(b"EASB\0")?;
        let bitmap = body.skip(self.prefix - 5)?.bytes(bitmap_len)?;
        self.data_blocks(group, body, Some(bitmap)).await
    }

    async fn data_blocks(
        &self,
        group: Group,
        mut addresses: Cursor<'_>,
        bitmap: Option<&[u8]>,
    ) -> Result<Entries> {
        let (paging, pages) = (self.paging, self.paging.pages(group.per_block));
        let len = self.prefix + 4 + if pages == 0 { group.per_block * paging.entry_len } else { 0 };
        let addresses = (0..group.blocks).map(|_| addresses.address()).collect::<Result<Vec<_>>>()?;
        let written = (0u64..).zip(addresses).filter_map(|(number, address)| Some((number, address?)));
        let blocks = written.map(|(number, address)| async move {
            let (block, first) =
                (self.reader.block(WHAT, address, len).await?, group.first + number * group.per_block);
            let mut body = block.checked(b"EADB\0")?;
            if pages == 0 {
                return paging.parse(body.skip(self.prefix - 5)?.clone(), first);
            }
            let is_written = |page| bitmap.is_none_or(|bitmap| is_set(bitmap, number * pages + page));
            paging.read_pages(self.reader, address + len, (first, group.per_block), is_written).await
        });
        Ok(join(blocks).await?.concat())
    }
}
