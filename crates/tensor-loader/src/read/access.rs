//! Whether a call will have to wait for its bytes, judged from a few of them.

use super::fetch::DirectIo;
use super::work::Work;
use crate::offsets::capped;
use crate::view::View;
use crate::view::window::Window;
use crate::{Result, Tensor};

const SAMPLES: u64 = 16;
/// A smaller read is not worth asking the system about.
const LARGE: u64 = 1 << 20;
/// Requests that keep a disk busy.
const DISK_QUEUE: usize = 12;

#[derive(Clone, Copy)]
pub(super) struct Access {
    /// Some bytes are in a file, but not in the system's cache.
    pub(super) is_cold: bool,
    /// Some bytes come from a source, which wants this many requests in flight.
    pub(super) source_requests: Option<usize>,
}

impl Access {
    /// Looks at elements that are spread evenly over the `tensors` of `work`.
    pub(super) fn sample(tensors: &[&Tensor], work: &Work) -> Result<Self> {
        let total = work.total();
        let mut access = Self { is_cold: work.direct_io == DirectIo::Always, source_requests: None };
        let count = SAMPLES.min(tensors.len() as u64 + total / LARGE);
        let mut positions = (0..count).map(|sample| total / count * sample + total / count / 2).peekable();
        let mut start = 0;
        for tensor in tensors {
            let len = tensor.byte_len_u64();
            while let Some(position) = positions.next_if(|&position| position < start + len) {
                let element = (position - start) / tensor.dtype().size() as u64;
                access.look_at(tensor.view(), element, total >= LARGE).map_err(|error| tensor.here(error))?;
                if access.source_requests.is_some() {
                    // Further samples could each cost a request, so any local files are taken to be cold.
                    return Ok(Self { is_cold: total >= LARGE, ..access });
                }
            }
            start += len;
        }
        Ok(access)
    }

    fn look_at(&mut self, view: &View, mut element: u64, asks_cache: bool) -> Result<()> {
        let mut window: Window = view.whole();
        for range in window.iter_mut().rev() {
            let index = capped(element % range.end as u64);
            (element, *range) = (element / range.end as u64, index..index + 1);
        }
        view.inputs(&window, &mut |storage, range| {
            let frame = storage.frame();
            if let Some(source) = frame.source() {
                self.source_requests = self.source_requests.max(Some(source.concurrency()));
            } else if let Some(file) = frame.disk().filter(|_| asks_cache && !self.is_cold) {
                let byte = frame.part(range.start..range.start + 1);
                self.is_cold = file.is_cold(byte.start()..byte.start() + byte.len());
            }
        })
    }

    pub(super) fn waits(self) -> bool {
        self.is_cold || self.source_requests.is_some()
    }

    /// How many threads should be waiting for bytes at a time.
    pub(super) fn requests(self) -> usize {
        self.source_requests.unwrap_or(if self.is_cold { DISK_QUEUE } else { 0 })
    }
}
