//! Picks the baseline's destinations that are still looked up after their route or address has
//! gone. Only the kernel can tell whether another route covers them, or their traffic is lost.

use std::collections::BTreeMap;

use super::path::{Destination, Path, PathHop, PathKey, Purpose, ResolvedRoute, RouteRole};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::{NamedHop, RouteKey};
use crate::model::facts::scope::Scope;
use crate::model::managed::links::to_clients;
use crate::model::managed::renumbering::{Pool, pool_of};
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::route::RouteKind;
use crate::model::network::section::ROUTES;
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

/// Returns the subnets and routes' prefixes that the baseline reaches, and that are not among the
/// `present` destinations. A name server or a gateway that has gone is not among them, since the
/// node has no more use for it.
pub fn former_destinations(
    Pair { old: baseline, new: network }: Pair<&Network>,
    (present, answers): (&[(Destination, Purpose)], &SharedMap<PathKey, Path>),
    scope: &Scope,
) -> Vec<(Destination, Purpose)> {
    let differing = SharedMap::differences(Pair::new(&baseline.paths.answers, answers));
    let gone =
        differing.filter_map(|(key, paths)| Some((key, paths.old?))).filter(|(key, path)| {
            matches!(path.purpose, Purpose::Subnet | Purpose::Route)
                && path.is_reachable()
                && present
                    .binary_search_by_key(&key.destination, |(destination, _)| *destination)
                    .is_err()
        });
    let mut gone = gone.peekable();
    if gone.peek().is_none() {
        return Vec::new();
    }
    let coverage = Coverage::new(baseline, scope);
    let clients = to_clients(baseline, scope);
    // Traffic into a bridge that has no uplink is for its workloads, and ends with them. So does a client's.
    let uplinks: Vec<&Name> = (coverage.links(baseline))
        .filter(|link| coverage.needs_carrier(link) && !clients.contains(&link.id))
        .map(|link| &link.name)
        .collect();
    let is_the_nodes = |route: &ResolvedRoute| {
        let leaves_node = route.hops.iter().any(|hop| {
            uplinks.contains(&&hop.device)
                || (hop.gateway.is_some() && coverage.has_device(&hop.device))
        });
        // The route can have turned out to be a peer's since the baseline was taken.
        let is_own =
            route.role == RouteRole::Own && coverage.role_of(&key_of(route)) == RouteRole::Own;
        is_own && leaves_node && !scope.ignores_route(&route.slot)
    };
    let may_go = |purpose: Purpose, route: &ResolvedRoute| match purpose {
        Purpose::Subnet => {
            route.source.is_some_and(|source| scope.lets_address_vary(source))
                || is_renumbered(route, Pair::new(baseline, network), scope)
        }
        _ => scope.ignores_section(ROUTES) && !scope.covers_route(&route.slot, RouteKind::Unicast),
    };
    let former = gone.filter(|(_, path)| {
        path.route.as_ref().is_some_and(|route| is_the_nodes(route) && !may_go(path.purpose, route))
    });
    let former: BTreeMap<Destination, Purpose> =
        former.map(|(key, path)| (key.destination, path.purpose)).collect();
    former.into_iter().collect()
}

fn key_of(route: &ResolvedRoute) -> RouteKey {
    let named = |PathHop { device, gateway }| NamedHop { device, gateway, weight: 1 };
    let hops = route.hops.iter().cloned().map(named).collect();
    RouteKey::new(route.slot, RouteKind::Unicast, None, hops)
}

/// Whether the address behind a subnet's route may vary, and its link has another from the same pool.
fn is_renumbered(route: &ResolvedRoute, networks: Pair<&Network>, scope: &Scope) -> bool {
    let pools = |network: &Network, is_of_subnet: bool| -> Vec<Pool> {
        let links = route.devices().filter_map(|device| network.link_named(device));
        (links.flat_map(|link| network.addresses_on(link.id)))
            .filter(|address| !is_of_subnet || address.subnet() == Some(route.slot.destination))
            .filter_map(|address| pool_of(address, network, scope))
            .collect()
    };
    let present = pools(networks.new, false);
    pools(networks.old, true).iter().any(|pool| present.contains(pool))
}
