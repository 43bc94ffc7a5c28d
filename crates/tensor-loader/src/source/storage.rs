use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::at_hand::AtHand;
use super::{Bytes, Cached, Region, Sum, inflate};
use crate::offsets::{FileRange, capped};
use crate::{Error, Limit, Result};

/// After this many wasteful passes over compressed data, it is inflated once more and kept. Crafted data can be
/// slow to inflate however little it holds, and have any number of views.
const MAX_PASSES: u32 = 4;
/// No header in front of data is longer. A zip's can have a name and an extra field of 64 KiB each.
const LONGEST_HEADER: u64 = 129 << 10;
/// Compressed data up to this size is fetched whole, along with its neighbours.
const SMALL_PACKED: u64 = 1 << 20;
/// The most that may lie before the first tensor of a storage and still count as a header. It allows for npy's.
const LONGEST_PREAMBLE: u32 = 65 << 10;
const UNKNOWN: u32 = u32::MAX;

pub(crate) type Packed<'p> = Box<dyn BufRead + Send + 'p>;
pub(crate) type Unpacked<'p> = Box<dyn Read + Send + 'p>;

/// What a format puts around a storage's data.
pub(crate) trait Framing: Send + Sync {
    /// Checks the header with which `bytes` start, and gives its length.
    fn header_len(&self, bytes: &[u8]) -> Result<usize>;

    /// The size of the data as it is stored, if it is compressed.
    fn packed_len(&self) -> Option<u64> {
        None
    }

    /// The data from its compressed form. Reading it to the end checks it.
    fn unpack<'p>(&self, packed: Packed<'p>) -> Unpacked<'p> {
        packed
    }

    /// Whether [`check_crc`](Self::check_crc) has something to compare with.
    fn has_crc(&self) -> bool {
        false
    }

    /// The kind of that CRC, with nothing summed yet.
    fn new_sum(&self) -> Sum {
        Sum::Crc32(crc32fast::Hasher::new())
    }

    /// Compares the CRC of the data with the one that the file has.
    fn check_crc(&self, _actual: u32) -> Result<()> {
        Ok(())
    }
}

/// The data stands alone.
impl Framing for () {
    fn header_len(&self, _bytes: &[u8]) -> Result<usize> {
        Ok(0)
    }
}

/// The bytes that one or more tensors are views of. Its length is known without touching it.
///
/// Whatever lies just before the data is checked on the first read, not on opening: reading it costs a
/// system call for every storage, and a seek or a request when the file is cold or far.
pub(crate) struct Storage<F: ?Sized = dyn Framing> {
    id: u64,
    len: u64,
    /// The data as it is stored, with its header and whatever may follow it.
    frame: Region,
    header_len: AtomicU32,
    /// The lowest offset in the data at which any view starts.
    first_view: AtomicU32,
    /// Passes over the compressed data that are under way, or that gave little for their work.
    passes: AtomicU32,
    is_packed: bool,
    awaits_crc: AtomicBool,
    /// All of the data, once it had to be inflated or fetched in order to be borrowed.
    kept: Cached<Bytes>,
    framing: F,
}

impl Storage {
    pub(crate) fn new(data: impl Into<Region>) -> Arc<Self> {
        let data = data.into();
        let len = data.len();
        let storage = Self::framed(data, len, ());
        storage.header_len.store(0, Relaxed);
        storage
    }

