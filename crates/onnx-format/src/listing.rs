//! Flattens the graphs into one list of named tensors, and follows names from nodes to those tensors.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::graph::{Attribute, Function, Graph};
use crate::node::{Node, Number};
use crate::quantization::{self, Claims, Flow, Place};
use crate::{DataType, Operator, Origin, Tensor};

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
    fn at(position: usize) -> Self {
        Self { position, is_rearranged: false, is_repeated: false }
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) tensors: Vec<Tensor>,
    pub(crate) operators: BTreeSet<Operator>,
    pub(crate) claims: Claims,
    pub(crate) flow: Flow,
    /// The names of the current graph, and before them those of the graphs around it.
    scopes: Vec<HashMap<Arc<str>, Stored>>,
    prefix: Option<Arc<str>>,
    is_training: bool,
}

impl Listing {
    /// Nodes are sorted, so each input is known by the time that it is used. `owner` is the node or the function
    /// whose body it is.
    pub(crate) fn add_graph(&mut self, graph: Graph, owner: Option<Place>) {
        if let Some(owner) = owner {
            self.flow.add_body(owner, &graph.inputs, &graph.outputs);
        }
        self.scopes.push(HashMap::new());
        for tensor in graph.initializers.into_iter().chain(graph.sparse_initializers) {
            let name = tensor.name[1].clone();
            self.add(tensor, Origin::Initializer, name, None);
        }
        for (node, attributes) in graph.nodes {
            let is_constant = node.is_standard() && node.op_type == "Constant";
            let (place, first_own) = (self.flow.add_node(&node), self.tensors.len());
            for attribute in attributes {
                self.add_attribute(attribute, place, node.outputs.first(), is_constant);
            }
            let found = quantization::of_node(self, &node);
            self.claims.extend(found);
            self.pass_on(&node, first_own);
            self.operators.insert(Operator { domain: node.domain, name: node.op_type });
        }
        self.scopes.pop();
    }

    pub(crate) fn add_function(&mut self, function: Function) {
        let place = self.flow.enter_function(&function);
        self.prefix = Some(function.name.into());
        function.defaults.into_iter().for_each(|default| self.add_attribute(default, place, None, false));
        self.add_graph(function.body, Some(place));
    }

    pub(crate) fn add_training(&mut self, graph: Graph) {
        (self.prefix, self.is_training) = (Some("training_info".into()), true);
        self.add_graph(graph, None);
    }

    fn add_attribute(
        &mut self,
        attribute: Attribute,
        owner: Place,
        output: Option<&Arc<str>>,
        is_constant: bool,
    ) {
        let (origin, key) = if is_constant {
            (Origin::Constant, None)
        } else {
            (Origin::Attribute, Some(attribute.name.into()))
        };
        let spelled = attribute.spelled.filter(|_| is_constant).map(|tensor| *tensor);
        for tensor in attribute.tensors.into_iter().chain(spelled) {
            self.add(tensor, origin, output.cloned(), key.clone());
        }
        attribute.graphs.into_iter().for_each(|graph| self.add_graph(graph, Some(owner)));
    }

    fn add(&mut self, tensor: Tensor, origin: Origin, value: Option<Arc<str>>, key: Option<Arc<str>>) {
        if key.is_none() {
            self.flow.add_tensor(value.as_deref().unwrap_or_default(), self.tensors.len(), &tensor);
            self.define(value.clone(), Stored::at(self.tensors.len()));
        }
        let origin = if self.is_training { Origin::Training } else { origin };
        self.tensors.push(Tensor { name: [self.prefix.clone(), value, key], origin, ..tensor });
    }

    fn define(&mut self, name: Option<Arc<str>>, stored: Stored) {
        if let Some((scope, name)) = self.scopes.last_mut().zip(name) {
            scope.insert(name, stored);
        }
    }

    /// Lets the output of `node` lead to a stored tensor, if it only hands that on. Its attributes hold the tensors
    /// from `first_own` on.
    fn pass_on(&mut self, node: &Node, first_own: usize) {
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
        self.scopes.iter().rev().find_map(|scope| scope.get(name)).copied()
    }
}

/// Whether a `Cast` leaves all values of a type as they are.
fn keeps_values(cast: &Node, from: DataType) -> bool {
    let is_to = |to: DataType| cast.number("to") == Some(Number::Int(to.0.into()));
    is_to(from) || (is_to(DataType::FLOAT32) && matches!(from.name(), Some("float16" | "bfloat16")))
}
