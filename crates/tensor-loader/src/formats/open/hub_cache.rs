//! A model's folder in the Hugging Face cache, which holds a subfolder for each revision.

use std::sync::Arc;

use crate::Result;
use crate::container::Folder;
use crate::context::Context;
use crate::source::Address;

/// The folder at `address`, or its current revision if it is such a cache.
pub(super) fn current_revision(context: &Arc<Context>, address: &Address) -> Result<Folder<'static>> {
    let folder = Folder::at(context, address)?;
    if !folder.subfolders().iter().any(|name| name == "snapshots") {
        return Ok(folder);
    }
    let wanted = folder.around("").peek("refs/main")?;
    let snapshots = address.join("snapshots");
    let mut revisions = snapshots.list()?.unwrap_or_default();
    revisions.retain(|revision| {
        wanted.as_ref().is_none_or(|wanted| revision.name.as_bytes() == wanted.trim_ascii())
    });
    match revisions.as_slice() {
        [only] if only.size.is_none() => Folder::at(context, &only.address),
        _ => Ok(folder),
    }
}
