//! Objects of classes that we do not know.

use pickle_vm::{Id, Items, Kind, Object, Value};

use super::child::{Child, Node};
use super::class::{attribute_dicts, class_name};
use super::scalars::is_scalar;
use super::walk::{Pass, Walker};
use crate::Result;

impl<'p> Walker<'_, 'p> {
    /// An object is named by its items if it has any, else by its state, else by its arguments.
    pub(super) fn visit_instance(
        &mut self,
        object: Object<'p>,
        class: Value<'p>,
        arguments: Option<Node<'p>>,
    ) -> Result<()> {
        let name = class_name(class).unwrap_or_default();
        match self.pass() {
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
        self.call_depth = contents.is_none().then(|| self.builder.path.depth());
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

    /// Leaves `items` for the second pass, which lists only the arrays among them.
    pub(crate) fn defer_items(&mut self, key: &str, items: Items<'p>) -> Result<()> {
        self.builder.charge(items.len() / 8, 0)?;
        if items.clone().all(|item| is_scalar(&item.kind())) {
            return Ok(());
        }
        self.defer(key, Node::Items(items), Pass::LeftoverArrays)
    }

    /// A call whose meaning we know may have received more than it needs, and an array may be among that.
    /// Whoever has read a state says so with [`mark_seen`](Self::mark_seen).
    pub(super) fn defer_additions(&mut self, object: Object<'p>) -> Result<()> {
        for (key, dict) in [("__kwargs__", object.keywords()), ("", Some(object.entries()))] {
            if let Some(dict) = dict.filter(|dict| !dict.is_empty()) {
                self.defer(key, Node::Entries(dict), Pass::LeftoverArrays)?;
            }
        }
        for state in object.states() {
            self.builder.charge(1, 0)?;
            if !self.has_seen(state) {
                self.defer("__state__", Node::Value(state), Pass::LeftoverArrays)?;
            }
        }
        self.defer_items("__items__", object.items())
    }

    /// Lists the state of `object` under the object's name.
    pub(crate) fn visit_state(&mut self, object: Object<'p>, class: &str, state: Value<'p>) -> Result<()> {
        let id = object.value().id();
        let Some(dicts) = attribute_dicts(state) else { return self.descend(Some(id), Node::Value(state)) };
        let mut attributes = Vec::new();
        for dict in dicts {
            attributes.extend(self.pairs(dict)?);
        }
        for hook in self.hooks {
            if let Some(children) = hook.name_attributes(self, class, &attributes)? {
                return self.enter_attributes(id, children);
            }
        }
        self.enter_attributes(id, attributes.into_iter().enumerate().map(Child::entry).collect())
    }

    pub(crate) fn enter_attributes(&mut self, id: Id, attributes: Vec<Child<'p>>) -> Result<()> {
        self.call_depth = None;
        self.enter(Some(id), attributes.into_iter())
    }
}
