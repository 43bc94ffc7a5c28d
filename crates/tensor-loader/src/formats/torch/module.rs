//! Pickled modules: which of their attributes a state dict would hold, and under what names.

use foldhash::HashSet;
use pickle_vm::{Dict, Id, Kind, Value};

use crate::Result;
use crate::catalog::Role;
use crate::formats::python::{Child, Key, Node, Pair, Walker, named_call};

/// The attributes in which a module keeps its state. A state dict has no trace of them.
const REGISTRIES: [&str; 3] = ["_parameters", "_buffers", "_modules"];

pub(super) fn named<'p>(attributes: &[Pair<'p>], name: &str) -> Option<Value<'p>> {
    attributes.iter().find(|(key, _)| *key == name).map(|&(_, value)| value)
}

fn is_scripted(value: Value<'_>) -> bool {
    named_call(value).is_some_and(|(_, class)| class.module().starts_with("__torch__"))
}

/// Quantized layers keep their weights in an object of C++, as a plain attribute.
fn is_packed(value: Value<'_>) -> bool {
    named_call(value).is_some_and(|(_, class)| class.module() == "torch" && class.name() == "ScriptObject")
}

/// Says that a module lies at the first `keys` keys of the path, unless it is part of another.
pub(super) fn begin(walker: &mut Walker<'_, '_>, keys: usize) {
    if matches!(walker.builder.role, Role::Free) {
        walker.builder.role = Role::of_module(keys);
    }
}

/// The children of an object, which may be a module. `scripted` names the state of a TorchScript module.
pub(super) fn children<'p>(
    walker: &mut Walker<'_, 'p>,
    attributes: &[Pair<'p>],
    scripted: Option<&HashSet<String>>,
) -> Result<Vec<Child<'p>>> {
    let is_module = scripted.is_some() || named(attributes, "_parameters").is_some();
    if is_module {
        begin(walker, walker.builder.path.depth());
    }
    let is_state = |name: &str, value| match scripted {
        Some(state) => state.contains(name) || is_scripted(value),
        None => !is_module || is_packed(value),
    };
    flatten(walker, attributes, is_state, |_, key| key)
}

/// Lists a dict if it is a module's `__dict__`, and says whether it was.
///
/// Such a dict is what `torch.fx` and StyleGAN pass to the function that rebuilds a module. The listing
/// names it like any dict, and the state dict as if it were the state of that call.
pub(super) fn visit_loose_attributes<'p>(
    walker: &mut Walker<'_, 'p>,
    id: Id,
    dict: Dict<'p>,
) -> Result<bool> {
    // A module makes its registries before nearly all other attributes.
    const MOST_SEARCHED: usize = 32;
    // StyleGAN's is an entry of an argument.
    const MOST_KEYS_BELOW_CALL: usize = 2;
    let has = |name: &&str| dict.assignments().take(MOST_SEARCHED).any(|(key, _)| key == *name);
    if !REGISTRIES.iter().all(has) {
        return Ok(false);
    }
    let depth = walker.builder.path.depth();
    let module_keys =
        walker.call_depth().filter(|call| depth <= call + MOST_KEYS_BELOW_CALL).unwrap_or(depth);
    begin(walker, module_keys);
    walker.builder.hide_keys_after(module_keys)?;
    for registry in REGISTRIES {
        walker.builder.under(registry, |builder| builder.respell_key(""))?;
    }
    let attributes: Vec<_> = walker.pairs(dict)?.collect();
    let within = |registry, key| Key::Within(registry, Box::new(key));
    let children = flatten(walker, &attributes, |_, value| is_packed(value), within)?;
    walker.enter_attributes(id, children).map(|()| true)
}

/// The attributes, with the members of each registry in its place. `key_in` gives the key of a member.
fn flatten<'p>(
    walker: &Walker<'_, 'p>,
    attributes: &[Pair<'p>],
    is_state: impl Fn(&str, Value<'p>) -> bool,
    key_in: impl Fn(&'static str, Key<'p>) -> Key<'p>,
) -> Result<Vec<Child<'p>>> {
    let transient = transient_buffers(walker, attributes)?;
    let mut children = Vec::with_capacity(attributes.len());
    for (position, &(key, value)) in attributes.iter().enumerate() {
        let name = key.as_str().unwrap_or_default();
        let Some(registry) = REGISTRIES.into_iter().find(|registry| *registry == name) else {
            children
                .push(Child { is_state: is_state(name, value), ..Child::entry((position, (key, value))) });
            continue;
        };
        let Some(members) = walker.entries_of(value)? else {
            children.extend(
                (!value.is_none()).then(|| Child::new(key_in(registry, Key::None), Node::Value(value))),
            );
            continue;
        };
        for (position, (key, value)) in members.into_iter().enumerate() {
            if !transient.is_empty() {
                walker.builder.charge(0, key.as_str().map_or(0, str::len))?;
            }
            children.push(Child {
                key: key_in(registry, Key::Value(key, position)),
                node: Node::Value(value),
                is_state: registry != "_buffers" || key.as_str().is_none_or(|key| !transient.contains(key)),
            });
        }
    }
    Ok(children)
}

/// The buffers that a module's `state_dict()` leaves out.
fn transient_buffers<'p>(walker: &Walker<'_, 'p>, attributes: &[Pair<'p>]) -> Result<HashSet<&'p str>> {
    let Some(Kind::Set(names)) = named(attributes, "_non_persistent_buffers_set").map(Value::kind) else {
        return Ok(HashSet::default());
    };
    walker.builder.charge(names.len(), 0)?;
    names.filter_map(Value::as_str).map(|name| walker.builder.charge(0, name.len()).map(|()| name)).collect()
}
