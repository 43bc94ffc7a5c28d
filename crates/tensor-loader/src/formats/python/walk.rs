//! The walk over containers. It keeps its own stack, and pays for every step.
//!
//! A first pass names everything by its path. Some places have no natural name: arguments beside a state,
//! dict keys, a tensor's attributes. Those wait for a second pass, which lists only what the first missed.

use std::rc::Rc;

use foldhash::HashMap;
use pickle_vm::{Dict, Id, Kind, Pairs, Value};

use super::child::{Child, Key, Node};
use super::scalars;
use crate::catalog::{Builder, KeyPath, Mark, Role};
use crate::error::error;
use crate::formats::numpy::pickled::Arrays;
#[cfg(feature = "pytorch")]
pub(crate) use crate::formats::torch::rebuild::Outside;
use crate::source::Region;
use crate::{ErrorKind, Limit, Result};

/// Without PyTorch, nothing lies outside a pickle.
#[cfg(not(feature = "pytorch"))]
pub(crate) trait Outside {}

/// A plain pickle.
impl Outside for () {}

pub(crate) struct Walker<'w, 'p> {
    pub(crate) builder: &'w mut Builder,
    /// The bytes that the pickle borrows from.
    pub(crate) bytes: &'w Region,
    pub(crate) outside: &'w mut dyn Outside,
    pub(crate) arrays: Arrays,
    #[cfg(feature = "pytorch")]
    pub(crate) embedded: HashMap<Id, crate::formats::torch::storage::TypedStorage>,
    stack: Vec<Frame<'p>>,
    /// Every container and object met so far, and whether it is an ancestor of the current value.
    seen: HashMap<Id, bool>,
    deferred: Vec<(KeyPath, Node<'p>, Pass)>,
    pub(super) pass: Pass,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    First,
    Leftovers,
    /// For machinery such as hooks, whose scalars would only be noise.
    LeftoverArrays,
}

struct Frame<'p> {
    children: Box<dyn Iterator<Item = Child<'p>> + 'p>,
    mark: Mark,
    role: Role,
    id: Option<Id>,
}

/// Lists all that `root` holds, under the builder's path.
pub(crate) fn list(
    builder: &mut Builder,
    bytes: &Region,
    outside: &mut dyn Outside,
    root: Value<'_>,
) -> Result<()> {
    let (path, role) = (builder.path.clone(), builder.role);
    let mut walker = Walker {
        builder,
        bytes,
        outside,
        arrays: Arrays::default(),
        #[cfg(feature = "pytorch")]
        embedded: HashMap::default(),
        stack: Vec::new(),
        seen: HashMap::default(),
        deferred: Vec::new(),
        pass: Pass::First,
    };
    let result = walker.run(root).map_err(|error| walker.builder.here(error));
    (builder.path, builder.role) = (path, role);
    result
}

