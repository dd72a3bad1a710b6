//! Tells the daemon what the task found and did.

use jiff::Timestamp;
use log::Level;
use prometheus::IntCounterVec;
use tokio::sync::mpsc;

use super::policy::{RepairOutcome, RepairResult};
use super::remedy::Remedy;
use super::stop::StopOutcome;
use crate::config::NomadConfig;
use crate::logging::log_fields;
use crate::model::attribution::actor::{Actor, ActorKind, Cause};
use crate::model::facts::key::Object;
use crate::model::findings::Finding;
use crate::model::history::Entry;
use crate::schedulers::interface::{Report, same_findings};

/// The `action` label for stopping an allocation. The other actions are the remedies.
const STOP: &str = "stop";

/// Sends findings to the daemon, and records each repair in the metric, the log and the history.
pub struct Reporter {
    reports: mpsc::Sender<Report>,
    repairs: IntCounterVec,
    reported: Option<Result<Vec<Finding>, String>>,
}

impl Reporter {
    /// Also creates the metric's series, so that they show as zero before the first repair.
    pub fn new(
        reports: mpsc::Sender<Report>,
        repairs: IntCounterVec,
        config: &NomadConfig,
    ) -> Self {
        let remedies = Remedy::ALL.iter().map(|remedy| remedy.as_str());
        for action in remedies.chain(config.stop_stranded.then_some(STOP)) {
            for result in RepairResult::ALL {
                repairs.with_label_values(&[action, result.as_str()]);
            }
        }
        Self { reports, repairs, reported: None }
    }

    /// Reports a check's result only if it differs from the last, because every report makes a new
    /// view.
    pub async fn checked(&mut self, checked: Result<Vec<Finding>, String>) {
        let known = match (&self.reported, &checked) {
            (Some(Ok(old)), Ok(new)) => same_findings(old, new),
            (Some(Err(old)), Err(new)) => old == new,
            _ => false,
        };
        if !known {
            self.reported = Some(checked.clone());
            let _ = self.reports.send(Report::Checked(checked)).await;
        }
    }

    pub async fn repaired(&self, RepairOutcome { remedy, result, detail }: RepairOutcome) {
        self.record(remedy.as_str(), result, &detail).await;
    }

    pub async fn stopped(&self, StopOutcome { result, detail }: StopOutcome) {
        self.record(STOP, result, &detail).await;
    }

    async fn record(&self, action: &str, result: RepairResult, detail: &str) {
        self.repairs.with_label_values(&[action, result.as_str()]).inc();
        let level = if result == RepairResult::Ok { Level::Info } else { Level::Warn };
        let fields = [
            ("source", "nomad"),
            ("action", action),
            ("result", result.as_str()),
            ("detail", detail),
        ];
        log_fields(level, "repair", fields.map(|(key, text)| (key, text.into())).into());
        let actor = Actor {
            kind: ActorKind::Process,
            pid: Some(std::process::id()),
            comm: Some("netdrift".into()),
            uid: Some(rustix::process::getuid().as_raw()),
            ..Actor::default()
        };
        let cause = Cause { time: Timestamp::now(), actor };
        let entry =
            Entry::note(Object::Repair, format!("nomad {action} {result}: {detail}"), cause);
        let _ = self.reports.send(Report::Repair(Box::new(entry))).await;
    }
}
