//! What the record of a call stands for: an array, a few standard classes, or any other object.

use foldhash::HashSet;
use pickle_vm::{Dict, Kind, Object, Value};

use super::child::{Child, Key, Node};
use super::scalars::{python3, qualified};
use super::walk::{Pass, Walker};
use crate::Result;
use crate::catalog::Role;
use crate::error::error;

/// The attributes in which a PyTorch module keeps its state. They leave no trace in a name.
const MODULE_STATE: [&str; 3] = ["_parameters", "_buffers", "_modules"];

/// The dicts of attributes in a state, or `None` if it is a state of the class's own making.
fn attribute_dicts(state: Value<'_>) -> Option<[Option<Dict<'_>>; 2]> {
    if let Kind::Dict(attributes) = state.kind() {
        return Some([Some(attributes), None]);
    }
    let [attributes, slots] = state.as_sequence().filter(|pair| pair.len() == 2)?.first_chunk()?;
    match (attributes.kind(), slots.kind()) {
        (Kind::Dict(attributes), Kind::Dict(slots)) => Some([Some(attributes), Some(slots)]),
        (Kind::None, Kind::Dict(slots)) => Some([None, Some(slots)]),
        _ => None,
    }
}

/// An attribute or a slot of an object.
pub(crate) fn attribute<'p>(object: Value<'p>, name: &str) -> Option<Value<'p>> {
    attribute_dicts(object.as_object()?.state()?)?.into_iter().flatten().find_map(|dict| dict.get(name))
}

/// The name of a class, however it was pickled.
fn class_name(mut class: Value<'_>) -> Option<String> {
    let mut inner = String::new();
    for _ in 0..16 {
        class = match class.kind() {
            Kind::Global(global) => return Some(qualified(global) + &inner),
            // Old checkpoints attach the source: `("module", class, path, source)`, or at first without the tag.
            Kind::Persistent(key) => key.as_sequence()?.take(2).find(|item| item.as_global().is_some())?,
            Kind::Object(call) => {
                match (python3(call.callable().as_global()?), call.arguments().first_chunk()?) {
                    (("builtins", "getattr"), [outer, name]) => {
                        inner = format!(".{}{inner}", name.as_str()?);
                        outer
                    }
                    (
                        ("dill._dill" | "dill.dill", "_create_type")
                        | ("cloudpickle.cloudpickle", "_make_skeleton_class"),
                        [_, name],
                    ) => {
                        return name.as_str().map(str::to_owned);
                    }
                    _ => return None,
                }
            }
            _ => return None,
        };
    }
    None
}

