//! Writing: each file is cut into parts, which are sent while the next are computed.

mod object;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures_util::future::join_all;
use tensor_loader::{Source, Store, StoreEntry, Uploads, WritableStore};

use self::object::NewObject;
use super::Bucket;
use crate::event::Event;
use crate::net::{CANCEL_INTERVAL, Fault};
use crate::stores::checked;

/// S3 and GCS take no smaller part, except as the last.
const SMALLEST_PART: u64 = 5 << 20;
/// They take 10,000. The rest is for headers, and for lengths that are estimates.
const PLANNED_PARTS: u64 = 8000;
/// Enough for 600 MB/s over connections that carry 50 MB/s each, unless parts are large.
const BYTES_IN_FLIGHT: usize = 100 << 20;
/// A store keeps a part that it finishes after the abort, even if its sender has hung up. So after a failure the
/// parts in flight get this long to end by themselves.
const GRACE: Duration = Duration::from_secs(3);

/// A bucket of ours, as the target of a write.
pub(crate) struct Writable(pub(in crate::stores) Arc<Bucket>);

impl Store for Writable {
    fn list(&self, folder: &str) -> io::Result<Vec<StoreEntry>> {
        self.0.list(folder)
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Source>> {
        self.0.open(path)
    }

    fn describe(&self, path: &str) -> String {
        self.0.describe(path)
    }

    fn concurrency(&self) -> usize {
        self.0.concurrency()
    }
}

impl WritableStore for Writable {
    fn uploads(&self) -> Box<dyn Uploads> {
        let (sender, receiver) = mpsc::channel();
        Box::new(Parts {
            bucket: self.0.clone(),
            objects: Vec::new(),
            filling: BytesMut::new(),
            part_len: 0,
            next_part: 0,
            parts_in_flight: 0,
            bytes_in_flight: 0,
            sender,
            receiver: Mutex::new(receiver),
            is_stopped: Arc::default(),
        })
    }
}

/// A part's bytes, to be used again, and how sending them ended.
type Sent = (Bytes, io::Result<()>);

struct Parts {
    bucket: Arc<Bucket>,
    /// The last is being written.
    objects: Vec<Arc<NewObject>>,
    filling: BytesMut,
    /// Some stores want all parts of a file but the last to be equally long.
    part_len: usize,
    next_part: usize,
    parts_in_flight: usize,
    bytes_in_flight: usize,
    sender: Sender<Sent>,
    receiver: Mutex<Receiver<Sent>>,
    is_stopped: Arc<AtomicBool>,
}

impl Parts {
    /// Hands the current part to a thread, which also signs it, and waits until there is room for another.
    fn send(&mut self) -> io::Result<()> {
        let Some(object) = self.objects.last().cloned() else { return Ok(()) };
        let (bytes, number) = (std::mem::take(&mut self.filling).freeze(), self.next_part);
        let (len, sender, is_stopped) = (bytes.len(), self.sender.clone(), self.is_stopped.clone());
        thread::Builder::new().name("tensor-loader-upload".into()).spawn(move || {
            let outcome = object.send(number, &bytes, &|| is_stopped.load(Relaxed));
            let _ = sender.send((bytes, outcome));
        })?;
        (self.next_part, self.parts_in_flight) = (number + 1, self.parts_in_flight + 1);
        self.bytes_in_flight += len;
        while self.is_full() {
            self.await_part()?;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.parts_in_flight >= self.bucket.link.connections
            || (self.parts_in_flight > 1 && self.bytes_in_flight + self.part_len > BYTES_IN_FLIGHT)
    }

    fn await_part(&mut self) -> io::Result<()> {
        loop {
            match self.next_sent() {
                Some(outcome) => return outcome,
                None if self.bucket.link.is_cancelled() => return Err(Fault::Cancelled.into()),
                None => {}
            }
        }
    }

    /// `None` if no part ends within a moment.
    fn next_sent(&mut self) -> Option<io::Result<()>> {
        let receiver = self.receiver.get_mut().unwrap_or_else(PoisonError::into_inner);
        let (bytes, outcome) = receiver.recv_timeout(CANCEL_INTERVAL).ok()?;
        self.parts_in_flight -= 1;
        self.bytes_in_flight -= bytes.len();
        // Fresh memory would cost more than the copy into it.
        if let Ok(mut used) = bytes.try_into_mut() {
            used.clear();
            self.filling = used;
        }
        Some(outcome)
    }

    /// Even an empty file is sent now, so that a refusal comes before any old file is deleted.
    fn end_file(&mut self) -> io::Result<()> {
        if self.next_part == 0 || !self.filling.is_empty() { self.send() } else { Ok(()) }
    }
}

impl Write for Parts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.part_len - self.filling.len();
        let taken = &bytes[..bytes.len().min(room)];
        self.filling.reserve(room);
        self.filling.extend_from_slice(taken);
        if self.filling.len() == self.part_len {
            self.send()?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Uploads for Parts {
    fn start(&mut self, path: &str, len: u64) -> io::Result<()> {
        self.end_file()?;
        self.objects.push(Arc::new(NewObject::new(self.bucket.clone(), checked(path)?)));
        let part_len = len.div_ceil(PLANNED_PARTS).next_multiple_of(1 << 20).max(SMALLEST_PART);
        (self.part_len, self.next_part) = (part_len.try_into().map_err(io::Error::other)?, 0);
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.end_file()?;
        while self.parts_in_flight > 0 {
            self.await_part()?;
        }
        if self.bucket.link.is_cancelled() { Err(Fault::Cancelled.into()) } else { Ok(()) }
    }

    fn publish(&self, path: &str) -> io::Result<()> {
        let key = checked(path)?;
        let object = self.objects.iter().find(|object| object.key == key);
        object.ok_or_else(|| Fault::missing("no such file was sent"))?.publish()
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let key = checked(path)?;
        self.bucket
            .attempt_to_write(|store| self.bucket.link.insist(async || object::delete(&*store, &key).await))
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        let begun = Instant::now();
        while self.parts_in_flight > 0 {
            self.is_stopped.store(begun.elapsed() > GRACE, Relaxed);
            self.next_sent();
        }
        let link = &self.bucket.link;
        let aborts = async { Ok(join_all(self.objects.iter().map(|object| object.abort())).await) };
        if let Some(fault) = link.wait_to_end(aborts).into_iter().flatten().find_map(Result::err) {
            link.report(&Event::NotAborted(fault.to_string()));
        }
    }
}
