//! A model without some of its tensors, metadata or side files.

use super::{edit, noted_ties};
use crate::catalog::Catalog;
use crate::{Notice, Result};

fn note(catalog: &mut Catalog, what: &str, names: Vec<impl AsRef<str>>) {
    catalog.notes.notices.extend(Notice::about(&format!("{what} filtered out"), names).map(Notice::routine));
}

pub(crate) fn tensors(catalog: &Catalog, mut keeps: impl FnMut(&str) -> bool) -> Result<Catalog> {
    let mut left = Vec::new();
    let mut keeps = |name: &str| {
        let is_kept = keeps(name);
        left.extend((!is_kept).then(|| name.to_owned()));
        is_kept
    };
    let mut kept = edit::tensors(catalog, |tensor| Ok(keeps(tensor.name()).then(|| tensor.clone())))?;
    kept.notes.skipped.retain(|skipped| keeps(skipped.name()));
    note(&mut kept, "tensors", left);
    Ok(noted_ties::settled(&kept, true)?.unwrap_or(kept))
}

pub(crate) fn metadata(catalog: &Catalog, mut keeps: impl FnMut(&str) -> bool) -> Catalog {
    let mut kept = catalog.edited();
    // The metadata of GGUF is the model's settings and tokenizer.
    if kept.notes.typed_header.is_none() {
        let left =
            kept.notes.metadata.0.extract_if(.., |name, _| !keeps(name)).map(|(name, _)| name).collect();
        note(&mut kept, "metadata", left);
    }
    kept
}

pub(crate) fn files(catalog: &Catalog, mut keeps: impl FnMut(&str) -> bool) -> Catalog {
    let mut kept = catalog.edited();
    let left = kept.notes.files.0.extract_if(.., |name, _| !keeps(name)).map(|(name, _)| name).collect();
    note(&mut kept, "side files", left);
    kept
}
