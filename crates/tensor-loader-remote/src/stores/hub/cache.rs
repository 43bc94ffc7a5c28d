//! The files that `huggingface_hub` has downloaded to this machine. They are only read.

use std::io;
use std::path::PathBuf;

use tensor_loader::StoreEntry;

use super::address::{Repository, is_commit};
use crate::stores::checked;
use crate::variables::Variables;

pub(super) fn in_home(variables: &Variables, name: &str) -> Option<PathBuf> {
    let caches = || variables.path("XDG_CACHE_HOME").or_else(|| variables.in_home(".cache"));
    Some(variables.path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))?.join(name))
}

/// One repository's folder in the cache, which need not exist.
pub(super) struct Cache(Option<PathBuf>);

impl Cache {
    pub(super) fn of(repository: &Repository, variables: &Variables) -> Self {
        let named = variables.path("HF_HUB_CACHE").or_else(|| variables.path("HUGGINGFACE_HUB_CACHE"));
        let Repository { kind, owner, name, .. } = repository;
        Self(
            named
                .or_else(|| in_home(variables, "hub"))
                .map(|cache| cache.join(format!("{kind}--{owner}--{name}"))),
        )
    }

    /// The commit that `revision` named when it was last downloaded, if some of its files are here.
    pub(super) fn commit(&self, revision: &str) -> Option<String> {
        let noted = || std::fs::read_to_string(self.0.as_ref()?.join("refs").join(revision)).ok();
        let commit = if is_commit(revision) { revision.to_owned() } else { noted()?.trim().to_owned() };
        (is_commit(&commit) && self.path(&commit, "")?.is_dir()).then_some(commit)
    }

    pub(super) fn path(&self, commit: &str, path: &str) -> Option<PathBuf> {
        // On Windows these would lead elsewhere.
        let path = checked(path).ok().filter(|_| !path.contains(['\\', ':']))?;
        Some(self.0.as_ref()?.join("snapshots").join(commit).join(path.as_ref()))
    }

    /// `None` if nothing of the folder was downloaded.
    pub(super) fn list(&self, commit: &str, folder: &str) -> Option<io::Result<Vec<StoreEntry>>> {
        let folder = self.path(commit, folder).filter(|folder| folder.is_dir())?;
        let describe = |entry: std::fs::DirEntry| {
            // Files are links to blobs, which may have been deleted.
            let (metadata, name) = (entry.path().metadata().ok()?, entry.file_name().into_string().ok()?);
            Some(if metadata.is_dir() {
                StoreEntry::folder(name)
            } else {
                StoreEntry::file(name, metadata.len())
            })
        };
        Some(
            folder
                .read_dir()
                .and_then(|entries| entries.filter_map(|entry| entry.map(describe).transpose()).collect()),
        )
    }
}
