//! The baseline's life cycle: learning, adopting, accepting, and being unreadable.
//!
//! Each step returns the write that it calls for. An `accept` counts only once its write succeeded.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Baseline, BaselineState};
use crate::model::facts::scope::Scope;
use crate::model::network::Network;

/// What the state folder held at start.
pub enum StoredBaseline {
    /// There is none of this machine's, and never was.
    Absent,
    Usable(Arc<Baseline>),
    /// Damaged, missing, or of a newer format.
    Unreadable(String),
}

#[derive(Debug)]
pub struct BaselineWrite {
    pub baseline: Arc<Baseline>,
    /// It is tried once, and `Lifecycle::end_accept` waits for the result.
    pub awaited: bool,
}

/// The last read.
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

#[derive(Default)]
pub struct Lifecycle {
    baseline: Option<Arc<Baseline>>,
    unreadable: Option<String>,
    /// On its way to the disk.
    accepting: Option<Arc<Baseline>>,
    /// As the last run stored it.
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

    /// Only an `accept` may replace an unreadable baseline, and nothing may overtake one.
    pub fn is_held(&self) -> bool {
        self.unreadable.is_some() || self.is_accepting()
    }

    /// Call it after each read. `settling` says that the machine has only just booted.
    pub fn follow(&mut self, present: Present, settling: bool) -> Option<BaselineWrite> {
        if self.is_held() {
            return None;
        }
        let Present { network, scope, fingerprint, .. } = present;
        let is_current = |baseline: &Baseline| baseline.under(scope).1 == fingerprint;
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

    /// Nobody waits for the disk.
    pub fn replace(&mut self, baseline: Baseline) -> BaselineWrite {
        BaselineWrite { baseline: self.baseline.insert(Arc::new(baseline)).clone(), awaited: false }
    }
}

pub struct AcceptTimer {
    /// The uptime at the last change or new finding.
    pub since: Option<Duration>,
}

impl AcceptTimer {
    /// Call it after each read. Returns how long nothing has changed.
    pub fn follow(&mut self, changed: bool, uptime: Duration) -> Duration {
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
