//! What is wrong, since when, and who did it.

pub mod kind;
pub mod results;

use std::net::IpAddr;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Finding {
    pub source: Source,
    pub kind: FindingKind,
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

// `remote = "Self"` makes the derived code two plain functions, so that reading can do one more step.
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
            undo: Vec::new(),
        }
    }

    pub fn about(self, key: FindingKey, values: Option<Observed>) -> Self {
        let finding = Self { key: Some(key), values, ..self };
        let (old, value) = match finding.change() {
            Some(change) => (change.old, Some(change.value)),
            None => finding.old_and_new().unzip(),
        };
        Self { old, value, ..finding }
    }

    /// What `subject` was and is, in as few words as will do beside it.
    pub fn old_and_new(&self) -> Option<(String, String)> {
        if let Some(Observed::Paths { moved, .. }) = &self.values {
            return moved.first().map(|worst| (worst.old.way.clone(), worst.new.way.clone()));
        }
        self.change().map(|change| change.old_and_new())
    }

    /// When `actor` acted.
    pub fn time(&self) -> Timestamp {
        self.changed.unwrap_or(self.since)
    }

    /// Equal for the findings that one read opened or changed.
    pub fn change_time(&self) -> Timestamp {
        self.found_with.unwrap_or(self.time())
    }

    pub fn path(&self) -> Option<PathKey> {
        match self.key {
            Some(FindingKey::Fact(Key::Path(key))) => Some(key),
            _ => None,
        }
    }

    pub fn is_from_a_change(&self) -> bool {
        self.is_drift() && self.key != Some(FindingKey::Node)
    }

    /// Somebody made every difference from the baseline. Other findings may have no cause but a lack.
    pub fn has_actor(&self) -> bool {
        self.actor.kind != ActorKind::Unknown || self.is_from_a_change()
    }

    /// Whether `accept` can clear it.
    pub fn is_drift(&self) -> bool {
        matches!(self.source, Source::Baseline | Source::Path)
    }

    /// For a difference from the baseline.
    pub fn change(&self) -> Option<Change> {
        match (&self.key, &self.values) {
            (Some(FindingKey::Fact(key)), Some(Observed::Drift(values))) => {
                Some(Change::new(key.clone(), values.clone()))
            }
            _ => None,
        }
    }
}
