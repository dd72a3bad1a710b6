//! Which findings an `accept` asks for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::partial::{Choice, OpenDrift, PartialAccept};
use crate::model::checks::dependency::Dependency;
use crate::model::checks::finding::Finding;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Action, Change, diff};
use crate::model::facts::key::Key;
use crate::model::facts::pattern::NamePattern;

/// With neither, it is every finding.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// A subject has to match one of them.
    pub(crate) patterns: Vec<NamePattern>,
    pub(crate) by: Option<String>,
}

impl Selection {
    pub(crate) fn is_everything(&self) -> bool {
        self.patterns.is_empty() && self.by.is_none()
    }

    fn includes(&self, finding: &Finding) -> bool {
        let matches = |pattern: &NamePattern| pattern.matches(&finding.subject);
        (self.patterns.is_empty() || self.patterns.iter().any(matches))
            && self.by.as_ref().is_none_or(|by| finding.actor.is_called(by))
    }

    /// `only_v1` keeps to what the `v1:` fingerprint covers, since its holder has seen no more.
    pub(crate) fn accept(&self, drift: &OpenDrift, only_v1: bool) -> PartialAccept {
        if only_v1 && self.is_everything() {
            return accept_v1(drift);
        }
        let is_covered = |finding: &&Finding| {
            !only_v1 || finding.change().is_some_and(|own| drift.present.scope.is_in_v1(&own.key))
        };
        let findings = drift.findings.iter().copied().filter(|finding| self.includes(finding));
        let findings = findings.filter(is_covered).collect();
        drift.accept(Choice { findings, other_facts: Vec::new(), takes_path: &|_| false })
    }
}

/// The baseline gets the present fingerprint. Routes that went with a link or an address go along.
fn accept_v1(drift: &OpenDrift) -> PartialAccept {
    let (networks, scope) = (drift.networks(), drift.present.scope);
    let coverage = Coverage::of_both(networks, scope);
    let [old, new] = networks;
    let facts =
        [(old, new), (new, old)].map(|(own, other)| coverage.facts_beside(own, other, scope));
    let mut covered: Vec<Change> = diff(&facts[0], &facts[1]);
    covered.retain(|change| scope.is_in_v1(&change.key));
    let losses = covered.iter().filter(|change| change.action != Action::Added);
    let lost: BTreeSet<Dependency> =
        Dependency::of_drift(&losses.cloned().collect::<Vec<Change>>(), networks);
    let went_along = |finding: &&Finding| {
        matches!(finding.change(), Some(Change { key: Key::Route(route), action: Action::Removed, .. })
            if Dependency::any_holds_up(&lost, &route))
    };
    drift.accept(Choice {
        findings: drift.findings.iter().copied().filter(went_along).collect(),
        other_facts: covered.into_iter().map(|change| change.key).collect(),
        takes_path: &|_| true,
    })
}
