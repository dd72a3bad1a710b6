//! Records each repair in the metric and the log, and makes its entry for the history.

use jiff::Timestamp;
use log::Level;
use prometheus::IntCounterVec;

use super::policy::{RepairOutcome, RepairResult};
use super::remedy::Remedy;
use super::stop::StopOutcome;
use crate::config::NomadConfig;
use crate::logging::log_fields;
use crate::model::attribution::actor::{Actor, ActorDetails, ActorKind, Cause};
use crate::model::facts::key::Object;
use crate::model::history::Entry;

// The `action` labels for stopping an allocation and for loading the bridge module. The other
// actions are the remedies.
const STOP: &str = "stop";
const LOAD_MODULE: &str = "load_module";

pub struct Recorder(IntCounterVec);

impl Recorder {
    /// Also creates the metric's series, so that they show as zero before the first repair.
    pub fn new(repairs: IntCounterVec, config: &NomadConfig) -> Self {
        let remedies = Remedy::ALL.iter().map(|remedy| remedy.as_str());
        let others =
            [(STOP, config.stop_stranded), (LOAD_MODULE, Remedy::any_is_permitted(config))];
        let others = others.into_iter().filter_map(|(action, is_on)| is_on.then_some(action));
        for action in remedies.chain(others) {
            for result in RepairResult::ALL {
                repairs.with_label_values(&[action, result.as_str()]);
            }
        }
        Self(repairs)
    }

    pub fn repaired(&self, RepairOutcome { remedy, result, detail }: RepairOutcome) -> Entry {
        self.record(remedy.as_str(), result, &detail)
    }

    pub fn stopped(&self, StopOutcome { result, detail }: StopOutcome) -> Entry {
        self.record(STOP, result, &detail)
    }

    pub fn asked_for_bridge_module(&self, is_loaded: bool) -> Entry {
        match is_loaded {
            true => self.record(LOAD_MODULE, RepairResult::Ok, "bridge"),
            false => {
                self.record(LOAD_MODULE, RepairResult::Failed, "the kernel did not load bridge")
            }
        }
    }

    fn record(&self, action: &str, result: RepairResult, detail: &str) -> Entry {
        self.0.with_label_values(&[action, result.as_str()]).inc();
        let level = if result == RepairResult::Ok { Level::Info } else { Level::Warn };
        let fields = [
            ("source", "nomad"),
            ("action", action),
            ("result", result.as_str()),
            ("detail", detail),
        ];
        log_fields(level, "repair", fields.map(|(key, text)| (key, text.into())).into());
        let actor = Actor::from(ActorDetails {
            kind: ActorKind::Process,
            pid: Some(std::process::id()),
            comm: Some("netdrift".into()),
            uid: Some(rustix::process::getuid().as_raw()),
            ..ActorDetails::default()
        });
        let cause = Cause { time: Timestamp::now(), actor };
        Entry::note(Object::Repair, format!("nomad {action} {result}: {detail}"), cause)
    }
}
