//! Errors for names that are not there.

use super::subtree::below;
use crate::Error;
use crate::catalog::Catalog;
use crate::error::error;

/// Edit distance is quadratic, so it is taken of short names only, and of a bounded number.
const LONGEST: usize = 200;
const MOST_COMPARED: usize = 20_000;

/// Why there is no tensor of this name.
pub(crate) fn miss(catalog: &Catalog, name: &str) -> Error {
    let spelled = spelled(catalog, name);
    let is_it = |skipped: &&crate::Skipped| {
        skipped.name() == name
            || (catalog.notes.references.get(skipped.name()).is_some()
                && below(name, skipped.name()).is_some())
    };
    match catalog.notes.skipped.iter().find(is_it) {
        Some(skipped) => error!(Unsupported, "{spelled} was skipped: {}", skipped.reason()),
        None => {
            let names = catalog.table.entries.iter().map(|entry| catalog.table.names.text(entry.name));
            error!(NotFound, "there is no tensor {spelled}{}", suggestions(name, names))
        }
    }
}

pub(crate) fn nothing_under(catalog: &Catalog, prefix: &str) -> Error {
    error!(NotFound, "nothing lies under {}", spelled(catalog, prefix))
}

/// A name within a subtree says little without the path to that.
fn spelled(catalog: &Catalog, name: &str) -> String {
    match &*catalog.notes.origin {
        "" => format!("{name:?}"),
        _ => format!("{name:?} (in full, {:?})", catalog.whole_name(name)),
    }
}

/// The end of a message about a missing name: those that differ from it by a prefix, which is the usual
/// mistake, or else by a few letters.
fn suggestions<'n>(wanted: &str, names: impl Iterator<Item = &'n str> + Clone) -> String {
    let mut near: Vec<_> =
        names.clone().filter(|name| name.ends_with(wanted) || wanted.ends_with(name)).take(3).collect();
    if near.is_empty() && wanted.len() < LONGEST {
        let alike = names.filter(|name| name.len().abs_diff(wanted.len()) <= 4).take(MOST_COMPARED);
        let mut scored: Vec<_> = alike.map(|name| (strsim::levenshtein(name, wanted), name)).collect();
        scored.retain(|&(distance, _)| distance <= 1 + wanted.len() / 3);
        scored.sort_by_key(|&(distance, _)| distance);
        near = scored.into_iter().map(|(_, name)| name).take(3).collect();
    }
    let quoted: Vec<_> = near.iter().map(|name| format!("{name:?}")).collect();
    if quoted.is_empty() { String::new() } else { format!("; did you mean {}?", quoted.join(" or ")) }
}