impl<'p> Walker<'_, 'p> {
    fn run(&mut self, root: Value<'p>) -> Result<()> {
        self.walk(Node::Value(root))?;
        while !self.deferred.is_empty() {
            for (path, node, pass) in std::mem::take(&mut self.deferred) {
                (self.builder.path, self.builder.role, self.pass) = (path, Role::Attribute, pass);
                self.walk(node)?;
            }
        }
        Ok(())
    }

    fn walk(&mut self, root: Node<'p>) -> Result<()> {
        self.visit(root)?;
        while let Some(frame) = self.stack.last_mut() {
            self.builder.path.restore(frame.mark);
            let Some(child) = frame.children.next() else {
                self.seen.extend(frame.id.map(|id| (id, false)));
                self.stack.pop();
                continue;
            };
            self.builder.role = if child.is_state { frame.role } else { Role::Attribute };
            self.push_key(child.key)?;
            self.visit(child.node)?;
        }
        Ok(())
    }

    fn visit(&mut self, node: Node<'p>) -> Result<()> {
        self.builder.charge(1, 0)?;
        match node {
            Node::Value(value) => self.visit_value(value),
            Node::Items(items) => self.visit_sequence(None, items),
            Node::Entries(dict) => self.visit_entries(None, dict),
            Node::Grid { values, shape, axis, start } => self.visit_grid(values, shape, axis, start),
        }
    }

    fn visit_value(&mut self, value: Value<'p>) -> Result<()> {
        let kind = value.kind();
        if let Some(scalar) = self.scalar(&kind)? {
            return self.add_metadata(scalar);
        }
        // A path stops where it would enter its own ancestor.
        match self.seen.insert(value.id(), false) {
            Some(true) => {
                self.seen.insert(value.id(), true);
                return Ok(());
            }
            Some(false) if self.pass != Pass::First => return Ok(()),
            _ => {}
        }
        let id = Some(value.id());
        let visited = match kind {
            Kind::Tuple(items) | Kind::List(items) | Kind::Set(items) | Kind::FrozenSet(items) => {
                self.visit_sequence(id, items)
            }
            Kind::Dict(dict) => self.visit_entries(id, dict),
            Kind::Object(object) => self.visit_object(object),
            Kind::Persistent(key) => self.visit_persistent(value, key),
            _ => Err(error!(
                Unsupported,
                "its data is in an out-of-band buffer, which is not part of the pickle"
            )),
        };
        match visited {
            Err(error) if error.kind() == ErrorKind::Unsupported => self.builder.skip(error),
            visited => visited,
        }
    }

    pub(super) fn scalar(&self, kind: &Kind<'_>) -> Result<Option<crate::Value>> {
        if let steps @ 1.. = scalars::cost(kind) {
            self.builder.charge(steps, 0)?;
        }
        self.check_copy(kind)?;
        Ok(scalars::scalar(kind))
    }

    /// Text is charged once it is copied, which is too late for one that could never be paid for.
    pub(super) fn check_copy(&self, kind: &Kind<'_>) -> Result<()> {
        self.builder.context.check(Limit::NameBytes, scalars::text_len(kind) as u64)
    }

    pub(crate) fn add_metadata(&mut self, value: crate::Value) -> Result<()> {
        match self.pass {
            Pass::First => self.builder.add_metadata(value),
            Pass::Leftovers if self.builder.notes.metadata.get(self.builder.path.text()).is_none() => {
                self.builder.add_metadata(value)
            }
            _ => self.builder.charge(0, value.text_len()),
        }
    }

    fn visit_sequence(
        &mut self,
        id: Option<Id>,
        items: impl ExactSizeIterator<Item = Value<'p>> + Clone + 'p,
    ) -> Result<()> {
        if !scalars::are_alike(items.clone()) {
            return self.enter(
                id,
                items.enumerate().map(|(index, item)| Child::new(Key::Index(index), Node::Value(item))),
            );
        }
        self.builder.charge(items.len(), 0)?;
        let mut list = Vec::with_capacity(items.len());
        for item in items {
            list.extend(self.scalar(&item.kind())?);
            self.builder.charge(0, list.last().map_or(0, crate::Value::text_len))?;
        }
        self.add_metadata(crate::Value::List(list))
    }

    pub(super) fn visit_entries(&mut self, id: Option<Id>, dict: Dict<'p>) -> Result<()> {
        self.enter_pairs(id, self.pairs(dict)?)
    }

    pub(super) fn enter_pairs(
        &mut self,
        id: Option<Id>,
        pairs: impl ExactSizeIterator<Item = (Value<'p>, Value<'p>)> + 'p,
    ) -> Result<()> {
        // A large dict near the root is nearly always a state dict.
        if self.stack.len() < 2 {
            self.builder.reserve_tensors(pairs.len().min(1 << 17));
            self.seen.reserve(pairs.len().min(1 << 17));
        }
        self.enter(id, pairs.enumerate().map(Child::entry))
    }

    /// Resolving repeated keys looks at all of them at once, so they are paid for at once.
    pub(super) fn pairs(&self, dict: Dict<'p>) -> Result<Pairs<'p>> {
        self.builder.charge(dict.assignments().len(), 0).map(|()| dict.iter())
    }

    fn visit_grid(
        &mut self,
        values: Rc<[Value<'p>]>,
        shape: Rc<[usize]>,
        axis: usize,
        start: usize,
    ) -> Result<()> {
        match shape[axis..] {
            [] => self.descend(None, Node::Value(values[start])),
            [len] => self.visit_sequence(None, (start..start + len).map(move |index| values[index])),
            [len, ..] => {
                let step: usize = shape[axis + 1..].iter().product();
                let part = move |index| Node::Grid {
                    values: values.clone(),
                    shape: shape.clone(),
                    axis: axis + 1,
                    start: start + index * step,
                };
                self.enter(None, (0..len).map(move |index| Child::new(Key::Index(index), part(index))))
            }
        }
    }

    /// Makes `children` the next to be visited. While they are, `id` is their ancestor.
    pub(super) fn enter(
        &mut self,
        id: Option<Id>,
        children: impl Iterator<Item = Child<'p>> + 'p,
    ) -> Result<()> {
        self.builder.context.check(Limit::Depth, self.stack.len() as u64 + 1)?;
        self.seen.extend(id.map(|id| (id, true)));
        self.stack.push(Frame {
            children: Box::new(children),
            mark: self.builder.path.mark(),
            role: self.builder.role,
            id,
        });
        Ok(())
    }

    /// Lists `node` under the current name.
    pub(crate) fn descend(&mut self, id: Option<Id>, node: Node<'p>) -> Result<()> {
        self.enter(id, std::iter::once(Child::new(Key::None, node)))
    }

    /// Lists each node under its name.
    pub(crate) fn descend_named(&mut self, id: Id, nodes: Vec<(String, Node<'p>)>) -> Result<()> {
        let child = |(name, node)| Child::new(Key::Name(name), node);
        self.enter(Some(id), nodes.into_iter().map(child))
    }

    /// Leaves `node` for the second pass, under `key` unless that is empty.
    pub(super) fn defer(&mut self, key: &str, node: Node<'p>, pass: Pass) -> Result<()> {
        let mut path = self.builder.path.clone();
        self.builder.charge(4, path.text().len() + 8 * path.depth())?;
        if !key.is_empty() {
            path.push(key);
        }
        self.deferred.push((path, node, if self.pass == Pass::LeftoverArrays { self.pass } else { pass }));
        Ok(())
    }

    pub(super) fn has_seen(&self, value: Value<'_>) -> bool {
        self.seen.contains_key(&value.id())
    }
}
