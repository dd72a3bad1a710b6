//! Turns the route that a look-up matched into a `ResolvedRoute`.

use std::net::IpAddr;

use super::path::{Destination, PathHop, ResolvedRoute, RouteRole};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::extract::route_key;
use crate::model::facts::key::RouteKey;
use crate::model::facts::scope::Scope;
use crate::model::network::route::{Hop, Protocol, Route, RouteKind};
use crate::model::network::{Link, Network};

/// Returns whom a route serves. Unlike `Coverage::role_of`, this also finds the routes that change
/// by themselves.
pub fn role_of(
    route: &Route,
    key: &RouteKey,
    network: &Network,
    coverage: &Coverage,
    scope: &Scope,
) -> RouteRole {
    let varies = |address: IpAddr| scope.lets_address_vary(address);
    let is_only_for_varying = || {
        let addresses = route.hops.iter().flat_map(|hop| network.addresses_on(hop.link));
        let mut in_subnet =
            addresses.filter(|address| address.subnet() == Some(key.slot.destination));
        in_subnet.next().is_some_and(|first| varies(first.ip()))
            && in_subnet.all(|other| varies(other.ip()))
    };
    let may_vary = scope.floating().next().is_some() || !scope.ignored_addresses.is_empty();
    let holds_floating =
        || !key.slot.is_default() && scope.floating().any(|ip| key.slot.destination.contains(&ip));
    let is_moving = match route.protocol {
        Protocol::Daemon => true,
        _ if route.kind == RouteKind::Local => holds_floating(),
        Protocol::Kernel => may_vary && is_only_for_varying(),
        _ => route.source.is_some_and(|source| scope.is_floating(source)),
    };
    if is_moving { RouteRole::Moving } else { coverage.role_of(key) }
}

/// Resolves the hops and the source address of a matched route. `source` asks the kernel which
/// address it would use. Returns `None` if the route uses a link that appeared after the links were
/// read.
pub fn resolve(
    matched: &Route,
    destination: Destination,
    (network, coverage, scope): (&Network, &Coverage, &Scope),
    source: impl FnOnce() -> Option<IpAddr>,
) -> Option<ResolvedRoute> {
    let routes_in_slot = || network.routes_in(&matched.slot).iter();
    let route = match matched.slot.destination {
        // The look-up skips an IPv4 default route whose gateway has not answered lately. That
        // varies by itself, so the first live route in the slot counts instead.
        to if to.prefix_len() == 0 && to.addr().is_ipv4() => {
            let is_alive = |route: &&Route| network.hops_of(route).iter().any(|hop| !hop.dead);
            routes_in_slot()
                .find(is_alive)
                .filter(|_| routes_in_slot().count() > 1)
                .unwrap_or(matched)
        }
        _ => matched,
    };
    let mut hops: Vec<Hop> = network.hops_of(route);
    let matched_hop_count = hops.len();
    // IPv6 picks freely among routers of equal preference, so all of them are recorded.
    if route.slot.is_ipv6() && hops.iter().all(|hop| hop.gateway.is_some()) {
        let routers =
            routes_in_slot().filter(|other| other.options.get("pref") == route.options.get("pref"));
        let others = routers.flat_map(|other| network.hops_of(other));
        let others: Vec<Hop> =
            others.filter(|other| !hops.iter().any(|hop| hop.is_same(other))).collect();
        hops.extend(others);
    }
    let links: Vec<&Link> =
        hops.iter().map(|hop| network.links.get(&hop.link)).collect::<Option<_>>()?;
    let is_usable = |(hop, link): (&Hop, &&Link)| match destination {
        // A bridge with no uplink loses carrier whenever its last guest goes. That matters only for
        // a gateway on the bridge, and not for a prefix.
        Destination::Prefix(_) => coverage.is_usable(link),
        _ => coverage.is_usable(link) && (link.carrier || hop.gateway.is_none()),
    };
    let named = hops.iter().zip(&links);
    let mut named: Vec<PathHop> = named
        .map(|(hop, link)| PathHop { device: link.name.clone(), gateway: hop.gateway })
        .collect();
    named.sort();
    let is_the_kernels_pick = hops.len() == 1 && route.is_same(matched);
    Some(ResolvedRoute {
        slot: route.slot,
        role: role_of(route, &route_key(network, route)?, network, coverage, scope),
        hops: named.into(),
        any_hop: hops.len() > matched_hop_count,
        source: route.source.or_else(|| is_the_kernels_pick.then(source).flatten()),
        usable: hops.iter().zip(&links).any(is_usable),
    })
}
