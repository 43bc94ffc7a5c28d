//! What all requests to one store share.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::per_process::PerProcess;
use super::runtime::block_on;
use super::{Fault, Patience, Refusal};

/// What the user can do about a refusal.
pub(crate) type Advice = fn(&Refusal) -> Option<&'static str>;
pub(crate) type Cancel = Arc<dyn Fn() -> bool + Send + Sync>;

pub(crate) struct Link {
    pub(crate) connections: usize,
    pub(crate) patience: Patience,
    advice: Advice,
    is_cancelled: Cancel,
    turns: PerProcess<Arc<Semaphore>>,
    /// When a request last ran out of patience, and why.
    outage: Mutex<Option<(Instant, Fault)>>,
}

impl Link {
    pub(crate) fn new(connections: usize, patience: Patience, is_cancelled: Cancel, advice: Advice) -> Self {
        Self {
            connections,
            patience,
            advice,
            is_cancelled,
            turns: PerProcess::new(),
            outage: Mutex::new(None),
        }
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
        block_on(&|| is_stopped() || (self.is_cancelled)(), work)
    }

    /// Blocks for one question to the store, such as a listing.
    pub(crate) fn ask<T>(&self, question: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.wait(self.in_turn(async { timeout(self.patience.total(), question).await? }))
    }

    /// Runs `request` once a connection is free.
    pub(crate) async fn in_turn<T>(
        &self,
        request: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let queued = Instant::now();
        let turns = self.turns.get(|| io::Result::Ok(Arc::new(Semaphore::new(self.connections))))?;
        let _turn = turns.acquire().await.map_err(io::Error::other)?;
        // Otherwise each wave of a long queue would wait out the same outage again.
        if let Some((_, fault)) = self.outage().as_ref().filter(|(noticed, _)| *noticed > queued) {
            return Err(fault.clone());
        }
        request.await.inspect_err(|fault| {
            if fault.is_passing() {
                *self.outage() = Some((Instant::now(), fault.clone()));
            }
        })
    }

    fn outage(&self) -> MutexGuard<'_, Option<(Instant, Fault)>> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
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
