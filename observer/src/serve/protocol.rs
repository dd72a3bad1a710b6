//! What goes over the control socket: one JSON line each way, and more for the history.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::kernel::event_status::EventStatus;
use crate::model::checks::declared::{FloatingState, NetworkState};
use crate::model::checks::finding::{Finding, Source};
use crate::model::facts::snapshot::Snapshot;
use crate::model::history::Entry;
use crate::model::network::name::Name;
use crate::view::{BaselineSummary, View};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    Accept { fingerprint: Option<String> },
    Log { since: Option<Timestamp>, device: Option<String>, follow: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Status(Box<Status>),
    Accepted(BaselineSummary),
    /// The fingerprint is not the one that was to be accepted, but this.
    Moved(String),
    Entry(Box<Entry>),
    /// There are no more entries.
    End,
    Error(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    // A daemon of release 0.1.0, not yet restarted after an upgrade, sends neither of these two.
    #[serde(default)]
    pub host: Name,
    #[serde(default)]
    pub digest: String,
    pub fingerprint: String,
    pub findings: Vec<Finding>,
    /// Open, and past the limit of those listed.
    pub omitted_findings: usize,
    pub baseline: Option<BaselineSummary>,
    pub checks: BTreeMap<Source, CheckStatus>,
    pub networks: Vec<NetworkState>,
    pub floating: Vec<FloatingState>,
    pub events: EventStatus,
    pub last_read: Timestamp,
    pub last_change: Option<Timestamp>,
    pub snapshot: Snapshot,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckStatus {
    pub success: bool,
    pub error: Option<String>,
}

impl Status {
    pub fn of(view: &View) -> Self {
        let findings: Vec<Finding> = view.checks.findings().into_iter().cloned().collect();
        let open: usize = view.checks.iter().flat_map(|(_, check)| check.open.values()).sum();
        Self {
            host: view.snapshot.host.clone(),
            digest: view.snapshot.digest.clone(),
            fingerprint: view.snapshot.fingerprint.clone(),
            omitted_findings: open - findings.len(),
            findings,
            baseline: view.baseline.clone(),
            checks: view
                .checks
                .iter()
                .map(|(source, check)| {
                    (
                        source,
                        CheckStatus { success: check.error.is_none(), error: check.error.clone() },
                    )
                })
                .collect(),
            networks: view.resolved.networks.clone(),
            floating: view.resolved.floating.clone(),
            events: view.events.clone(),
            last_read: view.last_read,
            last_change: view.last_change,
            snapshot: Snapshot::clone(&view.snapshot),
        }
    }
}
