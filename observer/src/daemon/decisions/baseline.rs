//! Compares each read with the baseline.
//!
//! `accepts` and `automatic_accepts` add the methods that change the baseline.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::effect::Effect;
use super::input::Now;
use super::paths::PathCheck;
use crate::config::Config;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::attribution::explanation::SettledChanges;
use crate::model::baseline::acceptance::hidden::HiddenChanges;
use crate::model::baseline::acceptance::partial::{Accepted, OpenDrift};
use crate::model::baseline::acceptance::rules::MatchedSteps;
use crate::model::baseline::drift::Precomputed;
use crate::model::baseline::lifecycle::{AcceptTimer, Lifecycle, Present, StoredBaseline};
use crate::model::baseline::route_causes::RouteCauses;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::facts::key::Key;
use crate::model::facts::summary::Summary;
use crate::model::findings::kind::{FindingKind, Severity, Source};
use crate::model::findings::results::SourceResults;
use crate::model::findings::{Finding, FindingKey};
use crate::model::network::name::Name;
use crate::model::network::section::{ROUTES, Sections, V1_SECTIONS};
use crate::model::pair::Pair;
use crate::model::paths::detached_ports::DetachedPorts;
use crate::serve::control::AcceptRequest;
use crate::store::findings::SavedFindings;
use crate::view::{BaselineSummary, View};

