//! What a model's folder holds beyond the files at its top.

use serde_json::Value;

use crate::Result;
use crate::catalog::{Builder, Config};
use crate::container::{Folder, SideFile};
use crate::hub::{self, FileRole, MODULES};
use crate::source::Address;

/// No model of sentence-transformers has more, and each costs many requests.
const MOST_MODULES: usize = 16;

/// Asks a folder that cannot be listed for the files that loaders ask for, and says whether that found any.
pub(super) fn try_usual_names(folder: &mut Folder<'_>) -> Result<bool> {
    let listed = folder.len();
    let side_files = hub::usual_side_files().chain([".metadata"]).map(str::to_owned);
    folder.try_names(hub::weights::usual().chain(side_files))?;
    Ok(folder.len() > listed)
}

/// Where the listing shows none, these are the ones that the model's modules name.
fn subfolders(folder: &Folder<'_>) -> Result<Vec<String>> {
    let list = folder.names().find(|&(_, name)| name == MODULES && folder.subfolders().is_empty());
    let (Some((position, _)), Some(Address::Store(..))) = (list, folder.address()) else {
        return Ok(folder.subfolders().to_vec());
    };
    let list = Config::read(MODULES, &folder.file(position)?)?;
    let modules = list.require().ok().and_then(Value::as_array).into_iter().flatten();
    let paths = modules.filter_map(|module| module["path"].as_str()).filter(|path| hub::is_plain(path));
    Ok(paths.take(MOST_MODULES).map(str::to_owned).collect())
}

/// Lists as side files all that no reader has opened, with those of the subfolders that loaders read. The weights
/// came from the subfolder `home`, if that is not empty.
pub(super) fn add(builder: &mut Builder, folder: &mut Folder<'_>, home: &str) -> Result<()> {
    builder.add_unopened(folder)?;
    let is_left = |name: &&String| !name.starts_with('.') && *name != home && !folder.is_dismissed(name);
    for name in subfolders(folder)?.iter().filter(is_left) {
        let Some(mut inner) = hub::may_be_served(name).then(|| folder.subfolder(name)).transpose()?.flatten()
        else {
            builder.notes.folders.push(name.clone());
            continue;
        };
        try_usual_names(&mut inner)?;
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
