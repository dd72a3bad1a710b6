//! Findings: what is wrong, since when, and who did it.
//!
//! `kind` classifies findings, and `results` keeps each source's open findings between reads.
//! `changes` says which findings one message announces, and `groups` which are shown under one actor.

mod changes;
pub mod groups;
pub mod kind;
pub mod results;

use std::net::IpAddr;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use self::kind::{FindingKind, Severity, Source};
use super::attribution::actor::Cause;
use super::paths::path::PathKey;
use super::paths::summary::PathSummary;
use super::requirements::obstacle::Obstacle;
use crate::model::attribution::actor::{Actor, ActorKind};
use crate::model::facts::diff::{Change, Values};
use crate::model::facts::key::Key;
use crate::model::network::BridgeSupport;
use crate::model::network::name::Name;

/// One problem with the node's network. It is stored, and shown by `--json`, in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Finding {
    pub source: Source,
    pub kind: FindingKind,
    pub severity: Severity,
    pub subject: String,
    pub since: Timestamp,
    pub actor: Actor,
    /// Says what is wrong and what to do.
    pub message: String,
    /// The part of `message` that says why a fact has its value, if the value does not show that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explanation: Option<String>,
    /// What the finding is about. With `kind`, this identifies it. A stored finding may have no
    /// key, and then gets one at the next check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<FindingKey>,
    /// What was found. When this changes, the finding gets a new actor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Observed>,
    /// The old side of `values` as text, worded as in the history.
    #[serde(default)]
    pub old: Option<String>,
    /// The new side of `values` as text, worded as in the history.
    #[serde(default)]
    pub value: Option<String>,
    /// When the finding got its present `values`, if that was after it opened.
    #[serde(default)]
    pub changed: Option<Timestamp>,
    /// The time of the change that the finding belongs to, if that differs from the finding's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_with: Option<Timestamp>,
    /// A hash of that change, which is equal on the nodes where the same thing was done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// The services, workloads and destinations that it has cut off, moved or opened.
    #[serde(default)]
    pub affects: Arc<[String]>,
    /// For a health check's fault, the drifted facts that are blamed for it. Each check finds them anew.
    #[serde(skip)]
    pub blamed: Vec<Key>,
    /// The lines that differ from the baseline's, if the fact has a listing. They are private.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<String>,
    /// The commands that reverse the finding, or comments that say why none can. They are filled in
    /// only for a status.
    #[serde(default)]
    pub undo: Vec<String>,
}

// `remote = "Self"` turns the derived code into two plain functions. That lets `deserialize` add a
// step, which restores the values' types from the key.
impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Finding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut finding = Self::deserialize(deserializer)?;
        if let (Some(FindingKey::Fact(key)), Some(Observed::Drift(values))) =
            (&finding.key, &mut finding.values)
        {
            values.restore_types(key);
        }
        Ok(finding)
    }
}

/// What a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FindingKey {
    /// The node as a whole.
    Node,
    /// A network that the config or a scheduler declares.
    Network {
        name: String,
    },
    Floating {
        name: String,
    },
    /// An address in a scheduler's record, which has no prefix length.
    RecordedAddress {
        device: Name,
        address: IpAddr,
    },
    /// An address in a scheduler's record that names no device.
    NodeAddress {
        address: IpAddr,
    },
    Workload {
        id: Name,
    },
    /// A destination, a service or a group of workloads whose traffic is harmed.
    Traffic {
        name: String,
    },
    Gateway {
        device: Name,
        address: IpAddr,
    },
    /// One of the kernel's tables.
    Table {
        name: String,
    },
    #[serde(untagged)]
    Fact(Key),
}

