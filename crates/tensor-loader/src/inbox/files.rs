//! The files of an inbox as a store, which reads from the supplies of the task whose turn it is.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::supplies::Supplies;
use crate::error::{ATTEMPT, NotHandedIn};
use crate::threads::lock;
use crate::{Source, Store, StoreEntry};

/// The files are taken to be on a network, where it pays to ask for several things at once and to read over short gaps.
const CONCURRENCY: usize = 16;
const JOIN_GAP: usize = if cfg!(test) { 0 } else { 64 << 10 };

pub(super) struct Files {
    pub(super) sizes: BTreeMap<String, u64>,
    turn: Mutex<()>,
    current: Mutex<Option<Arc<Supplies>>>,
}

impl Files {
    pub(super) fn new(sizes: BTreeMap<String, u64>) -> Self {
        Self { sizes, turn: Mutex::default(), current: Mutex::default() }
    }

    pub(super) fn store(this: &Arc<Self>) -> Arc<dyn Store> {
        Arc::new(AsStore(this.clone()))
    }

    /// Runs `work`, whose reads on any thread go to `supplies`.
    pub(super) fn supplied_by<T>(&self, supplies: &Arc<Supplies>, work: impl FnOnce() -> T) -> T {
        let _turn = lock(&self.turn);
        ATTEMPT.fetch_add(1, Relaxed);
        *lock(&self.current) = Some(supplies.clone());
        let outcome = work();
        *lock(&self.current) = None;
        outcome
    }

    /// The paths within `folder`, at any depth, with their sizes.
    fn below(&self, folder: &str) -> impl Iterator<Item = (&str, u64)> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.sizes
            .range(prefix.clone()..)
            .map_while(move |(path, &size)| Some((path.strip_prefix(&prefix)?, size)))
    }
}

struct AsStore(Arc<Files>);

impl Store for AsStore {
    fn list(&self, folder: &str) -> io::Result<Vec<StoreEntry>> {
        let entry = |(path, size): (&str, u64)| match path.split_once('/') {
            Some((subfolder, _)) => StoreEntry::folder(subfolder),
            None => StoreEntry::file(path, size),
        };
        let mut entries: Vec<_> = self.0.below(folder).map(entry).collect();
        entries.dedup();
        if entries.is_empty() && !folder.is_empty() {
            Err(io::ErrorKind::NotFound.into())
        } else {
            Ok(entries)
        }
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Source>> {
        let &size = self.0.sizes.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(File { files: self.0.clone(), path: path.into(), size }))
    }

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }
}

struct File {
    files: Arc<Files>,
    path: Arc<str>,
    size: u64,
}

impl Source for File {
    fn len(&self) -> u64 {
        self.size
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        let supplies = lock(&self.files.current).clone();
        let is_whole = supplies.is_some_and(|supplies| supplies.read(&self.path, self.size, ranges));
        if is_whole { Ok(()) } else { Err(io::Error::new(io::ErrorKind::WouldBlock, NotHandedIn)) }
    }

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    fn join_gap(&self) -> usize {
        JOIN_GAP
    }
}
