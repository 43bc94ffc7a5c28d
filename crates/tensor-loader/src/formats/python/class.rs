//! An object's class and attributes, however they were pickled.

use pickle_vm::{Dict, Global, Kind, Object, Value};

use super::scalars::{python3, qualified};

/// Attributes are looked up by name only in classes that we know, which have few.
const MOST_SEARCHED: usize = 64;

/// The dicts of attributes and of slots in a state, or `None` if it is a state of the class's own making.
pub(crate) fn attribute_dicts(state: Value<'_>) -> Option<impl Iterator<Item = Dict<'_>>> {
    let pair = state.as_sequence().filter(|pair| pair.len() == 2).and_then(|pair| pair.first_chunk());
    let dicts = match (state.kind(), pair.map(|pair| pair.map(Value::kind))) {
        (Kind::Dict(attributes), _) => [Some(attributes), None],
        (_, Some([Kind::Dict(attributes), Kind::Dict(slots)])) => [Some(attributes), Some(slots)],
        (_, Some([Kind::None, Kind::Dict(slots)])) => [None, Some(slots)],
        _ => return None,
    };
    Some(dicts.into_iter().flatten())
}

pub(crate) fn attribute<'p>(object: Value<'p>, name: &str) -> Option<Value<'p>> {
    let dicts = attribute_dicts(object.as_object()?.state()?)?;
    dicts.filter(|dict| dict.assignments().len() <= MOST_SEARCHED).find_map(|dict| dict.get(name))
}

pub(super) fn class_name(mut class: Value<'_>) -> Option<String> {
    let mut inner_names: Vec<&str> = Vec::new();
    while inner_names.len() < 16 {
        let call = match class.kind() {
            Kind::Global(global) => {
                return Some(
                    inner_names.iter().rfold(qualified(global), |outer, inner| outer + "." + *inner),
                );
            }
            // A pickler may save a class with its source: `("module", class, path, source)`, at first without the tag.
            Kind::Persistent(key) => {
                return key.as_sequence()?.take(2).find_map(Value::as_global).map(qualified);
            }
            Kind::Object(call) => call,
            _ => return None,
        };
        let [outer, name] = call.arguments().first_chunk()?;
        match python3(call.callable().as_global()?) {
            ("builtins", "getattr") => inner_names.push(name.as_str()?),
            // dill and cloudpickle store a class by value.
            (_, "_create_type" | "_make_skeleton_class") => return name.as_str().map(str::to_owned),
            _ => return None,
        }
        class = outer;
    }
    None
}

/// An object and the name of what makes it, as Python 3 spells that. Both are empty if it has no plain name.
#[derive(Clone, Copy)]
pub(crate) struct Call<'p> {
    pub(crate) object: Object<'p>,
    pub(crate) module: &'p str,
    pub(crate) name: &'p str,
}

impl<'p> Call<'p> {
    #[inline]
    pub(crate) fn of(object: Object<'p>) -> Self {
        let callable = object.callable();
        // dill gets a built-in type by its name.
        let by_dill = || {
            let (call, _) = named_call(callable).filter(|(_, function)| function.name() == "_load_type")?;
            Some(("builtins", call.arguments().get(0)?.as_str()?))
        };
        let (module, name) = callable.as_global().map(python3).or_else(by_dill).unwrap_or_default();
        Self { object, module, name }
    }
}

/// An object, with the class or function that makes it if that is a plain name.
#[inline]
pub(crate) fn named_call(value: Value<'_>) -> Option<(Object<'_>, Global<'_>)> {
    let object = value.as_object()?;
    Some((object, object.callable().as_global()?))
}
