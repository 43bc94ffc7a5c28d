//! A tree while it grows. A value gets its position when it is first met and its contents later, so nothing
//! recurses, and what is shared stays shared.

use std::sync::Arc;

use foldhash::HashMap;
use pickle_vm::{Id, Kind, Value};

use super::child::Pair;
use super::class::{attribute_dicts, class_name};
use super::scalars::{self, python3};
use crate::catalog::tree::{Label, LinkedPairs, Links, Origin, SavedStorage, Slot, Slots};
use crate::context::Context;
use crate::view::View;
use crate::{Error, Limit, Result};

/// A value that has its position and no contents yet.
#[derive(Clone, Copy)]
struct Pending<'p> {
    value: Value<'p>,
    position: u32,
    depth: u64,
}

pub(crate) struct Growth<'p> {
    context: Arc<Context>,
    tree: Slots,
    positions: HashMap<Id, u32>,
    class_names: HashMap<Id, u32>,
    /// The position of each storage, by its id.
    storages: HashMap<u64, usize>,
    pending: Vec<Pending<'p>>,
    /// The value whose contents are being made.
    current: Pending<'p>,
}

impl<'p> Growth<'p> {
    /// Makes the slot of `root`, and of every value that is linked on the way.
    pub(super) fn run(
        context: Arc<Context>,
        root: Value<'p>,
        mut slot_of: impl FnMut(&mut Self, Value<'p>) -> Result<Slot>,
    ) -> Result<Slots> {
        let mut growth = Self {
            context,
            tree: Slots::default(),
            positions: HashMap::default(),
            class_names: HashMap::default(),
            storages: HashMap::default(),
            pending: Vec::new(),
            current: Pending { value: root, position: 0, depth: 0 },
        };
        growth.link(root, Label::None)?;
        while let Some(next) = growth.pending.pop() {
            growth.current = next;
            let others = growth.pending.len();
            let slot = slot_of(&mut growth, next.value).map_err(|error| growth.here(error))?;
            growth.tree.slots[next.position as usize] = slot;
            // So the storages are numbered in the order of the file.
            growth.pending[others..].reverse();
        }
        Ok(growth.tree)
    }

    #[cold]
    fn here(&self, error: Error) -> Error {
        match self.tree.path(self.current.position).text() {
            "" => error,
            name => error.at(format_args!("{:?}", name.chars().take(200).collect::<String>())),
        }
    }

    /// A part of the current value that is no value of the pickle.
    pub(crate) fn add(&mut self, slot: Slot) -> Result<u32> {
        self.push(slot, Label::None)
    }

    fn push(&mut self, slot: Slot, key: Label) -> Result<u32> {
        let position =
            u32::try_from(self.tree.slots.len()).map_err(|_| self.context.exceeded(Limit::Steps))?;
        self.tree.slots.push(slot);
        self.tree.origins.push(Origin { holder: self.current.position, key });
        Ok(position)
    }

    /// The position of a value within the current one. The caller pays for the step.
    pub(crate) fn link(&mut self, value: Value<'p>, key: Label) -> Result<u32> {
        if let Some(number) = value.as_i64() {
            return self.push(Slot::Int(number), key);
        }
        if let Some(&position) = self.positions.get(&value.id()) {
            return Ok(position);
        }
        let position = match self.scalar(value)? {
            Some(slot) => self.push(slot, key)?,
            None => {
                let depth = self.current.depth + 1;
                self.context.check(Limit::Depth, depth)?;
                let position = self.push(Slot::None, key)?;
                self.pending.push(Pending { value, position, depth });
                position
            }
        };
        self.positions.insert(value.id(), position);
        Ok(position)
    }

    fn scalar(&self, value: Value<'p>) -> Result<Option<Slot>> {
        let kind = value.kind();
        self.context.charge(Limit::NameBytes, scalars::text_len(&kind))?;
        Ok(Some(match kind {
            Kind::None => Slot::None,
            Kind::Bool(value) => Slot::Bool(value),
            Kind::Float(value) => Slot::Float(value),
            Kind::BigInt(value) => Slot::BigInt(value.as_le_bytes().into()),
            Kind::Str(text) => value
                .as_surrogate_bytes()
                .map_or_else(|| Slot::Str(text.into()), |bytes| Slot::SurrogateStr(bytes.into())),
            Kind::Python2Str(bytes) => Slot::Python2Str(bytes.into()),
            Kind::Bytes(bytes) => Slot::Bytes(bytes.into()),
            Kind::ByteArray(bytes) => Slot::ByteArray(bytes.into()),
            Kind::Global(global) => Slot::Name(<[&str; 2]>::from(python3(global)).join(".").into()),
            Kind::Extension(code) => Slot::Name(format!("<extension {code}>").into()),
            _ => return Ok(None),
        }))
    }

    pub(crate) fn links(&mut self, items: impl IntoIterator<Item = Value<'p>>) -> Result<Links> {
        let links = items.into_iter().zip(0..).map(|(item, index)| self.link(item, Label::Index(index)));
        let links: Links = links.collect::<Result<_>>()?;
        self.context.charge(Limit::Steps, links.len()).map(|()| links)
    }

    /// The items of a set.
    pub(super) fn keys(&mut self, items: impl Iterator<Item = Value<'p>> + Clone) -> Result<Links> {
        items.clone().try_for_each(|item| self.charge_hash(item))?;
        self.links(items)
    }

    pub(crate) fn pairs(&mut self, pairs: impl IntoIterator<Item = Pair<'p>>) -> Result<LinkedPairs> {
        let pairs = pairs.into_iter();
        let mut linked = Vec::with_capacity(pairs.size_hint().0);
        for (key, value) in pairs {
            self.charge_hash(key)?;
            let key = self.link(key, Label::None)?;
            linked.push([key, self.link(value, Label::Slot(key))?]);
        }
        Ok(linked.into())
    }

    /// The attributes in a state, or `None` if it is a state of the class's own making.
    pub(crate) fn attributes(&mut self, state: Value<'p>) -> Result<Option<LinkedPairs>> {
        let Some(dicts) = attribute_dicts(state) else { return Ok(None) };
        let dicts: Vec<_> = dicts.collect();
        self.context.charge(Limit::Steps, dicts.iter().map(|dict| dict.assignments().len()).sum())?;
        self.pairs(dicts.into_iter().flatten()).map(Some)
    }

    /// Python hashes and compares a key by recursion, along every path within it. Whoever turns the tree into
    /// real dicts would hang or crash on a key that was built to unfold.
    fn charge_hash(&self, key: Value<'p>) -> Result<()> {
        let (mut next, mut stack) = (Some((key, 0)), Vec::new());
        while let Some((value, depth)) = next {
            let kind = value.kind();
            self.context
                .charge(Limit::Steps, 1 + scalars::text_len(&kind) / 256 + scalars::cost(&kind) / 8)?;
            if let Kind::Tuple(items) | Kind::FrozenSet(items) = kind {
                self.context.check(Limit::Depth, depth + 1)?;
                self.context.charge(Limit::Steps, items.len())?;
                stack.extend(items.map(|item| (item, depth + 1)));
            }
            next = stack.pop();
        }
        Ok(())
    }

    /// The position of the name of a class. It is empty if the class has none.
    pub(crate) fn class(&mut self, class: Value<'p>) -> Result<u32> {
        if let Some(&position) = self.class_names.get(&class.id()) {
            return Ok(position);
        }
        let name = class_name(class).unwrap_or_default();
        self.context.charge(Limit::NameBytes, name.len())?;
        let position = self.add(Slot::Name(name.into()))?;
        self.class_names.insert(class.id(), position);
        Ok(position)
    }

    pub(super) fn is_nameless(&self, class: u32) -> bool {
        matches!(&self.tree.slots[class as usize], Slot::Name(name) if name.is_empty())
    }

    /// The position of the storage with this id. Its first user says what it holds, and where it was.
    pub(crate) fn storage(
        &mut self,
        id: u64,
        device: &str,
        data: impl FnOnce() -> Result<View>,
    ) -> Result<usize> {
        let next = self.tree.storages.len();
        let position = *self.storages.entry(id).or_insert(next);
        if position == next {
            self.context.charge(Limit::NameBytes, device.len())?;
            self.tree.storages.push(SavedStorage { data: data()?, device: device.into() });
        }
        Ok(position)
    }
}
