use std::fmt;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use crate::offsets::capped;
use crate::threads::lock;
use crate::{Error, ErrorKind, Limit, OpenOptions, Result};

/// The same for every path that leads to one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FileId {
    #[cfg(unix)]
    Inode([u64; 2]),
    /// A canonical path, or what a store calls the file.
    Named(PathBuf),
}

impl FileId {
    /// `found` describes the file at `path`.
    #[cfg(unix)]
    pub(crate) fn new(_path: &Path, found: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self::Inode([found.dev(), found.ino()])
    }

    #[cfg(not(unix))]
    pub(crate) fn new(path: &Path, _found: &Metadata) -> Self {
        Self::Named(path.canonicalize().unwrap_or_else(|_| path.to_owned()))
    }

    /// Follows symbolic links. `None` if nothing lies there.
    pub(crate) fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|found| Self::new(path, &found))
    }
}

/// What a reader tells a scan.
#[allow(dead_code, reason = "only some formats hold code")]
pub(crate) enum Finding {
    /// The name of something that would run code, or reach files, when the producer loads or runs the model.
    Code(String),
    /// Says what the producer would read and we do not.
    Unread(String),
    /// A named text, which Python may take for a pickle or for the description of a model.
    Text(String, Vec<u8>),
}

/// What all parts of one opened input share: its settings, and what it has spent of its limits.
#[derive(Default)]
pub(crate) struct Context {
    pub(crate) path: Option<PathBuf>,
    pub(crate) options: OpenOptions,
    input_bytes: AtomicU64,
    opened: Mutex<HashSet<FileId>>,
    /// The contexts that this one spans.
    parts: Vec<Arc<Self>>,
    has_deferred: AtomicBool,
    /// Set while scanning.
    findings: Mutex<Option<Vec<Finding>>>,
    parsed_bytes: AtomicU64,
    verified_bytes: AtomicU64,
    spent: [AtomicU64; Limit::COUNT],
    refunded: [AtomicU64; Limit::COUNT],
}

impl Context {
    pub(crate) fn new(path: Option<PathBuf>, options: &OpenOptions) -> Arc<Self> {
        Arc::new(Self { path, options: options.clone(), ..Self::default() })
    }