    /// `len` bytes of data within `frame`.
    pub(crate) fn framed(frame: Region, len: u64, framing: impl Framing + 'static) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let is_packed = framing.packed_len().is_some();
        let awaits_crc = !is_packed && framing.has_crc() && frame.context().options.verify_reads;
        Arc::new(Storage {
            id: NEXT_ID.fetch_add(1, Relaxed),
            len,
            frame,
            header_len: AtomicU32::new(UNKNOWN),
            passes: AtomicU32::new(0),
            first_view: AtomicU32::new(UNKNOWN),
            is_packed,
            awaits_crc: AtomicBool::new(awaits_crc),
            kept: Cached::default(),
            framing,
        })
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn frame(&self) -> &Region {
        &self.frame
    }

    #[inline]
    pub(super) fn kept(&self) -> Option<&Bytes> {
        self.kept.get()
    }

    /// Whether the file holds the data compressed.
    pub(crate) fn is_packed(&self) -> bool {
        self.is_packed
    }

    /// Whether reading has to inflate first.
    #[inline]
    pub(crate) fn is_deflated(&self) -> bool {
        self.is_packed && self.kept().is_none()
    }

    fn stored_len(&self) -> u64 {
        self.framing.packed_len().unwrap_or(self.len)
    }

    /// The most that its header can take.
    fn header_room(&self) -> u64 {
        self.frame.len().saturating_sub(self.stored_len()).min(LONGEST_HEADER)
    }

    #[inline]
    pub(crate) fn known_start(&self) -> Option<u64> {
        Some(self.header_len.load(Relaxed)).filter(|&len| len != UNKNOWN).map(u64::from)
    }

    /// Where in the frame the data starts.
    #[inline]
    pub(super) fn start(&self, at_hand: AtHand<'_>) -> Result<u64> {
        self.known_start().map_or_else(|| self.check_header(at_hand), Ok)
    }

    fn check_header(&self, at_hand: AtHand<'_>) -> Result<u64> {
        let room = 0..self.header_room();
        let bytes = at_hand
            .piece(&self.frame, room.clone())
            .or_else(|| at_hand.find(&self.frame, 0..self.frame.len()));
        let len = match bytes {
            _ if room.is_empty() => self.framing.header_len(&[]),
            Some(bytes) => self.framing.header_len(bytes),
            None if self.frame.source().is_some() => {
                self.framing.header_len(&self.frame.head(capped(room.end))?)
            }
            None => {
                let mut bytes = vec![0; capped(room.end)];
                self.frame.read(vec![(0, &mut bytes)], &|| false)?;
                self.framing.header_len(&bytes)
            }
        };
        let len = len.map_err(|error| self.here(error))?;
        self.header_len.store(len as u32, Relaxed);
        Ok(len as u64)
    }

    pub(super) fn here(&self, error: Error) -> Error {
        error.in_file(self.frame.path())
    }

    /// Visits the parts of the frame that reading `range` needs, as far as they are worth fetching ahead.
    /// Until the header is known, that is the header and wherever the range may turn out to be.
    pub(crate) fn needs(&self, range: Range<u64>, mut visit: impl FnMut(Range<u64>)) {
        let (room, len) = (self.header_room(), self.frame.len());
        match self.known_start() {
            _ if self.kept().is_some() => {}
            _ if self.is_packed && len <= SMALL_PACKED => visit(0..len),
            Some(_) if self.is_packed => {}
            Some(start) => visit(range.shifted(start)),
            None => {
                visit(0..room);
                if !self.is_packed {
                    visit(range.start.min(len)..range.end.saturating_add(room).min(len));
                }
            }
        }
    }

    /// The data as it is stored.
    pub(super) fn stored(&self, at_hand: AtHand<'_>) -> Result<Region> {
        self.frame.claim(self.start(at_hand)?, self.stored_len())
    }

    /// The data, without fetching it. Compressed data is inflated and kept.
    pub(crate) fn region(&self) -> Result<Region> {
        if self.is_packed {
            self.keep(AtHand::default()).map(|bytes| bytes.region().clone())
        } else {
            self.stored(AtHand::default())
        }
    }

    /// As [`region`](Self::region), for data that is a file with storages of its own. Reading those checks its CRC.
    pub(crate) fn as_file(self: &Arc<Self>) -> Result<Region> {
        self.region().map(|data| if self.awaits_crc() { data.within(self.clone()) } else { data })
    }

    /// All of the data, for a parser, with its CRC checked.
    pub(crate) fn load(&self) -> Result<Bytes> {
        self.checked(self.region()?.load()?)
    }

    fn checked(&self, data: Bytes) -> Result<Bytes> {
        if self.awaits_crc() {
            let mut sum = self.framing.new_sum();
            sum.update(&data);
            self.check_crc(sum.finalize())?;
        }
        Ok(data)
    }

    /// The data, to lend to the caller. It is kept if it has to be inflated or fetched.
    pub(crate) fn bytes(&self) -> Result<&[u8]> {
        let Some(frame) = self.frame.in_memory_or_map().filter(|_| !self.is_packed) else {
            return Ok(self.keep(AtHand::default())?);
        };
        self.frame.require_unchanged()?;
        let start = self.start(AtHand { pieces: &[], borrows_maps: true })?;
        Ok(&frame[(0..self.len).shifted(start).indices()])
    }

    pub(super) fn keep(&self, at_hand: AtHand<'_>) -> Result<&Bytes> {
        self.kept.get_or_make(|| {
            if !self.is_packed {
                return self.checked(self.stored(at_hand)?.load()?);
            }
            let stream = self.stream(at_hand)?;
            self.frame.context().check(Limit::Expansion, self.len)?;
            inflate(self.frame.context(), stream).map_err(|error| self.here(error))
        })
    }

    /// Reads from the start, inflating only as far as is read, and keeping nothing.
    pub(crate) fn reader(&self) -> Result<Unpacked<'_>> {
        self.stream(AtHand::default())
    }

