//! Keeps the baseline up to date and compares each read with it.
//!
//! `BaselineCheck` also carries out accepts, whether a request, an `[[accept]]` rule or
//! `baseline.accept_after` calls for them. `CachedSummary` and `DriftingSlots` spare it from
//! repeating work at each read.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Weak};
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
use crate::model::baseline::drift::Precomputed;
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

/// The check of the source `baseline`, with the state that it keeps between reads.
pub(super) struct BaselineCheck {
    lifecycle: Lifecycle,
    /// The `accept` request whose new baseline is being stored.
    waiting: Option<(AcceptRequest, Taken)>,
    /// The causes of the changes that settled while that baseline was being stored.
    since_accept: Causes,
    pub(super) matched_steps: MatchedSteps,
    /// The coverage of the baseline's network, as of the last check.
    pub(super) coverage: Coverage,
    cached_summary: Option<CachedSummary>,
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
            cached_summary: None,
            drifting_slots: DriftingSlots::default(),
            route_causes: RouteCauses::restore(&saved.findings, saved.replaced_routes.clone()),
            accept_timer: AcceptTimer { since: saved.unchanged_since },
            paths: PathCheck::new(saved),
        }
    }

    pub(super) fn current(&self) -> Option<Arc<Baseline>> {
        self.lifecycle.baseline().cloned()
    }

    pub(super) fn is_accepting(&self) -> bool {
        self.lifecycle.is_accepting()
    }

    /// Updates the baseline after a read, and compares the read with it. `changed` says whether the
    /// read found any change. Returns how long until time alone would alter the result.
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
        // Past the limit of findings, it is not known which facts had drifted before, so no rule
        // accepts anything.
        let before = (has_rules && !view.checks.past_limit())
            .then(|| view.checks.findings_of(Source::Baseline).to_vec());
        // An edit of the config can reveal drift though the network has not changed.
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
        // The rest decides whether `baseline.accept_after` accepts the drift.
        if self.lifecycle.is_held() {
            return None;
        }
        if self.lifecycle.accepted().is_none() {
            return settling;
        }
        if self.paths.blocks_accept_after() {
            return self.paths.boot_grace_left(now);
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

    /// Accepts the drift that `[[accept]]` rules match. This runs before the view is published, so
    /// that such drift is never seen as a finding.
    fn accept_by_rule(
        &mut self,
        view: &mut View,
        ports: &mut DetachedPorts,
        now: Now,
        effects: &mut Vec<Effect>,
    ) {
        let rules = &view.config.accept_rules;
        let may_accept = !rules.is_empty() && !self.lifecycle.is_held();
        let Some(baseline) = self.lifecycle.accepted().filter(|_| may_accept) else {
            return;
        };
        let (findings, present) = (&accepts::open_drift(view), present(view, now));
        let drift = OpenDrift { baseline, present, findings, path_causes: &self.paths.causes };
        if let Some(result) = self.matched_steps.accept(rules, &drift) {
            effects.push(Effect::SaveBaseline(self.lifecycle.replace(result.baseline)));
            effects.extend(accepts::notes_for_rule_accepts(&result.accepted, present));
            self.check(view, &Causes::new(), ports, now);
        }
    }

    /// Handles `accept` requests in order. `view` must come from a read that began after them. Each
    /// request builds on the baseline that the previous one left, so once a write has begun, the
    /// remaining requests are returned to be tried later.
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

    /// Finishes the waiting `accept` with the result of its write. Returns the reply, which must be
    /// sent only after the view is published.
    pub(super) fn finish_accept(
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
            Ok(()) => ports.accept_ports_of(&accepts::bridges_with_detached_ports(&taken.findings)),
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

    /// Compares the view's network and paths with the baseline, and puts the findings into the
    /// view. Returns whether any finding is new.
    fn check(
        &mut self,
        view: &mut View,
        causes: &Causes,
        ports: &mut DetachedPorts,
        now: Now,
    ) -> bool {
        let (network, scope) = (&view.network, &view.config.scope);
        view.baseline = self.lifecycle.baseline().map(|baseline| {
            let cached = self.cached_summary.take().filter(|cached| cached.is_for(baseline, view));
            let CachedSummary { summary, .. } =
                self.cached_summary.insert(cached.unwrap_or_else(|| {
                    let fingerprint;
                    (self.coverage, fingerprint) =
                        baseline.comparable_coverage_and_fingerprint(network, scope);
                    CachedSummary::new(baseline, view, fingerprint)
                }));
            summary.clone()
        });
        view.baseline_network = self.lifecycle.baseline().cloned();
        let findings = match (self.lifecycle.unreadable(), self.lifecycle.accepted()) {
            (Some(why), _) => {
                [&[unreadable_finding(why, now)], view.checks.findings_of(Source::Baseline)]
                    .concat()
            }
            (None, Some(baseline)) => {
                let causes = self.route_causes.with(causes);
                let known = Precomputed {
                    differing_slots: self.drifting_slots.find(baseline, network),
                    coverages: Some(Pair::new(&self.coverage, &view.coverage)),
                };
                let mut findings = baseline.findings(&known, network, scope, &causes, now.time);
                if baseline.network.has_static_routes() && network.section_error(ROUTES).is_some() {
                    findings.extend(routes_section_findings(view).cloned());
                }
                self.route_causes.keep(&findings, causes);
                findings
            }
            (None, None) => Vec::new(),
        };
        let any_new = view.checks.set_findings(Source::Baseline, findings);
        let section_error = || network.sections.keys().find_map(|name| network.section_error(name));
        if let Some(why) = self.lifecycle.unreadable().cloned().or_else(section_error) {
            view.checks.fail(Source::Baseline, why);
        }
        let any_new_path = self.paths.check(view, &self.lifecycle, ports, now);
        view.detached_ports = ports.all().cloned().collect::<Arc<[_]>>();
        any_new || any_new_path
    }
}

/// The open findings about facts of the `routes` section. They stay open while that section cannot
/// be read.
fn routes_section_findings(view: &View) -> impl Iterator<Item = &Finding> {
    view.checks.findings_of(Source::Baseline).iter().filter(|finding| match &finding.key {
        Some(FindingKey::Fact(Key::Route(route))) => {
            !view.config.scope.always_keeps_route(&route.slot, route.kind)
        }
        Some(FindingKey::Fact(Key::RouteOptions(_) | Key::SubnetRoute(..))) => true,
        _ => false,
    })
}

fn present(view: &View, now: Now) -> Present<'_> {
    let (scope, fingerprint) = (&view.config.scope, &view.snapshot.fingerprint);
    Present { network: &view.network, scope, fingerprint, time: now.time }
}

