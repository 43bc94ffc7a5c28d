//! The scales of quantized tensors.

use std::ops::Range;

use super::flatbuffer::{Flatbuffer, Table};
use crate::Result;

/// What codes mean.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Quantization {
    /// `(code - zero) * scale`.
    Affine {
        /// The range of the file that holds the scales, as `f32`.
        scales: Range<u64>,
        /// The same for the zero points, as `i64`: one for each scale, one for all, or none.
        zero_points: Range<u64>,
        /// What several scales run along.
        axis: usize,
    },
    /// The same with a scale for each run of codes along the last axis.
    Blocks {
        /// The position in [`Model::tensors`](super::Model::tensors) of the scales.
        scales: usize,
        /// The same for the zero points. Without them they are 0.
        zero_points: Option<usize>,
        /// The length of a run, which is positive.
        len: u64,
    },
    /// A scheme that is not read, which this names.
    Unsupported(&'static str),
}

/// `places` has the subgraph and the index of each of `tensors`, in rising order.
pub(super) fn read(
    file: &mut Flatbuffer<'_>,
    tensors: &[Table],
    places: &[[usize; 2]],
) -> Result<Vec<Option<Quantization>>> {
    const BLOCKWISE: u8 = 2;
    let kind = |table: &Table| table.scalar(4) as u8;
    let tables = file.tables(tensors.iter().map(|tensor| tensor.child(4)).collect())?;
    let details = tables.iter().map(|table| table.child(5).filter(|_| kind(table) == BLOCKWISE));
    let details = file.tables(details.collect())?;
    let block_shapes = file.vectors(&details, 3, 4)?;
    let (scales, zero_points) = (file.vectors(&tables, 2, 4)?, file.vectors(&tables, 3, 8)?);
    let quantization = |(at, table): (usize, &Table)| match kind(table) {
        0 if scales[at].is_empty() => None,
        0 => Some(Quantization::Affine {
            scales: scales[at].clone(),
            zero_points: zero_points[at].clone(),
            axis: table.scalar(6) as u32 as usize,
        }),
        BLOCKWISE if block_shapes[at].is_empty() => {
            Some(blocks(&details[at], places[at][0], places).unwrap_or(Quantization::Unsupported(
                "blockwise quantization without stored scales or a size",
            )))
        }
        BLOCKWISE | 3 => Some(Quantization::Unsupported("quantization along several axes")),
        _ => Some(Quantization::Unsupported("custom quantization")),
    };
    Ok(tables.iter().enumerate().map(quantization).collect())
}

fn blocks(details: &Table, subgraph: usize, places: &[[usize; 2]]) -> Option<Quantization> {
    let number = |slot| usize::try_from(details.scalar(slot) as i32).ok();
    let position = |index| places.binary_search(&[subgraph, index]).ok();
    let zero_points = match number(1) {
        Some(index) => Some(position(index)?),
        None => None,
    };
    let len = number(2).filter(|&len| len > 0)? as u64;
    Some(Quantization::Blocks { scales: position(number(0)?)?, zero_points, len })
}