    pub(super) fn stream<'s>(&'s self, at_hand: AtHand<'s>) -> Result<Unpacked<'s>> {
        if let Some(kept) = self.kept() {
            return Ok(Box::new(&**kept));
        }
        let start = self.start(at_hand)?;
        match at_hand.find(&self.frame, start..start + self.stored_len()) {
            Some(stored) => Ok(self.framing.unpack(Box::new(stored))),
            None => self.own_stream(at_hand),
        }
    }

    /// A stream that outlives the storage.
    pub(super) fn own_stream(&self, at_hand: AtHand<'_>) -> Result<Unpacked<'static>> {
        Ok(self.framing.unpack(Box::new(self.stored(at_hand)?.reader())))
    }

    /// Whether to inflate `len` bytes straight into their destination and keep nothing. A smaller part is
    /// likely one of many, and inflating anew for each would take quadratic time.
    pub(crate) fn streams(&self, len: u64) -> bool {
        self.has_passes_left() && len.saturating_add(4096) >= self.len / 2
    }

    pub(super) fn has_passes_left(&self) -> bool {
        self.is_deflated() && self.passes.load(Relaxed) < MAX_PASSES
    }

    pub(super) fn begin_pass(&self) {
        self.passes.fetch_add(1, Relaxed);
    }

    /// Ends a pass that delivered `len` bytes. If that is half of what it went through, it was not wasteful, and
    /// no longer counts toward [`MAX_PASSES`].
    pub(super) fn end_pass(&self, len: u64) {
        if len >= self.len.max(self.stored_len()) / 2 {
            self.passes.fetch_sub(1, Relaxed);
        }
    }

    /// Whether it has a CRC that reads should check, and none has yet. That of compressed data is checked as
    /// it inflates.
    #[inline]
    pub(crate) fn awaits_crc(&self) -> bool {
        self.awaits_crc.load(Relaxed)
    }

    /// The storage whose CRC reading this one should check, and where in its data this one's starts. That is
    /// itself, or else the entry of an archive that its file lies in.
    #[inline]
    pub(crate) fn checked_by(self: &Arc<Self>) -> Option<(&Arc<Self>, u64)> {
        if self.awaits_crc() {
            return Some((self, 0));
        }
        let is_bare = || self.frame.len() == self.len && !self.is_packed && !self.framing.has_crc();
        let entry = self.frame.entry::<Arc<Self>>().filter(|entry| entry.awaits_crc() && is_bare())?;
        Some((entry, self.frame.start() - entry.frame.start() - entry.known_start()?))
    }

    /// A sum of the kind that the storage it is [checked by](Self::checked_by) needs.
    pub(crate) fn new_sum(self: &Arc<Self>) -> Sum {
        let entry = self.frame.entry::<Arc<Self>>().filter(|_| !self.framing.has_crc());
        entry.unwrap_or(self).framing.new_sum()
    }

    pub(crate) fn check_crc(&self, actual: u32) -> Result<()> {
        self.framing.check_crc(actual).map_err(|error| self.here(error))?;
        self.awaits_crc.store(false, Relaxed);
        Ok(())
    }

    /// Notes that a view starts at `offset` of the data.
    pub(crate) fn note_view(&self, offset: u64) {
        if offset < self.first_view.load(Relaxed).into() {
            self.first_view.fetch_min(offset as u32, Relaxed);
        }
    }

    /// How many bytes at the start of the data belong to no tensor, as the header of an npz member does.
    pub(crate) fn preamble(&self) -> u64 {
        Some(self.first_view.load(Relaxed)).filter(|&len| len <= LONGEST_PREAMBLE).unwrap_or(0).into()
    }

    /// Whether `range` is all of the data, but perhaps for the [`preamble`](Self::preamble).
    pub(crate) fn is_whole(&self, range: &Range<u64>) -> bool {
        range.end == self.len && range.start <= self.preamble() && !range.is_empty()
    }

    /// Reads all of the data, in constant memory, to check it.
    pub(crate) fn verify(&self) -> Result<()> {
        let (mut stream, mut crc) = (
            io::BufReader::with_capacity(capped(self.len).clamp(1, 256 << 10), self.reader()?),
            self.framing.new_sum(),
        );
        loop {
            let bytes = stream.fill_buf().map_err(|cause| self.here(Error::of_stream(cause)))?;
            let len = bytes.len();
            if len == 0 {
                return self.check_crc(crc.finalize());
            }
            crc.update(bytes);
            stream.consume(len);
        }
    }
}
