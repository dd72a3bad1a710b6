//! Selects the findings that an `accept` command asks for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::guard;
use super::guard::Consent;
use super::partial::{Accepted, Choice, OpenDrift};
use crate::model::attribution::actor::Actor;
use crate::model::baseline::BaselineState;
use crate::model::baseline::dependency::Dependency;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::delta::Delta;
use crate::model::facts::diff::{Action, Change, diff};
use crate::model::facts::fingerprint::DIGEST_PREFIX;
use crate::model::facts::key::Key;
use crate::model::facts::pattern::NamePattern;
use crate::model::findings::Finding;

/// The filters of an `accept`. With no patterns and no `by`, every finding is selected.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// If there are patterns, a finding's subject has to match one of them.
    pub patterns: Vec<NamePattern>,
    /// The actor whose findings are selected, as `--by` names it.
    pub by: Option<String>,
    /// Whether critical findings are accepted though no pattern names them.
    pub force: bool,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.patterns.is_empty() && self.by.is_none()
    }

    pub fn consent(&self) -> Consent<'_> {
        Consent { force: self.force, patterns: &self.patterns }
    }

    /// Whether `--by` lets through what this actor did.
    fn includes_actor(&self, actor: &Actor) -> bool {
        self.by.as_ref().is_none_or(|by| actor.is_called(by))
    }

    pub fn includes(&self, finding: &Finding) -> bool {
        let matches = |pattern: &NamePattern| pattern.matches(&finding.subject);
        (self.patterns.is_empty() || self.patterns.iter().any(matches))
            && self.includes_actor(&finding.actor)
    }

    /// Accepts the selected findings. A user who gave a fingerprint has confirmed only what that
    /// covers, so nothing else is accepted.
    pub fn accept(&self, drift: &OpenDrift, fingerprint: Option<&str>) -> Accepted {
        let only_v1 = fingerprint.is_some_and(|given| !given.starts_with(DIGEST_PREFIX));
        let is_unconfirmed =
            |finding: &Finding| fingerprint.is_some() && finding.is_outside_snapshot();
        if self.is_everything() && (only_v1 || !drift.findings.iter().copied().any(is_unconfirmed))
        {
            let v1 = only_v1.then(|| guard::accept(drift, choose_v1(drift), self.consent()));
            // If the fingerprint covers all the drift, the ignored parts are renewed with it.
            return match v1 {
                Some(v1) if !drift.is_all_listed || v1.findings.len() < drift.findings.len() => v1,
                _ => guard::accept_all(drift, self.consent(), BaselineState::Accepted),
            };
        }
        let is_covered = |finding: &&Finding| {
            let is_in_v1 = |change: Change| change.key.is_in_v1(drift.present.scope);
            !is_unconfirmed(finding) && (!only_v1 || finding.change().is_some_and(is_in_v1))
        };
        let findings = drift.findings.iter().copied().filter(|finding| self.includes(finding));
        let covers = |_: &Key, actor: &Actor| self.includes_actor(actor);
        let mut choice = Choice { covers: &covers, ..Choice::new(findings.filter(is_covered)) };
        // One actor may have removed a route, and another added the one that replaces it.
        for change in choice.changes.iter_mut().filter(|change| change.values.replaced.is_some()) {
            let is_included = |half: &Change| {
                let cause = drift.route_causes.get(&half.key);
                cause.is_none_or(|cause| self.includes_actor(&cause.actor))
            };
            let halves: Vec<Change> = change.halves().filter(is_included).collect();
            if let [only] = &halves[..] {
                *change = only.clone();
            }
        }
        guard::accept(drift, choice, self.consent())
    }
}

/// Chooses every fact of the `v1:` fingerprint, so that the baseline gets the present fingerprint.
/// The loss of routes that went with a link or an address is chosen too.
fn choose_v1<'a>(drift: &OpenDrift<'a>) -> Choice<'a> {
    let (networks, scope) = (drift.networks(), drift.present.scope);
    let coverage = Coverage::for_both(networks, scope);
    let facts = coverage.facts_in(&Delta::between(networks), networks, scope);
    let mut covered: Vec<Change> = diff(&facts.old, &facts.new);
    covered.retain(|change| change.key.is_in_v1(scope));
    let losses = covered.iter().filter(|change| change.action != Action::Added);
    let lost: BTreeSet<Dependency> =
        Dependency::changed_by(&losses.cloned().collect::<Vec<Change>>(), networks);
    let went_along = |finding: &&Finding| {
        matches!(finding.change(), Some(Change { key: Key::Route(route), action: Action::Removed, .. })
            if Dependency::any_is_needed_by(&lost, &route))
    };
    let mut choice = Choice::new(drift.findings.iter().copied().filter(went_along));
    choice.changes.extend(covered);
    Choice { paths_follow: true, ..choice }
}
