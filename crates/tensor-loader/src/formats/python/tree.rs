//! Turns a pickled Python value into a tree that keeps its nesting.

use pickle_vm::{Dict, Kind, Object, Value};

use super::child::Pair;
use super::class::{Call, class_name};
use super::growth::Growth;
use super::walk::Walker;
use crate::Result;
use crate::catalog::tree::{Label, LinkedPairs, ObjectSlot, Slot, Slots};
use crate::error::bail;

impl<'p> Walker<'_, 'p> {
    pub(super) fn grow(&mut self, root: Value<'p>) -> Result<Slots> {
        Growth::run(self.builder.context.clone(), root, |growth, value| self.slot(growth, value))
    }

    /// For a value that is no scalar.
    fn slot(&mut self, growth: &mut Growth<'p>, value: Value<'p>) -> Result<Slot> {
        let kind = value.kind();
        if matches!(kind, Kind::Object(_) | Kind::Persistent(_)) {
            for hook in self.hooks {
                if let Some(slot) = hook.slot(self, growth, value)? {
                    return Ok(slot);
                }
            }
        }
        Ok(match kind {
            Kind::Tuple(items) => Slot::Tuple(growth.links(items)?),
            Kind::List(items) => Slot::List(growth.links(items)?),
            Kind::Set(items) => Slot::Set(growth.keys(items)?),
            Kind::FrozenSet(items) => Slot::FrozenSet(growth.keys(items)?),
            Kind::Dict(dict) => Slot::Dict(growth.pairs(self.pairs(dict)?)?),
            Kind::Object(object) => match self.builtin_slot(growth, object)? {
                Some(slot) => slot,
                None => Slot::Object(Box::new(self.object_slot(growth, object)?)),
            },
            Kind::Persistent(_) => match class_name(value) {
                Some(class) => self.builder.charge(0, class.len()).map(|()| Slot::Name(class.into()))?,
                None => bail!(Unsupported, "it is a persistent id, whose data is not part of the pickle"),
            },
            _ => bail!(Unsupported, "its data is in an out-of-band buffer, which is not part of the pickle"),
        })
    }

    /// `None` unless the call is just what Python writes for one of the classes that a tree knows.
    fn builtin_slot(&mut self, growth: &mut Growth<'p>, object: Object<'p>) -> Result<Option<Slot>> {
        let (Call { module, name, .. }, arguments) = (Call::of(object), object.arguments());
        if !object.items().is_empty() || object.keywords().is_some() {
            return Ok(None);
        }
        let (first, has_state) = (arguments.get(0).map(Value::kind), object.state().is_some());
        Ok(Some(match (module, name, first, arguments.len()) {
            (
                "collections",
                "OrderedDict",
                None | Some(Kind::Dict(_) | Kind::List(_) | Kind::Tuple(_)),
                ..=1,
            ) => {
                let (attributes, None) = self.states(growth, object)? else { return Ok(None) };
                let entries = growth.pairs(self.pairs_of(object.value())?.unwrap_or_default())?;
                Slot::OrderedDict(Box::new([entries, attributes]))
            }
            ("collections", "Counter", None | Some(Kind::Dict(_)), ..=1) if !has_state => {
                let given = arguments.get(0).and_then(Value::as_dict);
                Slot::Counter(growth.pairs(self.joined([given, Some(object.entries())])?)?)
            }
            ("builtins", "complex", Some(Kind::Float(real)), 2) if !has_state => {
                let Some(imaginary) = arguments.get(1).and_then(Value::as_f64) else { return Ok(None) };
                Slot::Complex([real, imaginary])
            }
            _ => return Ok(None),
        }))
    }

    fn joined(&self, dicts: [Option<Dict<'p>>; 2]) -> Result<Vec<Pair<'p>>> {
        let mut pairs = Vec::new();
        for dict in dicts.into_iter().flatten() {
            pairs.extend(self.pairs(dict)?);
        }
        Ok(pairs)
    }

    /// The attributes in the states of `object`, and its last state that is no set of attributes.
    fn states(&self, growth: &mut Growth<'p>, object: Object<'p>) -> Result<(LinkedPairs, Option<u32>)> {
        self.builder.charge(object.states().len(), 0)?;
        let (mut attributes, mut own) = (Vec::new(), None);
        for state in object.states() {
            match growth.attributes(state)? {
                Some(more) => attributes.extend(more),
                None => own = Some(growth.link(state, Label::None)?),
            }
        }
        Ok((attributes.into(), own))
    }

    fn object_slot(&mut self, growth: &mut Growth<'p>, object: Object<'p>) -> Result<ObjectSlot> {
        if object.inline_data().is_some() {
            bail!(Unsupported, "it is an array of joblib, which opens only as a named tensor");
        }
        let (Call { module, name, .. }, mut given) = (Call::of(object), object.arguments());
        let (class, mut arguments): (_, Vec<_>) = match (module, name, given.next()) {
            // How protocols 0 and 1 make an instance: class, built-in base, and the value of that base.
            ("copyreg", "_reconstructor", Some(class)) => {
                (class, given.get(1).filter(|base| !base.is_none()).into_iter().collect())
            }
            ("copyreg", "__newobj__", Some(class)) => (class, given.collect()),
            _ => (object.callable(), object.arguments().collect()),
        };
        let base = arguments.first().filter(|_| name == "_reconstructor").map(|base| base.kind());
        let (base_items, base_entries) = match base {
            Some(Kind::List(items)) => (Some(items), None),
            Some(Kind::Dict(entries)) => (None, Some(entries)),
            _ => (None, None),
        };
        if base_items.is_some() || base_entries.is_some() {
            arguments.remove(0);
        }
        let name = growth.class(class)?;
        if growth.is_nameless(name) {
            arguments.insert(0, class);
        }
        let (attributes, state) = self.states(growth, object)?;
        Ok(ObjectSlot {
            class: name,
            arguments: growth.links(arguments)?,
            keywords: growth.pairs(self.joined([object.keywords(), None])?)?,
            attributes,
            state,
            items: growth.links(base_items.into_iter().flatten().chain(object.items()))?,
            entries: growth.pairs(self.joined([base_entries, Some(object.entries())])?)?,
        })
    }
}
