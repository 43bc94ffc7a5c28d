//! The model's weights, under the names that PyTorch's `state_dict()` gives them.

use foldhash::HashSet;

use super::edit::take_tie_note;
use super::holder::{Holders, holders, is_passed_over, is_training_key};
use super::subtree::{below, subtree};
use crate::catalog::{Array, Builder, Catalog, MOST_RESPELLED_KEYS, Map};
use crate::error::{bail, error};
use crate::{Error, Notice, Remedy, Result, Tensor};

/// What `torch.compile` puts into the names of a module that it wraps.
const COMPILED: &str = "._orig_mod";

pub(crate) fn state_dict(catalog: &Catalog) -> Result<Catalog> {
    catalog.require_whole()?;
    // Names that the caller gave to a state dict are final, even if they look like a wrapper's.
    if catalog.notes.is_state_dict && catalog.notes.is_renamed {
        return Ok(catalog.edited());
    }
    let shaped = super::true_shapes::applied(catalog)?;
    let catalog = shaped.as_ref().unwrap_or(catalog);
    let tensors: Vec<_> = catalog.tensors().collect();
    let mut holders = holders(&tensors, &catalog.notes.origin);
    if holders.len() > 1 {
        let remedy = if catalog.notes.is_renamed { Remedy::StateDict } else { Remedy::Subtree };
        return Err(ambiguity(catalog, &holders)?.with_remedies([remedy]));
    }
    let Some((prefix, holder)) = holders.pop() else {
        bail!(NotFound, "there is no state dict: no tensor looks like the weight of a model");
    };

    let state = &catalog.notes.state;
    let listed = holder.tensors.iter().map(|tensor| (tensor.name(), &tensor.entry().array));
    let unlisted = state.tensors.iter().filter(|(name, tensor)| {
        let before_key = name.get(..name.len().saturating_sub(tensor.key_len)).unwrap_or_default();
        before_key.strip_suffix('.').unwrap_or(before_key) == prefix && catalog.position(name).is_none()
    });
    let weights: Vec<(String, &Array)> = listed
        .chain(unlisted.map(|(name, tensor)| (name, &tensor.array)))
        .filter_map(|(name, array)| Some((respelled(name, prefix, &state.keys)?, array)))
        .collect();
    let wrappers = common_wrappers(weights.iter().map(|(name, _)| name.as_str()).collect());

    let mut builder = Builder::selecting_from(catalog);
    builder.notes.origin.extend([prefix, if prefix.is_empty() { "" } else { "." }, &wrappers]);
    builder.add_notes(&catalog.notes, |name| {
        below(name, prefix).map(|name| name.strip_prefix(&wrappers).unwrap_or(name))
    })?;
    // These are now applied, or are named anew below.
    builder.notes.state = Default::default();
    for (name, _) in &state.tensors {
        take_tie_note(&mut builder.notes, name);
    }
    builder.notes.is_state_dict = true;
    for notice in left_out(catalog, &tensors, &holder.tensors, prefix) {
        if catalog.notes.is_renamed && !notice.is_routine() {
            let refusal = error!(Ambiguous, "after the renaming, tensors would be {notice}");
            return Err(refusal.with_remedies([Remedy::StateDict]));
        }
        builder.notes.notices.push(notice);
    }
    for (name, array) in weights {
        builder
            .under(without_compiled(&name[wrappers.len()..]), |builder| builder.add_tensor(array.clone()))?;
    }
    // A wrapper and the module within it come to have one name, which the module keeps.
    let wrapped: HashSet<_> =
        state.modules.iter().filter_map(|(name, _)| name.strip_suffix(COMPILED)).collect();
    for (name, settings) in &state.modules {
        let inner = below(name, prefix).and_then(|name| below(name, wrappers.trim_end_matches('.')));
        if let Some(name) = inner.filter(|_| !wrapped.contains(name)) {
            builder.under_name(&without_compiled(name), |builder| {
                builder.add_module_settings(settings.clone())
            })?;
        }
    }
    Ok(builder.finish())
}

