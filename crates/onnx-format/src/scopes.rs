//! Follows the names in a graph to the tensors that they stand for.

use std::collections::HashMap;
use std::sync::Arc;

use crate::node::{Node, Number};
use crate::{DataType, Tensor};

/// Operators whose output has only elements of their first input.
const REARRANGING: &[&str] = &[
    "Expand",
    "Flatten",
    "Gather",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
];

/// The tensor that a name in a graph leads to.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub(crate) position: usize,
    /// Operators lie between them, so that the axes may differ.
    pub(crate) is_rearranged: bool,
    /// It is one number, which the graph repeats to fill some shape.
    pub(crate) is_repeated: bool,
}

impl Stored {
    pub(crate) fn at(position: usize) -> Self {
        Self { position, is_rearranged: false, is_repeated: false }
    }
}

#[derive(Default)]
pub(crate) struct Scopes {
    pub(crate) tensors: Vec<Tensor>,
    /// The names of the current graph, and before them those of the graphs around it.
    names: Vec<HashMap<Arc<str>, Stored>>,
}

impl Scopes {
    pub(crate) fn enter(&mut self) {
        self.names.push(HashMap::new());
    }

    pub(crate) fn leave(&mut self) {
        self.names.pop();
    }

    pub(crate) fn define(&mut self, name: Option<Arc<str>>, stored: Stored) {
        if let Some((scope, name)) = self.names.last_mut().zip(name) {
            scope.insert(name, stored);
        }
    }

    /// Lets the output of `node` lead to a stored tensor, if it only hands that on. Its attributes hold the tensors
    /// from `first_own` on.
    pub(crate) fn pass_on(&mut self, node: &Node, first_own: usize) {
        let input = || node.input(0).and_then(|name| self.find(name));
        let stored = match (&*node.op_type, &self.tensors[first_own..]) {
            _ if !node.is_standard() => None,
            ("Identity", _) => input(),
            ("Cast", _) => input().map(|stored| {
                let is_exact = keeps_values(node, self.tensors[stored.position].data_type);
                Stored { is_rearranged: stored.is_rearranged || !is_exact, ..stored }
            }),
            ("ConstantOfShape", [value]) if value.is_single() => {
                Some(Stored { is_repeated: true, ..Stored::at(first_own) })
            }
            (name, _) if REARRANGING.contains(&name) => {
                input().map(|stored| Stored { is_rearranged: true, ..stored })
            }
            _ => None,
        };
        if let Some(stored) = stored {
            self.define(node.outputs.first().cloned(), stored);
        }
    }

    pub(crate) fn find(&self, name: &str) -> Option<Stored> {
        self.names.iter().rev().find_map(|scope| scope.get(name)).copied()
    }
}

/// Whether a `Cast` leaves all values of a type as they are.
fn keeps_values(cast: &Node, from: DataType) -> bool {
    let is_to = |to: DataType| cast.number("to") == Some(Number::Int(to.0.into()));
    is_to(from) || (is_to(DataType::FLOAT32) && matches!(from.name(), Some("float16" | "bfloat16")))
}
