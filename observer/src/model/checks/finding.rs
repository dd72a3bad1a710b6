//! What is wrong, since when, and who did it.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::obstacle::Obstacle;
use crate::model::attribution::actor::{Actor, ActorKind};
use crate::model::attribution::cause::Cause;
use crate::model::facts::diff::{Change, Values};
use crate::model::facts::key::Key;
use crate::model::facts::path_summary::PathSummary;
use crate::model::network::BridgeSupport;
use crate::model::network::name::Name;
use crate::model::network::path::PathKey;
use crate::model::words::words;

words! {
    Source {
        Baseline = "baseline",
        Config = "config",
        Kernel = "kernel",
        Nomad = "nomad",
        Path = "path",
        Kubernetes = "kubernetes",
    }
}

impl Source {
    /// Their checks are made from each read. Every other source is a scheduler.
    pub(crate) const OF_READS: [Self; 4] = [Self::Baseline, Self::Config, Self::Kernel, Self::Path];
}

words! {
    /// The worst comes first.
    Severity { Critical = "critical", Warning = "warning", Info = "info" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub source: Source,
    /// One of those listed in `docs/findings.md`.
    pub kind: String,
    pub severity: Severity,
    pub subject: String,
    pub since: Timestamp,
    pub actor: Actor,
    /// Says what to do.
    pub message: String,
    /// With `kind`, its identity. `None` in findings that release 0.1.0 stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<FindingKey>,
    /// What was found. When this changes, the finding gets a new actor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Observed>,
    /// These two are `values` in words, as in the history.
    #[serde(default)]
    pub old: Option<String>,
    #[serde(default)]
    pub value: Option<String>,
    /// When it got its present values, if that was after it opened.
    #[serde(default)]
    pub changed: Option<Timestamp>,
    /// The time of the last change that the same read found, if that was another's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_with: Option<Timestamp>,
    /// The commands that reverse it, or comments that say why none does. Only a status has them.
    #[serde(default)]
    pub undo: Vec<String>,
}

/// What a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FindingKey {
    Node,
    /// One that the config or a scheduler declares.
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
    /// The same, where the record names no device.
    NodeAddress {
        address: IpAddr,
    },
    Workload {
        id: Name,
    },
    #[serde(untagged)]
    Fact(Key),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Observed {
    /// The baseline's value, and the present one.
    Drift(Values),
    Obstacle(Obstacle),
    Bridge(BridgeSupport),
    /// Those whose coming or going caused it.
    Addresses(Vec<IpAddr>),
    /// Those that one change moved, the worst first.
    Paths {
        moved: Vec<MovedPath>,
        omitted: usize,
    },
    Ports(Vec<Name>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovedPath {
    pub(crate) old: PathSummary,
    pub(crate) new: PathSummary,
}

impl Finding {
    pub fn new(
        source: Source,
        kind: &str,
        severity: Severity,
        subject: String,
        message: String,
        cause: Cause,
    ) -> Self {
        Self {
            source,
            kind: kind.to_owned(),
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
            undo: Vec::new(),
        }
    }

    pub(crate) fn about(self, key: FindingKey, values: Option<Observed>) -> Self {
        let finding = Self { key: Some(key), values, ..self };
        let (old, value) = match finding.change() {
            Some(change) => (change.old, Some(change.value)),
            None => finding.old_and_new().unzip(),
        };
        Self { old, value, ..finding }
    }

    /// What `subject` was and is, in as few words as will do beside it.
    pub(crate) fn old_and_new(&self) -> Option<(String, String)> {
        if let Some(Observed::Paths { moved, .. }) = &self.values {
            return moved.first().map(|worst| (worst.old.way.clone(), worst.new.way.clone()));
        }
        self.change().map(|change| change.old_and_new())
    }

    /// When `actor` acted.
    pub(crate) fn time(&self) -> Timestamp {
        self.changed.unwrap_or(self.since)
    }

    /// Equal for the findings that one read opened or changed.
    pub(crate) fn change_time(&self) -> Timestamp {
        self.found_with.unwrap_or(self.time())
    }

    pub(crate) fn path(&self) -> Option<PathKey> {
        match self.key {
            Some(FindingKey::Fact(Key::Path(key))) => Some(key),
            _ => None,
        }
    }

    pub(crate) fn is_from_a_change(&self) -> bool {
        self.is_drift() && self.key != Some(FindingKey::Node)
    }

    /// Somebody made every difference from the baseline. Other findings may have no cause but a lack.
    pub(crate) fn has_actor(&self) -> bool {
        self.actor.kind != ActorKind::Unknown || self.is_from_a_change()
    }

    /// Whether `accept` can clear it.
    pub(crate) fn is_drift(&self) -> bool {
        matches!(self.source, Source::Baseline | Source::Path)
    }

    /// For a difference from the baseline.
    pub(crate) fn change(&self) -> Option<Change> {
        match (&self.key, &self.values) {
            (Some(FindingKey::Fact(key)), Some(Observed::Drift(values))) => {
                Some(Change::of(key.clone(), values.clone()))
            }
            _ => None,
        }
    }
}
