//! The walk over containers. It keeps its own stack, and pays for every step.
//!
//! A first pass names everything by its path. Some places have no natural name: arguments beside a state,
//! dict keys, a tensor's attributes. Those wait for a second pass, which lists only what the first missed.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use pickle_vm::{Dict, Id, Kind, Pairs, Value};

use super::child::{Child, Key, Node, Pair};
use super::class::Call;
use super::growth::Growth;
use super::repeats::{Cost, Repeats, Start};
use super::scalars;
use crate::catalog::tree::Slot;
use crate::catalog::{Builder, KeyPath, Mark, Role};
use crate::error::error;
use crate::source::{Bytes, Storage};
use crate::view::View;
use crate::{ErrorKind, Limit, Result};

/// Text of at least this many bytes is worth a reference when it repeats.
const LONG_TEXT: usize = 4 << 10;

/// What one library's calls mean. A method that fails with [`ErrorKind::Unsupported`] makes the value a
/// skipped entry.
pub(crate) trait Hook {
    /// Lists a call if it is one of this library's, and says whether it was.
    fn visit_call<'p>(&self, walker: &mut Walker<'_, 'p>, call: Call<'p>) -> Result<bool>;

    /// The same for a container or a persistent id.
    fn visit_value<'p>(&self, _: &mut Walker<'_, 'p>, _: Value<'p>) -> Result<bool> {
        Ok(false)
    }

    /// The children of an instance of a class, if they are not simply its attributes.
    fn name_attributes<'p>(
        &self,
        _: &mut Walker<'_, 'p>,
        _class: &str,
        _: &[Pair<'p>],
    ) -> Result<Option<Vec<Child<'p>>>> {
        Ok(None)
    }

    /// A value as an array of numbers, for another library's call that receives it.
    fn array<'p>(&self, _: &mut Walker<'_, 'p>, _: Value<'p>) -> Result<Option<View>> {
        Ok(None)
    }

    /// A call or a persistent id as a slot of a tree, if it is one of this library's.
    fn slot<'p>(&self, _: &mut Walker<'_, 'p>, _: &mut Growth<'p>, _: Value<'p>) -> Result<Option<Slot>> {
        Ok(None)
    }

    /// A value as a single number or string, for a dict that has it as a key.
    fn scalar<'p>(&self, _: &mut Walker<'_, 'p>, _: Value<'p>) -> Result<Option<crate::Value>> {
        Ok(None)
    }
}

// Rust 1.89 needs `'p: 'w` for the closures that are handed a walker.
pub(crate) struct Walker<'w, 'p: 'w> {
    pub(crate) builder: &'w mut Builder,
    pub(crate) hooks: &'w [&'w dyn Hook],
    /// The bytes that the pickle borrows from.
    bytes: &'w Bytes,
    /// The storage made for each byte string, so that an array under two names is tied.
    storages: HashMap<Id, Arc<Storage>>,
    stack: Vec<Frame<'p>>,
    /// Every container and object met so far.
    seen: HashSet<Id>,
    /// Those of them that the current value lies in.
    ancestors: HashSet<Id>,
    deferred: Vec<(KeyPath, Node<'p>, Pass)>,
    pass: Pass,
    repeats: &'w mut Repeats,
    /// Whether the current value was met before, or lies within one that was.
    is_repeat: bool,
    pub(super) call_depth: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pass {
    First,
    Leftovers,
    /// For machinery such as callbacks, whose scalars would only be noise.
    LeftoverArrays,
}

/// A value whose children are being listed, and what they inherit from it.
struct Frame<'p> {
    children: Box<dyn Iterator<Item = Child<'p>> + 'p>,
    id: Option<Id>,
    start: Option<Start>,
    mark: Mark,
    role: Role,
    is_repeat: bool,
    call_depth: Option<usize>,
}

