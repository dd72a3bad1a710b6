//! Turns settled reads into views, history and stored findings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use log::Level;

use super::actor_names::ActorNames;
use super::baseline::BaselineCheck;
use super::downtime;
use super::effect::Effect;
use super::input::Now;
use super::moments::Moments;
use crate::config::Config;
use crate::kernel::event_status::{EventSource, EventStatus};
use crate::model::attribution::actor::Actor;
use crate::model::attribution::cause::Causes;
use crate::model::attribution::detached_ports::DetachedPorts;
use crate::model::attribution::explanation::SettledChanges;
use crate::model::attribution::tracker::ChangeTracker;
use crate::model::checks::finding::Source;
use crate::model::checks::lifecycle::StoredBaseline;
use crate::model::checks::requirements::{config_findings, duplicate_addresses};
use crate::model::checks::results::Checks;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::last_seen::LastSeen;
use crate::model::facts::scope::{OptionalSection, Scope};
use crate::model::facts::snapshot::Snapshot;
use crate::model::history::Entry;
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::Network;
use crate::model::network::section::{CNI, ROUTES};
use crate::schedulers;
use crate::schedulers::report::Report;
use crate::serve::metrics;
use crate::store::findings::SavedFindings;
use crate::view::View;

const RECENT_CHANGES: usize = 10;

pub(crate) struct State {
    /// The next to be published.
    pub(super) view: View,
    pub(super) tracker: ChangeTracker,
    pub(super) baseline: BaselineCheck,
    pub(super) names: ActorNames,
    pub(super) moments: Moments,
    /// The last to be published, or at first the last run's findings.
    published: Arc<View>,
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
            moments: Moments::default(),
            published: Arc::new(view.clone()),
            view,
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
        let (before, is_reload) = (self.view.clone(), config.is_some());
        let mut last_run: Option<View> = None;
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
            let changed;
            (changed, last_run) = self.note_downtime(&mut changes.entries, now);
            changed
        };
        if let Some(config) = config {
            self.reconfigure(config);
        }
        self.names.fill_in(changes.entries.iter_mut().map(|entry| &mut entry.actor));
        self.names.fill_in(changes.causes.values_mut().map(|cause| &mut cause.actor));
        // An accept by a rule is recorded after the changes that it takes.
        let mut later: Vec<Effect> = Vec::new();
        let events = (&changes, &mut self.tracker.detached_ports);
        let due = self.baseline.follow(&mut self.view, events, changed, now, &mut later);
        self.tracker.follow_links_of(&self.baseline.coverage);
        self.check_requirements(&before, &changes.causes, now.time);
        self.view.last_read = now.time;
        self.view.limits_exceeded.retain(|limit| !limit.fails_reads());
        let moment = self.moments.settle([&before, &self.view], &changes.entries, is_reload);
        self.effects.extend(moment.map(Effect::RecordSnapshot));
        self.log_section_errors(&before);
        self.report(changes, last_run.unwrap_or(before), now);
        self.effects.append(&mut later);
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
        let causes = &mut self.baseline.paths.causes;
        let moves = causes.follow(networks, scope, (&evidence, changes), now.time);
        self.names.fill_in(causes.actors_mut());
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

    /// Returns whether the network changed since the last run, and that run's view if it is known.
    fn note_downtime(&mut self, entries: &mut Vec<Entry>, now: Now) -> (bool, Option<View>) {
        if self.saved.fingerprint.is_empty() {
            return (false, None);
        }
        let moved = self.saved.fingerprint != self.view.snapshot.fingerprint;
        // Release 0.1.0 stored the fingerprint alone.
        let last_run = self.saved.last_seen.take().map(|seen| {
            let (networks, scope) = ([&*seen.network, &self.view.network], &self.view.config.scope);
            let coverage = Coverage::of_both(networks, scope);
            self.tracker.detached_ports.settle(networks, &coverage, scope, now.time);
            let paths = &mut self.baseline.paths.causes;
            *entries = downtime::entries(&seen, &self.view, paths, now.time);
            downtime::last_view(seen, self.saved.fingerprint.clone(), &self.view)
        });
        let changed = if last_run.is_some() { !entries.is_empty() } else { moved };
        self.note_change(changed && moved, now);
        let meanwhile = if changed { ", and the network changed meanwhile" } else { "" };
        self.note_gap(format!("netdrift was not running{meanwhile}"), now);
        (changed, last_run)
    }

    fn reconfigure(&mut self, config: Arc<Config>) {
        self.tracker.rescope(Arc::new(config.scope.clone()));
        if config.accept_rules != self.view.config.accept_rules {
            self.baseline.matched_steps = Default::default();
        }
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

    fn log_section_errors(&mut self, before: &View) {
        for name in self.view.network.sections.keys() {
            let error = self.view.network.section_error(name);
            let new_error =
                error.filter(|why| before.network.section_error(name).as_ref() != Some(why));
            self.effects.extend(new_error.map(|why| Effect::Log(Level::Error, why)));
        }
    }

    fn report(&mut self, changes: SettledChanges, before: View, now: Now) {
        let SettledChanges { entries, causes, blips, overwhelmed } = changes;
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
            let all = self.view.recent_changes.iter().chain(&entries).rev();
            let recent: Vec<&Entry> =
                all.filter(|own| !own.transient).take(RECENT_CHANGES).collect();
            self.view.recent_changes = recent.into_iter().rev().cloned().collect();
            let views = [before, self.view.clone()].map(Arc::new);
            self.effects.extend([Effect::CountBlips(blips), Effect::Changes { entries, views }]);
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
        if self.view.checks.read_error() != Some(&why) {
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
        let reply = self.baseline.saved(result, &mut self.view, ports, now, &mut self.effects);
        self.tracker.follow_links_of(&self.baseline.coverage);
        self.publish();
        self.effects.extend(reply);
    }

    pub(super) fn take_report(&mut self, source: Source, report: Report) {
        match report {
            Report::Repair(entry) => return self.effects.push(Effect::Record(Box::new(entry))),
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
            Report::Checked(Ok(findings)) => self.view.checks.succeed(source, findings),
            Report::Checked(Err(why)) => self.view.checks.fail(source, why),
            Report::CheckedInPart(findings, why) => {
                self.view.checks.succeed(source, findings);
                self.view.checks.fail(source, why);
            }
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
        self.names.fill_in(self.view.checks.actors_mut());
        let events = self.view.checks.events_since(&self.published.checks);
        self.published = Arc::new(self.view.clone());
        self.effects.extend([Effect::LogFindings(events), Effect::Publish(self.published.clone())]);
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
