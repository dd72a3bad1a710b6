//! How the present differs from the baseline, as findings.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;

use super::finding::{Finding, FindingKey, Observed, Severity, Source};
use crate::model::attribution::cause::{Cause, Causes, cause_of};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Action, Change, diff, join_replacements};
use crate::model::facts::key::{Facts, Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::facts::text::subject_of;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::route::RouteKind;

pub(crate) fn findings(
    accepted: &Network,
    present: &Network,
    scope: &Scope,
    causes: &Causes,
    now: Timestamp,
) -> Vec<Finding> {
    let [accepted, current] = facts_without_floating([accepted, present], scope);
    let finding = |change: Change| {
        let cause = cause_of(&change, causes).or_else(|| maker_of_link(&change.key, causes));
        let cause = cause.cloned().unwrap_or(Cause::unknown(now));
        let severity =
            if change.action == Action::Added { Severity::Info } else { Severity::Warning };
        let kind = format!("{}_{}", change.key.object_name(), change.action);
        Finding::new(
            Source::Baseline,
            &kind,
            severity,
            subject_of(&change.key),
            advice(&change),
            cause,
        )
        .about(FindingKey::Fact(change.key), Some(Observed::Drift(change.values)))
    };
    join_replacements(diff(&accepted, &current)).into_iter().map(finding).collect()
}

/// A link that was made anew has the properties that its maker gave it. Carrier is not one of them.
fn maker_of_link<'a>(key: &Key, causes: &'a Causes) -> Option<&'a Cause> {
    match key {
        Key::Property(name, property) if *property != Property::Carrier => {
            causes.get(&Key::Link(name.clone()))
        }
        _ => None,
    }
}

/// A failover is not drift: floating addresses go, with all that exists only for them.
fn facts_without_floating(networks: [&Network; 2], scope: &Scope) -> [Facts; 2] {
    let floating: Vec<IpAddr> =
        scope.declared.floating.iter().map(|floating| floating.address).collect();
    let mut scope = scope.clone();
    scope.ignored_addresses.extend(floating.iter().copied().map(IpNet::from));
    let mut coverage = Coverage::of_both(networks, &scope);
    if !floating.is_empty() {
        for name in links_only_for(&floating, networks, &scope) {
            coverage.exclude_device(name);
        }
    }
    let serves_floating = |key: &Key| match key {
        Key::Route(route) => floating.iter().any(|ip| {
            route.source == Some(*ip)
                || (route.kind == RouteKind::Local
                    && !route.slot.is_default()
                    && route.slot.destination.contains(ip))
        }),
        _ => false,
    };
    coverage.comparable_facts(networks, &scope).map(|mut facts| {
        facts.retain(|key, _| !serves_floating(key));
        facts
    })
}

fn links_only_for<'a>(
    floating: &[IpAddr],
    networks: [&'a Network; 2],
    scope: &Scope,
) -> HashSet<&'a Name> {
    let (mut carriers, mut with_own_address) = (HashSet::new(), HashSet::new());
    for network in networks {
        let candidates = network
            .links
            .values()
            .filter(|link| matches!(link.kind.as_str(), "macvlan" | "ipvlan" | "dummy"));
        for link in candidates.filter(|link| !scope.names_link(link)) {
            if link.virtual_router {
                carriers.insert(&link.name);
            }
            for address in network.addresses_on(link.id).filter(|address| address.is_lasting()) {
                if floating.contains(&address.ip()) {
                    carriers.insert(&link.name);
                } else if !address.autoconfigured {
                    with_own_address.insert(&link.name);
                }
            }
        }
    }
    &carriers - &with_own_address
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
pub(crate) fn describe_drift(change: &Change) -> String {
    let Change { key, action, value, old, .. } = change;
    let what = match key {
        Key::Link(name) if old.is_none() => format!("Link {name} ({value})"),
        Key::Link(name) | Key::Property(name, _) => format!("Link {name}"),
        Key::Address(name, ..) => format!("Address {value} on {name}"),
        Key::Route(_) if old.is_some() => "A route".into(),
        Key::Route(_) => format!("Route `{value}`"),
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
