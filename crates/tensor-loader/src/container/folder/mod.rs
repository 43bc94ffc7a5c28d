//! Files by name, whether they lie on the disk, in a store or in an archive.

mod below;
mod used;

use std::path::{Component, Path};
use std::sync::{Arc, Mutex};

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use zipview::TarIndex;

use super::side_file::SideFile;

use super::zip::ZipArchive;
use crate::context::Context;
use crate::error::{bail, error};
use crate::source::{Address, Bytes, Region, Storage};
use crate::{Result, threads};

/// How the name of a file starts while we write it. One that a killed writer has left is no part of a model.
const UNFINISHED: &str = ".tensor-loader-";

/// Remembers which files were opened, so that the rest can be reported.
pub(crate) struct Folder<'z> {
    context: Arc<Context>,
    listing: Listing<'z>,
    /// Empty, or the subfolder that names are relative to, with its slash.
    prefix: String,
    opened: Vec<Option<Arc<Storage>>>,
    dismissed: HashSet<usize>,
    dismissed_folders: HashSet<String>,
    last_found: usize,
}

#[derive(Clone)]
enum Listing<'z> {
    Zip(&'z ZipArchive<'z>),
    Files { files: Arc<IndexMap<String, SideFile, RandomState>>, home: Option<Home> },
}

/// A folder on the disk or in a store. Its top is listed if it can be; other files join when they are asked for.
#[derive(Clone)]
struct Home {
    address: Address,
    is_listed: bool,
    subfolders: Arc<[String]>,
    /// The folders below the top that have been listed, each with its subfolders.
    below: Arc<HashMap<String, Vec<String>>>,
    /// The files that were opened, also through the folders [`around`](Folder::around) them.
    reached: Arc<Mutex<HashSet<String>>>,
    /// Names that a store was asked for in vain.
    absent: HashSet<String>,
}

impl Home {
    /// Whether a name that is not in the listing may still exist.
    fn may_have(&self, name: &str) -> bool {
        let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
        let is_covered = matches!(self.address, Address::Store(..))
            && (self.folders_in(folder).is_some() || !self.may_have_folder(folder));
        stays_inside(name) && !is_covered && !self.absent.contains(name)
    }

    fn find(&self, context: &Arc<Context>, name: &str) -> Result<Option<SideFile>> {
        match self.address.join(name) {
            Address::Disk(path) => {
                Ok(path.metadata().ok().map(|found| SideFile::at(context, Address::Disk(path), found.len())))
            }
            address => match address.open(context) {
                Ok(file) => Ok(Some(SideFile::of_storage(context, Storage::new(file)))),
                Err(error) if address.may_be_folder_after(&error) => Ok(None),
                Err(error) => Err(error),
            },
        }
    }
}

