//! The baseline's life cycle: being taken, widened, replaced, and unreadable.
//!
//! A step that changes the baseline returns it, and the caller has to store it. An `accept`
//! takes effect only once its write has succeeded.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Baseline, BaselineState};
use crate::model::facts::scope::Scope;
use crate::model::network::Network;

/// What the state folder held at start.
pub enum StoredBaseline {
    /// This machine has never stored a baseline.
    Absent,
    Usable(Arc<Baseline>),
    /// The baseline is damaged, has gone missing, or is of a newer format. The text says which.
    Unreadable(String),
}

/// The latest read, with the scope that applies to it and its fingerprint.
#[derive(Clone, Copy)]
pub struct Present<'a> {
    pub network: &'a Network,
    pub scope: &'a Scope,
    pub fingerprint: &'a str,
    pub time: Timestamp,
}

impl Present<'_> {
    pub fn as_baseline(&self, state: BaselineState) -> Baseline {
        Baseline::capture(self.network, self.scope, state, self.time)
    }
}

/// Holds the current baseline, and decides when it is replaced.
#[derive(Default)]
pub struct Lifecycle {
    baseline: Option<Arc<Baseline>>,
    /// Why the stored baseline cannot be used.
    unreadable: Option<String>,
    /// Whether the baseline of an `accept` is being written.
    is_accepting: bool,
    /// The fingerprint that the previous run saw last.
    last_fingerprint: String,
}

impl Lifecycle {
    pub fn new(stored: StoredBaseline, last_fingerprint: String) -> Self {
        let empty = Self { last_fingerprint, ..Self::default() };
        match stored {
            StoredBaseline::Absent => empty,
            StoredBaseline::Usable(baseline) => Self { baseline: Some(baseline), ..empty },
            StoredBaseline::Unreadable(why) => Self { unreadable: Some(why), ..empty },
        }
    }

    pub fn baseline(&self) -> Option<&Arc<Baseline>> {
        self.baseline.as_ref()
    }

    pub fn is_learning(&self) -> bool {
        self.baseline.as_ref().is_some_and(|baseline| baseline.state == BaselineState::Learning)
    }

    pub fn unreadable(&self) -> Option<&String> {
        self.unreadable.as_ref()
    }

    pub fn is_accepting(&self) -> bool {
        self.is_accepting
    }

    /// Whether the baseline must not be changed automatically. Only an `accept` may replace an
    /// unreadable baseline, and no other write may overtake an `accept`.
    pub fn is_held(&self) -> bool {
        self.unreadable.is_some() || self.is_accepting
    }

    /// Takes a first baseline after a read, or widens the one that there is. `first_state` is the
    /// state of a first baseline.
    pub fn follow(
        &mut self,
        present: Present,
        first_state: BaselineState,
    ) -> Option<Arc<Baseline>> {
        if self.is_held() {
            return None;
        }
        let Present { network, scope, fingerprint, .. } = present;
        let next = match self.baseline.as_deref() {
            Some(known) => {
                let completed =
                    known.completed(network, scope, self.last_fingerprint == fingerprint);
                completed.as_ref().unwrap_or(known).widened(network, scope).or(completed)?
            }
            None => present.as_baseline(first_state),
        };
        Some(self.replace(next.into()))
    }

    pub fn begin_accept(&mut self) {
        self.is_accepting = true;
    }

    /// Ends an `accept`, with its baseline if that was stored.
    pub fn end_accept(&mut self, stored: Option<Arc<Baseline>>) {
        self.is_accepting = false;
        if stored.is_some() {
            (self.baseline, self.unreadable) = (stored, None);
        }
    }

    /// Replaces the baseline at once, without waiting for the write to succeed.
    pub fn replace(&mut self, baseline: Arc<Baseline>) -> Arc<Baseline> {
        self.baseline.insert(baseline).clone()
    }
}

/// Measures how long the network has gone without a change or a new finding.
pub struct AcceptTimer {
    /// The uptime at the last change or new finding.
    pub since: Option<Duration>,
}

impl AcceptTimer {
    /// Updates the timer after a read, and returns for how long nothing has changed.
    pub fn follow(&mut self, changed: bool, uptime: Duration) -> Duration {
        let since = match self.since {
            Some(since) if !changed && since <= uptime => since,
            // The machine has rebooted, so only the time since the boot is certain.
            Some(_) if !changed => Duration::ZERO,
            _ => uptime,
        };
        self.since = Some(since);
        uptime - since
    }
}