    /// For a tensor that is joined from `first` and from other inputs, whose sizes raise its limits too.
    pub(crate) fn spanning<'c>(first: &Arc<Self>, all: impl Iterator<Item = &'c Arc<Self>>) -> Arc<Self> {
        let distinct: HashMap<_, _> = all.map(|each| (Arc::as_ptr(each), each)).collect();
        if distinct.len() == 1 {
            return first.clone();
        }
        let input_bytes =
            distinct.values().map(|each| each.input_bytes.load(Relaxed)).fold(0, u64::saturating_add).into();
        let parts = distinct.into_values().cloned().collect();
        Arc::new(Self {
            path: first.path.clone(),
            options: first.options.clone(),
            input_bytes,
            parts,
            ..Self::default()
        })
    }

    /// Counts a file toward the defaults that grow with the input.
    pub(crate) fn add_input(&self, bytes: u64) {
        self.input_bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn note_opened(&self, file: FileId) {
        lock(&self.opened).insert(file);
    }

    /// Whether `file` was opened for this input, under any path. Unread side files are not among those.
    pub(crate) fn has_opened(&self, file: &FileId) -> bool {
        lock(&self.opened).contains(file) || self.parts.iter().any(|part| part.has_opened(file))
    }

    /// Says that some tensors must read a header or an index before they can name their bytes.
    pub(crate) fn note_deferred(&self) {
        self.has_deferred.store(true, Relaxed);
    }

    pub(crate) fn has_deferred(&self) -> bool {
        self.has_deferred.load(Relaxed) || self.parts.iter().any(|part| part.has_deferred())
    }

    /// `finding` is made only during a scan.
    #[allow(dead_code, reason = "only some formats hold code")]
    pub(crate) fn note(&self, finding: impl FnOnce() -> Finding) {
        if let Some(findings) = &mut *lock(&self.findings) {
            findings.push(finding());
        }
    }

    /// Whether findings are wanted, for a reader that has to read more to make them.
    #[allow(dead_code, reason = "only some formats hold code")]
    pub(crate) fn is_scanned(&self) -> bool {
        lock(&self.findings).is_some()
    }

    #[cfg(feature = "pickle")]
    pub(crate) fn keep_findings(&self) {
        lock(&self.findings).get_or_insert_default();
    }

    #[cfg(feature = "pickle")]
    pub(crate) fn take_findings(&self) -> Vec<Finding> {
        lock(&self.findings).take().unwrap_or_default()
    }

    pub(crate) fn allowed(&self, limit: Limit) -> u64 {
        self.allowed_for(limit, self.input_bytes.load(Relaxed))
    }

    /// What an input of this size would be allowed.
    pub(crate) fn allowed_for(&self, limit: Limit, input_bytes: u64) -> u64 {
        self.options.limits[limit as usize].unwrap_or_else(|| limit.default_for(input_bytes))
    }

    /// What all charges together may come to.
    fn allowed_sum(&self, limit: Limit) -> u64 {
        self.options.limits[limit as usize]
            .unwrap_or_else(|| limit.default_for_sum(self.input_bytes.load(Relaxed)))
    }

    pub(crate) fn spent(&self, limit: Limit) -> u64 {
        self.spent[limit as usize].load(Relaxed)
    }

    pub(crate) fn left(&self, limit: Limit) -> usize {
        capped(self.allowed_sum(limit).saturating_sub(self.spent(limit)))
    }

    /// Holds one amount against a limit.
    #[inline]
    pub(crate) fn check(&self, limit: Limit, amount: u64) -> Result<()> {
        if amount > self.allowed(limit) { Err(self.exceeded_by(limit, amount)) } else { Ok(()) }
    }

    /// Holds the sum of all amounts so far against a limit.
    #[inline]
    pub(crate) fn charge(&self, limit: Limit, amount: usize) -> Result<()> {
        let (amount, allowed) = (amount as u64, self.allowed_sum(limit));
        // An amount that is too large alone is not added, so that a huge claim cannot wrap the sum.
        let before = self.spent[limit as usize].fetch_add(if amount > allowed { 0 } else { amount }, Relaxed);
        let sum = before.saturating_add(amount);
        if sum > allowed { Err(self.exceeded_beyond(limit, sum)) } else { Ok(()) }
    }

    /// Gives back the cost of entries that were taken back, up to twice the limit in all.
    pub(crate) fn refund(&self, limit: Limit, amount: u64) {
        let before = self.refunded[limit as usize].fetch_add(amount, Relaxed);
        let left = self.allowed(limit).saturating_mul(2).saturating_sub(before);
        self.spent[limit as usize].fetch_sub(amount.min(left), Relaxed);
    }

    /// Pays for bytes that are inflated only to be checked. None is kept, so together they count as one read.
    pub(crate) fn charge_verifying(&self, len: u64) -> Result<()> {
        // Checked alone first, so that a huge claim cannot wrap the sum.
        self.check(Limit::Expansion, len)?;
        let before = self.verified_bytes.fetch_add(len, Relaxed);
        self.check(Limit::Expansion, before.saturating_add(len))
    }

    /// Pays for parsing a header. One header is bounded, but they deflate well and an archive can hold many.
    pub(crate) fn charge_header(&self, len: u64) -> Result<()> {
        self.check(Limit::HeaderBytes, len)?;
        self.charge(Limit::Steps, capped(len / 4))
    }

    /// Pays for parsing a file or a member. That is free until links or indexes name the same bytes again
    /// and again.
    pub(crate) fn charge_pass(&self, len: u64) -> Result<()> {
        const FREE_PASSES: u64 = 3;
        let existing = self.input_bytes.load(Relaxed).saturating_add(self.spent(Limit::Expansion));
        let is_free = self.parsed_bytes.fetch_add(len, Relaxed) <= existing.saturating_mul(FREE_PASSES);
        if is_free { Ok(()) } else { self.charge(Limit::Steps, capped(len / 256)) }
    }

    /// The error for one amount that is too large. A size is known before the work starts, and a depth only
    /// as far as the work has come.
    #[cold]
    fn exceeded_by(&self, limit: Limit, amount: u64) -> Error {
        match limit {
            Limit::Expansion | Limit::HeaderBytes => {
                self.refusal(limit, self.allowed(limit), amount, format_args!("{amount} would do"))
            }
            _ => self.exceeded_beyond(limit, amount),
        }
    }

    /// The error for work that was stopped at a limit.
    #[cold]
    pub(crate) fn exceeded(&self, limit: Limit) -> Error {
        self.exceeded_beyond(limit, self.spent(limit).max(self.allowed(limit)))
    }

    /// What the work needs in all is unknown, since finding out is the cost that the limit prevents. The
    /// default for the inflated input is enough for files that were not built to explode.
    #[cold]
    fn exceeded_beyond(&self, limit: Limit, so_far: u64) -> Error {
        let enough = match limit {
            // Each level takes an opcode, and the walk enters at most two frames for it.
            Limit::Depth => self.spent(Limit::Values).saturating_mul(2),
            Limit::Expansion => limit.default_for(self.input_bytes.load(Relaxed)),
            _ => {
                limit.default_for(self.input_bytes.load(Relaxed).saturating_add(self.spent(Limit::Expansion)))
            }
        };
        let value = enough.max(so_far.saturating_mul(4));
        self.refusal(limit, self.allowed_sum(limit), value, format_args!("try {value}"))
    }

    fn refusal(&self, limit: Limit, allowed: u64, value: u64, advice: fmt::Arguments<'_>) -> Error {
        let complaint = limit.complaint();
        Error::new(
            ErrorKind::Limit(limit),
            format_args!("{complaint}: the limit `{limit}` is {allowed}; {advice}"),
        )
        .suggesting(value)
    }
}
