//! Codes with scales by group: the one recipe behind every quantization that keeps its scales apart.
//!
//! The values are cut into boxes of one size, of which the last along each axis may be short. A box is a
//! group, and has one element of the scales. That covers a scale for the tensor, a row, a part of a row and a
//! block. Scales that are quantized themselves are simply another such view.

mod by_columns;
mod rotated;
mod untiled;

use std::ops::Range;

use bytemuck::Pod;

pub(crate) use self::by_columns::ByColumns;
use super::window::{self, Window};
use super::{Dims, Identity, Recipe, Tag, View, Visit};
use crate::error::bail;
use crate::kernels::{Code, Formula, Group, Rows, Spread};
use crate::source::Fetched;
use crate::{DType, Element, Result};

/// The length of a group that takes all of an axis.
pub(crate) const WHOLE: usize = usize::MAX;

/// Elements made at a time: their codes stay in the cache, and fetching their scales is a small share.
const BAND: usize = 64 << 10;
/// Codes that are stored transposed want many rows at a time. So many fill a cache line with their four bits.
const MOST_ROWS: usize = 128;
/// Deflated codes are filled all at once, and may have a group for each element.
const MOST_GROUPS_HELD: usize = 1 << 20;

pub(crate) struct Grouped {
    codes: View,
    /// What the codes stand for, unless they are numbers themselves.
    table: Option<Code>,
    /// The length of a group along each axis.
    group: Dims,
    /// The group of each position along the last axis, in place of runs of one length.
    index: Option<View>,
    scale: View,
    /// The zero point or bias of each group, or one for all.
    offset: Option<View>,
    formula: Formula,
}

impl Grouped {
    /// `codes * scale`, where `scale` has an element for each box of the size `group`.
    pub(crate) fn new(codes: View, scale: View, group: &[usize]) -> Self {
        let group = group.into();
        Self { codes, table: None, group, index: None, scale, offset: None, formula: Formula::Zero }
    }

    /// With one scale for all of `codes`.
    pub(crate) fn whole(codes: View, scale: &View) -> Result<Self> {
        let rank = codes.shape().len();
        Ok(Self::new(codes, scale.reshape(&Dims::from_elem(1, rank))?, &Dims::from_elem(WHOLE, rank)))
    }

    /// With groups of `len` along the last axis.
    pub(crate) fn along_rows(codes: View, scale: View, len: usize) -> Self {
        let mut group = Dims::from_elem(1, codes.shape().len());
        group.iter_mut().rev().take(1).for_each(|last| *last = len);
        Self::new(codes, scale, &group)
    }

    pub(crate) fn table(self, table: Code) -> Self {
        Self { table: Some(table), ..self }
    }

    pub(crate) fn index(self, index: Option<View>) -> Self {
        Self { index, ..self }
    }

    pub(crate) fn zero(self, zero: Option<View>) -> Self {
        Self { offset: zero, formula: Formula::Zero, ..self }
    }

    pub(crate) fn bias(self, bias: View) -> Self {
        Self { offset: Some(bias), formula: Formula::Bias, ..self }
    }

    pub(crate) fn dividing(self) -> Self {
        Self { offset: None, formula: Formula::Divisor, ..self }
    }

    pub(crate) fn group(&self) -> &[usize] {
        &self.group
    }

    /// The shape of the scales for values of `shape`.
    pub(crate) fn grid(shape: &[usize], group: &[usize]) -> Dims {
        let count =
            |(&len, &group): (&usize, &usize)| if group == WHOLE { 1 } else { len.div_ceil(group.max(1)) };
        shape.iter().zip(group).map(count).collect()
    }

    /// The `float32` values, if all shapes agree.
    pub(crate) fn finish(self) -> Result<View> {
        let checked = self.checked()?;
        View::computed(DType::Float32, &Dims::from(checked.codes.shape()), checked)
    }

    fn checked(mut self) -> Result<Self> {
        let shape = Dims::from(self.codes.shape());
        if self.group.len() != shape.len() || self.group.contains(&0) {
            bail!(Malformed, "groups of {:?} do not fit the shape {shape:?}", self.group);
        }
        let mut grid = Self::grid(&shape, &self.group);
        if let Some(index) = &self.index {
            match (grid.last_mut(), self.scale.shape().last()) {
                (Some(count), Some(&stored @ 1..)) if *index.shape() == shape[shape.len() - 1..] => {
                    *count = stored
                }
                _ => {
                    bail!(Malformed, "an index of shape {:?} does not fit the shape {shape:?}", index.shape())
                }
            }
        }
        let offset = self.offset.iter().filter(|offset| offset.len() != 1);
        for (what, part) in [("scales", &self.scale)].into_iter().chain(offset.map(|part| ("offsets", part)))
        {
            if *part.shape() != *grid {
                bail!(
                    Malformed,
                    "values of shape {shape:?} need {what} of shape {grid:?}, not {:?}",
                    part.shape()
                );
            }
        }
        if self.table.is_none()
            && !matches!(self.codes.dtype, DType::UInt8 | DType::Int8 | DType::Float8E4M3Fn)
        {
            self.codes = self.codes.cast(DType::Float32)?;
        }
        if self.table.is_some() && self.codes.dtype != DType::UInt8 {
            bail!(Malformed, "its codes are {}, not uint8", self.codes.dtype);
        }
        Ok(self)
    }

