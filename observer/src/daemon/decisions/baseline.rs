//! The baseline's check, and the requests that wait for a new baseline to be stored.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::Weak;
use std::time::Duration;

use super::accepts;
use super::accepts::Taken;
use super::effect::Effect;
use super::input::Now;
use super::paths::PathCheck;
use crate::config::Config;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::attribution::explanation::SettledChanges;
use crate::model::baseline::acceptance::partial::OpenDrift;
use crate::model::baseline::acceptance::rules::MatchedSteps;
use crate::model::baseline::drift::Known;
use crate::model::baseline::lifecycle::{AcceptTimer, Lifecycle, Present, StoredBaseline};
use crate::model::baseline::route_causes::RouteCauses;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::differing_slots::differing_slots;
use crate::model::facts::key::Key;
use crate::model::findings::kind::{FindingKind, Severity, Source};
use crate::model::findings::{Finding, FindingKey};
use crate::model::network::Network;
use crate::model::network::route::Slot;
use crate::model::network::section::{ROUTES, Sections};
use crate::model::pair::Pair;
use crate::model::paths::detached_ports::DetachedPorts;
use crate::model::subset::Subset;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::Reply;
use crate::store::findings::SavedFindings;
use crate::view::{BaselineSummary, View};

pub(super) struct BaselineCheck {
    lifecycle: Lifecycle,
    /// The request whose baseline is on its way to the disk.
    waiting: Option<(AcceptRequest, Taken)>,
    /// Of the changes that settled while that write was under way.
    since_accept: Causes,
    pub(super) matched_steps: MatchedSteps,
    /// The baseline's own, as of the last check.
    pub(super) coverage: Coverage,
    summarised: Option<Summarised>,
    pub(super) drifting_slots: DriftingSlots,
    pub(super) route_causes: RouteCauses,
    pub(super) accept_timer: AcceptTimer,
    pub(super) paths: PathCheck,
}

impl BaselineCheck {
    pub(super) fn new(stored: StoredBaseline, saved: &SavedFindings) -> Self {
        Self {
            lifecycle: Lifecycle::new(stored, saved.fingerprint.clone()),
            waiting: None,
            matched_steps: MatchedSteps::default(),
            since_accept: Causes::new(),
            coverage: Coverage::default(),
            summarised: None,
            drifting_slots: DriftingSlots::default(),
            route_causes: RouteCauses::restore(&saved.findings, saved.replaced_routes.clone()),
            accept_timer: AcceptTimer { since: saved.unchanged_since },
            paths: PathCheck::new(saved),
        }
    }

    pub(super) fn is_accepting(&self) -> bool {
        self.lifecycle.is_accepting()
    }

    /// Moves the baseline on after a read, and checks against it. Returns how long until it would
    /// move by itself. `changed` says that the read found any fact changed.
    pub(super) fn follow(
        &mut self,
        view: &mut View,
        (settled, ports): (&SettledChanges, &mut DetachedPorts),
        changed: bool,
        now: Now,
        effects: &mut Vec<Effect>,
    ) -> Option<Duration> {
        let (causes, config) = (&settled.causes, view.config.clone());
        let settling = view.config.settle.checked_sub(now.uptime).filter(|left| !left.is_zero());
        let write = self.lifecycle.follow(present(view, now), settling.is_some());
        effects.extend(write.map(Effect::SaveBaseline));
        if self.is_accepting() {
            self.since_accept.extend(causes.clone());
        }
        let has_rules = !config.accept_rules.is_empty();
        // Past the limit it is not known which facts had drifted before.
        let before = (has_rules && !view.checks.past_limit())
            .then(|| view.checks.findings_of(Source::Baseline).to_vec());
        // An edit of the config can bring drift to light with no change.
        let any_new = self.check(view, causes, ports, now);
        match before {
            Some(before) => {
                let findings = Pair::new(&before[..], view.checks.findings_of(Source::Baseline));
                self.matched_steps.follow(&config.accept_rules, findings, settled);
                self.accept_by_rule(view, ports, now, effects);
            }
            None => self.matched_steps = MatchedSteps::default(),
        }
        let unchanged_for = self.accept_timer.follow(changed || any_new, now.uptime);
        if self.lifecycle.is_held() {
            return None;
        }
        if self.lifecycle.accepted().is_none() {
            return settling;
        }
        if self.paths.holds_acceptance_back() {
            return self.paths.due(now);
        }
        let has_drift = view.checks.count_drift() > 0;
        let left = view.config.accept_after.filter(|_| has_drift)?.saturating_sub(unchanged_for);
        if !left.is_zero() {
            return Some(left);
        }
        let baseline = present(view, now).as_baseline(BaselineState::Accepted);
        effects.push(Effect::SaveBaseline(self.lifecycle.replace(baseline)));
        let text = format!("accepted {} after baseline.accept_after", view.snapshot.fingerprint);
        effects.push(accepts::note(text, Cause::unknown(now.time), None));
        ports.accept();
        self.check(view, causes, ports, now);
        None
    }

