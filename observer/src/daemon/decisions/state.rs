//! Turns settled reads into views, history and stored findings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use log::Level;

use super::baseline::BaselineCheck;
use super::effect::Effect;
use super::input::Now;
use crate::config::Config;
use crate::kernel::event_status::{EventSource, EventStatus};
use crate::model::attribution::cause::{Cause, Causes};
use crate::model::attribution::detached_ports::DetachedPorts;
use crate::model::attribution::explanation::SettledChanges;
use crate::model::attribution::tracker::ChangeTracker;
use crate::model::checks::finding::Source;
use crate::model::checks::lifecycle::StoredBaseline;
use crate::model::checks::requirements::{config_findings, duplicate_addresses};
use crate::model::checks::results::Checks;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::Object;
use crate::model::facts::last_seen::LastSeen;
use crate::model::facts::scope::{OptionalSection, Scope};
use crate::model::facts::snapshot::Snapshot;
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::Network;
use crate::model::network::section::{CNI, ROUTES};
use crate::schedulers;
use crate::schedulers::report::Report;
use crate::serve::metrics;
use crate::store::findings::SavedFindings;
use crate::view::View;

pub(crate) struct State {
    /// The next to be published.
    pub(super) view: View,
    pub(super) tracker: ChangeTracker,
    pub(super) baseline: BaselineCheck,
    /// Not yet handed to the loop.
    pub(super) effects: Vec<Effect>,
    pub(super) history_overflows: bool,
    /// As last handed to the disk. Its `last_seen` is the last run's, until the first read.
    saved: SavedFindings,
    /// The digest and the config of the `last_seen` on the disk.
    saved_for: Option<(String, Arc<Config>)>,
}

impl State {
    pub(crate) fn new(
        config: Arc<Config>,
        events: EventStatus,
        baseline: StoredBaseline,
        saved: SavedFindings,
    ) -> Self {
        let sees_tasks = events.source == EventSource::Ebpf;
        let mut tracker = ChangeTracker::new(Arc::new(config.scope.clone()), sees_tasks);
        tracker.detached_ports = DetachedPorts::restore(&saved.detached_ports);
        Self {
            tracker,
            baseline: BaselineCheck::new(baseline, &saved),
            view: View {
                checks: Checks::restore(saved.findings.clone()),
                last_change: saved.last_change,
                events,
                config,
                ..View::default()
            },
            effects: Vec::new(),
            history_overflows: false,
            saved,
            saved_for: None,
        }
    }

    /// Takes a read as the present, under a new config if there is one. Returns how long until the
    /// baseline wants another.
    pub(super) fn settle(
        &mut self,
        network: Network,
        config: Option<Arc<Config>>,
        now: Now,
    ) -> Option<Duration> {
        let before = self.view.clone();
        self.view.network = Arc::new(network);
        // A reload's read is reported under the old rules, but has only the new config's routes.
        let old = &before.config.scope;
        let limited = config.as_ref().map(|new| Arc::new(old.with_routes_of_both(&new.scope)));
        let scope = limited.as_deref().unwrap_or(old);
        self.describe(scope);
        if let Some(limited) = &limited {
            self.tracker.limit_routes(limited.clone());
        }
        let mut changes =
            self.tracker.settle(self.view.network.clone(), &self.view.coverage, now.time);
        let changed = if before.has_network() {
            // A reload's read looks in the new config's places, which by itself is no change.
            let moved = before.snapshot.fingerprint != self.view.snapshot.fingerprint
                && (config.is_none() || !changes.causes.is_empty());
            self.view.fingerprint_changes += u64::from(moved);
            self.note_change(moved, now);
            let any_path = self.follow_paths(&before.network, &mut changes, scope, now);
            moved || any_path || changes.causes.keys().any(|key| !key.is_history_only())
        } else {
            // The tracker has compared the first read with an empty network.
            changes = SettledChanges::default();
            self.note_downtime(scope, now)
        };
        if let Some(config) = config {
            self.reconfigure(config);
        }
        let events = (&changes.causes, &mut self.tracker.detached_ports);
        let due = self.baseline.follow(&mut self.view, events, changed, now, &mut self.effects);
        self.tracker.follow_links_of(&self.baseline.coverage);
        self.check_requirements(&before, &changes.causes, now.time);
        self.view.last_read = now.time;
        self.view.limits_exceeded.retain(|limit| !limit.fails_reads());
        self.report(changes, before, now);
        due
    }

