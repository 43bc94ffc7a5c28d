//! The steps that rearrange views.

use super::View;
use crate::Result;

#[derive(Clone, Copy)]
pub(crate) enum Step<'s> {
    Permute(&'s [usize]),
    Reshape(&'s [usize]),
    Concat(usize),
    Stack(usize),
}

impl Step<'_> {
    /// The first two steps take one view.
    pub(crate) fn apply(self, views: &[View]) -> Result<View> {
        match self {
            Self::Permute(axes) => views[0].permute(axes),
            Self::Reshape(shape) => views[0].reshape(shape),
            Self::Concat(axis) => View::concat(views, axis),
            Self::Stack(axis) => View::stack(views, axis),
        }
    }
}
