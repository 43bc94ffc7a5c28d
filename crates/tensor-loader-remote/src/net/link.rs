//! What all requests to one store share.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::per_process::PerProcess;
use super::runtime::block_on;
use super::{Fault, Patience, Refusal};
use crate::event::{Event, Observer};
use crate::lock::lock;

/// A request sits out at least this many pauses, as the Hub's own client does.
const LEAST_PAUSES: usize = 5;

/// What the user can do about a refusal.
pub(crate) type Advice = fn(&Refusal) -> Option<&'static str>;
pub(crate) type Cancel = Arc<dyn Fn() -> bool + Send + Sync>;

pub(crate) struct Link {
    pub(crate) connections: usize,
    pub(crate) patience: Patience,
    advice: Advice,
    is_cancelled: Cancel,
    observer: Observer,
    turns: PerProcess<Arc<Semaphore>>,
    /// When a request last ran out of patience, and why.
    outage: Mutex<Option<(Instant, Fault)>>,
    /// Until when the server has asked to be left alone.
    pause_end: Mutex<Instant>,
}

impl Link {
    pub(crate) fn new(
        connections: usize,
        patience: Patience,
        is_cancelled: Cancel,
        observer: Observer,
        advice: Advice,
    ) -> Self {
        Self {
            connections,
            patience,
            advice,
            is_cancelled,
            observer,
            turns: PerProcess::new(),
            outage: Mutex::new(None),
            pause_end: Mutex::new(Instant::now()),
        }
    }

    pub(crate) fn report(&self, event: &Event) {
        (self.observer)(event);
    }

    /// Blocks until `work` is done. It must see to its own timeouts.
    pub(crate) fn wait<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.wait_until(&|| false, work)
    }

    pub(crate) fn wait_until<T>(
        &self,
        is_stopped: &dyn Fn() -> bool,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        block_on(&|| is_stopped() || self.is_cancelled(), work)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        (self.is_cancelled)()
    }

    /// Blocks for one question to the store, such as a listing.
    pub(crate) fn ask<T>(&self, question: impl AsyncFn() -> Result<T, Fault>) -> Result<T, Fault> {
        self.wait(self.in_turn(async || timeout(self.patience.total(), question()).await?))
    }

    /// As [`wait`](Self::wait), for work that a cancel must not leave half done.
    pub(crate) fn wait_to_end<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        block_on(&|| false, work)
    }

    /// Blocks for one small change to the store, which is not cancelled.
    pub(crate) fn insist<T>(&self, change: impl AsyncFn() -> Result<T, Fault>) -> Result<T, Fault> {
        self.wait_to_end(self.in_turn(async || timeout(self.patience.pauses(), change()).await?))
    }

    /// Runs `request` once a connection is free, and again after each pause that the server asks for.
    pub(crate) async fn in_turn<T>(
        &self,
        request: impl AsyncFnMut() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let queued = Instant::now();
        let turns = self.turns.get(|| io::Result::Ok(Arc::new(Semaphore::new(self.connections))))?;
        let _turn = turns.acquire().await.map_err(io::Error::other)?;
        // Otherwise each wave of a long queue would wait out the same outage again.
        if let Some((_, fault)) = self.outage().as_ref().filter(|(noticed, _)| *noticed > queued) {
            return Err(fault.clone());
        }
        self.between_pauses(request).await.inspect_err(|fault| {
            if fault.is_passing() {
                *self.outage() = Some((Instant::now(), fault.clone()));
            }
        })
    }

    async fn between_pauses<T>(
        &self,
        mut request: impl AsyncFnMut() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (mut paused, mut pauses) = (Duration::ZERO, 0);
        loop {
            let rest = self.pause_end().saturating_duration_since(Instant::now());
            if !rest.is_zero() {
                sleep(rest).await;
            }
            let outcome = request().await;
            let Some(pause) = outcome.as_ref().err().and_then(Fault::pause) else { return outcome };
            let is_hopeless = pauses >= LEAST_PAUSES && paused >= self.patience.retries();
            (paused, pauses) = (paused.saturating_add(pause), pauses + 1);
            if is_hopeless || paused > self.patience.pauses() {
                return outcome;
            }
            self.begin_pause(pause);
        }
    }

    /// Holds back all requests. Those in flight are refused together, and make one event.
    fn begin_pause(&self, pause: Duration) {
        let (now, mut end) = (Instant::now(), self.pause_end());
        let is_new = *end <= now;
        *end = (now + pause).max(*end);
        drop(end);
        if is_new {
            self.report(&Event::Waiting(pause));
        }
    }

    fn pause_end(&self) -> MutexGuard<'_, Instant> {
        lock(&self.pause_end)
    }

    fn outage(&self) -> MutexGuard<'_, Option<(Instant, Fault)>> {
        lock(&self.outage)
    }

    pub(crate) fn explain(&self, fault: Fault) -> io::Error {
        let advice = match &fault {
            _ if fault.is_passing() => Some("try again later"),
            Fault::Refused(refusal) => (self.advice)(refusal),
            _ => None,
        };
        match advice {
            Some(advice) => io::Error::new(fault.kind(), format!("{fault}: {advice}")),
            None => fault.into(),
        }
    }
}
