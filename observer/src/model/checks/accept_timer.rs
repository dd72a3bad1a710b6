//! How long drift has stayed as it is, for `baseline.accept_after`.
//!
//! It counts in uptime, which no setting of the clock moves and which outlasts a restart.

use std::time::Duration;

pub(crate) struct AcceptTimer {
    /// The uptime at the last change or new finding.
    pub(crate) since: Option<Duration>,
}

impl AcceptTimer {
    /// Call it after each read. Returns how long nothing has changed.
    pub(crate) fn follow(&mut self, changed: bool, uptime: Duration) -> Duration {
        let since = match self.since {
            Some(since) if !changed && since <= uptime => since,
            // The machine has booted meanwhile, and only the time since then is certain.
            Some(_) if !changed => Duration::ZERO,
            _ => uptime,
        };
        self.since = Some(since);
        uptime - since
    }
}
