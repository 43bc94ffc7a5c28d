//! Files by name, whether they lie on the disk or in an archive.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use zipview::{Tar, Zip};

use crate::catalog::{Builder, SideFile};
use crate::context::Context;
use crate::error::{bail, error};
use crate::source::{Region, Storage, folder_of};
use crate::{Error, Result};

/// Remembers which files were opened, so that the rest can be reported.
pub(super) struct Folder<'z> {
    context: Arc<Context>,
    listing: Listing<'z>,
    /// Empty, or the subfolder that names are relative to, with its slash.
    prefix: String,
    opened: Vec<Option<Arc<Storage>>>,
    dismissed: HashSet<usize>,
    last_found: usize,
}

#[derive(Clone)]
enum Listing<'z> {
    Zip(&'z Zip<'z>, &'z Region),
    /// Of a folder on the disk, only the top is listed; files below it join when they are asked for.
    Files {
        files: Arc<IndexMap<String, SideFile, RandomState>>,
        disk: Option<PathBuf>,
    },
}

impl<'z> Folder<'z> {
    fn new(context: &Arc<Context>, listing: Listing<'z>) -> Self {
        Self {
            context: context.clone(),
            listing,
            prefix: String::new(),
            opened: Vec::new(),
            dismissed: HashSet::default(),
            last_found: 0,
        }
    }

    pub(super) fn of_zip(zip: &'z Zip<'z>, archive: &'z Region) -> Self {
        Self::new(archive.context(), Listing::Zip(zip, archive))
    }

    pub(super) fn of_tar(tar: &Tar<'_>, archive: &Region) -> Self {
        let file = |bytes| SideFile::in_archive(archive.context(), Storage::new(archive.share(bytes)));
        let files = tar
            .members()
            .map(|member| (member.name().trim_start_matches("./").to_owned(), file(member.bytes())));
        Self::new(archive.context(), Listing::Files { files: Arc::new(files.collect()), disk: None })
    }

    /// Follows symbolic links, of which a model cache is made.
    pub(super) fn on_disk(context: &Arc<Context>, folder: &Path) -> Result<Self> {
        let mut files = IndexMap::default();
        for entry in folder.read_dir().map_err(Error::io)? {
            let entry = entry.map_err(Error::io)?;
            if entry.path().is_file() {
                files.insert(
                    entry.file_name().to_string_lossy().into_owned(),
                    SideFile::on_disk(context, entry.path()),
                );
            }
        }
        files.sort_keys();
        Ok(Self::new(context, Listing::Files { files: Arc::new(files), disk: Some(folder.to_owned()) }))
    }

    pub(super) fn beside(context: &Arc<Context>, file: &Path) -> Result<Self> {
        Self::on_disk(context, folder_of(file))
    }

    /// The folder that holds the file `name`, with nothing opened yet.
    pub(super) fn around(&self, name: &str) -> Self {
        let prefix = [&self.prefix, &name[..name.rfind('/').map_or(0, |slash| slash + 1)]].concat();
        Self { prefix, ..Self::new(&self.context, self.listing.clone()) }
    }

    /// Runs `read` within `subfolder`, which is empty or ends with a slash.
    pub(super) fn within<T>(&mut self, subfolder: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let len = self.prefix.len();
        self.prefix.push_str(subfolder);
        let result = read(self);
        self.prefix.truncate(len);
        result
    }

    pub(super) fn len(&self) -> usize {
        match &self.listing {
            Listing::Zip(zip, _) => zip.len(),
            Listing::Files { files, .. } => files.len(),
        }
    }

    /// `None` for folders, for macOS's litter, and for what lies outside the prefix.
    fn name_at(&self, position: usize) -> Option<&str> {
        let name = match &self.listing {
            Listing::Zip(zip, _) => zip.get(position).filter(|entry| !entry.is_dir())?.name(),
            Listing::Files { files, .. } => files.get_index(position)?.0,
        };
        name.strip_prefix(&self.prefix).filter(|_| !name.starts_with("__MACOSX/"))
    }