/// Names every array that is not among the `kept` ones, which lie under `prefix`, in their order.
fn left_out(
    catalog: &Catalog,
    tensors: &[Tensor],
    kept: &[&Tensor],
    prefix: &str,
) -> impl Iterator<Item = Notice> {
    let mut kept = kept.iter().map(|tensor| tensor.position()).peekable();
    let (mut routine, mut others) = (Vec::new(), Vec::new());
    for tensor in tensors.iter().filter(|tensor| kept.next_if_eq(&tensor.position()).is_none()) {
        if is_passed_over(tensor) { &mut routine } else { &mut others }.push(tensor.name());
    }
    let skipped = catalog.notes.skipped.iter().map(|skipped| skipped.name());
    for name in skipped.filter(|name| below(name, prefix).is_none()) {
        if name.split('.').any(is_training_key) { &mut routine } else { &mut others }.push(name);
    }
    let notices = [
        Notice::about("left out of the state dict, as training state or as attributes", routine)
            .map(Notice::routine),
        Notice::about("left out, as they lie outside the state dict", others),
    ];
    notices.into_iter().flatten()
}

/// The refusal to choose among several holders. It quotes only those that a subtree does pick.
fn ambiguity(catalog: &Catalog, candidates: &Holders<'_>) -> Result<Error> {
    let (mut picked, mut mixed) = (Vec::new(), 0);
    for (prefix, holder) in candidates.iter().take(12) {
        let part = subtree(catalog, prefix)?;
        let within: Vec<_> = part.tensors().collect();
        if holders(&within, &part.notes.origin).len() == 1 {
            picked.push(format!("{:?} ({} tensors)", catalog.whole_name(prefix), holder.tensors.len()));
        } else {
            mixed += holder.tensors.len();
        }
    }
    let mixed = match mixed {
        0 => String::new(),
        count => {
            format!("; {count} more tensors lie beside such a subtree, and only their names can pick them")
        }
    };
    let (count, picked) = (candidates.len(), picked.join(", "));
    Ok(error!(Ambiguous, "there are {count} candidates for the state dict; pick a subtree: {picked}{mixed}"))
}

/// What follows `prefix` in `name`, with each key as a state dict spells it.
fn respelled(name: &str, prefix: &str, keys: &Map<String>) -> Option<String> {
    let rest = below(name, prefix)?;
    if keys.is_empty() {
        return Some(rest.to_owned());
    }
    let (mut end, mut spelled) = (name.len() - rest.len(), Vec::new());
    for key in rest.splitn(MOST_RESPELLED_KEYS + 1, '.') {
        match keys.get(&name[..end + key.len()]) {
            Some(other) => spelled.extend(Some(other.as_str()).filter(|other| !other.is_empty())),
            None => spelled.push(key),
        }
        end += key.len() + 1;
    }
    Some(spelled.join("."))
}

/// The start that all names have from `DataParallel`, `torch.compile`, Lightning, or the flattening of a checkpoint.
fn common_wrappers(mut names: Vec<&str>) -> String {
    let mut wrappers = String::new();
    let common = |names: &[&str]| {
        let is_common =
            |wrapper: &&str| !names.is_empty() && names.iter().all(|name| name.starts_with(wrapper));
        ["state_dict.", "model_state_dict.", "module.", "_orig_mod.", "_forward_module."]
            .into_iter()
            .find(is_common)
    };
    while let Some(wrapper) = common(&names) {
        names.iter_mut().for_each(|name| *name = &name[wrapper.len()..]);
        wrappers.push_str(wrapper);
    }
    wrappers
}

fn without_compiled(name: &str) -> String {
    name.strip_suffix(COMPILED).unwrap_or(name).replace("._orig_mod.", ".")
}
