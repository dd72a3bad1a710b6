//! The baseline's check, and the requests that wait for a new baseline to be stored.

use std::io;
use std::time::Duration;

use log::Level;

use super::effect::Effect;
use super::input::Now;
use super::paths::PathCheck;
use crate::model::attribution::cause::{Cause, Causes};
use crate::model::attribution::detached_ports::DetachedPorts;
use crate::model::checks::accept_timer::AcceptTimer;
use crate::model::checks::finding::{Finding, FindingKey, Severity, Source};
use crate::model::checks::lifecycle::{Lifecycle, Present, StoredBaseline};
use crate::model::checks::route_causes::RouteCauses;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::fingerprint::DIGEST_PREFIX;
use crate::model::facts::key::{Key, Object};
use crate::model::facts::snapshot::Snapshot;
use crate::model::network::section::ROUTES;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::Reply;
use crate::store::findings::SavedFindings;
use crate::view::{BaselineSummary, View};

pub(super) struct BaselineCheck {
    lifecycle: Lifecycle,
    /// They share one write, which is recorded as the first one's.
    waiting: Vec<AcceptRequest>,
    /// Of the changes that settled while that write was under way.
    since_accept: Causes,
    /// The baseline's own, as of the last check.
    pub(super) coverage: Coverage,
    pub(super) route_causes: RouteCauses,
    pub(super) accept_timer: AcceptTimer,
    pub(super) paths: PathCheck,
}

impl BaselineCheck {
    pub(super) fn new(stored: StoredBaseline, saved: &SavedFindings) -> Self {
        Self {
            lifecycle: Lifecycle::new(stored, saved.fingerprint.clone()),
            waiting: Vec::new(),
            since_accept: Causes::new(),
            coverage: Coverage::default(),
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
        (causes, ports): (&Causes, &mut DetachedPorts),
        changed: bool,
        now: Now,
        effects: &mut Vec<Effect>,
    ) -> Option<Duration> {
        let settling = view.config.settle.checked_sub(now.uptime).filter(|left| !left.is_zero());
        let write = self.lifecycle.follow(present(view, now), settling.is_some());
        effects.extend(write.map(Effect::SaveBaseline));
        if self.is_accepting() {
            self.since_accept.extend(causes.clone());
        }
        // An edit of the config can bring drift to light with no change.
        let any_new = self.check(view, causes, ports, now);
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
        let checks = [Source::Baseline, Source::Path].map(|source| view.checks.get(source));
        let has_drift = checks.into_iter().flatten().any(|check| !check.findings.is_empty());
        let left = view.config.accept_after.filter(|_| has_drift)?.saturating_sub(unchanged_for);
        if !left.is_zero() {
            return Some(left);
        }
        effects.push(Effect::SaveBaseline(self.lifecycle.accept_at_once(present(view, now))));
        let text = format!("accepted {} after baseline.accept_after", view.snapshot.fingerprint);
        effects.extend(Effect::note(Level::Info, Object::Baseline, text, Cause::unknown(now.time)));
        ports.accept();
        self.check(view, causes, ports, now);
        None
    }

    /// `view` must come from a read that began after the requests.
    pub(super) fn accept(
        &mut self,
        requests: Vec<AcceptRequest>,
        view: &View,
        now: Now,
        effects: &mut Vec<Effect>,
    ) {
        let Snapshot { fingerprint, digest, .. } = &*view.snapshot;
        for request in requests {
            let is_digest = |wanted: &String| wanted.starts_with(DIGEST_PREFIX);
            let actual = if request.fingerprint.as_ref().is_some_and(is_digest) {
                digest
            } else {
                fingerprint
            };
            if request.fingerprint.as_ref().is_some_and(|wanted| wanted != actual) {
                effects.push(Effect::Reply(request.reply, Reply::Moved(actual.clone())));
                continue;
            }
            if !self.is_accepting() {
                effects.push(Effect::SaveBaseline(self.lifecycle.begin_accept(present(view, now))));
            }
            self.waiting.push(request);
        }
    }

    /// Returns the replies, which are to be sent once the view is published.
    pub(super) fn saved(
        &mut self,
        result: io::Result<()>,
        view: &mut View,
        ports: &mut DetachedPorts,
        now: Now,
        effects: &mut Vec<Effect>,
    ) -> Vec<Effect> {
        self.lifecycle.end_accept(result.is_ok());
        if result.is_ok() {
            ports.accept();
        }
        let causes = std::mem::take(&mut self.since_accept);
        let any_new = self.check(view, &causes, ports, now);
        self.accept_timer.follow(any_new, now.uptime);
        let answer = match (result, &view.baseline, self.waiting.first()) {
            (Ok(()), Some(summary), Some(first)) => {
                let text = format!("accepted {}", summary.fingerprint);
                let cause = Cause { time: summary.taken, actor: first.actor.clone() };
                effects.extend(Effect::note(Level::Info, Object::Baseline, text, cause));
                Reply::Accepted(summary.clone())
            }
            (Err(error), ..) => Reply::Error(format!(
                "the baseline is unchanged, since it could not be stored: {error}"
            )),
            _ => return Vec::new(),
        };
        self.waiting.drain(..).map(|request| Effect::Reply(request.reply, answer.clone())).collect()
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
            let fingerprint;
            (self.coverage, fingerprint) = baseline.beside(network, scope);
            BaselineSummary { fingerprint, state: baseline.state, taken: baseline.taken }
        });
        let findings = match (self.lifecycle.unreadable(), self.lifecycle.accepted()) {
            (Some(why), _) => {
                let still_open =
                    view.checks.get(Source::Baseline).map_or(&[][..], |check| &check.findings);
                [&[unreadable(why, now)], still_open].concat()
            }
            (None, Some(baseline)) => {
                let causes = self.route_causes.with(causes);
                let mut findings = baseline.findings(network, scope, &causes, now.time);
                if baseline.network.has_static_routes() && network.section_error(ROUTES).is_some() {
                    findings.extend(open_in_routes_section(view).cloned());
                }
                self.route_causes.keep(&findings, causes);
                findings
            }
            (None, None) => Vec::new(),
        };
        let any_new = view.checks.replace(Source::Baseline, findings);
        let section_error = || network.sections.keys().find_map(|name| network.section_error(name));
        if let Some(why) = self.lifecycle.unreadable().cloned().or_else(section_error) {
            view.checks.fail(Source::Baseline, why);
        }
        any_new | self.paths.check(view, &self.lifecycle, ports, now)
    }
}

/// They stand while the section cannot be read.
fn open_in_routes_section(view: &View) -> impl Iterator<Item = &Finding> {
    let open = view.checks.get(Source::Baseline).into_iter().flat_map(|check| &check.findings);
    open.filter(|finding| match &finding.key {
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
    let (kind, cause) = ("baseline_unreadable", Cause::unknown(now.time));
    Finding::new(Source::Baseline, kind, Severity::Critical, "baseline".into(), message, cause)
        .about(FindingKey::Node, None)
}