    /// The files, with their positions.
    pub(super) fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        (0..self.len()).filter_map(|position| Some((position, self.name_at(position)?)))
    }

    pub(super) fn unopened(&self) -> Vec<(usize, String)> {
        let is_unopened = |position: &usize| {
            self.opened.get(*position).is_none_or(Option::is_none) && !self.dismissed.contains(position)
        };
        (0..self.len())
            .filter(is_unopened)
            .filter_map(|position| Some((position, self.name_at(position)?.to_owned())))
            .collect()
    }

    fn position(&mut self, name: &[&str]) -> Option<usize> {
        let len = self.prefix.len();
        self.prefix.extend(name.iter().copied());
        let position = match &mut self.listing {
            Listing::Zip(zip, _) => {
                // Storages are asked for in the order in which they were written, and a hash lookup misses the cache.
                let next = zip
                    .get(self.last_found + 1)
                    .filter(|next| next.name() == self.prefix && !zip.has_duplicate_names());
                next.or_else(|| zip.find(&self.prefix)).map(|entry| entry.index())
            }
            Listing::Files { files, disk } => files.get_index_of(&self.prefix).or_else(|| {
                let path = disk.as_ref().filter(|_| stays_inside(&self.prefix))?.join(&self.prefix);
                // Each spelling of a path would count as more input, and so raise the limits.
                let parts = self.prefix.split('/').filter(|part| !matches!(*part, "" | "."));
                let name = parts.collect::<Vec<_>>().join("/");
                let file = path.exists().then(|| SideFile::on_disk(&self.context, path))?;
                Some(Arc::make_mut(files).insert_full(name, file).0)
            }),
        };
        self.prefix.truncate(len);
        self.last_found = position.unwrap_or(self.last_found);
        position
    }

    pub(super) fn has(&mut self, name: &str) -> bool {
        self.position(&[name]).is_some()
    }

    /// The file at a position that [`names`](Self::names) gave. This does not count as opening it.
    pub(super) fn file(&self, position: usize) -> Result<SideFile> {
        match &self.listing {
            Listing::Zip(..) => Ok(SideFile::in_archive(&self.context, self.storage(position)?)),
            Listing::Files { files, .. } => Ok(files[position].clone()),
        }
    }

    fn storage(&self, position: usize) -> Result<Arc<Storage>> {
        match &self.listing {
            Listing::Zip(zip, archive) => Storage::of_entry(
                archive,
                &zip.get(position).ok_or_else(|| error!(NotFound, "no entry {position}"))?,
            ),
            Listing::Files { files, .. } => files[position].storage(),
        }
    }

    /// Opens the file whose name is these pieces together. A second call gives the same storage.
    pub(super) fn open(&mut self, name: &[&str]) -> Result<Arc<Storage>> {
        let Some(position) = self.position(name) else {
            let name = name.concat();
            if !stays_inside(&name) {
                bail!(Malformed, "the file name {name:?} is unsafe: it leads outside its folder");
            }
            bail!(Malformed, "{name:?} is missing");
        };
        self.open_at(position)
    }

    pub(super) fn open_at(&mut self, position: usize) -> Result<Arc<Storage>> {
        if self.opened.len() <= position {
            self.opened.resize(position + 1, None);
        }
        if let Some(storage) = &self.opened[position] {
            return Ok(storage.clone());
        }
        let storage = self.storage(position)?;
        Ok(self.opened[position].insert(storage).clone())
    }

    pub(super) fn read(&mut self, name: &str) -> Result<Region> {
        self.open(&[name])?.region()
    }

    pub(super) fn read_if_present(&mut self, name: &str) -> Result<Option<Region>> {
        self.has(name).then(|| self.read(name)).transpose()
    }

    /// Reads a file that stays a side file all the same.
    pub(super) fn peek(&mut self, name: &str) -> Result<Option<Region>> {
        self.position(&[name]).map(|position| self.storage(position)?.region()).transpose()
    }

    /// Counts a file as opened, and gives it for the caller to report.
    pub(super) fn dismiss(&mut self, position: usize) -> Result<SideFile> {
        self.dismissed.insert(position);
        self.file(position)
    }

    pub(super) fn list_unopened(&mut self, builder: &mut Builder) -> Result<()> {
        self.unopened()
            .into_iter()
            .try_for_each(|(position, name)| builder.add_file(&name, self.dismiss(position)?))
    }
}

/// Judges by the rules of Windows too, so that a folder means the same everywhere.
fn stays_inside(name: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !name.contains(':') && Path::new(&name.replace('\\', "/")).components().all(is_plain)
}
