//! What is wrong, since when, and who did it.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::obstacle::Obstacle;
use crate::model::attribution::actor::Actor;
use crate::model::attribution::cause::Cause;
use crate::model::facts::diff::{Change, Values};
use crate::model::facts::key::Key;
use crate::model::facts::path_summary::PathSummary;
use crate::model::network::BridgeSupport;
use crate::model::network::name::Name;
use crate::model::words::words;

words! {
    Source {
        Baseline = "baseline",
        Config = "config",
        Kernel = "kernel",
        Nomad = "nomad",
        Path = "path",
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
        }
    }

    pub(crate) fn about(self, key: FindingKey, values: Option<Observed>) -> Self {
        Self { key: Some(key), values, ..self }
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
