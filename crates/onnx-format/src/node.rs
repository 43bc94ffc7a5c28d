use std::sync::Arc;

/// An operator in a graph, with the attributes that are single numbers.
#[derive(Default)]
pub(crate) struct Node {
    pub(crate) op_type: String,
    pub(crate) domain: String,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<Arc<str>>,
    pub(crate) numbers: Vec<(String, Number)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Number {
    Int(i64),
    Float(f32),
    /// Each caller of the function gives its own.
    OfCaller,
}

impl Node {
    /// Whether ONNX itself defines the operator.
    pub(crate) fn is_standard(&self) -> bool {
        matches!(&*self.domain, "" | "ai.onnx")
    }

    /// `None` for an optional input that is left out.
    pub(crate) fn input(&self, position: usize) -> Option<&str> {
        self.inputs.get(position).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub(crate) fn number(&self, name: &str) -> Option<Number> {
        self.numbers.iter().rfind(|(its, _)| its == name).map(|(_, number)| *number)
    }
}
