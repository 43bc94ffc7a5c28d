//! What the walk moves between.

use std::rc::Rc;

use pickle_vm::{Dict, Items, Value};

/// A key and its value.
pub(crate) type Pair<'p> = (Value<'p>, Value<'p>);

#[derive(Clone)]
pub(crate) enum Node<'p> {
    Value(Value<'p>),
    /// A sequence that is no value of its own, such as the arguments of a call.
    Items(Items<'p>),
    /// The entries of a dict or of an object that acts as one.
    Entries(Dict<'p>),
    /// The part of an object array that starts at `start` and has the axes from `axis` on.
    Grid {
        values: Rc<[Value<'p>]>,
        shape: Rc<[usize]>,
        axis: usize,
        start: usize,
    },
}

pub(crate) enum Key<'p> {
    /// The child has its parent's name.
    None,
    Index(usize),
    Name(String),
    /// The key of the entry at this position, which is yet to be spelled.
    Value(Value<'p>, usize),
    /// A name, and another key below it.
    Within(&'static str, Box<Key<'p>>),
}

pub(crate) struct Child<'p> {
    pub(crate) key: Key<'p>,
    pub(crate) node: Node<'p>,
    /// False for what a module's `state_dict()` leaves out.
    pub(crate) is_state: bool,
}

impl<'p> Child<'p> {
    pub(crate) fn new(key: Key<'p>, node: Node<'p>) -> Self {
        Self { key, node, is_state: true }
    }

    pub(crate) fn entry((position, (key, value)): (usize, Pair<'p>)) -> Self {
        Self::new(Key::Value(key, position), Node::Value(value))
    }
}
