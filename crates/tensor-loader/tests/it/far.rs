//! A store in memory that counts what is asked of it, and fails on request.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tensor_loader::{OpenOptions, Source, Store, StoreEntry, Weights};

#[derive(Default)]
pub(crate) struct Meter {
    pub(crate) calls: AtomicUsize,
    pub(crate) ranges: AtomicUsize,
    pub(crate) bytes: AtomicUsize,
    /// The number of the call that fails, counted from 1.
    pub(crate) failing_call: AtomicUsize,
    in_flight: AtomicUsize,
    pub(crate) most_in_flight: AtomicUsize,
}

impl Meter {
    fn call(&self) -> io::Result<()> {
        if self.calls.fetch_add(1, SeqCst) + 1 == self.failing_call.load(SeqCst) {
            // The kind that a parser would most readily take for a damaged file.
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the link went down"));
        }
        Ok(())
    }

    pub(crate) fn reset(&self) {
        [&self.calls, &self.ranges, &self.bytes, &self.most_in_flight]
            .iter()
            .for_each(|count| count.store(0, SeqCst));
    }
}

#[derive(Clone)]
pub(crate) struct Far {
    pub(crate) files: Arc<BTreeMap<String, Arc<Vec<u8>>>>,
    pub(crate) meter: Arc<Meter>,
    pub(crate) concurrency: usize,
    pub(crate) join_gap: usize,
    pub(crate) lists: bool,
}

struct FarFile(Arc<Vec<u8>>, Far);

impl Source for FarFile {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        let (meter, len) = (&self.1.meter, ranges.iter().map(|(_, out)| out.len()).sum());
        meter.call()?;
        meter.ranges.fetch_add(ranges.len(), SeqCst);
        meter.bytes.fetch_add(len, SeqCst);
        meter.most_in_flight.fetch_max(meter.in_flight.fetch_add(len, SeqCst) + len, SeqCst);
        for (offset, out) in ranges {
            assert!(!out.is_empty());
            out.copy_from_slice(&self.0[*offset as usize..][..out.len()]);
        }
        meter.in_flight.fetch_sub(len, SeqCst);
        Ok(())
    }

    fn concurrency(&self) -> usize {
        self.1.concurrency
    }

    fn join_gap(&self) -> usize {
        self.1.join_gap
    }
}

impl Store for Far {
    fn list(&self, folder: &str) -> io::Result<Vec<StoreEntry>> {
        if !self.lists {
            return Err(io::ErrorKind::Unsupported.into());
        }
        self.meter.call()?;
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let inside =
            self.files.iter().filter_map(|(path, bytes)| Some((path.strip_prefix(&prefix)?, bytes.len())));
        let entries: BTreeSet<_> = inside
            .map(|(name, len)| name.split_once('/').map_or((name, Some(len)), |(top, _)| (top, None)))
            .collect();
        let entry = |(name, len): (&str, Option<usize>)| {
            len.map_or(StoreEntry::folder(name), |len| StoreEntry::file(name, len as u64))
        };
        Ok(entries.into_iter().rev().map(entry).collect())
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Source>> {
        assert!(
            !path.starts_with('/') && !path.split('/').any(|part| part == ".."),
            "{path:?} leads outside"
        );
        self.meter.call()?;
        Ok(Box::new(FarFile(self.files.get(path).ok_or(io::ErrorKind::NotFound)?.clone(), self.clone())))
    }

    fn concurrency(&self) -> usize {
        self.concurrency
    }
}

fn files_under(path: &Path, name: String, files: &mut Vec<(String, Vec<u8>)>) {
    match path.read_dir() {
        Ok(entries) => entries.map(Result::unwrap).for_each(|entry| {
            files_under(&entry.path(), format!("{name}/{}", entry.file_name().display()), files)
        }),
        Err(_) => files.extend(std::fs::read(path).ok().map(|bytes| (name, bytes))),
    }
}

impl Far {
    pub(crate) fn of(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let files = Arc::new(files.into_iter().map(|(path, bytes)| (path, Arc::new(bytes))).collect());
        Self { files, meter: Arc::default(), concurrency: 4, join_gap: 0, lists: true }
    }

    /// Holds a copy of the file or folder at `path` as `model`.
    pub(crate) fn copy_of(path: &Path) -> Self {
        let mut files = Vec::new();
        files_under(path, "model".into(), &mut files);
        Self::of(files)
    }

    pub(crate) fn of_file(bytes: Vec<u8>) -> Self {
        Self::of([("model".to_owned(), bytes)])
    }

    pub(crate) fn weights(&self) -> tensor_loader::Result<Weights> {
        self.weights_with(&Weights::options())
    }

    pub(crate) fn weights_with(&self, options: &OpenOptions) -> tensor_loader::Result<Weights> {
        options.open_store(self.clone(), "model")
    }
}

/// Bytes that neither repeat nor compress to nothing.
pub(crate) fn noise(len: usize) -> Vec<u8> {
    let mut block: Vec<u8> =
        (0..65_521u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 27) as u8).collect();
    block = block.repeat(len.div_ceil(block.len()));
    block.truncate(len);
    block
}
