//! The messages of the control socket, each one line of JSON. A client sends one `Request` and gets
//! one `Reply`, except that the history comes as one reply for each entry.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::kernel::event_status::EventStatus;
use crate::model::attribution::actor::Actor;
use crate::model::baseline::acceptance::partial::{Refusal, Waiting};
use crate::model::baseline::acceptance::selection::Selection;
use crate::model::facts::snapshot::Snapshot;
use crate::model::findings::Finding;
use crate::model::findings::kind::Source;
use crate::model::harm::explanation::{Answer, Question};
use crate::model::history::Entry;
use crate::model::network::name::Name;
use crate::model::owners::learnt::Learnt;
use crate::model::paths::path::Purpose;
use crate::model::paths::summary::PathSummary;
use crate::model::requirements::resolved::{FloatingState, NetworkState};
use crate::store::history::selection::Position;
use crate::store::history::snapshots::search::NotOnRecord;
use crate::view::{BaselineSummary, View};

/// What a client asks of the daemon. The daemon refuses a field that it does not know, since
/// ignoring one might make it do more than was asked.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Status,
    AcceptDrift(Box<AcceptOptions>),
    Log { since: Option<Timestamp>, device: Option<String>, follow: bool, after: Option<Position> },
    Snapshot(When),
    Why(Question),
    Learnt,
    Names,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AcceptOptions {
    /// Nothing is accepted unless the network has this fingerprint or digest.
    pub fingerprint: Option<String>,
    pub selection: Selection,
    pub dry_run: bool,
    /// Whether to bring back the baseline from before the last accept instead.
    pub revert: bool,
    /// A learnt floating address to forget instead.
    pub retire: Option<IpAddr>,
    pub reason: Option<Name>,
    /// The client's description of itself, which is needed because the systemd unit hides other
    /// users' processes from the daemon. It can be trusted, since only those who could edit the
    /// history anyway may accept.
    pub client: Actor,
}

/// Which state of the network a snapshot is to show.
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
    /// Nothing was accepted, since the network does not have the fingerprint or digest that the
    /// request named. The value is the one that the network has.
    Moved(String),
    Entry(Box<Entry>),
    /// There are no more entries.
    End,
    Error(String),
    Acceptance(Box<Acceptance>),
    Snapshot(Box<Snapshot>),
    NotOnRecord(NotOnRecord),
    Answer(Box<Answer>),
    Learnt(Box<Learnt>),
    Names(Box<Names>),
}

/// How the daemon starts its answer to a request that it cannot parse.
pub const NOT_UNDERSTOOD: &str = "the daemon does not understand the request";

/// What stands in the undo for the commands that would show firewall rules.
pub const PRIVATE_UNDO: &str =
    "# Only those who may run `netdrift log` get the commands for the firewall.";

/// The result of an accept, which `accept --json` prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acceptance {
    #[serde(flatten)]
    pub baseline: Option<BaselineSummary>,
    /// Whether a new baseline was stored. It is false for a dry run, and when nothing matched.
    pub stored: bool,
    pub accepted: Vec<Finding>,
    /// The findings that stay open.
    pub left: Vec<Finding>,
    pub waiting: Vec<Waiting>,
    pub refused: Vec<Refusal>,
}

/// The names that a shell's completions offer. They come from the view alone, which is quick.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Names {
    /// The subjects of the findings that `accept` can clear.
    pub subjects: BTreeSet<String>,
    /// What `--by` can call the actors of those findings.
    pub drift_actors: BTreeSet<String>,
    /// The same, and what it can call the actors of the recent changes.
    pub history_actors: BTreeSet<String>,
    /// The devices of the recent changes, which may have gone since.
    pub history_devices: BTreeSet<String>,
}

impl Names {
    /// Whoever may not read the history gets no more than a reduced status holds.
    pub fn new(view: &View, may_read_history: bool) -> Self {
        let names_of = |actor: &Actor| -> Vec<String> {
            let actor = if may_read_history { actor.clone() } else { actor.reduced() };
            let details = [&actor.comm, &actor.login, &actor.unit, &actor.container, &actor.pod];
            let names = details.into_iter().filter_map(Option::as_deref).chain([actor.label()]);
            names.filter(|name| actor.is_called(name)).map(str::to_owned).collect()
        };
        let mut names = Self::default();
        for finding in view.checks.findings().into_iter().filter(|finding| finding.is_drift()) {
            names.subjects.insert(finding.subject.clone());
            names.drift_actors.extend(names_of(&finding.actor));
        }
        names.history_actors.clone_from(&names.drift_actors);
        for entry in view.recent_changes.iter().filter(|_| may_read_history) {
            names.history_actors.extend(names_of(&entry.actor));
            names.history_devices.extend(entry.device.as_ref().map(Name::to_string));
        }
        names
    }
}

/// The daemon's state, which `status --json` prints. The daemon writes the findings from another
/// type than a list, to save copying them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status<Findings = Vec<Finding>> {
    pub host: Name,
    pub digest: String,
    pub fingerprint: String,
    pub findings: Findings,
    /// How many more findings are open than `findings` lists.
    pub omitted_findings: usize,
    pub baseline: Option<BaselineSummary>,
    pub checks: BTreeMap<Source, CheckStatus>,
    /// What the daemon has no right to read, by section.
    pub unwatched: BTreeMap<Name, String>,
    pub networks: Vec<NetworkState>,
    pub floating: Vec<FloatingState>,
    pub events: EventStatus,
    pub last_read: Timestamp,
    pub last_change: Option<Timestamp>,
    pub snapshot: Arc<Snapshot>,
    /// The lines of the script that `status --undo` prints.
    pub undo: Vec<String>,
}

/// `Reply::Status` as the daemon writes it.
#[derive(Serialize)]
pub(super) struct StatusReply<Findings> {
    pub(super) status: Status<Findings>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckStatus {
    pub success: bool,
    pub error: Option<String>,
}

/// The paths that `netdrift status` and the status page list. An unreachable Internet is left out:
/// most nodes lack either IPv4 or IPv6, which is no fault, and a path that was lost is a finding.
pub fn main_paths(snapshot: &Snapshot) -> impl Iterator<Item = &PathSummary> {
    let prominent = snapshot.paths.iter().filter(|path| path.is_prominent());
    prominent.filter(|path| path.reachable || path.purpose != Purpose::Internet)
}
