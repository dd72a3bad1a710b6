//! What goes over the control socket: one JSON line each way, and more for the history.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::kernel::event_status::EventStatus;
use crate::model::attribution::actor::Actor;
use crate::model::checks::acceptance::selection::Selection;
use crate::model::checks::declared::{FloatingState, NetworkState};
use crate::model::checks::finding::{Finding, Source};
use crate::model::facts::snapshot::Snapshot;
use crate::model::history::Entry;
use crate::model::network::name::Name;
use crate::model::undo;
use crate::store::history::selection::Position;
use crate::store::history::snapshots::search::NotOnRecord;
use crate::view::{BaselineSummary, View};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    Accept {
        fingerprint: Option<String>,
    },
    Log {
        since: Option<Timestamp>,
        device: Option<String>,
        follow: bool,
        #[serde(default)]
        after: Option<Position>,
    },
    /// A variant of its own, since a daemon that ignored the options would accept everything.
    AcceptWith {
        fingerprint: Option<String>,
        options: Box<AcceptOptions>,
    },
    Snapshot(When),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AcceptOptions {
    pub(crate) selection: Selection,
    pub(crate) dry_run: bool,
    pub(crate) reason: Option<Name>,
    /// As it describes itself, since the unit hides other users' processes from the daemon. Only
    /// those who could edit the history may accept.
    pub(crate) client: Actor,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    Baseline,
    Now,
    At(Timestamp),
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
    Acceptance(Box<Acceptance>),
    Snapshot(Box<Snapshot>),
    NotOnRecord(NotOnRecord),
}

/// How every release has started its answer to a request that it does not know.
pub(crate) const NOT_UNDERSTOOD: &str = "the daemon does not understand the request";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acceptance {
    #[serde(flatten)]
    pub(crate) baseline: Option<BaselineSummary>,
    /// False for a dry run, and when nothing matched.
    pub(crate) stored: bool,
    pub(crate) accepted: Vec<Finding>,
    pub(crate) left: Vec<Finding>,
    pub(crate) waiting: Vec<Waiting>,
}

/// A finding that matched and stays open, since it is on a new link that did not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub(crate) subject: String,
    pub(crate) link: Name,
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
    /// The lines of `status --undo`. `None` from a daemon of release 0.1.0.
    #[serde(default)]
    pub undo: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckStatus {
    pub success: bool,
    pub error: Option<String>,
}

impl Status {
    pub fn of(view: &View) -> Self {
        let mut findings: Vec<Finding> = view.checks.findings().into_iter().cloned().collect();
        let baseline = view.baseline_network.as_deref().filter(|_| view.has_network());
        let present = (&*view.network, &view.config.scope, &*view.detached_ports);
        let undo = Some(undo::script(baseline, present, &mut findings));
        let open = view.checks.count_open();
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
            undo,
        }
    }
}