/// Each spelling of a path would count as more input, and so raise the limits.
fn normalized(name: &str) -> String {
    name.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// The one spelling of a name from a file, unless it leads outside its folder.
pub(crate) fn name_inside(name: &str) -> Option<String> {
    stays_inside(name).then(|| normalized(name))
}

impl<'z> Folder<'z> {
    fn new(context: &Arc<Context>, listing: Listing<'z>) -> Self {
        Self {
            context: context.clone(),
            listing,
            prefix: String::new(),
            opened: Vec::new(),
            dismissed: HashSet::default(),
            dismissed_folders: HashSet::default(),
            last_found: 0,
        }
    }

    pub(crate) fn of_zip(archive: &'z ZipArchive<'z>) -> Self {
        Self::new(archive.region.context(), Listing::Zip(archive))
    }

    pub(crate) fn of_tar(tar: &TarIndex, archive: &Region) -> Self {
        let file = |range| SideFile::of_storage(archive.context(), Storage::new(archive.part(range)));
        let files = tar.files().map(|(name, range)| (name.trim_start_matches("./").to_owned(), file(range)));
        Self::new(archive.context(), Listing::Files { files: Arc::new(files.collect()), home: None })
    }

    pub(crate) fn at(context: &Arc<Context>, address: &Address) -> Result<Self> {
        let entries = address.list()?;
        let (is_listed, mut files, mut subfolders) = (entries.is_some(), IndexMap::default(), Vec::new());
        for entry in entries.into_iter().flatten().filter(|entry| !entry.name.starts_with(UNFINISHED)) {
            match entry.size {
                Some(size) => drop(files.insert(entry.name, SideFile::at(context, entry.address, size))),
                None => subfolders.push(entry.name),
            }
        }
        let home = Home {
            address: address.clone(),
            is_listed,
            subfolders: subfolders.into(),
            below: Arc::default(),
            reached: Arc::default(),
            absent: HashSet::default(),
        };
        Ok(Self::new(context, Listing::Files { files: Arc::new(files), home: Some(home) }))
    }

    fn home(&self) -> Option<&Home> {
        if let Listing::Files { home, .. } = &self.listing { home.as_ref() } else { None }
    }

    /// `None` for an archive.
    pub(crate) fn address(&self) -> Option<&Address> {
        self.home().map(|home| &home.address)
    }

    /// Whether the names are all the files at its top.
    pub(crate) fn is_listed(&self) -> bool {
        self.home().is_none_or(|home| home.is_listed)
    }

    /// The folders at the top of one on the disk or in a store. The files in them are not among the names.
    pub(crate) fn subfolders(&self) -> &[String] {
        self.home().map_or(&[], |home| &home.subfolders)
    }

    /// One of the [`subfolders`](Self::subfolders), listed. `None` if there is none of this name.
    pub(crate) fn subfolder(&self, name: &str) -> Result<Option<Self>> {
        let may_exist = |home: &&Home| {
            if home.is_listed { home.subfolders.iter().any(|each| each == name) } else { stays_inside(name) }
        };
        self.home()
            .filter(may_exist)
            .map(|home| Self::at(&self.context, &home.address.join(name)))
            .transpose()
    }

    /// Runs `work` on each item, several at once if that is how this folder's files are best read.
    pub(crate) fn side_by_side<I: Sync, T: Send>(
        &self,
        items: &[I],
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let wanted = self.home().map_or(1, |home| home.address.concurrency());
        threads::try_map(items, threads::at_most(self.context.options.threads, wanted), work)
    }

    /// If the folder cannot be listed, asks for each of `names`, so that those which exist are its listing.
    pub(crate) fn try_names(&mut self, names: impl Iterator<Item = String>) -> Result<()> {
        if self.home().is_some_and(|home| !home.is_listed) { self.find_all(names) } else { Ok(()) }
    }

    /// Asks for those of `names` that no listing covers, side by side, so that those which exist are among its names.
    pub(crate) fn find_all(&mut self, names: impl Iterator<Item = String>) -> Result<()> {
        let Listing::Files { files, home: Some(home) } = &self.listing else { return Ok(()) };
        let names = names.map(|name| [&*self.prefix, &name].concat()).filter(|name| stays_inside(name));
        let names: Vec<_> = names
            .map(|name| normalized(&name))
            .filter(|name| !files.contains_key(name) && home.may_have(name))
            .collect();
        let found = self.side_by_side(&names, |name| home.find(&self.context, name))?;
        let Listing::Files { files, home: Some(home) } = &mut self.listing else { return Ok(()) };
        for (name, file) in names.into_iter().zip(found) {
            match file {
                Some(file) => drop(Arc::make_mut(files).insert(name, file)),
                None => drop(home.absent.insert(name)),
            }
        }
        Ok(())
    }

    /// Opens those of `names` that exist, side by side, so that [`open`](Self::open) has them ready.
    /// This does not count as opening them.
    pub(crate) fn open_ahead<'n>(&mut self, names: impl Iterator<Item = &'n str> + Clone) -> Result<()> {
        if self.home().is_none_or(|home| home.address.concurrency() < 2) {
            return Ok(());
        }
        self.find_all(names.clone().map(str::to_owned))?;
        let positions: Vec<_> = names.filter_map(|name| self.position(&[name])).collect();
        let storages = self.side_by_side(&positions, |&position| self.storage(position))?;
        if let Listing::Files { files, .. } = &mut self.listing {
            for (position, storage) in positions.into_iter().zip(storages) {
                let file = &mut Arc::make_mut(files)[position];
                *file = file.opened_as(storage);
            }
        }
        Ok(())
    }

    /// The folder that holds the file `name`, with nothing opened yet.
    pub(crate) fn around(&self, name: &str) -> Self {
        let prefix = [&self.prefix, &name[..name.rfind('/').map_or(0, |slash| slash + 1)]].concat();
        Self { prefix, ..Self::new(&self.context, self.listing.clone()) }
    }

    /// Runs `read` within `subfolder`, which is empty or ends with a slash.
    pub(crate) fn within<T>(&mut self, subfolder: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let len = self.prefix.len();
        self.prefix.push_str(subfolder);
        let result = read(self);
        self.prefix.truncate(len);
        result
    }

    pub(crate) fn len(&self) -> usize {
        match &self.listing {
            Listing::Zip(ZipArchive { zip, .. }) => zip.len(),
            Listing::Files { files, .. } => files.len(),
        }
    }

    /// `None` for folders, for macOS's litter, and for what lies outside the prefix.
    fn name_at(&self, position: usize) -> Option<&str> {
        let name = match &self.listing {
            Listing::Zip(ZipArchive { zip, .. }) => zip.get(position).filter(|entry| !entry.is_dir())?.name(),
            Listing::Files { files, .. } => files.get_index(position)?.0,
        };
        name.strip_prefix(&self.prefix).filter(|_| !name.starts_with("__MACOSX/"))
    }

    /// The files, with their positions.
    pub(crate) fn names(&self) -> impl Iterator<Item = (usize, &str)> + Clone {
        (0..self.len()).filter_map(|position| Some((position, self.name_at(position)?)))
    }

    pub(crate) fn unopened(&self) -> Vec<(usize, String)> {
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
            Listing::Zip(ZipArchive { zip, .. }) => {
                // Storages are asked for in the order in which they were written, and a hash lookup misses the cache.
                let next = zip
                    .get(self.last_found + 1)
                    .filter(|next| next.name() == self.prefix && !zip.has_duplicate_names());
                next.or_else(|| zip.find(&self.prefix)).map(|entry| entry.index())
            }
            Listing::Files { files, home } => files.get_index_of(&self.prefix).or_else(|| {
                let (home, name) =
                    (home.as_mut().filter(|_| stays_inside(&self.prefix))?, normalized(&self.prefix));
                if files.contains_key(&name) || !home.may_have(&name) {
                    return files.get_index_of(&name);
                }
                // A file that cannot be asked for counts as present, and says why when it is opened.
                let unreachable = |cause| Some(SideFile::unreachable(&self.context, cause));
                let Some(file) = home.find(&self.context, &name).unwrap_or_else(unreachable) else {
                    home.absent.insert(name);
                    return None;
                };
                Some(Arc::make_mut(files).insert_full(name, file).0)
            }),
        };
        self.prefix.truncate(len);
        self.last_found = position.unwrap_or(self.last_found);
        position
    }

    pub(crate) fn has(&mut self, name: &str) -> bool {
        self.position(&[name]).is_some()
    }

    /// The file at a position that [`names`](Self::names) gave. This does not count as opening it.
    pub(crate) fn file(&self, position: usize) -> Result<SideFile> {
        match &self.listing {
            Listing::Zip(..) => Ok(SideFile::of_storage(&self.context, self.storage(position)?)),
            Listing::Files { files, .. } => Ok(files[position].clone()),
        }
    }

    fn storage(&self, position: usize) -> Result<Arc<Storage>> {
        match &self.listing {
            Listing::Zip(archive) => Ok(archive
                .storage(&archive.zip.get(position).ok_or_else(|| error!(NotFound, "no entry {position}"))?)),
            Listing::Files { files, .. } => files[position].storage(),
        }
    }

    /// Opens the file whose name is these pieces together. A second call gives the same storage.
    pub(crate) fn open(&mut self, name: &[&str]) -> Result<Arc<Storage>> {
        let Some(position) = self.position(name) else {
            let name = name.concat();
            if !stays_inside(&name) {
                bail!(Malformed, "the file name {name:?} is unsafe: it leads outside its folder");
            }
            bail!(Malformed, "{name:?} is missing");
        };
        self.open_at(position)
    }

    fn slot(&mut self, position: usize) -> &mut Option<Arc<Storage>> {
        if self.opened.len() <= position {
            self.opened.resize(position + 1, None);
        }
        &mut self.opened[position]
    }

    pub(crate) fn open_at(&mut self, position: usize) -> Result<Arc<Storage>> {
        if let Some(storage) = self.slot(position) {
            return Ok(storage.clone());
        }
        let storage = self.storage(position)?;
        Ok(self.note_opened(position, storage))
    }

    /// Opens a file that may be large, and fetches none of it.
    pub(crate) fn region(&mut self, name: &str) -> Result<Region> {
        self.open(&[name])?.as_file()
    }

    /// Opens a file and fetches all of it.
    pub(crate) fn read(&mut self, name: &str) -> Result<Bytes> {
        self.open(&[name])?.load()
    }

    pub(crate) fn read_if_present(&mut self, name: &str) -> Result<Option<Bytes>> {
        self.has(name).then(|| self.read(name)).transpose()
    }

    /// The file of this name, which does not count as opening it.
    pub(crate) fn get(&mut self, name: &str) -> Result<Option<SideFile>> {
        self.position(&[name]).map(|position| self.file(position)).transpose()
    }

    /// Reads a file that stays a side file all the same.
    pub(crate) fn peek(&mut self, name: &str) -> Result<Option<Bytes>> {
        self.get(name)?.map(|file| file.storage()?.load()).transpose()
    }

    /// Counts a file as opened, and gives it for the caller to report.
    pub(crate) fn dismiss(&mut self, position: usize) -> Result<SideFile> {
        self.dismissed.insert(position);
        self.file(position)
    }
}

/// Judges by the rules of Windows too, so that a folder means the same everywhere.
fn stays_inside(name: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !name.contains(':') && Path::new(&name.replace('\\', "/")).components().all(is_plain)
}
