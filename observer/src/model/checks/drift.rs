//! How the present differs from the baseline, as findings.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::dependency::{Dependency, is_of_member};
use super::finding::{Finding, FindingKey, Observed, Severity, Source};
use super::{floating, order, renumbering};
use crate::model::attribution::cause::{Cause, Causes, cause_of};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Action, Change, distinct_changes, join_replacements};
use crate::model::facts::differing_slots::differing_slots;
use crate::model::facts::key::{Facts, Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::facts::text::subject_of;
use crate::model::few::Few;
use crate::model::network::Network;
use crate::model::network::route::Slot;
use crate::model::network::section::DNS;
use crate::model::network::setting::Setting;
use crate::model::network::sysctl::BRIDGE_FILTERING;

/// The differences that are drift. Static routes that hang on `deferred` are not compared yet.
pub(crate) fn changes(
    networks: [&Network; 2],
    scope: &Scope,
    deferred: &BTreeSet<Dependency>,
) -> Vec<Change> {
    changes_with(&Known::of(networks), networks, scope, deferred)
}

/// What a caller has worked out about two networks already.
pub(crate) struct Known<'a> {
    pub(crate) differing_slots: BTreeSet<Slot>,
    pub(crate) coverages: Option<[&'a Coverage; 2]>,
}

impl Known<'_> {
    pub(crate) fn of(networks: [&Network; 2]) -> Self {
        Self { differing_slots: differing_slots(networks, &Few::ANY), coverages: None }
    }
}

pub(crate) fn changes_with(
    known: &Known,
    networks: [&Network; 2],
    scope: &Scope,
    deferred: &BTreeSet<Dependency>,
) -> Vec<Change> {
    let (coverage, fixed) = floating::left_out_of(known.coverages, networks, scope);
    let facts = coverage.facts_in(&known.differing_slots, networks, &fixed);
    let facts = without_what_may_vary(facts, networks, scope);
    let all = distinct_changes(&facts[0], &facts[1]);
    let is_drift = |change: &&Change| match &change.key {
        Key::Route(route) if !scope.always_holds(&route.slot, route.kind) => {
            !Dependency::any_holds_up(deferred, route)
        }
        Key::Setting(bond, Setting::Aggregation) => {
            !all.iter().any(|other| is_of_member(other, bond, networks))
        }
        // A key that comes or goes with its module says nothing, unless filtering ends with it.
        Key::Sysctl(sysctl) => match (change.values.old.as_deref(), &change.values.new) {
            (None, _) => false,
            (Some(old), None) => old != "0" && sysctl.name.as_str() == BRIDGE_FILTERING,
            (Some(old), Some(_)) => old != "0" || !sysctl.is_switched_on_by_runtimes(),
        },
        key => !key.is_history_only(),
    };
    let mut drift: Vec<Change> = all.iter().filter(is_drift).cloned().collect();
    order::drop_harmless(&mut drift, networks, facts.each_ref());
    join_replacements(drift)
}

pub(crate) fn compared_facts(networks: [&Network; 2], scope: &Scope) -> [Facts; 2] {
    let (coverage, fixed) = floating::left_out_of(None, networks, scope);
    without_what_may_vary(coverage.comparable_facts(networks, &fixed), networks, scope)
}

fn without_what_may_vary(
    mut facts: [Facts; 2],
    networks: [&Network; 2],
    scope: &Scope,
) -> [Facts; 2] {
    facts.iter_mut().for_each(|facts| floating::leave_out_routes(facts, scope));
    renumbering::leave_out_replaced(&mut facts, networks, scope);
    facts
}

pub(super) fn finding(change: Change, causes: &Causes, now: Timestamp) -> Finding {
    let cause = cause_of(&change, causes).or_else(|| maker(&change.key, causes));
    let cause = cause.cloned().unwrap_or(Cause::unknown(now));
    let severity = if change.action == Action::Added { Severity::Info } else { Severity::Warning };
    let action = if matches!(change.key, Key::Sysctl(_)) { Action::Changed } else { change.action };
    let kind = format!("{}_{action}", change.key.object_name());
    Finding::new(Source::Baseline, &kind, severity, subject_of(&change.key), advice(&change), cause)
        .about(FindingKey::Fact(change.key), Some(Observed::Drift(change.values)))
}

/// A link or a route that was made anew is as its maker made it, but for what the cable decides.
fn maker<'a>(key: &Key, causes: &'a Causes) -> Option<&'a Cause> {
    match key {
        Key::Property(_, Property::Carrier) => None,
        Key::Setting(_, setting) if setting.is_negotiated() => None,
        Key::Property(name, _) | Key::Setting(name, _) => causes.get(&Key::Link(name.clone())),
        Key::RouteOptions(route) => causes.get(&Key::Route(route.clone())),
        _ => None,
    }
}

fn advice(change: &Change) -> String {
    let remedy = match change.action {
        Action::Added => "Remove it",
        Action::Removed => "Restore it",
        Action::Changed => "Change it back",
    };
    format!("{}. {remedy}, or run `netdrift accept` if this is intended.", describe_drift(change))
}

/// One sentence, without its full stop.
fn describe_drift(change: &Change) -> String {
    let Change { key, action, value, old, .. } = change;
    let what = match key {
        Key::Link(name) if old.is_none() => format!("Link {name} ({value})"),
        Key::Link(name) | Key::Property(name, _) | Key::Setting(name, _) => format!("Link {name}"),
        Key::Address(name, ..) => format!("Address {value} on {name}"),
        Key::Route(_) | Key::RouteOptions(_) if old.is_some() => "A route".into(),
        Key::Route(_) | Key::RouteOptions(_) => format!("Route `{value}`"),
        Key::SubnetRoute(name, subnet) => format!("The route to {name}'s subnet {subnet}"),
        Key::Sysctl(sysctl) => return describe_value(&sysctl.name, change),
        Key::Section(section, name) if section.as_str() == DNS => {
            return describe_value(&format!("The resolver's `{name}`"), change);
        }
        Key::Path(path) => format!("The path to {path}"),
        Key::Rule(_) => format!("Rule `{value}`"),
        Key::Bridge => "Bridge support".into(),
        Key::CniPlugin(name) => format!("CNI plugin {name}"),
        Key::Section(section, name) => format!("In section {section}, {name}"),
    };
    match action {
        Action::Added => format!("{what} is not in the baseline"),
        Action::Removed => format!("{what} is gone"),
        Action::Changed => {
            format!("{what} changed from `{}` to `{value}`", old.as_deref().unwrap_or_default())
        }
    }
}

fn describe_value(what: &str, change: &Change) -> String {
    let old = change.values.old.as_deref().unwrap_or_default();
    match &change.values.new {
        Some(new) => format!("{what} changed from `{old}` to `{new}`"),
        None => format!("{what} was `{old}`, and is gone with its module"),
    }
}