impl<'p> Walker<'_, 'p> {
    pub(super) fn visit_object(&mut self, object: Object<'p>) -> Result<()> {
        let (id, mut arguments) = (Some(object.value().id()), object.arguments());
        let Some((module, name)) = object.callable().as_global().map(python3) else {
            return self.visit_instance(object, object.callable(), Some(Node::Items(arguments)));
        };
        if self.visit_torch(object, module, name)? || self.visit_numpy(object, module, name)? {
            return Ok(());
        }
        match (module, name, arguments.get(0)) {
            // How protocols 0 and 1 make an instance: class, built-in base, and the value of that base.
            ("copyreg", "_reconstructor", Some(class)) => {
                let base = arguments.get(2).filter(|base| !base.is_none());
                self.visit_instance(object, class, base.map(Node::Value))
            }
            ("copyreg", "__newobj__", Some(class)) => {
                arguments.next();
                self.visit_instance(object, class, Some(Node::Items(arguments)))
            }
            ("torch", "Size", Some(only))
            | ("collections", "Counter", Some(only))
            | ("torch.jit._pickle", _, Some(only)) => self.descend(id, Node::Value(only)),
            // Python 2 passes the items as an argument.
            ("collections", "deque", Some(items)) if object.items().is_empty() => {
                self.descend(id, Node::Value(items))
            }
            ("collections", "OrderedDict" | "defaultdict", _) => self.visit_ordered_dict(object),
            ("torch", "device", Some(kind)) => {
                let index = arguments.get(1).and_then(Value::as_i64).map(|index| format!(":{index}"));
                self.add_metadata(crate::Value::Str(format!(
                    "{}{}",
                    kind.as_str().unwrap_or_default(),
                    index.unwrap_or_default()
                )))
            }
            ("fractions", "Fraction", Some(first)) => self.visit_fraction(first, arguments.get(1)),
            _ => self.visit_instance(object, object.callable(), Some(Node::Items(arguments))),
        }
    }

    #[cfg(not(feature = "pytorch"))]
    fn visit_torch(&mut self, _: Object<'p>, module: &str, name: &str) -> Result<bool> {
        let is_tensor = module.starts_with("torch.") && name.starts_with("_rebuild");
        if is_tensor { Err(crate::Error::disabled("a PyTorch tensor", "pytorch")) } else { Ok(false) }
    }

    pub(super) fn visit_persistent(&mut self, value: Value<'p>, key: Value<'p>) -> Result<()> {
        #[cfg(feature = "pytorch")]
        if self.visit_storage(value)? {
            return Ok(());
        }
        if let Some(class) = class_name(value) {
            return self.add_metadata(crate::Value::Str(class));
        }
        self.defer("__key__", Node::Value(key), Pass::Leftovers)?;
        Err(error!(Unsupported, "it is a persistent id, whose data is not part of the pickle"))
    }

    fn visit_ordered_dict(&mut self, object: Object<'p>) -> Result<()> {
        // A state dict's `_metadata` only holds the versions of its modules.
        for state in object.states() {
            self.defer("", Node::Value(state), Pass::LeftoverArrays)?;
        }
        let pairs = self.entries_of(object.value())?.unwrap_or_default();
        if let Some(factory) = object.arguments().get(0).filter(|factory| factory.as_object().is_some()) {
            self.defer("__args__", Node::Value(factory), Pass::LeftoverArrays)?;
        }
        self.enter_pairs(Some(object.value().id()), pairs.into_iter())
    }

    /// The entries of a dict or of an `OrderedDict`, to which Python 2 passes `[[key, value], …]`.
    fn entries_of(&mut self, value: Value<'p>) -> Result<Option<Vec<(Value<'p>, Value<'p>)>>> {
        let object = match value.kind() {
            Kind::Dict(dict) => return Ok(Some(self.pairs(dict)?.collect())),
            Kind::Object(object) => object,
            _ => return Ok(None),
        };
        if !matches!(
            object.callable().as_global().map(python3),
            Some(("collections", "OrderedDict" | "defaultdict"))
        ) {
            return Ok(None);
        }
        let mut pairs = Vec::new();
        match object.arguments().get(0).map(Value::kind) {
            Some(Kind::Dict(dict)) => pairs.extend(self.pairs(dict)?),
            Some(Kind::List(items) | Kind::Tuple(items)) => {
                for item in items {
                    let pair = item.as_sequence().and_then(|pair| pair.first_chunk());
                    pairs.push(
                        pair.ok_or_else(|| error!(Malformed, "an item of an OrderedDict is not a pair"))?
                            .into(),
                    );
                }
            }
            _ => {}
        }
        pairs.extend(self.pairs(object.entries())?);
        Ok(Some(pairs))
    }

    fn visit_fraction(&mut self, first: Value<'p>, second: Option<Value<'p>>) -> Result<()> {
        let integer = |digits: &str| {
            let is_number =
                digits.strip_prefix('-').unwrap_or(digits).bytes().all(|byte| byte.is_ascii_digit())
                    && digits.len() > 18
                    && !digits.trim_start_matches('-').starts_with('0');
            digits
                .parse()
                .map(crate::Value::Int)
                .ok()
                .or_else(|| is_number.then(|| crate::Value::BigInt(digits.to_owned())))
        };
        // Up to Python 3.10 it is one string, such as "3/4" or "3".
        let parts = match (first.as_str(), second) {
            (Some(text), _) => <[&str; 2]>::from(text.split_once('/').unwrap_or((text, "1"))).map(integer),
            (None, Some(second)) => [self.scalar(&first.kind())?, self.scalar(&second.kind())?],
            (None, None) => [self.scalar(&first.kind())?, Some(crate::Value::Int(1))],
        };
        for (name, part) in ["numerator", "denominator"].into_iter().zip(parts) {
            let mark = self.builder.path.mark();
            self.builder.path.push(name);
            self.add_metadata(
                part.ok_or_else(|| error!(Unsupported, "this part of a Fraction is not an integer"))?,
            )?;
            self.builder.path.restore(mark);
        }
        Ok(())
    }

    /// An object is named by its items if it has any, else by its state, else by its arguments.
    fn visit_instance(
        &mut self,
        object: Object<'p>,
        class: Value<'p>,
        arguments: Option<Node<'p>>,
    ) -> Result<()> {
        let (id, name) = (Some(object.value().id()), class_name(class));
        if let Some(name) = name.clone().filter(|_| self.pass == Pass::First) {
            self.builder.add_class(name)?;
        }
        if class.as_object().is_some() && !self.has_seen(class) {
            self.defer("__class__", Node::Value(class), Pass::LeftoverArrays)?;
        }
        if let Some(keywords) = object.keywords().filter(|keywords| !keywords.is_empty()) {
            self.defer("__kwargs__", Node::Entries(keywords), Pass::Leftovers)?;
        }
        let (entries, items, mut states) = (object.entries(), object.items(), object.states());
        // Protocols 0 and 1 pass the items of a dict or a list as the value of its base.
        let is_base = |node: &Node<'_>| matches!(node, Node::Value(base) if matches!(base.kind(), Kind::Dict(_) | Kind::List(_)));
        let mut arguments = arguments.filter(|node| !matches!(node, Node::Items(items) if items.is_empty()));
        let base = arguments.take_if(|node| is_base(node));
        let mut contents = [
            (!entries.is_empty()).then_some(Node::Entries(entries)),
            (!items.is_empty()).then_some(Node::Items(items)),
            base,
        ]
        .into_iter()
        .flatten();
        let first_contents = contents.next();
        let state = if first_contents.is_some() { None } else { states.next_back() };
        for other in contents {
            self.defer("", other, Pass::Leftovers)?;
        }
        for other in states {
            self.defer_attributes(other)?;
        }
        if let Some(beside) = arguments.take_if(|_| first_contents.is_some() || state.is_some()) {
            self.defer("__args__", beside, Pass::Leftovers)?;
        }
        match (first_contents.or(arguments), state) {
            (Some(contents), _) => self.descend(id, contents),
            (None, Some(state)) => self.visit_state(object, name.as_deref().unwrap_or_default(), state),
            (None, None) => Ok(()),
        }
    }

    /// Leaves the attributes of a tensor or a container for the second pass.
    pub(crate) fn defer_attributes(&mut self, state: Value<'p>) -> Result<()> {
        match attribute_dicts(state) {
            Some(dicts) => dicts
                .into_iter()
                .flatten()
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
        for dict in dicts.into_iter().flatten() {
            attributes.extend(self.pairs(dict)?);
        }
        let named =
            |wanted| attributes.iter().find(|(key, _)| key.as_str() == Some(wanted)).map(|&(_, value)| value);
        let transient: HashSet<_> = match named("_non_persistent_buffers_set").map(Value::kind) {
            Some(Kind::Set(names)) => {
                self.builder.charge(names.len(), 0).map(|()| names.filter_map(Value::as_str).collect())?
            }
            _ => HashSet::default(),
        };
        #[cfg(feature = "pytorch")]
        let scripted = self.outside.scripted_state(class)?;
        #[cfg(not(feature = "pytorch"))]
        let scripted: Option<std::rc::Rc<HashSet<String>>> = None;
        let is_module = scripted.is_some() || named("_parameters").is_some();
        if is_module && self.builder.role == Role::Free {
            self.builder.role = Role::of_module(self.builder.path.depth());
        }

        let mut children = Vec::with_capacity(attributes.len());
        for (position, (key, value)) in attributes.into_iter().enumerate() {
            let name = key.as_str().unwrap_or_default();
            if !MODULE_STATE.contains(&name) {
                let is_submodule = || {
                    value
                        .as_object()
                        .and_then(|inner| inner.callable().as_global())
                        .is_some_and(|class| class.module().starts_with("__torch__"))
                };
                let is_state =
                    scripted.as_ref().map_or(!is_module, |state| state.contains(name) || is_submodule());
                children.push(Child { is_state, ..Child::entry((position, (key, value))) });
            } else if let Some(members) = self.entries_of(value)? {
                let is_kept = |key: Value<'_>| {
                    name != "_buffers" || key.as_str().is_none_or(|key| !transient.contains(key))
                };
                children.extend(
                    members
                        .into_iter()
                        .enumerate()
                        .map(|member| Child { is_state: is_kept(member.1.0), ..Child::entry(member) }),
                );
            } else if !value.is_none() {
                children.push(Child::new(Key::None, Node::Value(value)));
            }
        }
        self.enter(id, children.into_iter())
    }

    /// A stable spelling for a key that is no string. One that may hold an array goes by its position.
    pub(super) fn spell_key(&mut self, key: Value<'p>, position: usize) -> Result<String> {
        let kind = key.kind();
        if let Some(scalar) = self.scalar(&kind)?.or(self.numpy_scalar(key).ok().flatten()) {
            return Ok(scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned));
        }
        let parts = match kind {
            Kind::Tuple(items) | Kind::FrozenSet(items) => Some(items),
            Kind::Object(object) if object.state().is_none() => Some(object.arguments()),
            _ => None,
        };
        let is_plain = |part: Value<'_>| {
            matches!(
                part.kind(),
                Kind::None
                    | Kind::Bool(_)
                    | Kind::Int(_)
                    | Kind::Float(_)
                    | Kind::Str(_)
                    | Kind::Python2Str(_)
            )
        };
        if parts.is_some_and(|mut parts| parts.len() <= 16 && parts.all(is_plain)) {
            return Ok(key.to_string());
        }
        self.defer(&format!("__keys__.{position}"), Node::Value(key), Pass::Leftovers)?;
        Ok(format!("<{position}>"))
    }
}
