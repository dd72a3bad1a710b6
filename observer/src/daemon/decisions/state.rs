//! What the daemon knows, and how a failed read, a stored baseline or a scheduler's report alters it.

use std::io;
use std::sync::Arc;

use log::Level;

use super::baseline::BaselineCheck;
use super::effect::Effect;
use super::input::Now;
use super::logins::ActorNames;
use super::snapshot_times::SnapshotTimes;
use crate::config::Config;
use crate::kernel::event_status::{EventSource, EventStatus};
use crate::model::attribution::actor::Actor;
use crate::model::attribution::tracker::ChangeTracker;
use crate::model::baseline::lifecycle::StoredBaseline;
use crate::model::findings::kind::Source;
use crate::model::findings::results::Checks;
use crate::model::history::Entry;
use crate::model::limits::LimitExceeded;
use crate::model::network::section::PATHS;
use crate::model::paths::detached_ports::DetachedPorts;
use crate::schedulers::interface::Report;
use crate::store::findings::SavedFindings;
use crate::view::View;

pub struct State {
    /// The next to be published.
    pub(super) view: View,
    pub(super) tracker: ChangeTracker,
    pub(super) baseline: BaselineCheck,
    pub(super) names: ActorNames,
    pub(super) moments: SnapshotTimes,
    /// The last to be published, or at first the last run's findings.
    pub(super) published: Arc<View>,
    /// Not yet handed to the loop.
    pub(super) effects: Vec<Effect>,
    pub(super) history_overflows: bool,
    /// As last handed to the disk. Its `last_seen` is the last run's, until the first read.
    pub(super) saved: SavedFindings,
    /// The digest and the config of the `last_seen` on the disk.
    pub(super) saved_for: Option<(String, Arc<Config>)>,
}

impl State {
    pub fn new(
        config: Arc<Config>,
        events: EventStatus,
        baseline: StoredBaseline,
        saved: SavedFindings,
    ) -> Self {
        let sees_tasks = events.source == EventSource::Ebpf;
        let mut tracker = ChangeTracker::new(Arc::new(config.scope.clone()), sees_tasks);
        tracker.detached_ports = DetachedPorts::restore(&saved.detached_ports);
        let view = View {
            checks: Checks::restore(saved.findings.clone()),
            last_change: saved.last_change,
            events,
            config,
            ..View::default()
        };
        Self {
            tracker,
            baseline: BaselineCheck::new(baseline, &saved),
            names: ActorNames::default(),
            moments: SnapshotTimes::default(),
            published: Arc::new(view.clone()),
            view,
            effects: Vec::new(),
            history_overflows: false,
            saved,
            saved_for: None,
        }
    }

    pub(super) fn note_gap(&mut self, why: String, now: Now) {
        let gap = Box::new(Entry::gap(why.clone(), now.time));
        self.effects.extend([Effect::Log(Level::Warn, why), Effect::Record(gap)]);
    }

    /// Everything stays as it was last seen, and no check looks healthy.
    pub(super) fn fail(&mut self, error: &anyhow::Error) {
        let why = format!("{error:#}");
        self.moments.fail(self.view.last_read);
        if self.view.read_error.replace(why.clone()).as_ref() != Some(&why) {
            self.effects.push(Effect::Log(Level::Error, why.clone()));
        }
        self.view
            .limits_exceeded
            .extend(error.downcast_ref::<LimitExceeded>().map(|exceeded| exceeded.0));
        let has_paths = !self.view.config.scope.ignores_section(PATHS);
        for source in
            Source::OF_READS.into_iter().filter(|source| has_paths || *source != Source::Path)
        {
            self.view.checks.fail(source, why.clone());
        }
    }

    pub(super) fn baseline_saved(&mut self, result: io::Result<()>, now: Now) {
        let ports = &mut self.tracker.detached_ports;
        let reply = self.baseline.saved(result, &mut self.view, ports, now, &mut self.effects);
        self.tracker.follow_links_of(&self.baseline.coverage);
        self.publish();
        self.effects.extend(reply);
    }

    pub(super) fn take_report(&mut self, source: Source, report: Report) {
        match report {
            Report::Repair(entry) => return self.effects.push(Effect::Record(entry)),
            Report::Pods(pods) => {
                self.names.pods = pods;
                let is_nameless =
                    |actor: &mut Actor| actor.pod_uid.is_some() && actor.pod.is_none();
                if !self.view.checks.actors_mut().any(is_nameless) {
                    return;
                }
            }
            // It was sent before a reload stopped the task.
            _ if self.view.checks.get(source).is_none() => return,
            Report::Checked(Ok(findings)) => _ = self.view.checks.succeed(source, findings),
            Report::Checked(Err(why)) => self.view.checks.fail(source, why),
            Report::CheckedInPart(findings, why) => {
                self.view.checks.succeed(source, findings);
                self.view.checks.fail(source, why);
            }
        }
        self.publish();
    }
}
