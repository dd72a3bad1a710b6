//! The accepts that nobody asks for: learning, `[[accept]]` rules and `baseline.accept_after`.
//!
//! They run before the view is published, so what they accept at once is never seen as a finding.

use std::collections::BTreeMap;
use std::time::Duration;

use super::accepts::{describe, list_subjects, note};
use super::baseline::{BaselineCheck, learning_left, state_by_uptime};
use super::effect::Effect;
use super::input::Now;
use crate::model::attribution::actor::{ActorDetails, Cause};
use crate::model::attribution::cause::Causes;
use crate::model::baseline::BaselineState;
use crate::model::baseline::acceptance::guard::Consent;
use crate::model::baseline::acceptance::partial::Accepted;
use crate::model::baseline::acceptance::{Acceptor, guard};
use crate::model::findings::Finding;
use crate::model::network::name::Name;
use crate::model::paths::detached_ports::DetachedPorts;
use crate::view::View;

impl BaselineCheck {
    /// Accepts what the config says to. `unchanged_for` is how long the drift has stayed as it is.
    /// Returns how long until time alone accepts more.
    pub(super) fn accept_automatically(
        &mut self,
        view: &mut View,
        ports: &mut DetachedPorts,
        unchanged_for: Duration,
        now: Now,
        effects: &mut Vec<Effect>,
    ) -> Option<Duration> {
        if self.lifecycle.is_held() {
            return None;
        }
        if self.lifecycle.is_learning() {
            let state = state_by_uptime(view, now);
            if unchanged_for.is_zero() || state == BaselineState::Accepted {
                let learnt = self.accept_all(view, state, now)?;
                self.replace(learnt, view, ports, now, effects);
            }
            return learning_left(view, now);
        }
        self.accept_by_rule(view, ports, now, effects);
        let wait = view.config.accept_after.filter(|_| view.checks.count_drift() > 0)?;
        if unchanged_for < wait {
            return Some(wait - unchanged_for);
        }
        let accepted = self.accept_all(view, BaselineState::Accepted, now);
        let accepted = accepted.filter(|accepted| !accepted.findings.is_empty())?;
        let text = describe(&accepted, &view.snapshot.fingerprint) + " after baseline.accept_after";
        effects.extend(self.keep_for_revert(view, ports));
        self.replace(accepted, view, ports, now, effects);
        effects.push(note(Acceptor::AcceptAfter, text, Cause::unknown(now.time), None));
        None
    }

    /// Accepts the drift that `[[accept]]` rules match.
    pub(super) fn accept_by_rule(
        &mut self,
        view: &mut View,
        ports: &mut DetachedPorts,
        now: Now,
        effects: &mut Vec<Effect>,
    ) {
        let rules = &view.config.accept_rules;
        if !rules.is_empty()
            && !self.lifecycle.is_held()
            && let Some(Some(accepted)) =
                self.with_drift(view, now, |drift| self.matched_steps.accept(rules, drift))
        {
            let notes = notes_for_rules(&accepted.findings, now);
            effects.extend(self.keep_for_revert(view, ports));
            self.replace(accepted, view, ports, now, effects);
            effects.extend(notes);
        }
    }

    fn accept_all(&self, view: &View, state: BaselineState, now: Now) -> Option<Accepted> {
        self.with_drift(view, now, |drift| guard::accept_all(drift, Consent::default(), state))
    }

    /// Puts the new baseline in force without waiting for the disk.
    fn replace(
        &mut self,
        accepted: Accepted,
        view: &mut View,
        ports: &mut DetachedPorts,
        now: Now,
        effects: &mut Vec<Effect>,
    ) {
        accepted.clear(ports, &mut self.paths.harms);
        effects.push(Effect::SaveBaseline(self.lifecycle.replace(accepted.baseline)));
        self.check(view, (&Causes::default(), &[]), ports, now);
    }
}

/// Makes the history's notes for findings that `[[accept]]` rules accepted: one note for each login
/// and unit, with the actor of that group's first finding.
fn notes_for_rules(accepted: &[Finding], now: Now) -> Vec<Effect> {
    let mut groups: BTreeMap<(Option<u32>, Option<&Name>), Vec<&Finding>> = BTreeMap::new();
    for finding in accepted {
        let ActorDetails { login_uid, unit, .. } = &*finding.actor;
        groups.entry((*login_uid, unit.as_ref())).or_default().push(finding);
    }
    let note = |findings: Vec<&Finding>| {
        let cause = Cause { time: now.time, actor: findings[0].actor.clone() };
        let text = list_subjects(findings.into_iter());
        note(Acceptor::Rule, text, cause, Some("an [[accept]] rule".into()))
    };
    groups.into_values().map(note).collect()
}
