//! What is wrong, since when, and who did it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::attribution::actor::Actor;
use crate::model::attribution::cause::Cause;
use crate::model::words::words;

words! {
    Source { Baseline = "baseline", Config = "config", Kernel = "kernel", Nomad = "nomad" }
}

impl Source {
    /// Their checks are made from each read. Every other source is a scheduler.
    pub(crate) const OF_READS: [Self; 3] = [Self::Baseline, Self::Config, Self::Kernel];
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
    /// Says what to do. It must not vary while nothing changes: a new text gets a new actor.
    pub message: String,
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
        }
    }
}