impl<'w, 'p> Walker<'w, 'p> {
    pub(super) fn new(
        builder: &'w mut Builder,
        bytes: &'w Bytes,
        hooks: &'w [&'w dyn Hook],
        repeats: &'w mut Repeats,
    ) -> Self {
        Self {
            builder,
            hooks,
            bytes,
            storages: HashMap::default(),
            stack: Vec::new(),
            seen: HashSet::default(),
            ancestors: HashSet::default(),
            deferred: Vec::new(),
            pass: Pass::First,
            repeats,
            is_repeat: false,
            call_depth: None,
        }
    }

    /// Lists all that `root` holds, under the builder's path.
    pub(super) fn run(
        builder: &'w mut Builder,
        bytes: &'w Bytes,
        hooks: &'w [&'w dyn Hook],
        repeats: &'w mut Repeats,
        root: Value<'p>,
    ) -> Result<()> {
        let (path, role) = (builder.path.clone(), builder.role);
        let mut walker = Self::new(builder, bytes, hooks, repeats);
        let result = walker.run_passes(root).map_err(|error| walker.builder.here(error));
        (walker.builder.path, walker.builder.role) = (path, role);
        result
    }

    fn run_passes(&mut self, root: Value<'p>) -> Result<()> {
        self.walk(Node::Value(root))?;
        while !self.deferred.is_empty() {
            for (path, node, pass) in std::mem::take(&mut self.deferred) {
                (self.builder.path, self.builder.role, self.pass) = (path, Role::Attribute, pass);
                (self.is_repeat, self.call_depth) = (false, None);
                self.walk(node)?;
            }
        }
        Ok(())
    }

    fn walk(&mut self, root: Node<'p>) -> Result<()> {
        self.visit(root, false)?;
        while let Some(frame) = self.stack.last_mut() {
            self.builder.path.restore(frame.mark);
            let Some(child) = frame.children.next() else {
                if let Some(id) = frame.id {
                    self.ancestors.remove(&id);
                }
                frame.start.take().map(|start| self.repeats.finish(self.builder, start)).transpose()?;
                self.stack.pop();
                continue;
            };
            self.builder.role = if child.is_state { frame.role } else { Role::Attribute };
            (self.is_repeat, self.call_depth) = (frame.is_repeat, frame.call_depth);
            let (before, is_item) = (Cost::spent(self.builder), matches!(child.key, Key::Index(_)));
            self.push_key(child.key)?;
            self.visit(child.node, is_item)?;
            if self.is_repeat {
                self.repeats.charge_since(self.builder, before)?;
            }
        }
        Ok(())
    }

    /// `is_item` says whether the node lies in a sequence.
    fn visit(&mut self, node: Node<'p>, is_item: bool) -> Result<()> {
        self.builder.charge(1, 0)?;
        match node {
            Node::Value(value) => self.visit_value(value, is_item),
            Node::Items(items) => self.visit_sequence(None, items),
            Node::Entries(dict) => self.visit_entries(None, dict),
            Node::Grid { values, shape, axis, start } => self.visit_grid(values, shape, axis, start),
        }
    }

    fn visit_value(&mut self, value: Value<'p>, is_item: bool) -> Result<()> {
        let (id, kind) = (value.id(), value.kind());
        if scalars::is_scalar(&kind) && scalars::text_len(&kind) < LONG_TEXT {
            return self.visit_contents(value, kind);
        }
        self.repeats.count_meeting();
        let mut start = None;
        let is_met_again = !self.seen.insert(id);
        match is_met_again {
            // A path stops where it would enter its own ancestor.
            true if self.ancestors.contains(&id) => return Ok(()),
            true if self.pass != Pass::First => return Ok(()),
            true => {
                self.is_repeat = true;
                // Sequences in sequences are one value, such as a table, whose rows have no identity.
                let is_row = is_item && value.index(0).is_some_and(|first| first.as_sequence().is_some());
                if !is_row && self.repeats.refer(self.builder, id)? {
                    return Ok(());
                }
            }
            false if self.pass == Pass::First => start = self.repeats.start(self.builder, id),
            false => {}
        }
        let depth = self.stack.len();
        match self.visit_contents(value, kind) {
            Err(error) if error.kind() == ErrorKind::Unsupported => self.builder.skip(error)?,
            visited => visited?,
        }
        match (self.stack.get_mut(depth), start) {
            (Some(frame), start) => frame.start = start,
            (None, Some(start)) => self.repeats.finish(self.builder, start)?,
            (None, None) => {}
        }
        Ok(())
    }

    fn visit_contents(&mut self, value: Value<'p>, kind: Kind<'p>) -> Result<()> {
        if let Kind::Object(object) = kind {
            return self.visit_object(object);
        }
        if let Some(scalar) = self.scalar(&kind)? {
            return self.add_metadata(scalar);
        }
        for hook in self.hooks {
            if hook.visit_value(self, value)? {
                return Ok(());
            }
        }
        match kind {
            Kind::Tuple(items) | Kind::List(items) | Kind::Set(items) | Kind::FrozenSet(items) => {
                self.visit_sequence(Some(value.id()), items)
            }
            Kind::Dict(dict) => self.visit_entries(Some(value.id()), dict),
            Kind::Persistent(key) => self.visit_persistent(value, key),
            _ => Err(error!(
                Unsupported,
                "its data is in an out-of-band buffer, which is not part of the pickle"
            )),
        }
    }

    pub(crate) fn scalar(&self, kind: &Kind<'_>) -> Result<Option<crate::Value>> {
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
        pairs: impl ExactSizeIterator<Item = Pair<'p>> + 'p,
    ) -> Result<()> {
        // A large dict near the root is nearly always a state dict.
        if self.stack.len() < 2 {
            let expected = pairs.len().min(1 << 21);
            self.builder.reserve_tensors(expected);
            self.seen.reserve(expected);
        }
        self.enter(id, pairs.enumerate().map(Child::entry))
    }

    /// Resolving repeated keys looks at all of them at once, so they are paid for at once.
    pub(crate) fn pairs(&self, dict: Dict<'p>) -> Result<Pairs<'p>> {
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
        self.seen.extend(id);
        self.ancestors.extend(id);
        self.stack.push(Frame {
            children: Box::new(children),
            mark: self.builder.path.mark(),
            role: self.builder.role,
            id,
            start: None,
            is_repeat: self.is_repeat,
            call_depth: self.call_depth,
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
    pub(crate) fn defer(&mut self, key: &str, node: Node<'p>, pass: Pass) -> Result<()> {
        let mut path = self.builder.path.clone();
        self.builder.charge(4, path.text().len() + 8 * path.depth())?;
        if !key.is_empty() {
            path.push(key);
        }
        self.deferred.push((path, node, if self.pass == Pass::LeftoverArrays { self.pass } else { pass }));
        Ok(())
    }

    pub(super) fn has_seen(&self, value: Value<'_>) -> bool {
        self.seen.contains(&value.id())
    }

    /// Says that `value` was read as a part of something else, so that the second pass leaves it alone.
    pub(crate) fn mark_seen(&mut self, value: Value<'_>) {
        self.seen.insert(value.id());
    }

    pub(crate) fn pass(&self) -> Pass {
        self.pass
    }

    /// How many keys lead to the nearest call, if the current value lies among its arguments or in a state
    /// of its own making.
    pub(crate) fn call_depth(&self) -> Option<usize> {
        self.call_depth
    }

    /// The storage for `bytes`, which belong to the value `id` of this pickle.
    pub(crate) fn storage_of(&mut self, id: Id, bytes: &[u8]) -> Arc<Storage> {
        self.storages.entry(id).or_insert_with(|| Storage::new(self.bytes.share(bytes))).clone()
    }
}
