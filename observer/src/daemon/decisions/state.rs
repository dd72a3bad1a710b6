//! What the daemon knows, and how a failed read, a stored baseline or a scheduler's report changes
//! it.

use std::io;
use std::sync::Arc;

use log::Level;

use super::baseline::BaselineCheck;
use super::effect::Effect;
use super::input::Now;
use super::names::ActorNames;
use super::snapshot_times::SnapshotTimes;
use crate::config::Config;
use crate::kernel::event_status::{EventSource, EventStatus};
use crate::model::attribution::actor::ActorId;
use crate::model::attribution::tracker::ChangeTracker;
use crate::model::baseline::lifecycle::StoredBaseline;
use crate::model::findings::kind::Source;
use crate::model::findings::results::SourceResults;
use crate::model::history::Entry;
use crate::model::limits::LimitExceeded;
use crate::model::network::name::Name;
use crate::model::network::section::PATHS;
use crate::model::paths::detached_ports::DetachedPorts;
use crate::schedulers::interface::{Checked, Report};
use crate::store::baseline::Stored;
use crate::store::findings::SavedFindings;
use crate::view::View;

pub struct State {
    /// The view that will be published next.
    pub(super) view: View,
    pub(super) tracker: ChangeTracker,
    pub(super) baseline: BaselineCheck,
    pub(super) names: ActorNames,
    pub(super) snapshot_times: SnapshotTimes,
    /// The view that was published last. At the start it holds the last run's findings.
    pub(super) published: Arc<View>,
    /// The effects that have not been handed to the event loop yet.
    pub(super) effects: Vec<Effect>,
    /// Whether history entries are being dropped because the disk is full or slow.
    pub(super) history_overflows: bool,
    /// The findings as last handed to the disk thread. Until the first read, `saved.last_seen`
    /// holds the network as the last run saw it.
    pub(super) saved: SavedFindings,
    /// The digest and the config of the network that was last stored with the findings.
    pub(super) saved_for: Option<(String, Arc<Config>)>,
}

impl State {
    pub fn new(
        config: Arc<Config>,
        events: EventStatus,
        baseline: StoredBaseline,
        saved: SavedFindings,
    ) -> Self {
        let config = config.with_learnt(saved.learnt.clone());
        let sees_tasks = events.source == EventSource::Ebpf;
        let mut tracker = ChangeTracker::new(Arc::new(config.scope.clone()), sees_tasks);
        tracker.detached_ports = DetachedPorts::restore(&saved.detached_ports);
        let view = View {
            checks: SourceResults::restore(saved.findings.clone().into_vec()),
            last_change: saved.last_change,
            events,
            config,
            ..View::default()
        };
        Self {
            tracker,
            baseline: BaselineCheck::new(baseline, &saved),
            names: ActorNames::default(),
            snapshot_times: SnapshotTimes::default(),
            published: Arc::new(view.clone()),
            view,
            effects: Vec::new(),
            history_overflows: false,
            saved,
            saved_for: None,
        }
    }

    /// Logs that some changes or actors may be missing, and records that in the history.
    pub(super) fn note_gap(&mut self, why: String, now: Now) {
        let gap = Box::new(Entry::gap(why.clone(), now.time));
        self.effects.extend([Effect::Log(Level::Warn, why), Effect::Record(gap)]);
    }

    /// Records a failed read. The network and the findings stay as last seen, and every check that
    /// depends on reads is marked as failed.
    pub(super) fn fail(&mut self, error: &anyhow::Error) {
        let why = format!("{error:#}");
        self.snapshot_times.fail(self.view.last_read);
        if self.view.read_error.replace(why.clone()).as_ref() != Some(&why) {
            self.effects.push(Effect::Log(Level::Error, why.clone()));
        }
        self.view
            .limits_exceeded
            .extend(error.downcast_ref::<LimitExceeded>().map(|exceeded| exceeded.0));
        let has_paths = !self.view.config.scope.ignores_section(PATHS);
        for source in Source::CHECKED_AT_EACH_READ
            .into_iter()
            .filter(|source| has_paths || *source != Source::Path)
        {
            self.view.checks.fail(source, why.clone());
        }
    }

    /// Finishes an `accept`. The client gets its reply only after the new view is published.
    pub(super) fn baseline_saved(&mut self, result: io::Result<Stored>, now: Now) {
        let ports = &mut self.tracker.detached_ports;
        let reply =
            self.baseline.finish_accept(result, &mut self.view, ports, now, &mut self.effects);
        self.tracker.follow_links_of(&self.baseline.accepted.basis.coverage);
        self.publish();
        self.effects.extend(reply);
    }

    /// Takes a name that was looked up. One that comes after its change has settled still reaches
    /// the open findings.
    pub(super) fn learn_name(&mut self, id: ActorId, name: Option<Name>) {
        self.names.answer(id, name);
        if self.names.fill_in(self.view.checks.actors_mut(|actor| self.names.can_name(actor))) {
            self.publish();
        }
    }

    pub(super) fn apply_report(&mut self, source: Source, report: Report) {
        match report {
            Report::Repair(entry) => return self.effects.push(Effect::Record(entry)),
            // The report was sent before a reload stopped this scheduler's task.
            _ if self.view.checks.get(source).is_none() => return,
            Report::Checked(Checked { findings, failure }) => {
                if let Some(findings) = findings {
                    self.view.checks.set_findings(source, findings);
                }
                if let Some(why) = failure {
                    self.view.checks.fail(source, why);
                }
            }
        }
        self.publish();
    }
}
