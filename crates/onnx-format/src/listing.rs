//! Flattens the graphs into one list of named tensors.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::graph::{Attribute, Function, Graph};
use crate::quantization::{self, Claims, Flow, Place};
use crate::scopes::{Scopes, Stored};
use crate::{Operator, Origin, Tensor};

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) scopes: Scopes,
    pub(crate) operators: BTreeSet<Operator>,
    pub(crate) claims: Claims,
    pub(crate) flow: Flow,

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
        self.scopes.enter();
        for tensor in graph.initializers.into_iter().chain(graph.sparse_initializers) {
            let name = tensor.name[1].clone();
            self.add(tensor, Origin::Initializer, name, None);
        }
        for (node, attributes) in graph.nodes {
            let is_constant = node.is_standard() && node.op_type == "Constant";
            let (place, first_own) = (self.flow.add_node(&node), self.scopes.tensors.len());
            for attribute in attributes {
                self.add_attribute(attribute, place, node.outputs.first(), is_constant);
            }
            let found = quantization::of_node(&self.scopes, &node);
            self.claims.extend(found);
            self.scopes.pass_on(&node, first_own);
            self.operators.insert(Operator { domain: node.domain, name: node.op_type });
        }
        self.scopes.leave();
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
            self.flow.add_tensor(value.as_deref().unwrap_or_default(), self.scopes.tensors.len(), &tensor);
            self.scopes.define(value.clone(), Stored::at(self.scopes.tensors.len()));
        }
        let origin = if self.is_training { Origin::Training } else { origin };
        self.scopes.tensors.push(Tensor { name: [self.prefix.clone(), value, key], origin, ..tensor });
    }
}
