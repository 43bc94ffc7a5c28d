//! A model's tensors while they are being changed. Tied ones, which are one view under several names, change together.

use std::ops::Range;

use crate::derive::layout::Arrays;
use crate::error::{bail, error};
use crate::tensor::ties_of_views;
use crate::view::View;
use crate::{DType, Result};

/// Rows of a tensor, or with `None` all of it.
#[derive(Clone)]
pub(super) struct Span {
    pub(super) tensor: String,
    pub(super) rows: Option<Range<usize>>,
}

impl Span {
    pub(super) fn whole(tensor: &str) -> Self {
        Self { tensor: tensor.to_owned(), rows: None }
    }
}

/// Where a tensor that an adapter names lies in the base.
pub(super) enum Place {
    /// By its name in the module of transformers.
    Module(String),
    /// Only the file has it: one expert of a stack, or a layer of an image model.
    File(Vec<Span>),
    /// The base is one component of a pipeline, and the tensor belongs to another.
    OtherComponent,
}

pub(super) fn widened(view: &View) -> Result<View> {
    view.require_data()?;
    if view.dtype().is_float() { view.cast(DType::Float32) } else { Ok(view.clone()) }
}

pub(super) struct Tensors {
    arrays: Arrays,
    /// The number of each tensor's group.
    groups: Vec<usize>,
    /// The positions of the tensors in each group.
    members: Vec<Vec<usize>>,
}

impl Tensors {
    pub(super) fn new(arrays: Arrays) -> Self {
        let groups = ties_of_views(arrays.values().map(|array| &array.view));
        let mut members = vec![Vec::new(); groups.len()];
        groups.iter().enumerate().for_each(|(position, &first)| members[first].push(position));
        Self { arrays, groups, members }
    }

    pub(super) fn arrays(&self) -> &Arrays {
        &self.arrays
    }

    pub(super) fn into_arrays(self) -> Arrays {
        self.arrays
    }

    pub(super) fn position(&self, name: &str) -> Result<usize> {
        self.arrays.get_index_of(name).ok_or_else(|| error!(NotFound, "the base lacks {name:?}"))
    }

    pub(super) fn view(&self, position: usize) -> &View {
        &self.arrays[position].view
    }

    /// Equal for tied tensors.
    pub(super) fn group(&self, position: usize) -> usize {
        self.groups[position]
    }

    /// The tensors that are tied to this one, and itself.
    pub(super) fn tied(&self, position: usize) -> &[usize] {
        &self.members[self.groups[position]]
    }

    pub(super) fn push(&mut self, name: String, view: &View) {
        let (position, previous) = self.arrays.insert_full(name, view.clone().into());
        if previous.is_none() {
            self.groups.push(self.members.len());
            self.members.push(vec![position]);
        }
    }

    /// Changes this tensor and those that are tied to it.
    pub(super) fn set(&mut self, position: usize, view: &View) {
        for &member in &self.members[self.groups[position]] {
            self.arrays[member] = view.clone().into();
        }
    }

    /// Ties these tensors, which get `view`, to each other and to no other.
    pub(super) fn regroup(&mut self, positions: &[usize], view: &View) {
        let mut former: Vec<_> = positions.iter().map(|&position| self.groups[position]).collect();
        positions.iter().for_each(|&position| self.groups[position] = self.members.len());
        former.sort_unstable();
        former.dedup();
        for group in former {
            self.members[group].retain(|&member| self.groups[member] == group);
        }
        self.members.push(positions.to_vec());
        self.set(positions[0], view);
    }

    /// The spans one below the other.
    pub(super) fn read(&self, spans: &[Span]) -> Result<View> {
        let part = |Span { tensor, rows }: &Span| {
            let view = self.view(self.position(tensor)?);
            if !view.dtype().is_float() {
                bail!(WrongType, "{tensor:?} is {} in the base, not a float", view.dtype());
            }
            view.require_data()?;
            rows.clone().map_or(Ok(view.clone()), |rows| view.narrow(0, rows))
        };
        match spans {
            [only] => part(only),
            _ => View::concat(&spans.iter().map(part).collect::<Result<Vec<_>>>()?, 0),
        }
    }

    /// `view` has the type and the shape that [`read`](Self::read) gives.
    pub(super) fn write(&mut self, spans: &[Span], view: &View) -> Result<()> {
        let mut start = 0;
        for Span { tensor, rows } in spans {
            let position = self.position(tensor)?;
            if rows.is_none() && spans.len() == 1 {
                self.set(position, view);
                break;
            }
            let old = self.view(position);
            let len = old.shape().first().copied().unwrap_or(0);
            let rows = rows.clone().unwrap_or(0..len);
            let new = view.narrow(0, start..start + rows.len())?;
            let parts = [old.narrow(0, 0..rows.start)?, new, old.narrow(0, rows.end..len)?];
            self.set(position, &View::concat(&parts, 0)?);
            start += rows.len();
        }
        Ok(())
    }
}
