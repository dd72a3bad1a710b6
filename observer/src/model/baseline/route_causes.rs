//! Remembers who added or removed each route that differs from the baseline.
//!
//! A missing route and a new route in the same slot make one finding. When one of those two changes
//! is undone, the other gets a finding of its own, which has to name who made that change.

use std::collections::HashSet;

use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::facts::key::Key;
use crate::model::findings::{Finding, FindingKey, Observed};

pub struct RouteCauses(Causes);

impl RouteCauses {
    /// Rebuilds the causes after a restart. A finding about a single route holds its own cause.
    /// `replaced` has the other causes, as `replaced_route_causes` returned them before the
    /// restart.
    pub fn restore<'a>(
        findings: impl Iterator<Item = &'a Finding>,
        replaced: Vec<(Key, Cause)>,
    ) -> Self {
        let single = findings.filter_map(|finding| match routes_of(finding)[..] {
            [key] => {
                Some((key.clone(), Cause { time: finding.since, actor: finding.actor.clone() }))
            }
            _ => None,
        });
        Self(single.chain(replaced).collect())
    }

    pub fn get(&self, route: &Key) -> Option<&Cause> {
        self.0.get(route)
    }

    /// Returns the remembered causes together with `latest`, which wins where both have a key.
    pub fn with(&self, latest: &Causes) -> Causes {
        let mut both = self.0.clone();
        both.renew(latest.clone(), |_| false);
        both
    }

    /// Keeps the causes of these findings' routes, and no others.
    pub fn keep(&mut self, findings: &[Finding], mut causes: Causes) {
        let mut kept: HashSet<&Key> = HashSet::new();
        for finding in findings {
            for key in routes_of(finding) {
                causes.add(key, || Cause::unknown(finding.since));
                kept.insert(key);
            }
        }
        causes.retain(|key, _| kept.contains(key));
        self.0 = causes;
    }

    /// Returns the causes of both routes in each finding about a replaced route. They have to be
    /// stored separately, since a finding has only one actor.
    pub fn replaced_route_causes(&self, findings: &[Finding]) -> Vec<(Key, Cause)> {
        let keys = findings.iter().map(routes_of).filter(|keys| keys.len() > 1).flatten();
        keys.filter_map(|key| Some((key.clone(), self.0.get(key)?.clone()))).collect()
    }
}

/// The keys of the routes that a finding is about. A replaced route has two.
fn routes_of(finding: &Finding) -> Vec<&Key> {
    match (&finding.key, &finding.values) {
        (Some(FindingKey::Fact(key @ Key::Route(_))), Some(Observed::Drift(values))) => {
            std::iter::once(key).chain(values.replaced.as_deref()).collect()
        }
        _ => Vec::new(),
    }
}
