//! The folders inside a model's folder, which opening does not list.

use std::path::Path;

use super::roles::is_plain;
use crate::source::{Address, Listed};
use crate::write::notice::Notice;
use crate::write::plan::PlannedFile;
use crate::{Result, SideFile};

/// Whether loading the model reads it: the further templates of a tokenizer, and the modules of
/// sentence-transformers, such as `1_Pooling`.
fn is_served(name: &str) -> bool {
    name == "additional_chat_templates"
        || name.split_once('_').is_some_and(|(number, _)| number.parse::<u8>().is_ok())
}

/// Plans copies in `target` of the folders beside `config` that are served, and names the others.
pub(super) fn copies(config: &SideFile, target: &Path) -> Result<(Vec<PlannedFile>, Option<Notice>)> {
    let Some(source) = config.address().map(Address::parent) else { return Ok((Vec::new(), None)) };
    let is_target = |folder: &Address| matches!(folder, Address::Disk(path) if path.canonicalize().ok() == target.canonicalize().ok());
    let (mut files, mut left) = (Vec::new(), Vec::new());
    for folder in visible(&source)?.filter(|entry| entry.size.is_none()) {
        if !is_served(&folder.name) || !is_plain(&folder.name) {
            left.extend((!is_target(&folder.address)).then_some(folder.name));
            continue;
        }
        for Listed { name, address, size } in visible(&folder.address)? {
            match size.filter(|_| is_plain(&name)) {
                Some(size) => files.push(PlannedFile::copy(
                    target.join(&folder.name).join(name),
                    &SideFile::at(config.context(), address, size),
                )),
                None => left.push(format!("{}/{name}", folder.name)),
            }
        }
    }
    Ok((files, Notice::about("folders left behind", left)))
}

fn visible(folder: &Address) -> Result<impl Iterator<Item = Listed> + use<>> {
    Ok(folder.list()?.into_iter().flatten().filter(|entry| !entry.name.starts_with('.')))
}
