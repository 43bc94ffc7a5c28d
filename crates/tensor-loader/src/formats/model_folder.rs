//! Finds the model in a folder. Here names do count, since they are the folder's format.

use std::path::{Path, PathBuf};

use super::folder::Folder;
use super::{archive, shards};
use crate::catalog::Builder;
use crate::detect::{self, Container, detect};
use crate::error::bail;
use crate::{Error, Format, Result};

/// The names that libraries give a model's weights, in the order in which they prefer them.
const USUAL_NAMES: &[&str] = &[
    "model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
    "model.bin",
];

const INDEX: &str = ".index.json";

pub(super) fn read(builder: &mut Builder, path: &Path) -> Result<()> {
    let mut folder = Folder::on_disk(&builder.context, &snapshot(path)?.unwrap_or(path.to_owned()))?;
    let usual = USUAL_NAMES
        .iter()
        .flat_map(|name| [name.to_string(), format!("{name}{INDEX}")])
        .find(|name| folder.has(name));
    let name = match usual {
        Some(name) => name,
        None if read_structured(builder, &mut folder)? => return folder.list_unopened(builder),
        None => only_weight_file(&folder)?,
    };
    if name.ends_with(INDEX) {
        shards::read(builder, &folder.read(&name)?, &mut folder)?;
    } else {
        super::read_beside(builder, &folder.read(&name)?, &mut || Ok(Some(folder.around(&name))))?;
    }
    folder.list_unopened(builder)
}

/// The current revision, if `path` is a model's folder in the Hugging Face cache.
fn snapshot(path: &Path) -> Result<Option<PathBuf>> {
    let (snapshots, reference) = (path.join("snapshots"), path.join("refs/main"));
    if !snapshots.is_dir() {
        return Ok(None);
    }
    let wanted =
        reference.is_file().then(|| std::fs::read_to_string(reference)).transpose().map_err(Error::io)?;
    let mut revisions: Vec<_> = snapshots.read_dir().and_then(Iterator::collect).map_err(Error::io)?;
    revisions.retain(|revision| wanted.as_ref().is_none_or(|wanted| revision.file_name() == wanted.trim()));
    Ok(revisions.pop().filter(|only| revisions.is_empty() && only.path().is_dir()).map(|only| only.path()))
}

fn only_weight_file(folder: &Folder<'_>) -> Result<String> {
    let mut found = Vec::new();
    for (position, name) in folder.names() {
        let head = folder.file(position)?.head(detect::HEAD)?;
        if archive::may_hold_weights(&head) || matches!(detect(&head), Ok(Container::Npy)) {
            found.push(name);
        }
    }
    match found.as_slice() {
        [] => bail!(
            UnknownFormat,
            "the folder holds no weights: no model file, index or distributed checkpoint"
        ),
        [only] => Ok((*only).to_owned()),
        _ => bail!(
            Ambiguous,
            "the folder holds {} weight files; open one: {:?}",
            found.len(),
            &found[..found.len().min(8)]
        ),
    }
}

/// Reads what consists of several files: PyTorch's own layouts, and shards. Says whether there was any.
///
/// People zip a model together with its folder, so these are looked for at any depth.
pub(super) fn read_structured(builder: &mut Builder, folder: &mut Folder<'_>) -> Result<bool> {
    let mut found: Vec<_> = folder.names().filter_map(|(_, name)| Structure::marked_by(name)).collect();
    found.retain(|(structure, subfolder, _)| {
        folder.within(subfolder, |folder| structure.is_confirmed(folder))
    });
    let depth = |subfolder: &str| subfolder.matches('/').count();
    // Whatever lies deeper belongs to the outermost, and within one folder the first structure wins.
    let outermost = found.iter().map(|(_, subfolder, _)| depth(subfolder)).min();
    found.retain(|(_, subfolder, _)| Some(depth(subfolder)) == outermost);
    found.sort_by(|a, b| (&a.1, a.0, &a.2).cmp(&(&b.1, b.0, &b.2)));
    found.dedup_by(|a, b| a.1 == b.1);
    if found.len() > 1 {
        builder.set_format(Format::Archive);
    }
    for (structure, subfolder, marker) in &found {
        // Each looks through all names once more.
        builder.charge(folder.len() / 16, 0)?;
        let name = if found.len() > 1 { subfolder.trim_end_matches('/') } else { "" };
        builder.under_name(name, |builder| {
            folder.within(subfolder, |folder| structure.read(builder, folder, marker))
        })?;
    }
    Ok(!found.is_empty())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Structure {
    Export,
    Checkpoint,
    Package,
    OldestTar,
    Distributed,
    Shards,
    Nemo,
}

impl Structure {
    /// The structure that a file of this name marks, its folder, and the file's name within that.
    fn marked_by(name: &str) -> Option<(Self, String, String)> {
        // Nearly all names are those of storages.
        if name.ends_with(|last: char| last.is_ascii_digit()) {
            return None;
        }
        let file = name.rsplit('/').next()?;
        let structure = match file {
            "archive_format" | "serialized_state_dict.pt" => Self::Export,
            "data.pkl" => Self::Checkpoint,
            "extern_modules" => {
                return Some((
                    Self::Package,
                    name.strip_suffix(".data/extern_modules")?.to_owned(),
                    String::new(),
                ));
            }
            "storages" => Self::OldestTar,
            ".metadata" | "__0.metadata" => Self::Distributed,
            "model_weights.ckpt" => Self::Nemo,
            _ if file.ends_with(INDEX)
                && [".bin.", ".safetensors.", ".pt.", ".pth.", ".npz."]
                    .iter()
                    .any(|kind| file.contains(kind)) =>
            {
                Self::Shards
            }
            _ => return None,
        };
        Some((structure, name[..name.len() - file.len()].to_owned(), file.to_owned()))
    }

    /// Anybody may call a file `data.pkl` or `storages`.
    fn is_confirmed(self, folder: &mut Folder<'_>) -> bool {
        match self {
            Self::Checkpoint => {
                ["version", ".data/version", "byteorder", "data/0"].iter().any(|name| folder.has(name))
            }
            Self::OldestTar => folder.has("tensors") && folder.has("pickle"),
            _ => true,
        }
    }

    fn read(self, builder: &mut Builder, folder: &mut Folder<'_>, marker: &str) -> Result<()> {
        #[cfg(feature = "pytorch")]
        use super::torch;
        match self {
            // Other weights beside an index, such as an optimizer's, are not the model.
            Self::Shards => shards::read(builder, &folder.read(marker)?, folder)
                .and_then(|()| folder.list_unopened(builder)),
            Self::Nemo => {
                builder.set_format(Format::Nemo);
                super::read(builder, &folder.read(marker)?)
                    .map_err(|error| error.at(format_args!("member {marker:?}")))
            }
            #[cfg(feature = "pytorch")]
            Self::Export => torch::export::read(builder, folder),
            #[cfg(feature = "pytorch")]
            Self::Checkpoint => torch::checkpoint::read(builder, folder),
            #[cfg(feature = "pytorch")]
            Self::Package => torch::checkpoint::read_package(builder, folder),
            #[cfg(feature = "pytorch")]
            Self::OldestTar => torch::oldest::read(builder, folder),
            #[cfg(feature = "pytorch")]
            Self::Distributed => {
                torch::distributed::read(builder, folder).and_then(|()| folder.list_unopened(builder))
            }
            #[cfg(not(feature = "pytorch"))]
            _ => Err(Error::disabled("a PyTorch checkpoint", "pytorch")),
        }
    }
}