    /// The window of the scales that `window` needs.
    fn groups_of(&self, window: &[Range<usize>]) -> Window {
        let groups =
            window.iter().zip(&self.group).map(|(range, &len)| range.start / len..range.end.div_ceil(len));
        let mut groups: Window = groups.collect();
        if self.index.is_some() {
            let last = groups.len() - 1;
            groups[last] = 0..self.scale.shape()[last];
        }
        groups
    }

    /// The scales, offsets and index that `window` needs.
    fn parameters(&self, window: &[Range<usize>]) -> [Option<(&View, Window)>; 3] {
        let groups = self.groups_of(window);
        let offset = self
            .offset
            .as_ref()
            .map(|part| (part, if part.len() == 1 { part.whole() } else { groups.clone() }));
        let index = self.index.as_ref().map(|index| (index, window[window.len() - 1..].into()));
        [Some((&self.scale, groups)), offset, index]
    }

    fn fill_band<S: Element + Pod>(
        &self,
        band: &[Range<usize>],
        fetched: &Fetched<'_>,
        scale: impl FnOnce(Rows<'_>, &[Group<S>]),
    ) -> Result<()> {
        let [_, offsets, index] = self.parameters(band);
        let groups = self.groups_of(band);
        let scales = self.scale.read_as::<S>(&groups, fetched)?;
        let offsets =
            offsets.map_or(Ok(vec![S::zeroed()]), |(part, window)| part.read_as(&window, fetched))?;
        let parameters: Vec<_> = match *offsets {
            [offset] => scales.into_iter().map(|scale| [scale, offset]).collect(),
            _ => scales.into_iter().zip(offsets).map(|(scale, offset)| [scale, offset]).collect(),
        };

        // A row starts at the last axis along which the group changes, so that short axes after it cost nothing.
        let changes = groups.iter().rposition(|range| range.len() > 1);
        let axis = if index.is_some() { band.len() - 1 } else { changes.unwrap_or(0) };
        let index = index.map(|(index, window)| index.read_as::<u32>(&window, fetched)).transpose()?;
        let spread = match (&index, changes) {
            (Some(index), _) => {
                let highest = index.iter().copied().max().unwrap_or(0);
                if highest as usize >= groups[axis].len() {
                    bail!(Malformed, "its index names group {highest} of {}", groups[axis].len());
                }
                Spread::Indexed(index)
            }
            (None, Some(_)) => {
                let (len, inner) = (self.group[axis], window::count(&band[axis + 1..]));
                Spread::Runs { first: (len - band[axis].start % len) * inner, len: len * inner }
            }
            (None, None) => Spread::Runs { first: WHOLE, len: WHOLE },
        };
        let mut first_groups = vec![0];
        for outer in 0..axis {
            let (len, first, stride) =
                (self.group[outer], groups[outer].start, window::count(&groups[outer + 1..]));
            let rows = |start| band[outer].clone().map(move |row| start + (row / len - first) * stride);
            first_groups = first_groups.into_iter().flat_map(rows).collect();
        }

        let code = self.table.as_ref().unwrap_or(match self.codes.dtype {
            DType::UInt8 => &Code::UInt8,
            DType::Int8 => &Code::Int8,
            DType::Float8E4M3Fn => &Code::Float8E4M3Fn,
            _ => &Code::Float32,
        });
        let codes = &self.codes.bytes(band, fetched)?;
        scale(Rows { code, codes, first_groups: &first_groups, spread }, &parameters);
        Ok(())
    }
}

impl Recipe for Grouped {
    fn fill(&self, window: &[Range<usize>], fetched: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        let most =
            if window::count(&self.groups_of(window)) > MOST_GROUPS_HELD { MOST_GROUPS_HELD } else { WHOLE };
        for (band, out) in window::split(window, self.block_len(window, 0).min(most), 4, out) {
            if self.formula == Formula::Zero && self.scale.dtype == DType::Float64 {
                // PyTorch keeps the scales of channels in `f64`, and rounds once.
                let formula =
                    |number: f32, [scale, zero]: Group<f64>| (f64::from(number - zero as f32) * scale) as f32;
                self.fill_band(&band, fetched, |rows, groups| rows.scale(groups, formula, out))?;
            } else {
                self.fill_band(&band, fetched, |rows, groups| rows.apply(groups, self.formula, out))?;
            }
        }
        Ok(())
    }

    fn inputs(&self, window: &[Range<usize>], visit: &mut Visit<'_>) -> Result<()> {
        self.codes.inputs(window, visit)?;
        self.parameters(window)
            .into_iter()
            .flatten()
            .try_for_each(|(part, window)| part.inputs(&window, visit))
    }

    fn block_len(&self, window: &[Range<usize>], wanted: usize) -> usize {
        let row = window.last().map_or(1, Range::len);
        match self.codes.block_len(window, BAND) {
            usize::MAX => usize::MAX,
            best => best.min(row.saturating_mul(MOST_ROWS)).max(BAND).max(wanted),
        }
    }

    fn takes_any_size(&self) -> bool {
        true
    }

    fn identify(&self, identity: &mut Identity) {
        // A table is not spelled out.
        let table = self.table.as_ref().map_or(0, |table| std::ptr::from_ref(table).addr() as u64);
        let present = [&self.offset, &self.index].map(|part| u64::from(part.is_some()));
        identity.extend([Tag::Grouped as u64, self.formula as u64, table, present[0], present[1]]);
        for view in [&self.codes, &self.scale].into_iter().chain(&self.offset).chain(&self.index) {
            view.identify(identity);
        }
        identity.extend(self.group.iter().map(|&len| len as u64));
    }
}