    fn describe(&mut self, scope: &Scope) {
        let network = &self.view.network;
        let coverage = Coverage::of(network, scope);
        self.view.snapshot = Arc::new(Snapshot::of(network, &coverage, scope));
        self.view.resolved = Arc::new(scope.declared.resolve(network, &coverage));
        self.view.coverage = Arc::new(coverage);
    }

    /// Adds the moves to the changes, and returns whether there were any.
    fn follow_paths(
        &mut self,
        before: &Network,
        changes: &mut SettledChanges,
        scope: &Scope,
        now: Now,
    ) -> bool {
        let (networks, evidence) =
            ([before, &self.view.network], self.tracker.take_path_evidence());
        let moves =
            self.baseline.paths.causes.follow(networks, scope, (&evidence, changes), now.time);
        let any = !moves.is_empty();
        changes.entries.extend(moves);
        changes.entries.sort_by_key(|entry| entry.time);
        any
    }

    fn note_change(&mut self, of_fingerprint: bool, now: Now) {
        if of_fingerprint {
            self.view.last_change = Some(now.time);
        }
    }

    /// Returns whether the network changed since the last run.
    fn note_downtime(&mut self, scope: &Scope, now: Now) -> bool {
        if self.saved.fingerprint.is_empty() {
            return false;
        }
        let moved = self.saved.fingerprint != self.view.snapshot.fingerprint;
        // Release 0.1.0 stored the fingerprint alone.
        let last_seen = self.saved.last_seen.take();
        let changed = last_seen.map_or(moved, |seen| {
            let networks = [&*seen.network, &self.view.network];
            let coverage = Coverage::of_both(networks, scope);
            self.tracker.detached_ports.settle(networks, &coverage, scope, now.time);
            let any_path = self.baseline.paths.causes.forget_moved(networks, scope);
            any_path || seen.differs_from(&self.view.network, scope)
        });
        self.note_change(changed && moved, now);
        let meanwhile = if changed { ", and the network changed meanwhile" } else { "" };
        self.note_gap(format!("netdrift was not running{meanwhile}"), now);
        changed
    }

    fn reconfigure(&mut self, config: Arc<Config>) {
        self.tracker.rescope(Arc::new(config.scope.clone()));
        self.view.config = config.clone();
        self.describe(&config.scope);
        self.effects.push(Effect::ConfigureActions(config));
        self.effects.push(Effect::Log(Level::Info, "the config is reloaded".into()));
    }

    fn check_requirements(&mut self, before: &View, causes: &Causes, now: Timestamp) {
        let View { config, network, coverage, resolved, checks, .. } = &mut self.view;
        let (scope, declared) = (&config.scope, &config.scope.declared);
        let unmet = config_findings(declared, network, [&before.resolved, resolved], causes, now);
        checks.succeed(Source::Config, unmet);
        if let Some(why) = network.section_error(CNI).filter(|_| !declared.cni_plugins.is_empty()) {
            checks.fail(Source::Config, why);
        }
        let duplicates =
            duplicate_addresses(network, coverage, scope, self.tracker.attribution(), now);
        checks.succeed(Source::Kernel, duplicates);
        let sources = schedulers::configured(config).map(|scheduler| scheduler.source());
        checks.keep_schedulers(&sources.collect::<Vec<_>>());
    }

    fn report(&mut self, changes: SettledChanges, before: View, now: Now) {
        let SettledChanges { entries, causes, blips, overwhelmed } = changes;
        for name in self.view.network.sections.keys() {
            let error = self.view.network.section_error(name);
            let new_error =
                error.filter(|why| before.network.section_error(name).as_ref() != Some(why));
            self.effects.extend(new_error.map(|why| Effect::Log(Level::Error, why)));
        }
        if overwhelmed {
            self.note_gap(
                "there were too many events to follow, so the next changes have no actor".into(),
                now,
            );
        }
        if !causes.is_empty() {
            self.view.causes = Arc::new(causes);
        }
        if entries.iter().any(|entry| entry.transient) {
            Arc::make_mut(&mut self.view.address_blips).note(&entries, now.instant);
        }
        if !entries.is_empty() {
            let views = [before, self.view.clone()].map(Arc::new);
            self.effects.extend([Effect::CountBlips(blips), Effect::Changes { entries, views }]);
        }
    }

