//! The daemon's present knowledge. The event loop publishes it, and everything else only reads it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::kernel::event_status::EventStatus;
use crate::model::attribution::address_blips::AddressBlips;
use crate::model::attribution::cause::Causes;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::snapshot::Snapshot;
use crate::model::facts::summary::Summary;
use crate::model::findings::results::SourceResults;
use crate::model::harm::watchlist::Watchlist;
use crate::model::history::Entry;
use crate::model::limits::Limit;
use crate::model::network::Network;
use crate::model::paths::detached_ports::DetachedPort;
use crate::model::requirements::resolved::Resolved;

#[derive(Clone, Debug, Default)]
pub struct View {
    pub config: Arc<Config>,
    /// The last read that succeeded, with nothing left out.
    pub network: Arc<Network>,
    pub coverage: Arc<Coverage>,
    pub snapshot: Arc<Snapshot>,
    /// What the next snapshot is made from.
    pub summary: Arc<Summary>,
    /// The state of the networks and floating addresses that the config declares.
    pub resolved: Arc<Resolved>,
    /// Who was behind the latest changes to addresses and `local` routes.
    pub causes: Arc<Causes>,
    pub address_blips: Arc<AddressBlips>,
    /// The baseline's summary, or `None` while the stored baseline cannot be read.
    pub baseline: Option<BaselineSummary>,
    pub baseline_network: Option<Arc<Baseline>>,
    pub detached_ports: Arc<[DetachedPort]>,
    /// The last settled changes since the start, oldest first.
    pub recent_changes: Arc<[Entry]>,
    pub watchlist: Arc<Watchlist>,
    pub checks: SourceResults,
    pub events: EventStatus,
    pub limits_exceeded: BTreeSet<Limit>,
    /// Why the last read failed. The network is then that of an earlier read.
    pub read_error: Option<String>,
    pub last_read: Timestamp,
    pub last_change: Option<Timestamp>,
    pub fingerprint_changes: u64,
    /// How many reads have found other drift than the one before.
    pub drift_changes: u64,
    /// When the last read ended, whether or not it succeeded.
    pub last_attempt: Option<Instant>,
}

impl View {
    /// Whether any read has succeeded. Until then, `network` is empty and means nothing.
    pub fn has_network(&self) -> bool {
        !self.snapshot.fingerprint.is_empty()
    }

    /// If the last read failed, the reason that a check gives for being unable to compare.
    pub fn read_failure(&self) -> Option<String> {
        let error = self.read_error.as_ref()?;
        Some(format!("the kernel's network cannot be read: {error}"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaselineSummary {
    pub fingerprint: String,
    pub state: BaselineState,
    pub taken: Timestamp,
    /// Until when changes join a baseline that is being learnt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learning_until: Option<Timestamp>,
}
