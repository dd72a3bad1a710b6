//! Picks the baseline's destinations that are still looked up after their route or address has
//! gone. Only the kernel can tell whether another route covers them, or their traffic is lost.

use std::collections::BTreeMap;

use super::destinations::Destinations;
use super::path::{Destination, Purpose, ResolvedRoute, RouteRole};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::route::RouteKind;
use crate::model::network::section::ROUTES;
use crate::model::network::{AddressState, Network};
use crate::model::pair::Pair;

/// Returns the subnets and routes' prefixes that the baseline reaches, and that are not among the
/// `present` destinations. A name server or a gateway that has gone is not among them, since the
/// node has no more use for it.
pub fn former_destinations(
    Pair { old: baseline, new: network }: Pair<&Network>,
    present: &Destinations,
    scope: &Scope,
) -> BTreeMap<Destination, Purpose> {
    let gone = baseline.paths.answers.iter().filter(|(key, path)| {
        matches!(path.purpose, Purpose::Subnet | Purpose::Route)
            && path.is_reachable()
            && !present.purposes.contains_key(&key.destination)
    });
    let mut gone = gone.peekable();
    if gone.peek().is_none() {
        return BTreeMap::new();
    }
    let coverage = Coverage::new(baseline, scope);
    // Traffic into a bridge that has no uplink is for its workloads, and ends with them.
    let uplinks: Vec<&Name> = (coverage.links(baseline))
        .filter(|link| coverage.needs_carrier(link))
        .map(|link| &link.name)
        .collect();
    let is_the_nodes = |route: &ResolvedRoute| {
        let leaves_node = route.hops.iter().any(|hop| {
            uplinks.contains(&&hop.device)
                || (hop.gateway.is_some() && coverage.has_device(&hop.device))
        });
        route.role == RouteRole::Own && leaves_node && !scope.ignores_route(&route.slot)
    };
    let may_go = |purpose: Purpose, route: &ResolvedRoute| match purpose {
        Purpose::Subnet => {
            route.source.is_some_and(|source| scope.lets_address_vary(source))
                || is_renumbered(route, network, scope)
        }
        _ => scope.ignores_section(ROUTES) && !scope.covers_route(&route.slot, RouteKind::Unicast),
    };
    gone.filter(|(_, path)| {
        path.route.as_ref().is_some_and(|route| is_the_nodes(route) && !may_go(path.purpose, route))
    })
    .map(|(key, path)| (key.destination, path.purpose))
    .collect()
}

/// Whether the link of a subnet's route may be renumbered, and has another address of that family.
fn is_renumbered(route: &ResolvedRoute, network: &Network, scope: &Scope) -> bool {
    let links = route.devices().filter_map(|device| network.link_named(device));
    let links = links.filter(|link| scope.allows_renumbering(link));
    links.flat_map(|link| network.addresses_on(link.id)).any(|address| {
        address.is_lasting()
            && address.state == AddressState::Ready
            && address.ip().is_ipv6() == route.slot.is_ipv6()
    })
}
