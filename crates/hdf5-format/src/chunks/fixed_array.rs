//! The index of a dataset that cannot grow without end.

use super::arrays::{Entries, Paging, WHAT, is_set};
use crate::Result;
use crate::reader::Reader;

pub(super) async fn entries(reader: &Reader<'_>, address: u64) -> Result<Entries> {
    let sizes = reader.sizes;
    let header = reader.block(WHAT, address, 12 + sizes.length + sizes.address).await?;
    let mut fields = header.checked(b"FAHD\0")?;
    let (entry_len, page_bits, count) = (fields.skip(1)?.number(1)?, fields.number(1)?, fields.length()?);
    let paging = Paging::new(&fields, entry_len, page_bits)?;
    let Some(address) = fields.address()? else { return Ok(Entries::new()) };

    let pages = paging.pages(count);
    let len = 10 + sizes.address + if pages == 0 { count * entry_len } else { pages.div_ceil(8) };
    let block = reader.block(WHAT, address, len).await?;
    let mut body = block.checked(b"FADB\0")?;
    body.skip(1 + sizes.address)?;
    if pages == 0 {
        return paging.parse(body, 0);
    }
    paging.read_pages(reader, address + len, (0, count), |page| is_set(body.rest(), page)).await
}