/// The check of the source `baseline`, with the state that it keeps between reads.
pub(super) struct BaselineCheck {
    pub(super) lifecycle: Lifecycle,
    /// The `accept` request whose new baseline is being stored. A revert has no new baseline yet.
    pub(super) waiting: Option<(AcceptRequest, Option<Accepted>)>,
    /// The causes of the changes that settled while that baseline was being stored.
    pub(super) since_accept: Causes,
    pub(super) matched_steps: MatchedSteps,
    pub(super) hidden: HiddenChanges,
    /// The summary of the baseline's network, as of the last check.
    pub(super) accepted: Arc<Summary>,
    cached_summary: Option<CachedSummary>,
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
            hidden: HiddenChanges::restore(&saved.hidden_changes),
            since_accept: Causes::default(),
            accepted: Arc::default(),
            cached_summary: None,
            route_causes: RouteCauses::restore(
                saved.findings.iter(),
                saved.replaced_routes.clone(),
            ),
            accept_timer: AcceptTimer { since: saved.unchanged_since },
            paths: PathCheck::new(saved),
        }
    }

    pub(super) fn current(&self) -> Option<Arc<Baseline>> {
        self.lifecycle.baseline().cloned()
    }

    /// The open findings and who is behind them, in the form in which they are stored.
    pub(super) fn to_saved(&self, view: &View, ports: &DetachedPorts) -> SavedFindings {
        let findings = view.checks.shared();
        SavedFindings {
            unchanged_since: self.accept_timer.since,
            replaced_routes: self
                .route_causes
                .replaced_route_causes(view.checks.findings_of(Source::Baseline)),
            moved_paths: self.paths.causes.to_saved(),
            detached_ports: ports.all().cloned().collect(),
            hidden_changes: self.hidden.to_saved(),
            watchlist: self.paths.harms.list.to_saved(),
            findings,
            ..SavedFindings::default()
        }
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
        let write = self.lifecycle.follow(present(view, now), state_by_uptime(view, now));
        effects.extend(write.map(Effect::SaveBaseline));
        if self.is_accepting() {
            self.since_accept.renew(settled.causes.clone(), |_| false);
        }
        // Past the limit of findings, it is not known which facts had drifted before, so no rule
        // accepts anything.
        let (before, was_past_limit) = (view.checks.clone(), view.checks.past_limit());
        // An edit of the config can reveal drift though the network has not changed.
        let any_new = self.check(view, (&settled.causes, &settled.distinct), ports, now);
        self.hidden.follow(
            Pair::new(&before, &view.checks).map(|checks| checks.findings_of(Source::Baseline)),
            settled,
        );
        match &view.config.accept_rules[..] {
            rules if rules.is_empty() || was_past_limit => self.matched_steps = Default::default(),
            rules => self.matched_steps.follow(
                rules,
                Pair::new(&owned_drift(&before), &owned_drift(&view.checks)),
                settled,
            ),
        }
        let unchanged_for = self.accept_timer.follow(changed || any_new, now.uptime);
        let due = self.accept_automatically(view, ports, unchanged_for, now, effects);
        due.into_iter().chain(self.paths.boot_grace_left(now)).min()
    }

    /// Calls `decide` with the open drift, if there is a baseline.
    pub(super) fn with_drift<T>(
        &self,
        view: &View,
        now: Now,
        decide: impl FnOnce(&OpenDrift) -> T,
    ) -> Option<T> {
        let findings = &open_drift(view);
        Some(decide(&OpenDrift {
            baseline: self.lifecycle.baseline()?,
            present: present(view, now),
            findings,
            is_all_listed: findings.len() == view.checks.count_drift(),
            path_causes: &self.paths.causes,
            route_causes: &self.route_causes,
            hidden: &self.hidden,
            faults: &self.paths.faults,
            watchlist: &self.paths.harms.list,
        }))
    }

    /// Compares the view's network and paths with the baseline, and puts the findings into the
    /// view. `causes` are those of the changes since the last check, and `just_set` are the facts
    /// among them that followed no leader. Returns whether any finding is new.
    pub(super) fn check(
        &mut self,
        view: &mut View,
        (causes, just_set): (&Causes, &[Key]),
        ports: &mut DetachedPorts,
        now: Now,
    ) -> bool {
        let (network, scope) = (&view.network, &view.config.scope);
        view.baseline = self.lifecycle.baseline().map(|baseline| {
            let cached = self.cached_summary.take().filter(|cached| cached.is_for(baseline, view));
            let CachedSummary { summary, .. } =
                self.cached_summary.insert(cached.unwrap_or_else(|| {
                    let basis = baseline.beside(network, scope);
                    self.accepted =
                        Arc::new(view.summary.or_nearer(&self.accepted, &basis).follow(basis));
                    CachedSummary::new(baseline, view, self.accepted.snapshot.fingerprint.clone())
                }));
            let left =
                learning_left(view, now).filter(|_| baseline.state == BaselineState::Learning);
            let learning_until = left.and_then(|left| now.time.checked_add(left).ok());
            BaselineSummary { learning_until, ..summary.clone() }
        });
        view.baseline_network = self.lifecycle.baseline().cloned();
        let findings = match (self.lifecycle.unreadable(), self.lifecycle.baseline()) {
            (Some(why), _) => {
                [&[unreadable_finding(why, now)], view.checks.findings_of(Source::Baseline)]
                    .concat()
            }
            (None, Some(baseline)) => {
                let mut causes = self.route_causes.with(causes);
                for (key, cause) in &self.hidden.causes() {
                    causes.add(key, || cause.clone());
                }
                let known = Precomputed {
                    coverages: Some(Pair::new(&*self.accepted.basis.coverage, &view.coverage)),
                    distinct: set_by_themselves(view, just_set, &self.hidden),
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

/// The facts that could follow a leader, but that were changed by themselves: the last read found
/// so, they still have the value of their open finding, or they hide behind a new link's finding.
fn set_by_themselves(view: &View, just_set: &[Key], hidden: &HiddenChanges) -> HashSet<Key> {
    let open = view.checks.findings_of(Source::Baseline).iter().filter_map(|finding| {
        let Some(FindingKey::Fact(key @ Key::Section(fact))) = &finding.key else {
            return None;
        };
        let present = view.network.section_value(&fact.section, &fact.name)?;
        (finding.change()?.texts().new == Some(present)).then_some(key)
    });
    let keys = open.chain(just_set).chain(hidden.keys());
    keys.filter(|key| key.has_leaders()).cloned().collect()
}

pub(super) fn open_drift(view: &View) -> Vec<&Finding> {
    view.checks.findings().into_iter().filter(|finding| finding.is_drift()).collect()
}

fn owned_drift(checks: &SourceResults) -> Vec<Finding> {
    checks.findings().into_iter().filter(|finding| finding.is_drift()).cloned().collect()
}

/// How long a first baseline has yet to follow the network, since the machine has only just booted.
pub(super) fn learning_left(view: &View, now: Now) -> Option<Duration> {
    view.config.settle.checked_sub(now.uptime).filter(|left| !left.is_zero())
}

/// The state of a baseline that nobody has accepted yet.
pub(super) fn state_by_uptime(view: &View, now: Now) -> BaselineState {
    learning_left(view, now).map_or(BaselineState::Accepted, |_| BaselineState::Learning)
}

pub(super) fn present(view: &View, now: Now) -> Present<'_> {
    let (scope, fingerprint) = (&view.config.scope, &view.snapshot.fingerprint);
    Present { network: &view.network, scope, fingerprint, time: now.time }
}

fn unreadable_finding(why: &str, now: Now) -> Finding {
    let message = format!(
        "Drift cannot be judged: {why}. Restore the file and restart. Or check that the network \
         works and run `netdrift accept baseline`, which keeps a copy of any file that it replaces."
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
            summary: BaselineSummary {
                fingerprint,
                state: baseline.state,
                taken: baseline.taken,
                learning_until: None,
            },
            baseline: baseline.clone(),
            config: view.config.clone(),
            sections: view.network.sections.clone(),
        }
    }

    fn is_for(&self, baseline: &Arc<Baseline>, view: &View) -> bool {
        Arc::ptr_eq(&self.baseline, baseline)
            && Arc::ptr_eq(&self.config, &view.config)
            && V1_SECTIONS
                .map(Name::from)
                .iter()
                .all(|name| self.sections.get(name) == view.network.sections.get(name))
    }
}
