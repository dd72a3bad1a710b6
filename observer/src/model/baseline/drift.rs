//! Compares the present network with the baseline, and turns the differences into findings.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use super::dependency::{Dependency, is_of_member};
use super::order;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::{Causes, cause_of};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::delta::Delta;
use crate::model::facts::diff::{Action, Change, diff, distinct_changes, join_replacements};
use crate::model::facts::extract::rule_fact;
use crate::model::facts::key::{Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::facts::text::subject_of;
use crate::model::findings::kind::{FindingKind, Severity, Source};
use crate::model::findings::{Finding, FindingKey, Observed};
use crate::model::managed::{compared_coverage_and_scope, drop_routine, without_what_may_vary};
use crate::model::network::Network;
use crate::model::network::rule::Rule;
use crate::model::network::setting::Setting;
use crate::model::pair::Pair;

/// Returns the differences that count as drift. Static routes that depend on something in
/// `deferred` are not compared yet.
pub fn changes(
    networks: Pair<&Network>,
    scope: &Scope,
    deferred: &BTreeSet<Dependency>,
) -> Vec<Change> {
    changes_with(&Precomputed::default(), networks, scope, deferred)
}

/// What a caller already knows about two networks.
#[derive(Default)]
pub struct Precomputed<'a> {
    pub coverages: Option<Pair<&'a Coverage>>,
    /// The facts that someone set by themselves, and that therefore follow no leader.
    pub distinct: HashSet<Key>,
}

/// Like `changes`, but reuses what is `known`.
pub fn changes_with(
    known: &Precomputed,
    networks: Pair<&Network>,
    scope: &Scope,
    deferred: &BTreeSet<Dependency>,
) -> Vec<Change> {
    let (coverage, without_floating) =
        compared_coverage_and_scope(known.coverages, networks, scope);
    let facts = coverage.facts_in(&Delta::between(networks), networks, &without_floating);
    let facts = without_what_may_vary(facts, networks, scope);
    let Pair { old, new } = &facts;
    let all =
        distinct_changes(diff(old, new), Pair::new(old, new), |key| known.distinct.contains(key));
    let is_drift = |change: &&Change| match &change.key {
        Key::Route(route) if !scope.always_keeps_route(&route.slot, route.kind) => {
            !Dependency::any_is_needed_by(deferred, route)
        }
        Key::Setting(bond, Setting::Aggregation) => {
            !all.iter().any(|other| is_of_member(other, bond, networks))
        }
        key if key.is_history_only() => false,
        Key::Section(fact) => {
            match networks.map(|network| network.section_fact(&fact.section, &fact.name)) {
                Pair { old: Some(old), new: Some(new) } if new.has_effect_of(old) => false,
                _ => fact.description().is_drift(&fact.name, change, networks),
            }
        }
        _ => true,
    };
    let mut verdicts = Vec::from_iter(all.iter().map(|change| is_drift(&change))).into_iter();
    let mut drift = all;
    drift.retain(|_| verdicts.next() == Some(true));
    let is_compared = |rule: &Rule| {
        coverage.includes_rule(rule, &without_floating) || old.contains_key(&rule_fact(rule).0)
    };
    order::drop_harmless(&mut drift, networks, is_compared);
    drop(facts);
    drop_routine(&mut drift, networks, &coverage, scope);
    join_replacements(drift)
}

pub fn finding(change: Change, causes: &Causes, now: Timestamp) -> Finding {
    // Whoever creates a link or a route is responsible for the details that it is created with.
    let cause_of_creation = || match &change.key {
        Key::Section(_) => None,
        key => causes.get(&key.whole()?),
    };
    let cause = cause_of(&change, causes).or_else(cause_of_creation);
    let cause = cause.cloned().unwrap_or(Cause::unknown(now));
    let (severity, action) = match &change.key {
        Key::Section(fact) => {
            let description = fact.description();
            (description.severity(&fact.name, &change), description.action(&change))
        }
        _ => (Severity::by_action(change.action), change.action),
    };
    let kind = FindingKind::Drift(change.key.object(), action);
    Finding::new(Source::Baseline, kind, severity, subject_of(&change.key), advice(&change), cause)
        .with_key(FindingKey::Fact(change.key), Some(Observed::Drift(change.values)))
}

fn advice(change: &Change) -> String {
    let remedy = match change.action {
        _ if matches!(change.key, Key::Property(_, Property::Carrier)) => {
            "Look at the cable and its other end"
        }
        Action::Added => "Remove it",
        Action::Removed => "Restore it",
        Action::Changed => "Change it back",
    };
    format!("{}. {remedy}, or run `netdrift accept` if this is intended.", describe_drift(change))
}

/// Adds to a finding about a section's fact what its description explains, and the lines that differ.
pub fn with_details(mut finding: Finding, networks: Pair<&Network>) -> Finding {
    if let Some(FindingKey::Fact(Key::Section(fact))) = &finding.key {
        let values = networks.map(|network| network.section_fact(&fact.section, &fact.name));
        finding.diff = fact.diff(values);
        finding.explanation =
            fact.description().explain(&fact.name, networks).map(|text| text + ".");
        if let Some(explanation) = &finding.explanation {
            finding.message = format!("{explanation} {}", finding.message);
        } else if fact.description().is_only_addition(&fact.name, values) {
            finding.severity = Severity::Info;
        }
    }
    finding
}

/// Describes the drift in one sentence, without the full stop.
fn describe_drift(change: &Change) -> String {
    let Change { key, value, old, .. } = change;
    let what = match key {
        Key::Link(name) if old.is_none() => format!("Link {name} ({value})"),
        Key::Link(name) | Key::Property(name, _) | Key::Setting(name, _) => format!("Link {name}"),
        Key::Address(name, ..) => format!("Address {value} on {name}"),
        Key::Route(_) | Key::RouteOptions(_) if old.is_some() => "A route".into(),
        Key::Route(_) | Key::RouteOptions(_) => format!("Route `{value}`"),
        Key::SubnetRoute(name, subnet) => format!("The route to {name}'s subnet {subnet}"),
        Key::Path(path) => format!("The path to {path}"),
        Key::Rule(_) => format!("Rule `{value}`"),
        Key::Section(fact) => return fact.description().describe_drift(&fact.name, change),
    };
    change.sentence_about(&what)
}
