use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{Error, ErrorKind, Limit, OpenOptions, Result};

/// What all parts of one opened input share: its settings, and what it has spent of its limits.
#[derive(Default)]
pub(crate) struct Context {
    pub(crate) path: Option<PathBuf>,
    pub(crate) options: OpenOptions,
    input_bytes: AtomicU64,
    inputs: AtomicU64,
    parsed_bytes: AtomicU64,
    spent: [AtomicU64; Limit::COUNT],
    refunded: [AtomicU64; Limit::COUNT],
}

impl Context {
    pub(crate) fn new(path: Option<PathBuf>, options: &OpenOptions) -> Arc<Self> {
        Arc::new(Self { path, options: options.clone(), ..Self::default() })
    }

    /// Counts a file toward the defaults that grow with the input. Gives how many came before it.
    pub(crate) fn add_input(&self, bytes: usize) -> u64 {
        self.input_bytes.fetch_add(bytes as u64, Relaxed);
        self.inputs.fetch_add(1, Relaxed)
    }

    pub(crate) fn allowed(&self, limit: Limit) -> u64 {
        self.allowed_for(limit, self.input_bytes.load(Relaxed))
    }

    /// What an input of this size would be allowed.
    pub(crate) fn allowed_for(&self, limit: Limit, input_bytes: u64) -> u64 {
        self.options.limits[limit as usize].unwrap_or_else(|| limit.default_for(input_bytes))
    }

    pub(crate) fn spent(&self, limit: Limit) -> u64 {
        self.spent[limit as usize].load(Relaxed)
    }

    pub(crate) fn left(&self, limit: Limit) -> usize {
        usize::try_from(self.allowed(limit).saturating_sub(self.spent(limit))).unwrap_or(usize::MAX)
    }

    /// Holds one amount against a limit.
    #[inline]
    pub(crate) fn check(&self, limit: Limit, amount: u64) -> Result<()> {
        if amount > self.allowed(limit) { Err(self.exceeded(limit)) } else { Ok(()) }
    }

    /// Holds the sum of all amounts so far against a limit.
    #[inline]
    pub(crate) fn charge(&self, limit: Limit, amount: usize) -> Result<()> {
        // Checked alone first, so that a huge claim cannot wrap the sum.
        self.check(limit, amount as u64)?;
        let before = self.spent[limit as usize].fetch_add(amount as u64, Relaxed);
        self.check(limit, before.saturating_add(amount as u64))
    }

    /// Gives back the cost of entries that were taken back, up to twice the limit in all.
    pub(crate) fn refund(&self, limit: Limit, amount: u64) {
        let before = self.refunded[limit as usize].fetch_add(amount, Relaxed);
        let left = self.allowed(limit).saturating_mul(2).saturating_sub(before);
        self.spent[limit as usize].fetch_sub(amount.min(left), Relaxed);
    }

    /// Pays for parsing a header. One header is bounded, but they deflate well and an archive can hold many.
    pub(crate) fn charge_header(&self, len: usize) -> Result<()> {
        self.check(Limit::HeaderBytes, len as u64)?;
        self.charge(Limit::Steps, len / 4)
    }

    /// Pays for parsing a file or a member. That is free until links or indexes name the same bytes again
    /// and again.
    pub(crate) fn charge_pass(&self, len: usize) -> Result<()> {
        const FREE_PASSES: u64 = 3;
        let existing = self.input_bytes.load(Relaxed).saturating_add(self.spent(Limit::Expansion));
        let is_free =
            self.parsed_bytes.fetch_add(len as u64, Relaxed) <= existing.saturating_mul(FREE_PASSES);
        if is_free { Ok(()) } else { self.charge(Limit::Steps, len / 256) }
    }

    #[cold]
    pub(crate) fn exceeded(&self, limit: Limit) -> Error {
        let (complaint, allowed) = (limit.complaint(), self.allowed(limit));
        Error::new(ErrorKind::Limit(limit), format_args!("{complaint}: the limit `{limit}` is {allowed}"))
    }
}