    /// Before the view is published, so that what a rule accepts is never seen as a finding.
    fn accept_by_rule(
        &mut self,
        view: &mut View,
        ports: &mut DetachedPorts,
        now: Now,
        effects: &mut Vec<Effect>,
    ) {
        let rules = &view.config.accept_rules;
        let is_open = !rules.is_empty() && !self.lifecycle.is_held();
        let Some(baseline) = self.lifecycle.accepted().filter(|_| is_open) else {
            return;
        };
        let (findings, present) = (&accepts::open_drift(view), present(view, now));
        let drift = OpenDrift { baseline, present, findings, path_causes: &self.paths.causes };
        if let Some(result) = self.matched_steps.accept(rules, &drift) {
            effects.push(Effect::SaveBaseline(self.lifecycle.replace(result.baseline)));
            effects.extend(accepts::notes_of_rules(&result.accepted, present));
            self.check(view, &Causes::new(), ports, now);
        }
    }

    /// `view` must come from a read that began after the requests. Each starts from the baseline
    /// that the one before left, so those that have to wait for a write are returned.
    pub(super) fn accept(
        &mut self,
        requests: Vec<AcceptRequest>,
        view: &View,
        now: Now,
        effects: &mut Vec<Effect>,
    ) -> Vec<AcceptRequest> {
        let mut requests = requests.into_iter();
        while !self.is_accepting()
            && let Some(request) = requests.next()
        {
            let is_dry_run = request.options.dry_run;
            let state = (&self.lifecycle, &self.paths.causes);
            match accepts::plan(&request, state, view, present(view, now)) {
                Err(reply) => effects.push(Effect::Reply(request.reply, reply)),
                Ok((Some(baseline), taken)) if !is_dry_run => {
                    effects.push(Effect::SaveBaseline(self.lifecycle.begin_accept(baseline)));
                    self.waiting = Some((request, taken));
                }
                Ok((_, taken)) => effects.push(accepts::reply(request, taken, view, false)),
            }
        }
        requests.collect()
    }

    /// Returns the reply, which is to be sent once the view is published.
    pub(super) fn saved(
        &mut self,
        result: io::Result<()>,
        view: &mut View,
        ports: &mut DetachedPorts,
        now: Now,
        effects: &mut Vec<Effect>,
    ) -> Option<Effect> {
        self.lifecycle.end_accept(result.is_ok());
        let (request, taken) = self.waiting.take()?;
        match result {
            Ok(()) if taken.is_whole => ports.accept(),
            Ok(()) => ports.accept_those_of(&accepts::bridges_of(&taken.findings)),
            Err(_) => {}
        }
        let causes = std::mem::take(&mut self.since_accept);
        let any_new = self.check(view, &causes, ports, now);
        self.accept_timer.follow(any_new, now.uptime);
        if let Some(BaselineSummary { fingerprint, taken: time, .. }) =
            view.baseline.as_ref().filter(|_| result.is_ok())
        {
            let text = match taken.is_whole || taken.findings.is_empty() {
                true => format!("accepted {fingerprint}"),
                false => accepts::describe(taken.findings.iter()),
            };
            let reason = request.options.reason.clone();
            effects.push(accepts::note(
                text,
                Cause { time: *time, actor: request.actor.clone() },
                reason,
            ));
        }
        self.accept_by_rule(view, ports, now, effects);
        Some(match result {
            Ok(()) => accepts::reply(request, taken, view, true),
            Err(error) => {
                let why =
                    format!("the baseline is unchanged, since it could not be stored: {error}");
                Effect::Reply(request.reply, Reply::Error(why))
            }
        })
    }

