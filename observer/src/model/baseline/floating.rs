//! Leaves floating addresses out of the comparison, with the links and routes that exist only for
//! them, so that a failover is not drift.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::facts::value::Facts;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::route::RouteKind;
use crate::model::pair::Pair;

/// Returns the coverage of both networks and the scope, each without the floating addresses and
/// their links. If no address floats, the `known` coverages are reused.
pub(super) fn fixed_coverage_and_scope(
    known: Option<Pair<&Coverage>>,
    networks: Pair<&Network>,
    scope: &Scope,
) -> (Coverage, Scope) {
    let floating: Vec<IpAddr> =
        scope.declared.floating.iter().map(|floating| floating.address).collect();
    let mut scope = scope.clone();
    if let Some(Pair { old, new }) = known.filter(|_| floating.is_empty()) {
        return (old.clone().merged_with(new), scope);
    }
    scope.ignored_addresses.extend(floating.iter().copied().map(IpNet::from));
    let mut coverage = Coverage::for_both(networks, &scope);
    if !floating.is_empty() {
        for name in links_only_for(&floating, networks, &scope) {
            coverage.exclude_device(name);
        }
    }
    (coverage, scope)
}

/// Removes the routes that have a floating address as their source, or that make one local.
pub(super) fn leave_out_routes(facts: &mut Facts, scope: &Scope) {
    let serves = |key: &Key, ip: IpAddr| match key {
        Key::Route(route) => {
            route.source == Some(ip)
                || (route.kind == RouteKind::Local
                    && !route.slot.is_default()
                    && route.slot.destination.contains(&ip))
        }
        _ => false,
    };
    facts.retain(|key, _| {
        !scope.declared.floating.iter().any(|floating| serves(key, floating.address))
    });
}

/// Returns the links that exist only to hold a floating address or a virtual router's MAC.
fn links_only_for<'a>(
    floating: &[IpAddr],
    networks: Pair<&'a Network>,
    scope: &Scope,
) -> HashSet<&'a Name> {
    let (mut holders, mut with_fixed_address) = (HashSet::new(), HashSet::new());
    for network in networks {
        let candidates = network.links.values().filter(|link| link.kind.may_carry_floating());
        for link in candidates.filter(|link| !scope.names_link(link)) {
            if link.virtual_router {
                holders.insert(&link.name);
            }
            for address in network.addresses_on(link.id).filter(|address| address.is_lasting()) {
                if floating.contains(&address.ip()) {
                    holders.insert(&link.name);
                } else if !address.autoconfigured {
                    with_fixed_address.insert(&link.name);
                }
            }
        }
    }
    &holders - &with_fixed_address
}