/// The values that a finding reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Observed {
    /// The baseline's value, and the present one.
    Drift(Values),
    Obstacle(Obstacle),
    Bridge(BridgeSupport),
    /// The addresses whose addition or removal caused the finding.
    Addresses(Vec<IpAddr>),
    /// The paths that one change moved, the worst first.
    Paths {
        moved: Vec<MovedPath>,
        omitted: usize,
    },
    /// The ports that lost their bridge.
    Ports(Vec<Name>),
    /// What a health check expects, and what it has found instead.
    Fault {
        expected: String,
        found: String,
    },
    /// What blocks the traffic, the thing after whose change that began, and all the changes behind it.
    Harm {
        obstacle: String,
        after: Option<String>,
        changes: Vec<(Key, Values)>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovedPath {
    pub old: PathSummary,
    pub new: PathSummary,
}

impl Finding {
    pub fn new(
        source: Source,
        kind: FindingKind,
        severity: Severity,
        subject: String,
        message: String,
        cause: Cause,
    ) -> Self {
        Self {
            source,
            kind,
            severity,
            subject,
            since: cause.time,
            actor: cause.actor,
            message,
            key: None,
            values: None,
            old: None,
            value: None,
            changed: None,
            found_with: None,
            signature: None,
            explanation: None,
            affects: Arc::default(),
            blamed: Vec::new(),
            diff: Vec::new(),
            undo: Vec::new(),
        }
    }

    /// Sets the finding's key and values, and the text of those values.
    pub fn with_key(self, key: FindingKey, values: Option<Observed>) -> Self {
        let finding = Self { key: Some(key), values, ..self };
        let (old, value) = match finding.change() {
            Some(change) => (change.old, Some(change.value)),
            None => finding.old_and_new().unzip(),
        };
        Self { old, value, ..finding }
    }

    /// The old and the new value as short texts, to be shown beside `subject`.
    pub fn old_and_new(&self) -> Option<(String, String)> {
        match &self.values {
            Some(Observed::Paths { moved, .. }) => moved
                .first()
                .map(|worst| (worst.old.route.to_string(), worst.new.route.to_string())),
            Some(Observed::Harm { obstacle, after, .. }) => {
                let after = after.as_ref().map(|thing| format!(" by the change to {thing}"));
                Some(("passed".into(), format!("blocked{}: {obstacle}", after.unwrap_or_default())))
            }
            Some(Observed::Fault { expected, found }) => Some((expected.clone(), found.clone())),
            _ => self.change().map(|change| change.old_and_new()),
        }
    }

    /// Whether the finding says that traffic is stopped.
    pub fn is_harm(&self) -> bool {
        matches!(
            self.kind,
            FindingKind::PathLost | FindingKind::ServiceCutOff | FindingKind::WorkloadCutOff
        )
    }

    /// The changes that have blocked a walk, if the finding is about one.
    pub fn harmful_changes(&self) -> Vec<Change> {
        let Some(Observed::Harm { changes, .. }) = &self.values else {
            return Vec::new();
        };
        changes.iter().map(|(key, values)| Change::from_stored(key, values)).collect()
    }

    /// When `actor` acted.
    pub fn time(&self) -> Timestamp {
        self.changed.unwrap_or(self.since)
    }

    /// A time that is equal for all findings of one change, to group them by.
    pub fn change_time(&self) -> Timestamp {
        self.found_with.unwrap_or(self.time())
    }

    /// The path that the finding is about, if it is about one.
    pub fn path(&self) -> Option<PathKey> {
        match self.key {
            Some(FindingKey::Fact(Key::Path(key))) => Some(key),
            _ => None,
        }
    }

    /// Whether a change of the network caused the finding. That holds for all drift except an
    /// unreadable baseline.
    pub fn is_from_a_change(&self) -> bool {
        self.is_drift() && self.key != Some(FindingKey::Node)
    }

    /// Whether an actor should be shown, even an unknown one. Somebody made every difference from
    /// the baseline, but another finding may only mean that something was never there.
    pub fn has_actor(&self) -> bool {
        self.actor.kind != ActorKind::Unknown || self.is_from_a_change()
    }

    /// Whether `accept` can clear the finding.
    pub fn is_drift(&self) -> bool {
        matches!(self.source, Source::Baseline | Source::Path) && !self.is_from_a_check()
    }

    /// Whether a health check has made the finding.
    pub fn is_from_a_check(&self) -> bool {
        self.source == Source::Kernel || matches!(self.values, Some(Observed::Fault { .. }))
    }

    /// Whether the finding is about a fact that no snapshot has, and so no digest covers.
    pub fn is_outside_snapshot(&self) -> bool {
        matches!(&self.key, Some(FindingKey::Fact(Key::Section(fact))) if !fact.description().is_in_snapshot(&fact.name))
    }

    /// The finding as a change of one fact, if it is a fact's difference from the baseline.
    pub fn change(&self) -> Option<Change> {
        match (&self.key, &self.values) {
            (Some(FindingKey::Fact(key)), Some(Observed::Drift(values))) => {
                Some(Change::new(key.clone(), values.clone()))
            }
            _ => None,
        }
    }
}
