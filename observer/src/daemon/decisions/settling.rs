//! Turns a settled read into the next view, its findings and its history.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use log::Level;

use super::baseline::open_drift;
use super::effect::Effect;
use super::finished_read::{Derived, WholeRead};
use super::input::Now;
use super::paths::BOOT_GRACE;
use super::state::State;
use crate::config::Config;
use crate::model::attribution::cause::Causes;
use crate::model::attribution::explanation::SettledChanges;
use crate::model::facts::diff::Action;
use crate::model::facts::key::{Key, Object};
use crate::model::facts::scope::Scope;
use crate::model::findings::kind::{FindingKind, Source};
use crate::model::findings::{FindingKey, Observed};
use crate::model::harm::following::Moment;
use crate::model::harm::survey::Survey;
use crate::model::history::{Entry, complete_sections};
use crate::model::network::Network;
use crate::model::network::route::RouteKind;
use crate::model::network::section::CNI;
use crate::model::pair::Pair;
use crate::model::requirements::findings::config_findings;
use crate::schedulers;
use crate::view::View;

/// How many of the latest settled changes the view keeps. `netdrift why` looks among them for who added a rule.
const MAX_RECENT_CHANGES: usize = 100;

impl State {
    /// Makes a read the present network, and applies the new config if there is one. Returns how
    /// long until the baseline needs another read, if it does.
    pub(super) fn settle(
        &mut self,
        WholeRead { network, derived, health, survey, .. }: WholeRead,
        config: Option<Arc<Config>>,
        now: Now,
    ) -> Option<Duration> {
        let (before, is_reload) = (self.view.clone(), config.is_some());
        self.view.network = Arc::new(network);
        self.view.read_error = None;
        // The changes in a reload's read are reported under the old config. But the read has only
        // the routes that the new config watches, so only routes that both watch are compared.
        let old_scope = &before.config.scope;
        let reload_scope =
            config.as_ref().map(|new| Arc::new(old_scope.with_routes_of_both(&new.scope)));
        match &reload_scope {
            Some(reload_scope) => {
                Derived::under(reload_scope, &self.view).put_in(&mut self.view);
                self.tracker.limit_routes(reload_scope.clone());
            }
            None => derived.clone().put_in(&mut self.view),
        }
        if !before.has_network() {
            self.tracker.start_from(self.view.network.clone());
        }
        let mut changes =
            self.tracker.settle(self.view.network.clone(), &self.view.coverage, now.time);
        let (changed, last_run) = if before.has_network() {
            let scope = reload_scope.as_deref().unwrap_or(old_scope);
            (self.note_changes(&before, &mut changes, (scope, is_reload), now), None)
        } else {
            // Changes during the first read are part of the starting state, and are not reported.
            changes = SettledChanges::default();
            self.note_downtime(&mut changes.entries, now)
        };
        if let Some(config) = config {
            self.reconfigure(config, derived);
        }
        let earlier = last_run.as_ref().or(before.has_network().then_some(&before));
        let earlier = earlier.map(|view| &*view.network);
        let is_outdated =
            self.learn_from_read(&changes, &survey, earlier, !before.has_network(), now);
        if is_outdated {
            Derived::under(&self.view.config.scope, &self.view).put_in(&mut self.view);
        }
        self.names.fill_in(changes.entries.iter_mut().map(|entry| &mut entry.actor));
        self.names.fill_in(changes.causes.values_mut().map(|cause| &mut cause.actor));
        self.names.fill_in(changes.details.iter_mut().map(|step| &mut step.cause.actor));
        self.follow_harm(survey, &changes.entries, &before.network, now);
        self.apply_health_checks(health, &changes.causes, now.time);
        // The baseline's effects come last, so that an accept by a rule is recorded after the
        // changes that it accepts.
        let mut baseline_effects: Vec<Effect> = Vec::new();
        let events = (&changes, &mut self.tracker.detached_ports);
        let due = self.baseline.follow(&mut self.view, events, changed, now, &mut baseline_effects);
        self.tracker.follow_links_of(&self.baseline.accepted.basis.coverage);
        self.check_requirements(&before, &changes.causes, now.time);
        self.view.drift_changes += u64::from(compared_drift(&before) != compared_drift(&self.view));
        self.view.last_read = now.time;
        self.view.limits_exceeded.retain(|limit| !limit.fails_reads());
        let snapshot =
            self.snapshot_times.settle(Pair::new(&before, &self.view), &changes.entries, is_reload);
        self.effects.extend(snapshot.map(Effect::RecordSnapshot));
        self.log_section_errors(&before);
        self.report_changes(changes, last_run.unwrap_or(before), now);
        self.effects.append(&mut baseline_effects);
        due
    }

    /// Counts a change of the fingerprint, and adds moved paths to `changes`. Returns whether
    /// anything changed, apart from facts that are only kept as history.
    fn note_changes(
        &mut self,
        before: &View,
        changes: &mut SettledChanges,
        (scope, is_reload): (&Scope, bool),
        now: Now,
    ) -> bool {
        // A reload's read looks in the new config's locations. That alone can alter the
        // fingerprint, and is no change of the network.
        let fingerprint_changed = before.snapshot.fingerprint != self.view.snapshot.fingerprint
            && (!is_reload || !changes.causes.is_empty());
        if fingerprint_changed {
            self.view.fingerprint_changes += 1;
            self.view.last_change = Some(now.time);
        }
        complete_sections(&mut changes.entries, Pair::new(&before.network, &self.view.network));
        let any_path_moved = self.follow_paths(&before.network, changes, scope, now);
        fingerprint_changed
            || any_path_moved
            || changes.causes.keys().any(|key| !key.is_history_only())
    }

