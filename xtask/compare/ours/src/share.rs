//! One rank's part of a language model, as a runtime with tensor parallelism loads it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use harness::Result;
use serde_json::json;
use tensor_loader::{Tensor, Weights};

const RANK: usize = 3;
const RANKS: usize = 8;
const PAGE: usize = 4096;
/// The other matrices are split by rows.
const BY_COLUMNS: [&str; 2] = ["o_proj", "down_proj"];

/// The axis and the range that the rank gets. Vectors are not split.
fn cut(tensor: &Tensor) -> (usize, Range<usize>) {
    let axis = usize::from(BY_COLUMNS.iter().any(|layer| tensor.name().contains(layer)));
    let len = tensor.shape()[axis];
    (axis, if tensor.shape().len() < 2 { 0..len } else { len * RANK / RANKS..len * (RANK + 1) / RANKS })
}

pub fn tensors(weights: &Weights) -> Result<Vec<Tensor>> {
    let part = |tensor: Tensor| {
        let (axis, range) = cut(&tensor);
        Ok(tensor.narrow(axis, range)?)
    };
    weights.tensors().map(part).collect()
}

/// Prints the size of the share, and of the file's pages that hold any of it.
pub fn print_sizes(path: &Path) -> Result {
    let (mut tensor_bytes, mut pages) = (0, BTreeSet::new());
    for tensor in &Weights::open(path)? {
        // A map starts at a page, so addresses fall into pages as the file's offsets do.
        let std::borrow::Cow::Borrowed(mapped) = tensor.bytes()? else {
            return Err(format!("{} is not mapped", tensor.name()).into());
        };
        let (axis, range) = cut(&tensor);
        let line_len = mapped.len() / tensor.shape()[..axis].iter().product::<usize>();
        let step = line_len / tensor.shape()[axis];
        for line in mapped.chunks(line_len) {
            let run = line[range.start * step..range.end * step].as_ptr_range();
            tensor_bytes += range.len() * step;
            pages.extend(run.start.addr() / PAGE..run.end.addr().div_ceil(PAGE));
        }
    }
    println!("{}", json!({ "tensor_bytes": tensor_bytes, "page_bytes": pages.len() * PAGE }));
    Ok(())
}
