//! What lies under one name.

use super::holder::is_passed_over;
use super::noted_ties;
use crate::catalog::{Builder, Catalog, Entry};
use crate::hub::{CONFIG, PIPELINE_INDEX};
use crate::{Notice, Result, Tensor};

/// What follows `prefix` and a separator in `name`; nothing if `name` is the prefix itself.
pub(super) fn below<'n>(name: &'n str, prefix: &str) -> Option<&'n str> {
    match name.strip_prefix(prefix)? {
        rest if prefix.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix(['.', '/']),
    }
}

/// The keys that spell the last `len` bytes of a tensor's name. The first may be the end of a key.
fn last_keys(tensor: &Tensor, len: usize) -> Vec<&str> {
    let name = tensor.name();
    let (cut, mut end) = (name.len() - len, 0);
    let mut keys = Vec::new();
    for key in tensor.path() {
        let start = end + usize::from(end > 0);
        end = start + key.len();
        if end > cut {
            keys.push(&name[start.max(cut)..end]);
        }
    }
    keys
}

/// The name under which `name` is listed, if it lies at or below a reference.
fn followed(catalog: &Catalog, name: &str) -> String {
    const MOST_FOLLOWED: usize = 64;
    let mut name = name.to_owned();
    for _ in 0..MOST_FOLLOWED {
        let step = catalog.notes.references.iter().find_map(|(reference, original)| {
            below(&name, reference).filter(|_| !reference.is_empty())?;
            Some([original.strip_prefix(&catalog.notes.origin)?, &name[reference.len()..]].concat())
        });
        let Some(original) = step else { break };
        name = original;
    }
    name
}

pub(crate) fn subtree(catalog: &Catalog, prefix: &str) -> Result<Catalog> {
    let mut builder = Builder::selecting_from(catalog);
    if !prefix.is_empty() {
        let has_slash = |entry: &Entry| {
            catalog
                .table
                .names
                .text(entry.name)
                .strip_prefix(prefix)
                .is_some_and(|rest| rest.starts_with('/'))
        };
        let separator = if catalog.table.entries.iter().any(has_slash) { "/" } else { "." };
        builder.notes.origin.extend([prefix, separator]);
    }
    let files = &catalog.notes.files;
    let is_component =
        files.get(PIPELINE_INDEX).is_some() || files.get(&format!("{prefix}.{CONFIG}")).is_some();
    if is_component && !prefix.is_empty() {
        // A part of a component has the files of that.
        let component = prefix.split('.').next().unwrap_or(prefix);
        let own =
            files.0.iter().filter_map(|(name, file)| Some((below(name, component)?.into(), file.clone())));
        builder.notes.files.0 = own.collect();
        let folders = catalog.notes.folders.iter().filter_map(|name| below(name, component));
        builder.notes.folders = folders.map(str::to_owned).collect();
    }
    let prefix = &*followed(catalog, prefix);
    let is_left = |tensor: Tensor| below(tensor.name(), prefix).is_none() && !is_passed_over(&tensor);
    if !is_component && files.get(CONFIG).is_some() && catalog.tensors().any(is_left) {
        let what = format!("{CONFIG} is unchanged, and may describe more than the subtree {prefix:?}");
        builder.notes.notices.push(Notice::new(what));
    }
    builder.add_notes(&catalog.notes, |name| below(name, prefix))?;
    let names = catalog.arrays().filter_map(|(name, _)| Some((name, below(name, prefix)?)));
    super::true_shapes::follow(&catalog.notes, &mut builder.notes, names);
    for tensor in catalog.tensors() {
        let Some(rest) = below(tensor.name(), prefix) else { continue };
        let keys = last_keys(&tensor, rest.len());
        let dropped = tensor.path().len() - keys.len();
        let role = tensor.entry().role.map_keys(|keys| keys.saturating_sub(dropped));
        builder.add_entry(keys.into_iter(), tensor.entry(), role)?;
    }
    let subtree = builder.finish();
    // A module whose only weight is tied has nothing else to be listed by.
    let ties = subtree.table.entries.is_empty().then(|| noted_ties::settled(&subtree, true)).transpose()?;
    Ok(ties.flatten().unwrap_or(subtree))
}