    /// Adds the moved paths to `changes`, and returns whether there were any.
    fn follow_paths(
        &mut self,
        before: &Network,
        changes: &mut SettledChanges,
        scope: &Scope,
        now: Now,
    ) -> bool {
        let (networks, evidence) =
            (Pair::new(before, &self.view.network), self.tracker.take_path_evidence());
        let causes = &mut self.baseline.paths.causes;
        let moves = causes.follow(networks, scope, (&evidence, changes), now.time);
        self.names.fill_in(causes.actors_mut());
        let any = !moves.is_empty();
        changes.entries.extend(moves);
        changes.entries.sort_by_cached_key(|entry| entry.time);
        any
    }

    /// Finds the changes behind what the survey has found blocked. That comes before any accept, which has
    /// to refuse them.
    fn follow_harm(&mut self, survey: Survey, entries: &[Entry], before: &Network, now: Now) {
        let (harms, plumbing) = (&mut self.baseline.paths.harms, self.tracker.plumbing.deeds());
        self.tracker.plumbing.forget(&survey.plumbing);
        let drift = self.view.checks.findings_of(Source::Baseline);
        let scope = &self.view.config.scope;
        let moment = Moment { now: now.time, is_booting: now.uptime < BOOT_GRACE, drift, scope };
        harms.follow(survey, (entries, &plumbing), Pair::new(before, &self.view.network), moment);
    }

    fn reconfigure(&mut self, config: Arc<Config>, derived: Derived) {
        let config = config.with_learnt(self.view.config.scope.learnt.clone());
        self.tracker.rescope(Arc::new(config.scope.clone()));
        if config.accept_rules != self.view.config.accept_rules {
            self.baseline.matched_steps = Default::default();
        }
        self.view.config = config.clone();
        derived.put_in(&mut self.view);
        self.effects.push(Effect::ConfigureActions(config));
        self.effects.push(Effect::Log(Level::Info, "the config is reloaded".into()));
    }

    /// Compares the network with the config's declarations, and keeps a check for exactly the
    /// schedulers that are configured.
    fn check_requirements(&mut self, before: &View, causes: &Causes, now: Timestamp) {
        let View { config, network, resolved, checks, .. } = &mut self.view;
        let declared = &config.scope.declared;
        let unmet =
            config_findings(declared, network, Pair::new(&before.resolved, resolved), causes, now);
        checks.set_findings(Source::Config, unmet);
        if let Some(why) = network.section_error(CNI).filter(|_| !declared.cni_plugins.is_empty()) {
            checks.fail(Source::Config, why);
        }
        let sources = schedulers::configured(config).map(|scheduler| scheduler.source());
        checks.keep_schedulers(&sources.collect::<Vec<_>>());
    }

    /// Logs each section's error, unless the previous read had the same error.
    fn log_section_errors(&mut self, before: &View) {
        for name in self.view.network.sections.keys() {
            let error = self.view.network.section_error(name);
            let new_error =
                error.filter(|why| before.network.section_error(name).as_ref() != Some(why));
            self.effects.extend(new_error.map(|why| Effect::Log(Level::Error, why)));
        }
    }

    /// Puts the changes into the view, and hands them to the history, the log and the actions.
    fn report_changes(&mut self, changes: SettledChanges, before: View, now: Now) {
        let SettledChanges { entries, causes, blips, overwhelmed, .. } = changes;
        if overwhelmed {
            self.note_gap(
                "there were too many events to follow, so the next changes have no actor".into(),
                now,
            );
        }
        if !causes.is_empty() {
            // These stay until the next change, and routes can have come and gone by the thousand.
            let is_of_address = |key: &Key| match key {
                Key::Route(route) => route.kind == RouteKind::Local,
                key => matches!(key, Key::Address(..)),
            };
            let of_addresses = causes.iter().filter(|(key, _)| is_of_address(key));
            self.view.causes =
                Arc::new(of_addresses.map(|(key, cause)| (key.clone(), cause.clone())).collect());
        }
        if entries.iter().any(|entry| entry.transient) {
            Arc::make_mut(&mut self.view.address_blips).note(&entries, now.instant);
        }
        if !entries.is_empty() {
            let all = self.view.recent_changes.iter().chain(&entries).rev();
            let recent: Vec<&Entry> =
                all.filter(|entry| !entry.transient).take(MAX_RECENT_CHANGES).collect();
            self.view.recent_changes = recent.into_iter().rev().cloned().collect();
            let views = Pair::new(before, self.view.clone()).map(Arc::new);
            self.effects.extend([Effect::CountBlips(blips), Effect::Changes { entries, views }]);
        }
    }
}

/// The open drift, as far as its changing shows that a node is unsteady. A new link is left out, since
/// one for workloads may show its purpose only seconds after it came.
fn compared_drift(view: &View) -> Vec<(&Option<FindingKey>, &Option<Observed>)> {
    let findings = open_drift(view).into_iter();
    let findings =
        findings.filter(|finding| finding.kind != FindingKind::Drift(Object::Link, Action::Added));
    findings.map(|finding| (&finding.key, &finding.values)).collect()
}
