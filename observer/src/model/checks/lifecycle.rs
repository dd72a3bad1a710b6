//! The baseline's life cycle: learning, adopting, accepting, and being unreadable.
//!
//! Each step returns the write that it calls for. An `accept` counts only once its write succeeded.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::baseline::{Baseline, BaselineState};
use super::finding::Finding;
use crate::model::facts::scope::Scope;
use crate::model::network::Network;

/// What the state folder held at start.
pub(crate) enum StoredBaseline {
    Absent,
    Usable(Box<Baseline>),
    OfAnotherMachine,
    Unreadable(String),
}

#[derive(Debug)]
pub(crate) struct BaselineWrite {
    pub(crate) baseline: Arc<Baseline>,
    /// Keep a copy of the file that it replaces.
    pub(crate) keep_old: bool,
    /// It is tried once, and `Lifecycle::end_accept` waits for the result.
    pub(crate) awaited: bool,
}

/// The last read.
#[derive(Clone, Copy)]
pub(crate) struct Present<'a> {
    pub(crate) network: &'a Network,
    pub(crate) scope: &'a Scope,
    pub(crate) fingerprint: &'a str,
    pub(crate) time: Timestamp,
}

impl Present<'_> {
    fn as_baseline(&self, state: BaselineState) -> Baseline {
        Baseline::of(self.network, self.scope, state, self.time)
    }
}

#[derive(Default)]
pub(crate) struct Lifecycle {
    baseline: Option<Arc<Baseline>>,
    unreadable: Option<String>,
    /// The stored file is unreadable, another machine's, or of an older format.
    keep_old: bool,
    /// On its way to the disk.
    accepting: Option<Arc<Baseline>>,
    /// As the last run stored it.
    last_fingerprint: String,
}

impl Lifecycle {
    pub(crate) fn new(stored: StoredBaseline, last_fingerprint: String) -> Self {
        let empty = Self { last_fingerprint, ..Self::default() };
        match stored {
            StoredBaseline::Absent => empty,
            StoredBaseline::Usable(baseline) => Self {
                keep_old: baseline.named_links.is_none(),
                baseline: Some(baseline.into()),
                ..empty
            },
            StoredBaseline::OfAnotherMachine => Self { keep_old: true, ..empty },
            StoredBaseline::Unreadable(why) => {
                Self { unreadable: Some(why), keep_old: true, ..empty }
            }
        }
    }

    pub(crate) fn baseline(&self) -> Option<&Baseline> {
        self.baseline.as_deref()
    }

    /// The baseline, unless it is still being learnt.
    pub(crate) fn accepted(&self) -> Option<&Baseline> {
        self.baseline().filter(|baseline| baseline.state == BaselineState::Accepted)
    }

    pub(crate) fn unreadable(&self) -> Option<&String> {
        self.unreadable.as_ref()
    }

    pub(crate) fn is_accepting(&self) -> bool {
        self.accepting.is_some()
    }

    /// Only an `accept` may replace an unreadable baseline, and nothing may overtake one.
    pub(crate) fn is_held(&self) -> bool {
        self.unreadable.is_some() || self.is_accepting()
    }

    /// Call it after each read. `settling` says that the machine has only just booted.
    pub(crate) fn follow(&mut self, present: Present, settling: bool) -> Option<BaselineWrite> {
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
            None if self.baseline().is_some_and(is_current) => return None,
            None => present.as_baseline(BaselineState::Learning),
        };
        self.replace(next)
    }

    /// For `baseline.accept_after`, where nobody waits for the disk.
    pub(crate) fn accept_at_once(&mut self, present: Present) -> Option<BaselineWrite> {
        self.replace(present.as_baseline(BaselineState::Accepted))
    }

    pub(crate) fn begin_accept(&mut self, present: Present) -> BaselineWrite {
        let baseline =
            self.accepting.insert(Arc::new(present.as_baseline(BaselineState::Accepted)));
        BaselineWrite { baseline: baseline.clone(), keep_old: self.keep_old, awaited: true }
    }

    /// A failed write may have displaced one of the baseline that stays, so that is written again.
    pub(crate) fn end_accept(&mut self, stored: bool) -> Option<BaselineWrite> {
        let baseline = self.accepting.take()?;
        if !stored {
            return self.write();
        }
        (self.baseline, self.unreadable, self.keep_old) = (Some(baseline), None, false);
        None
    }

    fn replace(&mut self, baseline: Baseline) -> Option<BaselineWrite> {
        self.baseline = Some(Arc::new(baseline));
        self.write()
    }

    fn write(&mut self) -> Option<BaselineWrite> {
        let baseline = self.baseline.clone()?;
        Some(BaselineWrite {
            baseline,
            keep_old: std::mem::take(&mut self.keep_old),
            awaited: false,
        })
    }
}

/// How much longer `baseline.accept_after` waits; `None` if there is no drift to accept.
///
/// A finding can be younger than the last change, when an edit of the config brought it to light.
pub(crate) fn wait_before_accepting(
    drift: &[Finding],
    last_change: Option<Timestamp>,
    after: Duration,
    now: Timestamp,
) -> Option<Duration> {
    let newest = drift.iter().map(|finding| finding.since).max()?;
    let unchanged_for = now.duration_since(last_change.map_or(newest, |time| time.max(newest)));
    Some(after.saturating_sub(unchanged_for.try_into().unwrap_or_default()))
}
