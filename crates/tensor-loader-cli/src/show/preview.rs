//! The values of a tensor in nested brackets, abbreviated as NumPy does it.

use std::io::{self, Write};

use anyhow::Result;
use tensor_loader::Tensor;

use super::notation;
use crate::output::style;

/// NumPy's `threshold` and `edgeitems`.
const MOST_UNABBREVIATED: usize = 1000;
const EDGE: usize = 3;

/// The edges of all axes multiply, so a tensor of high rank gets narrower ones, or is flattened.
const MOST_SHOWN: usize = (2 * EDGE).pow(4);
/// Also bounds the recursion in `write_axes`.
const HIGHEST_RANK: usize = 32;
const LINE_WIDTH: usize = 100;

pub(super) struct Preview {
    axes: Vec<Axis>,
    is_flattened: bool,
    spelled: Vec<String>,
}

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    /// How many indices are shown at each end, if those between are left out.
    edge: Option<usize>,
}

impl Axis {
    fn new(len: usize, edge: Option<usize>) -> Self {
        Self { len, edge: edge.filter(|edge| len > 2 * edge) }
    }

    fn shown(self) -> usize {
        self.edge.map_or(self.len, |edge| 2 * edge)
    }

    fn indices(self) -> impl Iterator<Item = usize> {
        let edge = self.edge.unwrap_or(self.len);
        (0..edge).chain(self.len - (self.shown() - edge)..self.len)
    }
}

impl Preview {
    pub(super) fn of(tensor: &Tensor) -> Result<Self> {
        let edge = |edge| (tensor.len() > MOST_UNABBREVIATED).then_some(edge);
        let axes_with =
            |width| tensor.shape().iter().map(|&len| Axis::new(len, edge(width))).collect::<Vec<_>>();
        let fits = |axes: &Vec<Axis>| axes.iter().map(|axis| axis.shown()).product::<usize>() <= MOST_SHOWN;
        let can_nest = !tensor.is_empty() && tensor.shape().len() <= HIGHEST_RANK;
        let nested = can_nest.then(|| (1..=EDGE).rev().map(axes_with).find(fits)).flatten();
        let is_flattened = nested.is_none() && !tensor.is_empty();
        let axes = nested.unwrap_or_else(|| vec![Axis::new(tensor.len(), edge(EDGE))]);

        let positions = axes.iter().fold(vec![0], |outer, axis| {
            outer.iter().flat_map(|outer| axis.indices().map(move |index| outer * axis.len + index)).collect()
        });
        let spelled = notation::spell(&tensor.numbers_at(&positions)?, tensor.dtype());
        Ok(Self { axes, is_flattened, spelled })
    }

    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        write_axes(out, &self.axes, &self.spelled, 0)?;
        if self.is_flattened {
            write!(out, "  {0}(flattened){0:#}", style::FAINT)?;
        }
        writeln!(out)
    }
}

fn write_axes(out: &mut dyn Write, axes: &[Axis], spelled: &[String], depth: usize) -> io::Result<()> {
    let Some((axis, inner)) = axes.split_first() else { return out.write_all(spelled[0].as_bytes()) };
    let Some(first) = spelled.first() else { return out.write_all(b"[]") };
    let mut items: Vec<_> = spelled.chunks(spelled.len() / axis.shown()).map(Some).collect();
    if let Some(edge) = axis.edge {
        items.insert(edge, None);
    }
    let per_line = if inner.is_empty() { ((LINE_WIDTH - depth) / (first.len() + 1)).max(1) } else { 1 };
    let line_break = "\n".repeat(inner.len().clamp(1, 2)) + &" ".repeat(depth + 1);

    out.write_all(b"[")?;
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.write_all(if index % per_line == 0 { line_break.as_bytes() } else { b" " })?;
        }
        match item {
            Some(spelled) => write_axes(out, inner, spelled, depth + 1)?,
            None => out.write_all(b"...")?,
        }
    }
    out.write_all(b"]")
}