    pub(super) fn note_gap(&mut self, why: String, now: Now) {
        self.effects.extend(Effect::note(Level::Warn, Object::Gap, why, Cause::unknown(now.time)));
    }

    /// Everything stays as it was last seen, and no check looks healthy.
    pub(super) fn fail(&mut self, error: &anyhow::Error) {
        let why = format!("{error:#}");
        if self.view.checks.get(Source::Kernel).and_then(|check| check.error.as_ref()) != Some(&why)
        {
            self.effects.push(Effect::Log(Level::Error, why.clone()));
        }
        self.view
            .limits_exceeded
            .extend(error.downcast_ref::<LimitExceeded>().map(|exceeded| exceeded.0));
        let has_paths = !self.view.config.scope.ignores_section(OptionalSection::Paths);
        for source in
            Source::OF_READS.into_iter().filter(|source| has_paths || *source != Source::Path)
        {
            self.view.checks.fail(source, why.clone());
        }
    }

    pub(super) fn baseline_saved(&mut self, result: io::Result<()>, now: Now) {
        let ports = &mut self.tracker.detached_ports;
        let replies = self.baseline.saved(result, &mut self.view, ports, now, &mut self.effects);
        self.tracker.follow_links_of(&self.baseline.coverage);
        self.publish();
        self.effects.extend(replies);
    }

    pub(super) fn take_report(&mut self, source: Source, report: Report) {
        match report {
            Report::Repair(entry) => return self.effects.push(Effect::Record(Box::new(entry))),
            // It was sent before a reload stopped the task.
            Report::Checked(_) if self.view.checks.get(source).is_none() => return,
            Report::Checked(Ok(findings)) => self.view.checks.succeed(source, findings),
            Report::Checked(Err(why)) => self.view.checks.fail(source, why),
        }
        self.publish();
    }

    pub(super) fn publish(&mut self) {
        let limits = [
            (Limit::Findings, self.view.checks.past_limit()),
            (Limit::Series, metrics::is_capped(&self.view)),
            (Limit::History, self.history_overflows),
            (Limit::StaticRoutes, self.view.network.section_error(ROUTES).is_some()),
            (Limit::Paths, self.view.network.paths.is_past_limit),
        ];
        for (limit, exceeded) in limits {
            if !exceeded {
                self.view.limits_exceeded.remove(&limit);
            } else if self.view.limits_exceeded.insert(limit) {
                self.effects.push(Effect::Log(Level::Warn, LimitExceeded(limit).to_string()));
            }
        }
        self.effects.push(Effect::Publish(Arc::new(self.view.clone())));
        if self.view.has_network() {
            self.save();
        }
    }

    fn save(&mut self) {
        let View { snapshot, network, config, checks, .. } = &self.view;
        let findings: Vec<_> = checks.findings().into_iter().cloned().collect();
        let saved = SavedFindings {
            machine: self.saved.machine.clone(),
            fingerprint: snapshot.fingerprint.clone(),
            last_change: self.view.last_change,
            unchanged_since: self.baseline.accept_timer.since,
            replaced_routes: self.baseline.route_causes.of_replaced(&findings),
            moved_paths: self.baseline.paths.causes.to_saved(),
            detached_ports: self.tracker.detached_ports.all().cloned().collect(),
            findings,
            ..SavedFindings::default()
        };
        let saved_for = Some((snapshot.digest.clone(), config.clone()));
        let changed = saved != self.saved || saved_for != self.saved_for;
        let last_seen = Some(LastSeen { network: network.clone(), scope: config.scope.clone() });
        let whole = Box::new(SavedFindings { last_seen, ..saved.clone() });
        self.effects.push(Effect::SaveFindings { saved: whole, changed });
        (self.saved, self.saved_for) = (saved, saved_for);
    }
}
