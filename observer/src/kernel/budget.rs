//! Holds repeated work to a share of one core.

use std::time::{Duration, Instant};

use crate::kernel::clock::thread_time;

/// Work is paid for by waiting afterwards. Some of that wait may be owed, so that only a stream of
/// work is slowed down.
pub struct Budget {
    /// How much waiting may be owed.
    credit: Duration,
    /// When all the work so far is paid for.
    paid_at: Instant,
}

impl Budget {
    pub fn new(credit: Duration) -> Self {
        Self { credit, paid_at: Instant::now() }
    }

    /// When more work may be done.
    pub fn free_at(&self) -> Instant {
        self.paid_at.checked_sub(self.credit).unwrap_or_else(Instant::now)
    }

    pub fn is_free(&self) -> bool {
        self.free_at() <= Instant::now()
    }

    /// Pays for the work since `thread_time` was `started`, so that it takes one part in `parts`.
    pub fn pay(&mut self, started: Duration, parts: u32) {
        self.paid_at =
            self.paid_at.max(Instant::now()) + thread_time().saturating_sub(started) * parts;
    }
}
