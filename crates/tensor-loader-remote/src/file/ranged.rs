//! A file that is read by range requests.

use std::collections::VecDeque;
use std::sync::Arc;
use std::{io, mem};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{GetResult, ObjectMeta};
use tensor_loader::Source;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::object::{HEAD, Object};
use crate::net::{Fault, Link};

/// Neighbouring ranges share a request until it has this size. Beyond that, two connections are faster.
const JOINED: u64 = 1 << 20;
/// A connection carries this in a millisecond or two, and a request waits tens of them for its first byte.
const JOIN_GAP: usize = 64 << 10;

pub(super) struct Ranged {
    link: Arc<Link>,
    object: Arc<Object>,
    /// The version that was opened.
    version: ObjectMeta,
    head: Vec<u8>,
}

/// Buffers for bytes that follow each other in the file, and so come in one request.
struct Run<'b> {
    /// Where the bytes that are still missing begin and end.
    offset: u64,
    end: u64,
    buffer: &'b mut [u8],
    later: VecDeque<&'b mut [u8]>,
}

impl<'b> Run<'b> {
    fn new(offset: u64, buffer: &'b mut [u8]) -> Self {
        Self { offset, end: offset + buffer.len() as u64, buffer, later: VecDeque::new() }
    }

    fn push(&mut self, buffer: &'b mut [u8]) {
        self.end += buffer.len() as u64;
        self.later.push_back(buffer);
    }

    fn is_full(&self) -> bool {
        self.offset == self.end
    }

    fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_full() {
            if self.buffer.is_empty() {
                self.buffer = self.later.pop_front().unwrap_or_default();
            }
            let count = bytes.len().min(self.buffer.len());
            let (filled, rest) = mem::take(&mut self.buffer).split_at_mut(count);
            filled.copy_from_slice(&bytes[..count]);
            (self.buffer, bytes) = (rest, &bytes[count..]);
            self.offset += count as u64;
        }
    }
}

impl Ranged {
    pub(super) async fn new(link: Arc<Link>, object: Arc<Object>, start: GetResult) -> Result<Self, Fault> {
        let mut head = vec![0; start.meta.size.min(HEAD) as usize];
        let file = Self { link, object, version: start.meta.clone(), head: Vec::new() };
        file.fetch(&mut Run::new(0, &mut head), Some(start)).await?;
        Ok(Self { head, ..file })
    }

    /// Asks for what is missing until nothing is. `object_store` repeats a request that fails, but resumes
    /// only the bodies that have an ETag, and not those that stall.
    async fn fetch(&self, run: &mut Run<'_>, mut answer: Option<GetResult>) -> Result<(), Fault> {
        let patience = self.link.patience;
        let mut deadline = Instant::now() + patience.total();
        while !run.is_full() {
            let answer = match answer.take() {
                Some(answer) => answer,
                None => timeout_at(deadline + patience.slow_start(), self.ask(run)).await??,
            };
            let before = run.offset;
            match self.receive(answer, run).await {
                Err(fault) if !fault.is_passing() || fault.pause().is_some() => return Err(fault),
                _ if run.offset > before => deadline = Instant::now() + patience.total(),
                Err(fault) if Instant::now() + patience.stall() >= deadline => return Err(fault),
                _ => sleep(patience.stall() / 16).await,
            }
        }
        Ok(())
    }

    /// Compares versions itself, since not every server heeds `If-Match`.
    async fn ask(&self, run: &Run<'_>) -> Result<GetResult, Fault> {
        let answer = match self.object.get(run.offset..run.end).await {
            // The range did fit.
            Err(Fault::Refused(refusal)) if refusal.status == 416 => return Err(Fault::Replaced),
            answer => answer?,
        };
        let (opened, found) = (&self.version, &answer.meta);
        let is_same = match (&opened.e_tag, &found.e_tag) {
            (Some(opened), Some(found)) => opened == found,
            _ => opened.last_modified == found.last_modified,
        };
        if is_same && opened.size == found.size { Ok(answer) } else { Err(Fault::Replaced) }
    }

    async fn receive(&self, answer: GetResult, run: &mut Run<'_>) -> Result<(), Fault> {
        let mut body = answer.into_stream();
        while !run.is_full() {
            let chunk = timeout(self.link.patience.stall(), body.try_next()).await?;
            let chunk = chunk.map_err(Fault::of_body)?;
            run.write(&chunk.ok_or_else(|| Fault::Broken("the answer ends too early".into()))?);
        }
        Ok(())
    }
}

impl Source for Ranged {
    fn len(&self) -> u64 {
        self.version.size
    }

    fn read(&self, ranges: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        self.read_until(ranges, &|| false)
    }

    fn read_until(
        &self,
        ranges: &mut [(u64, &mut [u8])],
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> io::Result<()> {
        let mut runs = Vec::<Run<'_>>::new();
        for (offset, buffer) in ranges {
            match runs.last_mut().filter(|run| run.end == *offset && run.end - run.offset < JOINED) {
                Some(run) => run.push(buffer),
                None => runs.push(Run::new(*offset, buffer)),
            }
        }
        runs.retain_mut(|run| {
            run.write(
                usize::try_from(run.offset).ok().and_then(|start| self.head.get(start..)).unwrap_or(&[]),
            );
            !run.is_full()
        });
        let fetch = |mut run| self.link.in_turn(async move || self.fetch(&mut run, None).await);
        let all = stream::iter(runs).map(Ok).try_for_each_concurrent(self.link.connections, fetch);
        self.link.wait_until(is_stopped, all).map_err(|fault| self.link.explain(fault))
    }

    fn concurrency(&self) -> usize {
        self.link.connections
    }

    fn join_gap(&self) -> usize {
        JOIN_GAP
    }
}
