//! Which findings an `accept` asks for.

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

/// With neither, it is every finding.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// A subject has to match one of them.
    pub patterns: Vec<NamePattern>,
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

    /// `only_v1` keeps to what the `v1:` fingerprint covers, since its holder has seen no more.
    pub fn accept(&self, drift: &OpenDrift, only_v1: bool) -> PartialAccept {
        if only_v1 && self.is_everything() {
            return accept_v1(drift);
        }
        let is_covered = |finding: &&Finding| {
            !only_v1 || finding.change().is_some_and(|own| own.key.is_in_v1(drift.present.scope))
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
    let Pair { old, new } = networks;
    let facts =
        Pair::new(coverage.facts_beside(old, new, scope), coverage.facts_beside(new, old, scope));
    let mut covered: Vec<Change> = diff(&facts.old, &facts.new);
    covered.retain(|change| change.key.is_in_v1(scope));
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
