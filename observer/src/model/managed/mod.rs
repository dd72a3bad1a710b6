//! What programs manage by themselves among the things that the fingerprint covers.
//!
//! A container's link is left out by the coverage, so it is in no fingerprint. The things here look
//! like the node's own: a bridge, a network card, an address, a default route. They stay in the
//! fingerprint and the history, but their normal life is no drift. Whether a difference is normal
//! often shows only in both networks together, such as a bridge that went with its last guest.
//!
//! `links`, `routing`, `floating`, `handover` and `renumbering` each recognise one kind. `learning`
//! gathers what only a change shows, and `withdrawals` tells why a Service's address went. `report`
//! lists what is recognised, for `netdrift doctor`.

pub mod floating;
pub mod handover;
pub mod learning;
pub mod links;
pub mod renumbering;
pub mod report;
pub mod routing;
mod withdrawals;

use std::collections::HashMap;

use ipnet::IpNet;

use super::facts::basis::Basis;
use super::facts::coverage::Coverage;
use super::facts::diff::Change;
use super::facts::key::Key;
use super::facts::scope::Scope;
use super::facts::snapshot::Snapshot;
use super::facts::value::Facts;
use super::network::Network;
use super::network::section::{DNS, NAME_SERVERS, SYSCTL};
use super::owners::learnt::SysctlUse;
use super::owners::table::OWNERS;
use super::pair::Pair;

/// Returns the coverage of both networks and the scope, each without the floating addresses and
/// the links that came or went by themselves. If no address floats, the `known` coverages are reused.
pub fn compared_coverage_and_scope(
    known: Option<Pair<&Coverage>>,
    networks: Pair<&Network>,
    scope: &Scope,
) -> (Coverage, Scope) {
    let mut narrower = scope.clone();
    narrower.ignored_addresses.extend(scope.floating().map(IpNet::from));
    let mut coverage = match known.filter(|_| scope.floating().next().is_none()) {
        Some(Pair { old, new }) => old.clone().merged_with(new),
        None => Coverage::for_both(networks, &narrower),
    };
    let mut names = floating::links_only_for(networks, scope);
    names.extend(links::left_out(networks, &coverage, scope));
    networks.into_iter().for_each(|network| coverage.exclude_links(&names, network));
    (coverage, narrower)
}

/// Removes the routes of floating addresses, and the addresses that were renumbered. keepalived's
/// rules for a floating address are compared all the same.
pub fn without_what_may_vary(
    mut facts: Pair<Facts>,
    networks: Pair<&Network>,
    scope: &Scope,
) -> Pair<Facts> {
    facts.as_mut().into_iter().for_each(|facts| floating::leave_out_routes(facts, scope));
    facts.old.extend(handover::rules_for_floating(networks.old, scope));
    facts.new.extend(handover::rules_for_floating(networks.new, scope));
    renumbering::leave_out_replaced(&mut facts, networks, scope);
    facts
}

/// Drops the differences that a program or a router has made in the course of its normal work.
pub fn drop_routine(
    changes: &mut Vec<Change>,
    networks: Pair<&Network>,
    coverage: &Coverage,
    scope: &Scope,
) {
    let mut tables: HashMap<u32, bool> = HashMap::new();
    changes.retain(|change| !match &change.key {
        Key::Section(fact) if fact.section.as_str() == SYSCTL => {
            scope.learnt.sysctls.get(&fact.name) == Some(&SysctlUse::Awaited)
                && !scope.watched_sysctls.iter().any(|pattern| pattern.matches(&fact.name))
        }
        Key::Section(fact)
            if fact.section.as_str() == DNS && fact.name.as_str() == NAME_SERVERS =>
        {
            renumbering::has_same_name_servers(networks, scope)
        }
        _ => routing::is_routine(change, networks, coverage, scope, &mut tables),
    });
}

/// The snapshot without the links and tables that differ between equal nodes, or `None` if the node
/// has none.
pub fn snapshot_without(network: &Network, coverage: &Coverage, scope: &Scope) -> Option<Snapshot> {
    let found = links::recognise(network, coverage, scope);
    let mut links = floating::links_only_for(Pair::new(network, network), scope);
    links.extend(found.iter().flat_map(links::Managed::names));
    let mut tables: Vec<u32> = OWNERS.iter().flat_map(|owner| owner.tables).copied().collect();
    tables.retain(|table| {
        !scope.watched_tables.contains(table) && network.routes_in_table(*table).next().is_some()
    });
    if links.is_empty() && tables.is_empty() {
        return None;
    }
    let mut scope = scope.clone();
    scope.ignored_tables.extend(tables);
    let mut coverage = Coverage::new(network, &scope);
    coverage.exclude_links(&links, network);
    Some(Snapshot::new(Basis { network: network.clone(), coverage: coverage.into(), scope }))
}