fn unreadable_finding(why: &str, now: Now) -> Finding {
    let message = format!(
        "Drift cannot be judged: {why}. Restore the file and restart, or run `netdrift accept`, \
         which keeps a copy of any file that it replaces."
    );
    let (kind, cause) = (FindingKind::BaselineUnreadable, Cause::unknown(now.time));
    Finding::new(Source::Baseline, kind, Severity::Critical, "baseline".into(), message, cause)
        .with_key(FindingKey::Node, None)
}

/// The baseline's summary, with everything that it depends on. Its fingerprint is computed again
/// only when one of those changes.
struct CachedSummary {
    summary: BaselineSummary,
    baseline: Arc<Baseline>,
    config: Arc<Config>,
    sections: Sections,
}

impl CachedSummary {
    fn new(baseline: &Arc<Baseline>, view: &View, fingerprint: String) -> Self {
        Self {
            summary: BaselineSummary { fingerprint, state: baseline.state, taken: baseline.taken },
            baseline: baseline.clone(),
            config: view.config.clone(),
            sections: view.network.sections.clone(),
        }
    }

    fn is_for(&self, baseline: &Arc<Baseline>, view: &View) -> bool {
        Arc::ptr_eq(&self.baseline, baseline)
            && Arc::ptr_eq(&self.config, &view.config)
            && self.sections == view.network.sections
    }
}

/// Finds the slots whose routes differ from the baseline's, without comparing every route at every
/// read.
#[derive(Default)]
pub(super) struct DriftingSlots {
    /// The baseline of the last comparison. With another baseline, every slot is compared.
    baseline: Weak<Baseline>,
    /// The slots that differed at the last comparison, and those that have changed since.
    candidates: Subset<Slot>,
}

impl DriftingSlots {
    /// Notes the slots that a read changed. It must be called for every read that settles.
    pub(super) fn note_changes(&mut self, slots: &BTreeSet<Slot>) {
        self.candidates.add(slots.iter().copied());
    }

    fn find(&mut self, baseline: &Arc<Baseline>, present: &Network) -> BTreeSet<Slot> {
        let candidates = std::mem::take(&mut self.candidates);
        let is_same_baseline = self.baseline.as_ptr() == Arc::as_ptr(baseline);
        let among = if is_same_baseline { candidates } else { Subset::ANY };
        let slots = differing_slots(Pair::new(&baseline.network, present), &among);
        self.baseline = Arc::downgrade(baseline);
        self.note_changes(&slots);
        slots
    }
}
