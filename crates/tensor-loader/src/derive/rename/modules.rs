//! Where the modules of a model are after its tensors were renamed.

use foldhash::HashMap;

use crate::catalog::{Map, Setting};

/// Each module above a tensor costs a look-up of its path, so only this many are followed.
const DEEPEST: usize = 256;

/// The new path of each module, or `None` for one that the new names have dissolved.
pub(super) type Moved<'n> = HashMap<&'n str, Option<String>>;

/// Takes the old and the new name of each tensor. The first tensor of a module decides.
pub(super) fn moved<'n>(names: impl Iterator<Item = (&'n str, &'n str)>) -> Moved<'n> {
    let mut moved = Moved::default();
    for (old, new) in names {
        let is_as_deep = old.matches('.').count() == new.matches('.').count();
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
    moved
}

/// A state dict's `_metadata` under the new paths.
///
/// It holds each module's version. Without it, `load_state_dict` takes current weights for old ones, and the
/// module migrates them.
pub(super) fn settings_after<'n>(modules: &'n Map<Setting>, mut moved: Moved<'n>) -> Map<Setting> {
    let mut settings = Map::default();
    for (path, setting) in modules {
        // A module without tensors follows its parent, which comes before it.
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
            settings.0.entry(new.into()).or_insert(setting.clone().into());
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
