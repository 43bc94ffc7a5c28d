//! The bytes that parsers ask for, fetched in rounds and kept for the call.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crate::cursor::{Block, Sizes};
use crate::error::bail;
use crate::rounds::until;
use crate::source::zeroed;
use crate::{Budget, Result, Source};

const PAGE: u64 = 1 << 10;
/// Any structure costs as much as this many bytes, since it may take a read of its own.
const LEAST_COST: u64 = 32;

pub(crate) struct Reader<'r> {
    source: &'r dyn Source,
    pub(crate) budget: &'r Budget,
    pub(crate) len: u64,
    pub(crate) sizes: Sizes,
    pages: RefCell<HashMap<u64, Box<[u8]>>>,
    wanted: RefCell<BTreeSet<u64>>,
}

impl<'r> Reader<'r> {
    pub(crate) fn new(source: &'r dyn Source, budget: &'r Budget, sizes: Sizes) -> Result<Self> {
        Ok(Self {
            source,
            budget,
            len: source.size()?,
            sizes,
            pages: RefCell::default(),
            wanted: RefCell::default(),
        })
    }

    /// Runs a parser to its end.
    pub(crate) fn run<T>(&self, parser: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut parser, mut context, mut idle) = (pin!(parser), Context::from_waker(Waker::noop()), 0);
        // A parser that waits for another one can miss that one's end by a round.
        while idle < 4 {
            if let Poll::Ready(result) = parser.as_mut().poll(&mut context) {
                return result;
            }
            idle = if self.fetch()? { 0 } else { idle + 1 };
        }
        bail!(Malformed, "a heap that is needed cannot be read")
    }

    /// Reads the wanted pages, and says whether there were any.
    fn fetch(&self) -> Result<bool> {
        let mut runs = Vec::<Range<u64>>::new();
        for page in self.wanted.take() {
            match runs.last_mut() {
                Some(run) if page <= run.end + 1 => run.end = page + 1,
                _ => runs.push(page..page + 1),
            }
        }
        let buffers = runs.iter().map(|run| zeroed((run.end * PAGE).min(self.len) - run.start * PAGE));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        let mut ranges: Vec<_> =
            runs.iter().zip(&mut buffers).map(|(run, out)| (run.start * PAGE, &mut **out)).collect();
        self.source.read(&mut ranges)?;
        for (run, bytes) in runs.iter().zip(buffers) {
            self.pages.borrow_mut().extend(run.clone().zip(bytes.chunks(PAGE as usize).map(Box::from)));
        }
        Ok(!runs.is_empty())
    }

    /// Fails unless the `len` bytes from `offset` on lie within the file.
    pub(crate) fn claim(&self, what: &str, offset: u64, len: u64) -> Result<Range<u64>> {
        match offset.checked_add(len) {
            Some(end) if end <= self.len => Ok(offset..end),
            _ => bail!(
                Malformed,
                "truncated: {what} of {len} bytes at {offset} reaches past the end at {}",
                self.len
            ),
        }
    }

    /// The structure `what`, which has `len` bytes.
    pub(crate) async fn block(&self, what: &'static str, offset: u64, len: u64) -> Result<Block> {
        let range = self.claim(what, offset, len)?;
        self.budget.charge(len.max(LEAST_COST))?;
        let numbers = range.start / PAGE..range.end.div_ceil(PAGE);
        until(|_| Ok(self.has_or_wants(numbers.clone()))).await?;
        let (pages, mut bytes) = (self.pages.borrow(), Vec::with_capacity(len as usize));
        for number in numbers {
            let within = |at: u64| at.saturating_sub(number * PAGE).min(PAGE) as usize;
            bytes.extend_from_slice(&pages[&number][within(range.start)..within(range.end)]);
        }
        Ok(Block { what, offset, bytes, sizes: self.sizes })
    }

    /// Up to `most` bytes of a structure, which tell its length.
    pub(crate) async fn start(&self, what: &'static str, offset: u64, most: u64) -> Result<Block> {
        self.block(what, offset, most.min(self.len.saturating_sub(offset)).max(1)).await
    }

    fn has_or_wants(&self, numbers: Range<u64>) -> bool {
        let pages = self.pages.borrow();
        let is_missing = |number: &u64| !pages.contains_key(number);
        if !numbers.clone().any(|number| is_missing(&number)) {
            return true;
        }
        // What a structure points to mostly follows it. In a larger file, more of that is no share to speak of.
        let ahead = (self.len >> 26).clamp(2, 32);
        let end = (numbers.end + ahead).min(self.len.div_ceil(PAGE));
        self.wanted.borrow_mut().extend((numbers.start..end).filter(is_missing));
        false
    }
}
