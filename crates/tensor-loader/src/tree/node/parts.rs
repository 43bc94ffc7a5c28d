//! The nodes that have more to say than their contents.

use std::fmt;

use super::{Items, Kind, Node, Pairs};
use crate::catalog::tree::{Composite, FormSlot, ObjectSlot, Strided, TensorSlot};
use crate::{Result, Tensor};

/// A `torch.Tensor` or a `torch.nn.Parameter`. Its attributes are those of its [`Node`].
#[derive(Clone, Copy)]
pub struct SavedTensor<'t> {
    pub(super) node: Node<'t>,
    pub(super) slot: &'t TensorSlot,
}

/// How a tensor was saved, for a program that rebuilds it just so.
#[derive(Clone, Debug)]
pub enum Form<'t> {
    /// As a view of a storage.
    Strided(&'t Strided),
    /// As other nodes.
    Composite(Composite, Items<'t>),
}

impl<'t> SavedTensor<'t> {
    /// Its values, lazily, as [`Weights`](crate::Weights) would give them.
    ///
    /// # Errors
    ///
    /// If they are not one array, as those of a nested tensor are not.
    pub fn tensor(self) -> Result<Tensor> {
        match &self.slot.array {
            Ok(array) => Ok(self.node.tensor_of(array)),
            Err(error) => Err(self.node.here(error.clone())),
        }
    }

    /// How it was saved.
    pub fn form(self) -> Form<'t> {
        match &self.slot.form {
            FormSlot::Strided(strided) => Form::Strided(strided),
            FormSlot::Composite(kind, parts) => Form::Composite(*kind, self.node.linked(parts)),
        }
    }

    /// Whether it is a `torch.nn.Parameter`.
    pub fn is_parameter(self) -> bool {
        self.slot.is_parameter
    }

    /// Whether autograd follows it.
    pub fn requires_grad(self) -> bool {
        self.slot.requires_grad
    }
}

impl fmt::Debug for SavedTensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.form().fmt(f)
    }
}

/// The record of a call that was not made. Its attributes, items and entries are those of its [`Node`].
#[derive(Clone, Copy)]
pub struct Object<'t> {
    pub(super) node: Node<'t>,
    pub(super) slot: &'t ObjectSlot,
}

impl<'t> Object<'t> {
    /// Its class or the function that makes it, as `module.name`. If that has no name this is empty, and the
    /// first argument is what would be called.
    pub fn class(self) -> &'t str {
        if let Kind::Name(name) = self.node.other(self.slot.class).kind() { name } else { "" }
    }

    /// The positional arguments. A subclass of `torch.Tensor` that has data of its own has that as the only one.
    pub fn arguments(self) -> Items<'t> {
        self.node.linked(&self.slot.arguments)
    }

    /// The keyword arguments.
    pub fn keywords(self) -> Pairs<'t> {
        self.node.paired(&self.slot.keywords)
    }

    /// What its `__getstate__` gave, unless that is its attributes.
    pub fn state(self) -> Option<Node<'t>> {
        self.slot.state.map(|state| self.node.other(state))
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.class().fmt(f)
    }
}
