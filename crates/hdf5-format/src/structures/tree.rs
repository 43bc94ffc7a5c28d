//! B-trees of version 2.

use crate::Result;
use crate::cursor::{Block, width_of};
use crate::reader::Reader;
use crate::rounds::join;

const WHAT: &str = "the B-tree node";
/// The signature, version, kind and checksum of a node.
const FRAME: u64 = 10;

/// All records, in no particular order.
pub(crate) async fn tree_records(reader: &Reader<'_>, address: u64) -> Result<Vec<Block>> {
    let sizes = reader.sizes;
    let header = reader.block("the B-tree", address, 22 + sizes.address + sizes.length).await?;
    let mut fields = header.checked(b"BTHD\0")?;
    let (node_len, record_len, depth) = (fields.skip(1)?.number(4)?, fields.number(2)?, fields.number(2)?);
    let (root, count, total) = (fields.skip(2)?.address()?, fields.number(2)?, fields.length()?);
    if record_len == 0 || depth > 64 {
        return Err(fields.malformed("has empty records, or is too deep"));
    }

    // A pointer has an address, the child's number of records, and above the leaves the number of all below.
    let mut most_below = node_len.saturating_sub(FRAME) / record_len;
    let (count_width, mut pointer_lens) = (width_of(most_below), vec![0]);
    for level in 1..=depth {
        let pointer_len = sizes.address + count_width + if level > 1 { width_of(most_below) } else { 0 };
        let most = node_len.saturating_sub(FRAME + pointer_len) / (record_len + pointer_len);
        most_below = (most + 1).saturating_mul(most_below).saturating_add(most);
        pointer_lens.push(pointer_len);
    }

    let (mut nodes, mut records) = (Vec::from_iter(root.map(|root| (root, count))), Vec::new());
    for pointer_len in pointer_lens.into_iter().rev() {
        let node = |(address, count): (u64, u64)| async move {
            let len = FRAME + count * record_len + (count + 1) * pointer_len;
            reader.budget.charge(64 * count)?;
            Ok((reader.block(WHAT, address, len).await?, count))
        };
        for (block, count) in join(nodes.drain(..).map(node)).await? {
            let mut body = block.checked(if pointer_len == 0 { b"BTLF\0" } else { b"BTIN\0" })?;
            body.skip(1)?;
            for _ in 0..count {
                records.push(Block {
                    offset: body.offset(),
                    bytes: body.bytes(record_len)?.to_vec(),
                    ..block
                });
            }
            while body.left() > 0 {
                let mut pointer = body.part(pointer_len)?;
                nodes.push((pointer.required_address()?, pointer.number(count_width)?));
            }
        }
    }
    if records.len() as u64 != total {
        return Err(fields.malformed(format_args!("should have {total} records, but has {}", records.len())));
    }
    Ok(records)
}
