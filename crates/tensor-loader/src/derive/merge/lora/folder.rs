//! Finds the settings of a model or an adapter that was archived together with its folder.

use crate::catalog::Catalog;
use crate::hub;

/// The same tensors, with the files beside the outermost `settings` listed as if they lay at the top.
pub(super) fn rooted(catalog: &Catalog, settings: &str) -> Catalog {
    let mut rooted = catalog.edited();
    let folders = catalog.notes.files.iter().filter_map(|(name, _)| name.strip_suffix(settings));
    let is_root = |folder: &&str| {
        folder.is_empty() || folder.strip_suffix('/').is_some_and(|name| !hub::may_be_served(name))
    };
    if let Some(root) = folders.filter(is_root).min_by_key(|folder| folder.len()) {
        let files = catalog.notes.files.0.iter();
        // Where two get one name, the later stays, so those within the folder go last.
        let (within, outside): (Vec<_>, Vec<_>) = files.partition(|(name, _)| name.starts_with(root));
        let files = outside.into_iter().chain(within);
        rooted.notes.files.0 = files
            .map(|(name, file)| (name.strip_prefix(root).unwrap_or(name).into(), file.clone()))
            .collect();
    }
    rooted
}
