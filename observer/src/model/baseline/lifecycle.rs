//! The baseline's life cycle: learning, adopting, accepting, and being unreadable.
//!
//! A step that changes the baseline returns the write that the caller has to carry out. An `accept`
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

/// A request to store a baseline.
#[derive(Debug)]
pub struct BaselineWrite {
    pub baseline: Arc<Baseline>,
    /// Whether the write is for an `accept`. Such a write is tried only once, and its result has to
    /// be passed to `Lifecycle::end_accept`.
    pub awaited: bool,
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
    /// A baseline that was accepted and is still being written.
    accepting: Option<Arc<Baseline>>,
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

    /// The baseline, unless it is still being learnt.
    pub fn accepted(&self) -> Option<&Arc<Baseline>> {
        self.baseline.as_ref().filter(|baseline| baseline.state == BaselineState::Accepted)
    }

    pub fn unreadable(&self) -> Option<&String> {
        self.unreadable.as_ref()
    }

    pub fn is_accepting(&self) -> bool {
        self.accepting.is_some()
    }

    /// Whether the baseline must not be changed automatically. Only an `accept` may replace an
    /// unreadable baseline, and no other write may overtake an `accept`.
    pub fn is_held(&self) -> bool {
        self.unreadable.is_some() || self.is_accepting()
    }

    /// Learns, accepts or widens the baseline after a read. While `settling` says that the machine
    /// has only just booted, a first baseline keeps following the network.
    pub fn follow(&mut self, present: Present, settling: bool) -> Option<BaselineWrite> {
        if self.is_held() {
            return None;
        }
        let Present { network, scope, fingerprint, .. } = present;
        let is_current =
            |baseline: &Baseline| baseline.coverage_and_fingerprint(scope).1 == fingerprint;
        let next = match self.accepted() {
            Some(accepted) => {
                let completed =
                    accepted.completed(network, scope, self.last_fingerprint == fingerprint);
                completed.as_ref().unwrap_or(accepted).widened(network, scope).or(completed)?
            }
            None if !settling => present.as_baseline(BaselineState::Accepted),
            None if self.baseline.as_deref().is_some_and(is_current) => return None,
            None => present.as_baseline(BaselineState::Learning),
        };
        Some(self.replace(next))
    }

    pub fn begin_accept(&mut self, baseline: Baseline) -> BaselineWrite {
        BaselineWrite { baseline: self.accepting.insert(Arc::new(baseline)).clone(), awaited: true }
    }

    pub fn end_accept(&mut self, stored: bool) {
        if let Some(baseline) = self.accepting.take().filter(|_| stored) {
            (self.baseline, self.unreadable) = (Some(baseline), None);
        }
    }

    /// Replaces the baseline at once, without waiting for the write to succeed.
    pub fn replace(&mut self, baseline: Baseline) -> BaselineWrite {
        BaselineWrite { baseline: self.baseline.insert(Arc::new(baseline)).clone(), awaited: false }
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
