use crate::{ErrorKind, Id};

/// The value stack. As in Python, a `MARK` hides everything below it until it is popped.
#[derive(Default)]
pub(super) struct Stack {
    values: Vec<Id>,
    /// The height at the innermost `MARK`.
    floor: usize,
    outer_floors: Vec<usize>,
}

impl Stack {
    #[inline(always)]
    pub(super) fn push(&mut self, id: Id) {
        self.values.push(id);
    }

    /// The height below the top `count` values.
    #[inline(always)]
    pub(super) fn below(&self, count: usize) -> Result<usize, ErrorKind> {
        if self.values.len() < self.floor + count {
            return Err(ErrorKind::StackUnderflow);
        }
        Ok(self.values.len() - count)
    }

    #[inline(always)]
    pub(super) fn top(&self) -> Result<Id, ErrorKind> {
        Ok(self.values[self.below(1)?])
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Result<Id, ErrorKind> {
        let top = self.top()?;
        self.values.pop();
        Ok(top)
    }

    #[inline(always)]
    pub(super) fn mark(&mut self) {
        self.outer_floors.push(self.floor);
        self.floor = self.values.len();
    }

    /// Removes the innermost `MARK` and gives its height. The values above it stay.
    #[inline(always)]
    pub(super) fn pop_mark(&mut self) -> Result<usize, ErrorKind> {
        let Some(outer) = self.outer_floors.pop() else { return Err(ErrorKind::MissingMark) };
        Ok(std::mem::replace(&mut self.floor, outer))
    }

    #[inline(always)]
    pub(super) fn above(&self, height: usize) -> &[Id] {
        &self.values[height..]
    }

    /// The value just under `height`: the container that the values above are for.
    #[inline(always)]
    pub(super) fn under(&self, height: usize) -> Result<Id, ErrorKind> {
        if height <= self.floor {
            return Err(ErrorKind::StackUnderflow);
        }
        Ok(self.values[height - 1])
    }

    #[inline(always)]
    pub(super) fn truncate(&mut self, height: usize) {
        self.values.truncate(height);
    }
}
