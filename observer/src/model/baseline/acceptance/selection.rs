//! Selects the findings that an `accept` command asks for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::partial::{Choice, OpenDrift, PartialAccept};
use crate::model::baseline::dependency::Dependency;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Action, Change, diff};
use crate::model::facts::key::Key;
use crate::model::facts::pattern::NamePattern;
use crate::model::findings::Finding;
use crate::model::pair::Pair;

/// The filters of an `accept`. With no patterns and no `by`, every finding is selected.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// If there are patterns, a finding's subject has to match one of them.
    pub patterns: Vec<NamePattern>,
    /// The actor whose findings are selected, as `--by` names it.
    pub by: Option<String>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.patterns.is_empty() && self.by.is_none()
    }

    fn includes(&self, finding: &Finding) -> bool {
        let matches = |pattern: &NamePattern| pattern.matches(&finding.subject);
        (self.patterns.is_empty() || self.patterns.iter().any(matches))
            && self.by.as_ref().is_none_or(|by| finding.actor.is_called(by))
    }

    /// Accepts the selected findings. `only_v1` limits that to what the `v1:` fingerprint covers,
    /// since a user who gave that fingerprint has confirmed nothing else.
    pub fn accept(&self, drift: &OpenDrift, only_v1: bool) -> PartialAccept {
        if only_v1 && self.is_everything() {
            return accept_v1(drift);
        }
        let is_covered = |finding: &&Finding| {
            !only_v1
                || finding.change().is_some_and(|change| change.key.is_in_v1(drift.present.scope))
        };
        let findings = drift.findings.iter().copied().filter(|finding| self.includes(finding));
        let findings = findings.filter(is_covered).collect();
        drift.accept(Choice { findings, other_facts: Vec::new(), takes_path: &|_| false })
    }
}

/// Accepts every fact of the `v1:` fingerprint, so that the baseline gets the present fingerprint.
/// The loss of routes that went with a link or an address is accepted too.
fn accept_v1(drift: &OpenDrift) -> PartialAccept {
    let (networks, scope) = (drift.networks(), drift.present.scope);
    let coverage = Coverage::for_both(networks, scope);
    let Pair { old, new } = networks;
    let facts =
        Pair::new(coverage.facts_beside(old, new, scope), coverage.facts_beside(new, old, scope));
    let mut covered: Vec<Change> = diff(&facts.old, &facts.new);
    covered.retain(|change| change.key.is_in_v1(scope));
    let losses = covered.iter().filter(|change| change.action != Action::Added);
    let lost: BTreeSet<Dependency> =
        Dependency::changed_by(&losses.cloned().collect::<Vec<Change>>(), networks);
    let went_along = |finding: &&Finding| {
        matches!(finding.change(), Some(Change { key: Key::Route(route), action: Action::Removed, .. })
            if Dependency::any_is_needed_by(&lost, &route))
    };
    drift.accept(Choice {
        findings: drift.findings.iter().copied().filter(went_along).collect(),
        other_facts: covered.into_iter().map(|change| change.key).collect(),
        takes_path: &|_| true,
    })
}
