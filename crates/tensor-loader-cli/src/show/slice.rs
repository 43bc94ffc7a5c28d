//! A part of a tensor, spelled as in Python: `0:4, -1`.

use std::str::FromStr;

use anyhow::{Result, bail};
use tensor_loader::Tensor;

use crate::failure::Failure;

#[derive(Clone)]
pub(super) struct Slice(Vec<Index>);

#[derive(Clone, Copy, PartialEq)]
enum Index {
    One(i64),
    Range(Option<i64>, Option<i64>),
    /// All of as many axes as the other indices leave.
    Ellipsis,
}

impl FromStr for Slice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let inner = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
        let bound =
            |text: &str| Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose();
        let index = |text: &str| match text.split_once(':') {
            _ if text.trim() == "..." => Some(Index::Ellipsis),
            Some((start, end)) => Some(Index::Range(bound(start).ok()?, bound(end).ok()?)),
            None => text.trim().parse().ok().map(Index::One),
        };
        let indices: Option<Vec<_>> = inner.split(',').map(index).collect();
        let indices =
            indices.filter(|indices| indices.iter().filter(|&&index| index == Index::Ellipsis).count() < 2);
        indices.map(Self).ok_or(
            "expected INDEX or START:END for each axis, as in 0:4,-1, with ... at most once and no step",
        )
    }
}

impl Slice {
    /// As in Python, a range is cut to fit its axis, and an axis with a single index goes away.
    pub(super) fn of(&self, tensor: &Tensor) -> Result<Tensor> {
        let shape = tensor.shape();
        let given = self.0.iter().filter(|&&index| index != Index::Ellipsis).count();
        let Some(spare) = shape.len().checked_sub(given) else {
            bail!(Failure::refusal(format_args!("the slice has {given} axes, but the shape is {shape:?}")));
        };
        let (mut part, mut axis, mut kept) = (tensor.clone(), 0, Vec::new());
        for &index in &self.0 {
            let len = shape.get(axis).map_or(0, |&len| len as i128);
            let from_front = |at: i64| i128::from(at) + if at < 0 { len } else { 0 };
            let (start, end) = match index {
                Index::Ellipsis => {
                    kept.extend(&shape[axis..axis + spare]);
                    axis += spare;
                    continue;
                }
                Index::One(at) if (0..len).contains(&from_front(at)) => (from_front(at), from_front(at) + 1),
                Index::One(at) => {
                    bail!(Failure::refusal(format_args!(
                        "the index {at} lies outside axis {axis} of the shape {shape:?}"
                    )))
                }
                Index::Range(start, end) => {
                    let start = start.map_or(0, from_front).clamp(0, len);
                    let end = end.map_or(len, from_front).clamp(start, len);
                    kept.push((end - start) as usize);
                    (start, end)
                }
            };
            part = part.narrow(axis, start as usize..end as usize)?;
            axis += 1;
        }
        kept.extend(&shape[axis..]);
        Ok(if kept == part.shape() { part } else { part.reshape(&kept)? })
    }
}
