//! What a model's folder holds beyond the files at its top.

use crate::Result;
use crate::catalog::Builder;
use crate::container::{Folder, SideFile};
use crate::hub::{self, FileRole};
use crate::source::Address;

/// Lists as side files all that no reader has opened, with those of the subfolders that loaders read.
pub(super) fn add(builder: &mut Builder, folder: &mut Folder<'_>) -> Result<()> {
    builder.add_unopened(folder)?;
    for name in folder.subfolders().iter().filter(|name| !name.starts_with('.')) {
        let Some(inner) = hub::may_be_served(name).then(|| folder.subfolder(name)).transpose()?.flatten()
        else {
            builder.notes.folders.push(name.clone());
            continue;
        };
        for (position, file) in inner.names() {
            builder.add_file(&format!("{name}/{file}"), inner.file(position)?)?;
        }
        builder.notes.folders.extend(inner.subfolders().iter().map(|deeper| format!("{name}/{deeper}")));
    }
    let Some(Address::Disk(path)) = folder.address() else { return Ok(()) };
    // A listing passes over links that lead nowhere. A loader would miss these, so reading them must fail.
    for entry in path.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        if is_link && FileRole::of(&name) != FileRole::Other && !entry.path().exists() {
            builder.add_file(&name, SideFile::at(&builder.context, Address::Disk(entry.path()), 0))?;
        }
    }
    Ok(())
}
