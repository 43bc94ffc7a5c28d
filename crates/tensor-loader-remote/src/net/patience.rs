//! How long to wait, at each level.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    total: Duration,
    /// What a mirror that must first fetch a file may take for its answer.
    slow_start: Duration,
}

impl Patience {
    pub(crate) const DEFAULT: Duration = Duration::from_secs(48);
    /// As good as forever, and safe to add to a clock.
    const LONGEST: Duration = Duration::from_secs(1 << 28);

    pub(crate) fn new(total: Duration) -> Self {
        Self { total: total.min(Self::LONGEST), slow_start: Duration::ZERO }
    }

    pub(crate) fn with_slow_start(self, slow_start: Duration) -> Self {
        Self { slow_start: slow_start.min(Self::LONGEST), ..self }
    }

    /// Without a byte for this long, retries included, the work fails.
    pub(crate) fn total(self) -> Duration {
        self.total
    }

    /// On top of that, for a request that has no answer yet.
    pub(crate) fn slow_start(self) -> Duration {
        self.slow_start
    }

    /// The most that the pauses of one request may add up to. By default that outlasts two of the Hub's windows
    /// of five minutes.
    pub(crate) fn pauses(self) -> Duration {
        self.total * 15
    }

    /// A request is repeated for this long.
    pub(crate) fn retries(self) -> Duration {
        self.total / 2
    }

    /// A request without an answer for this long is sent again.
    pub(crate) fn answer(self) -> Duration {
        (self.total / 4).max(self.slow_start)
    }

    /// A write that makes no progress for this long is sent again. A store may take a while to join many parts.
    pub(crate) fn write(self) -> Duration {
        self.total / 2
    }

    /// After this silence, the rest of a body is asked for again.
    pub(crate) fn stall(self) -> Duration {
        self.total / 8
    }
}
