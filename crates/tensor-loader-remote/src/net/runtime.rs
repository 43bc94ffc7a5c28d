//! Waits for a future on any thread, also on one that belongs to another Tokio runtime.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

use super::Fault;
use super::per_process::PerProcess;

/// One thread decrypts about 2 GB/s, so more than these would outrun any link.
const MOST_THREADS: usize = 8;
pub(crate) const CANCEL_INTERVAL: Duration = Duration::from_millis(100);

static RUNTIME: PerProcess<Arc<Runtime>> = PerProcess::new();

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn start() -> io::Result<Arc<Runtime>> {
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name("tensor-loader-remote").enable_all().build().map(Arc::new)
}

/// Polls `work` on this thread, while our runtime drives its sockets and timers. Tokio's own `block_on`
/// panics inside a runtime.
pub(crate) fn block_on<T>(
    is_cancelled: &dyn Fn() -> bool,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let runtime = RUNTIME.get(start)?;
    let _context = runtime.enter();
    // Inside a task, Tokio would ration our polls until that task yields, which it cannot do.
    let mut work = pin!(tokio::task::unconstrained(work));
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut last_check = Instant::now();
    loop {
        if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return outcome;
        }
        thread::park_timeout(CANCEL_INTERVAL);
        if last_check.elapsed() >= CANCEL_INTERVAL {
            if is_cancelled() {
                return Err(Fault::Cancelled);
            }
            last_check = Instant::now();
        }
    }
}
