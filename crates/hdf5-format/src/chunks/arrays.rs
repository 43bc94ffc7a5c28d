//! What the two kinds of arrays share: blocks of entries, of which large ones are cut into pages.

use super::Entry;
use crate::Result;
use crate::cursor::Cursor;
use crate::reader::Reader;
use crate::rounds::join;

pub(super) const WHAT: &str = "the index of chunks";

/// Entries with their positions in the array.
pub(super) type Entries = Vec<(u64, Entry)>;

#[derive(Clone, Copy)]
pub(super) struct Paging {
    pub(super) entry_len: u64,
    per_page: u64,
}

/// The first page is the highest bit.
pub(super) fn is_set(bitmap: &[u8], bit: u64) -> bool {
    bitmap.get((bit / 8) as usize).is_some_and(|byte| byte << (bit % 8) >= 0x80)
}

impl Paging {
    pub(super) fn new(place: &Cursor<'_>, entry_len: u64, page_bits: u64) -> Result<Self> {
        if entry_len < place.sizes().address || page_bits > 32 {
            return Err(place.malformed("has entries or pages of an impossible size"));
        }
        Ok(Self { entry_len, per_page: 1 << page_bits })
    }

    /// Into how many pages a block of `count` entries is cut. Zero if it holds them itself.
    pub(super) fn pages(self, count: u64) -> u64 {
        if count > self.per_page { count.div_ceil(self.per_page) } else { 0 }
    }

    /// All entries in `fields`, of which the first has the position `first`.
    pub(super) fn parse(self, mut fields: Cursor<'_>, first: u64) -> Result<Entries> {
        let mut entries = Entries::new();
        for at in 0..fields.left() / self.entry_len {
            entries.extend(
                Entry::parse(fields.part(self.entry_len)?)?.map(|entry| (first.saturating_add(at), entry)),
            );
        }
        Ok(entries)
    }

    /// The `count` entries in the pages from `address` on, as far as those were written.
    pub(super) async fn read_pages(
        self,
        reader: &Reader<'_>,
        address: u64,
        (first, count): (u64, u64),
        is_written: impl Fn(u64) -> bool,
    ) -> Result<Entries> {
        reader.budget.charge(self.pages(count))?;
        let page = |page: u64| async move {
            let start = address.saturating_add(page.saturating_mul(self.per_page * self.entry_len + 4));
            let before = page * self.per_page;
            let block =
                reader.block(WHAT, start, self.per_page.min(count - before) * self.entry_len + 4).await?;
            self.parse(block.checked(&[])?, first.saturating_add(before))
        };
        Ok(join((0..self.pages(count)).filter(|&page| is_written(page)).map(page)).await?.concat())
    }
}
