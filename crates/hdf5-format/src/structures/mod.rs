//! The trees and heaps that groups, attributes and chunks are kept in.

mod fractal_heap;
mod global_heap;
mod old_tree;
mod tree;

use self::fractal_heap::FractalHeap;
pub(crate) use self::global_heap::GlobalHeap;
pub(crate) use self::old_tree::old_tree_leaves;
pub(crate) use self::tree::tree_records;
use crate::Result;
use crate::cursor::{Block, Cursor};
use crate::reader::Reader;
use crate::rounds::join;

/// The links or attributes that were too many for a header. `info` has the addresses of their heap and of a tree,
/// in whose records `id_in` finds their places. The heap alone will not do, as it keeps what was deleted.
pub(crate) async fn dense_messages(
    reader: &Reader<'_>,
    info: &mut Cursor<'_>,
    id_in: impl Fn(Cursor<'_>) -> Result<Cursor<'_>>,
) -> Result<Vec<Block>> {
    let (Some(heap), Some(tree)) = (info.address()?, info.address()?) else { return Ok(Vec::new()) };
    let (heap, records) = (FractalHeap::read(reader, heap).await?, tree_records(reader, tree).await?);
    let ids = records.iter().map(|record| id_in(record.cursor())).collect::<Result<Vec<_>>>()?;
    join(ids.into_iter().map(|id| heap.get(reader, id))).await
}
