//! A state dict's `_metadata`, with the paths of modules changed as the names of their tensors were.
//!
//! It holds each module's version. Without it, `load_state_dict` takes current weights for old ones, and the
//! module migrates them.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::catalog::Setting;
use crate::{Tensor, Weights};

/// Each module above a tensor costs a look-up of its path, so only this many are followed.
const DEEPEST: usize = 256;

/// `tensors` are what is written of `source`, under their new names.
pub(super) fn under_new_paths<'s>(
    source: &'s Weights,
    tensors: &[Tensor],
) -> IndexMap<String, &'s Setting, RandomState> {
    let modules = &source.catalog().notes.state.modules;
    let renamed = if modules.is_empty() { Vec::new() } else { renamed(source, tensors) };
    // `None` for a module that the new names have dissolved.
    let mut moved = HashMap::<&str, Option<String>>::default();
    for (old, new) in &renamed {
        let (old, is_as_deep) = (old.name(), old.name().matches('.').count() == new.matches('.').count());
        let (mut news, mut is_alike) = (parents(new), true);
        for (level, (path, key)) in parents(old).take(DEEPEST).enumerate() {
            let new = news.next();
            // Where keys were added or dropped, modules pair up only as far as the ends of the names agree.
            is_alike &= level == 0 || is_as_deep || new.is_some_and(|(_, new_key)| new_key == key);
            let place = moved.entry(path).or_default();
            if place.is_none() && is_alike {
                *place = new.map(|(path, _)| path.to_owned());
            }
        }
    }

    let mut settings = IndexMap::default();
    for (path, setting) in modules {
        // A module without renamed tensors follows its parent, which comes before it.
        let new = moved.get(path).cloned().unwrap_or_else(|| {
            let (parent, key) = parents(path).next().unwrap_or_default();
            match moved.get(parent) {
                Some(Some(parent)) if !parent.is_empty() => Some(format!("{parent}.{key}")),
                Some(Some(_)) => Some(key.to_owned()),
                _ => Some(path.to_owned()),
            }
        });
        moved.entry(path).or_insert_with(|| new.clone());
        if let Some(new) = new {
            settings.entry(new).or_insert(setting);
        }
    }
    settings
}

/// The paths above `name` from the nearest to the root, each with the key that leads on from it.
fn parents(name: &str) -> impl Iterator<Item = (&str, &str)> {
    fn split(path: &str) -> Option<(&str, &str)> {
        (!path.is_empty()).then(|| path.rsplit_once('.').unwrap_or(("", path)))
    }
    std::iter::successors(split(name), |&(parent, _)| split(parent))
}

/// Each tensor as it is in the source, with its new name. Tied ones pair up in order.
fn renamed<'t>(source: &Weights, tensors: &'t [Tensor]) -> Vec<(Tensor, &'t str)> {
    let is_unchanged =
        |tensor: &&Tensor| source.get(tensor.name()).is_some_and(|old| old.view_id() == tensor.view_id());
    let (unchanged, changed): (Vec<_>, Vec<_>) = tensors.iter().partition(is_unchanged);
    if changed.is_empty() {
        return Vec::new();
    }
    let names: HashSet<_> = unchanged.iter().map(|tensor| tensor.name()).collect();
    let mut by_view = HashMap::<_, Vec<_>>::default();
    for old in source.tensors().rev().filter(|old| !names.contains(old.name())) {
        by_view.entry(old.view_id()).or_default().push(old);
    }
    let found =
        changed.into_iter().filter_map(|new| Some((by_view.get_mut(&new.view_id())?.pop()?, new.name())));
    // A module that keeps some of its tensors stays where it is.
    unchanged.into_iter().map(|tensor| (tensor.clone(), tensor.name())).chain(found).collect()
}
