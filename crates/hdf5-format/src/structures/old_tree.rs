//! B-trees of version 1.

use std::collections::HashSet;

use crate::Result;
use crate::cursor::Cursor;
use crate::reader::Reader;
use crate::rounds::join;

const WHAT: &str = "the B-tree node";

/// Gives `leaf` each child of the lowest level, with the key before it. Levels must fall, so there is no cycle.
pub(crate) async fn old_tree_leaves<T>(
    reader: &Reader<'_>,
    root: u64,
    kind: u8,
    key_len: u64,
    mut leaf: impl FnMut(Cursor<'_>, u64) -> Result<T>,
) -> Result<Vec<T>> {
    let (prefix, entry_len) = (8 + 2 * reader.sizes.address, key_len + reader.sizes.address);
    let node = |address: u64| async move {
        let start = reader.block(WHAT, address, 8).await?;
        let mut fields = start.signed(&[b'T', b'R', b'E', b'E', kind])?;
        let (level, count) = (fields.byte()?, fields.number(2)?);
        Ok((level, reader.block(WHAT, address, prefix + count * entry_len).await?))
    };
    let (mut addresses, mut expected, mut seen, mut leaves) = (vec![root], None, HashSet::new(), Vec::new());
    while !addresses.is_empty() {
        let wanted = expected;
        for (level, block) in join(addresses.drain(..).map(node)).await? {
            let mut entries = block.cursor();
            if wanted.is_some_and(|wanted| wanted != level) || !seen.insert(block.offset) {
                return Err(entries.malformed("is reached twice, or at another level than its own"));
            }
            expected = level.checked_sub(1);
            entries.skip(prefix)?;
            while entries.left() > 0 {
                let (key, child) = (entries.part(key_len)?, entries.required_address()?);
                if level == 0 { leaves.push(leaf(key, child)?) } else { addresses.push(child) }
            }
        }
    }
    Ok(leaves)
}
