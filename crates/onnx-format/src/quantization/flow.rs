//! Finds codes that reach their operator by a way that names alone do not show: through the arguments of a function,
//! out of a subgraph, or joined with others. They cannot be decoded, and must not pass for plain numbers.

use std::collections::HashMap;
use std::sync::Arc;

use super::operators::{Rule, rules};
use super::{Claim, Evidence};
use crate::Tensor;
use crate::graph::Function;
use crate::node::Node;

/// Operators whose output has no element of any input, beside those that take codes.
const MAKING: &[&str] = &["DynamicQuantizeLinear", "QuantizeLinear", "Shape", "Size"];

/// A value, a node, or a function with all its calls.
#[derive(Clone, Copy)]
pub(crate) struct Place(usize);

#[derive(Default)]
pub(crate) struct Flow {
    /// For each place, those from which elements may come to it.
    sources: Vec<Vec<Place>>,
    /// Of the main graph or of the current function, with their subgraphs.
    values: HashMap<String, Place>,
    /// By domain and name.
    functions: HashMap<String, HashMap<String, Place>>,
    /// The tensors that could be codes, by their positions.
    candidates: Vec<(usize, Place)>,
    /// The values that an operator takes as codes.
    decoded: Vec<Place>,
}

impl Flow {
    fn new_place(&mut self) -> Place {
        self.sources.push(Vec::new());
        Place(self.sources.len() - 1)
    }

    fn value(&mut self, name: &str) -> Place {
        self.values.get(name).copied().unwrap_or_else(|| {
            let place = self.new_place();
            // Inputs and outputs that are left out have no name, and nothing in common.
            self.values.extend((!name.is_empty()).then(|| (name.to_owned(), place)));
            place
        })
    }

    fn function(&self, domain: &str, name: &str) -> Option<Place> {
        self.functions.get(domain)?.get(name).copied()
    }

    fn connect(&mut self, from: &[impl AsRef<str>], through: Place, to: &[Arc<str>]) {
        for name in from {
            let value = self.value(name.as_ref());
            self.sources[through.0].push(value);
        }
        for name in to {
            let value = self.value(name);
            self.sources[value.0].push(through);
        }
    }

    /// Functions are called before they are defined.
    pub(crate) fn declare(&mut self, functions: &[Function]) {
        for Function { domain, name, .. } in functions {
            let place = self.new_place();
            self.functions.entry(domain.clone()).or_default().insert(name.clone(), place);
        }
    }

    pub(crate) fn enter_function(&mut self, function: &Function) -> Place {
        self.values = HashMap::new();
        self.function(&function.domain, &function.name).unwrap_or_else(|| self.new_place())
    }

    pub(crate) fn add_body(&mut self, owner: Place, inputs: &[Arc<str>], outputs: &[Arc<str>]) {
        self.connect(outputs, owner, inputs);
    }

    /// Wider integers are shapes and indices, and single ones are zero points or padding.
    pub(crate) fn add_tensor(&mut self, name: &str, position: usize, tensor: &Tensor) {
        let is_short = matches!(tensor.data_type.name(), Some("int16" | "uint16"));
        if (is_short || tensor.data_type.is_narrow()) && !tensor.is_single() {
            let value = self.value(name);
            self.candidates.push((position, value));
        }
    }

    pub(crate) fn add_node(&mut self, node: &Node) -> Place {
        let place = self.function(&node.domain, &node.op_type).unwrap_or_else(|| self.new_place());
        let mut takes_codes = false;
        for (input, rule) in rules(node) {
            if let Some(name) =
                node.input(input).filter(|_| !matches!(rule, Rule::Embedding | Rule::Unsupported))
            {
                let value = self.value(name);
                self.decoded.push(value);
                takes_codes = true;
            }
        }
        if !takes_codes && !MAKING.contains(&&*node.op_type) {
            self.connect(&node.inputs, place, &node.outputs);
        }
        place
    }

    /// A claim on each tensor that reaches an operator as codes. It gives way to any other.
    pub(crate) fn lost_codes(self) -> Vec<Claim> {
        let (mut is_reached, mut pending) = (vec![false; self.sources.len()], self.decoded);
        while let Some(Place(place)) = pending.pop() {
            if !std::mem::replace(&mut is_reached[place], true) {
                pending.extend(&self.sources[place]);
            }
        }
        let reason = "it passes through a function, a subgraph or other operators before its scales apply";
        let reached = self.candidates.into_iter().filter(|(_, place)| is_reached[place.0]);
        reached
            .map(|(codes, _)| Claim { codes, scheme: Err(reason.into()), evidence: Evidence::Lost })
            .collect()
    }
}