    /// Returns whether there is a new finding.
    fn check(
        &mut self,
        view: &mut View,
        causes: &Causes,
        ports: &mut DetachedPorts,
        now: Now,
    ) -> bool {
        let (network, scope) = (&view.network, &view.config.scope);
        view.baseline = self.lifecycle.baseline().map(|baseline| {
            let known = self.summarised.take().filter(|known| known.is_for(baseline, view));
            let Summarised { summary, .. } = self.summarised.insert(known.unwrap_or_else(|| {
                let fingerprint;
                (self.coverage, fingerprint) = baseline.beside(network, scope);
                Summarised::new(baseline, view, fingerprint)
            }));
            summary.clone()
        });
        view.baseline_network = self.lifecycle.baseline().cloned();
        let findings = match (self.lifecycle.unreadable(), self.lifecycle.accepted()) {
            (Some(why), _) => {
                [&[unreadable(why, now)], view.checks.findings_of(Source::Baseline)].concat()
            }
            (None, Some(baseline)) => {
                let causes = self.route_causes.with(causes);
                let known = Known {
                    differing_slots: self.drifting_slots.find(baseline, network),
                    coverages: Some(Pair::new(&self.coverage, &view.coverage)),
                };
                let mut findings = baseline.findings(&known, network, scope, &causes, now.time);
                if baseline.network.has_static_routes() && network.section_error(ROUTES).is_some() {
                    findings.extend(open_in_routes_section(view).cloned());
                }
                self.route_causes.keep(&findings, causes);
                findings
            }
            (None, None) => Vec::new(),
        };
        let any_new = view.checks.succeed(Source::Baseline, findings);
        let section_error = || network.sections.keys().find_map(|name| network.section_error(name));
        if let Some(why) = self.lifecycle.unreadable().cloned().or_else(section_error) {
            view.checks.fail(Source::Baseline, why);
        }
        let any_new_path = self.paths.check(view, &self.lifecycle, ports, now);
        view.detached_ports = ports.all().cloned().collect::<Arc<[_]>>();
        any_new || any_new_path
    }
}

/// They stand while the section cannot be read.
fn open_in_routes_section(view: &View) -> impl Iterator<Item = &Finding> {
    view.checks.findings_of(Source::Baseline).iter().filter(|finding| match &finding.key {
        Some(FindingKey::Fact(Key::Route(route))) => {
            !view.config.scope.always_holds(&route.slot, route.kind)
        }
        Some(FindingKey::Fact(Key::RouteOptions(_) | Key::SubnetRoute(..))) => true,
        _ => false,
    })
}

fn present(view: &View, now: Now) -> Present<'_> {
    let (scope, fingerprint) = (&view.config.scope, &view.snapshot.fingerprint);
    Present { network: &view.network, scope, fingerprint, time: now.time }
}

fn unreadable(why: &str, now: Now) -> Finding {
    let message = format!(
        "Drift cannot be judged: {why}. Restore the file and restart, or run `netdrift accept`, \
         which keeps a copy of any file that it replaces."
    );
    let (kind, cause) = (FindingKind::BaselineUnreadable, Cause::unknown(now.time));
    Finding::new(Source::Baseline, kind, Severity::Critical, "baseline".into(), message, cause)
        .about(FindingKey::Node, None)
}

/// With all that it depends on.
pub(super) struct Summarised {
    pub(super) summary: BaselineSummary,
    baseline: Arc<Baseline>,
    config: Arc<Config>,
    sections: Sections,
}

impl Summarised {
    pub(super) fn new(baseline: &Arc<Baseline>, view: &View, fingerprint: String) -> Self {
        Self {
            summary: BaselineSummary { fingerprint, state: baseline.state, taken: baseline.taken },
            baseline: baseline.clone(),
            config: view.config.clone(),
            sections: view.network.sections.clone(),
        }
    }

    pub(super) fn is_for(&self, baseline: &Arc<Baseline>, view: &View) -> bool {
        Arc::ptr_eq(&self.baseline, baseline)
            && Arc::ptr_eq(&self.config, &view.config)
            && self.sections == view.network.sections
    }
}

#[derive(Default)]
pub(super) struct DriftingSlots {
    baseline: Weak<Baseline>,
    /// Those that differed from it when last compared, and those that have changed since.
    candidates: Subset<Slot>,
}

impl DriftingSlots {
    /// For every read that settles.
    pub(super) fn note_changes(&mut self, slots: &BTreeSet<Slot>) {
        self.candidates.add(slots.iter().copied());
    }

    pub(super) fn find(&mut self, baseline: &Arc<Baseline>, present: &Network) -> BTreeSet<Slot> {
        let candidates = std::mem::take(&mut self.candidates);
        let is_known = self.baseline.as_ptr() == Arc::as_ptr(baseline);
        let among = if is_known { candidates } else { Subset::ANY };
        let slots = differing_slots(Pair::new(&baseline.network, present), &among);
        self.baseline = Arc::downgrade(baseline);
        self.note_changes(&slots);
        slots
    }
}
