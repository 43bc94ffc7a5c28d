//! Objects of classes that we do not know, PyTorch's modules among them.

use std::rc::Rc;

use foldhash::HashSet;
use pickle_vm::{Kind, Object, Value};

use super::child::{Child, Key, Node};
use super::class::{attribute_dicts, class_name, named_call};
use super::known::Pair;
use super::walk::{Pass, Walker};
use crate::Result;
use crate::catalog::Role;

/// The attributes in which a PyTorch module keeps its state. They leave no trace in a name.
const MODULE_STATE: [&str; 3] = ["_parameters", "_buffers", "_modules"];

fn named<'p>(attributes: &[Pair<'p>], name: &str) -> Option<Value<'p>> {
    attributes.iter().find(|(key, _)| *key == name).map(|&(_, value)| value)
}

fn is_scripted(value: Value<'_>) -> bool {
    named_call(value).is_some_and(|(_, class)| class.module().starts_with("__torch__"))
}

/// Quantized layers keep their weights in an object of C++, as a plain attribute.
fn is_packed(value: Value<'_>) -> bool {
    named_call(value).is_some_and(|(_, class)| class.module() == "torch" && class.name() == "ScriptObject")
}

impl<'p> Walker<'_, 'p> {
    /// An object is named by its items if it has any, else by its state, else by its arguments.
    pub(super) fn visit_instance(
        &mut self,
        object: Object<'p>,
        class: Value<'p>,
        arguments: Option<Node<'p>>,
    ) -> Result<()> {
        let name = class_name(class).unwrap_or_default();
        match self.pass {
            Pass::First if !name.is_empty() => self.builder.add_class(name.clone())?,
            _ => self.builder.charge(0, name.len())?,
        }
        if class.as_object().is_some() && !self.has_seen(class) {
            self.defer("__class__", Node::Value(class), Pass::LeftoverArrays)?;
        }
        if let Some(keywords) = object.keywords().filter(|keywords| !keywords.is_empty()) {
            self.defer("__kwargs__", Node::Entries(keywords), Pass::Leftovers)?;
        }

        let mut arguments = arguments.filter(|node| !matches!(node, Node::Items(items) if items.is_empty()));
        let entries = Some(object.entries()).filter(|entries| !entries.is_empty()).map(Node::Entries);
        let items = Some(object.items()).filter(|items| !items.is_empty()).map(Node::Items);
        // Protocols 0 and 1 pass the items of a dict or a list as the value of its base.
        let base = arguments.take_if(
            |node| matches!(node, Node::Value(base) if matches!(base.kind(), Kind::Dict(_) | Kind::List(_))),
        );
        let (mut all_contents, mut states) = ([entries, items, base].into_iter().flatten(), object.states());
        let contents = all_contents.next();
        let state = if contents.is_some() { None } else { states.next_back() };

        all_contents.try_for_each(|other| self.defer("", other, Pass::Leftovers))?;
        states.try_for_each(|other| self.defer_attributes(other))?;
        if let Some(beside) = arguments.take_if(|_| contents.is_some() || state.is_some()) {
            self.defer("__args__", beside, Pass::Leftovers)?;
        }
        match (contents.or(arguments), state) {
            (Some(contents), _) => self.descend(Some(object.value().id()), contents),
            (None, Some(state)) => self.visit_state(object, &name, state),
            (None, None) => Ok(()),
        }
    }

    /// Leaves the attributes of a tensor or a container for the second pass.
    pub(crate) fn defer_attributes(&mut self, state: Value<'p>) -> Result<()> {
        match attribute_dicts(state) {
            Some(dicts) => dicts
                .filter(|dict| !dict.is_empty())
                .try_for_each(|dict| self.defer("", Node::Entries(dict), Pass::Leftovers)),
            None if state.is_none() => Ok(()),
            None => self.defer("__state__", Node::Value(state), Pass::Leftovers),
        }
    }

    pub(crate) fn defer_machinery(&mut self, key: &str, value: Value<'p>) -> Result<()> {
        self.defer(key, Node::Value(value), Pass::LeftoverArrays)
    }

    pub(crate) fn visit_state(&mut self, object: Object<'p>, class: &str, state: Value<'p>) -> Result<()> {
        let id = Some(object.value().id());
        let Some(dicts) = attribute_dicts(state) else { return self.descend(id, Node::Value(state)) };
        let mut attributes = Vec::new();
        for dict in dicts {
            attributes.extend(self.pairs(dict)?);
        }
        let (scripted, transient) = (self.scripted_state(class)?, self.transient_buffers(&attributes)?);
        let is_module = scripted.is_some() || named(&attributes, "_parameters").is_some();
        if is_module && self.builder.role == Role::Free {
            self.builder.role = Role::of_module(self.builder.path.depth());
        }

        let mut children = Vec::with_capacity(attributes.len());
        for (position, (key, value)) in attributes.into_iter().enumerate() {
            let name = key.as_str().unwrap_or_default();
            if !MODULE_STATE.contains(&name) {
                let is_state = scripted.as_ref().map_or(!is_module || is_packed(value), |state| {
                    state.contains(name) || is_scripted(value)
                });
                children.push(Child { is_state, ..Child::entry((position, (key, value))) });
            } else if let Some(members) = self.entries_of(value)? {
                for (position, (key, value)) in members.into_iter().enumerate() {
                    if !transient.is_empty() {
                        self.builder.charge(0, key.as_str().map_or(0, str::len))?;
                    }
                    let is_state =
                        name != "_buffers" || key.as_str().is_none_or(|key| !transient.contains(key));
                    children.push(Child { is_state, ..Child::entry((position, (key, value))) });
                }
            } else if !value.is_none() {
                children.push(Child::new(Key::None, Node::Value(value)));
            }
        }
        self.enter(id, children.into_iter())
    }

    /// The buffers that a module's `state_dict()` leaves out.
    fn transient_buffers(&self, attributes: &[Pair<'p>]) -> Result<HashSet<&'p str>> {
        let Some(Kind::Set(names)) = named(attributes, "_non_persistent_buffers_set").map(Value::kind) else {
            return Ok(HashSet::default());
        };
        self.builder.charge(names.len(), 0)?;
        names
            .filter_map(Value::as_str)
            .map(|name| self.builder.charge(0, name.len()).map(|()| name))
            .collect()
    }

    fn scripted_state(&mut self, class: &str) -> Result<Option<Rc<HashSet<String>>>> {
        #[cfg(feature = "pytorch")]
        return self.outside.scripted_state(class);
        #[cfg(not(feature = "pytorch"))]
        Ok(None)
    }
}
