//! Leaves floating addresses out of the comparison, with the links and routes that exist only for
//! them, so that a failover is not drift.

use std::collections::HashSet;
use std::net::IpAddr;

use super::handover::{holders_routing, is_taken_away};
use crate::model::facts::extract::{address_fact, route_key};
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::facts::value::Facts;
use crate::model::network::name::Name;
use crate::model::network::route::RouteKind;
use crate::model::network::rule::is_single;
use crate::model::network::section::SYSCTL;
use crate::model::network::{Address, Network};
use crate::model::owners::is_set_for_virtual_mac;
use crate::model::pair::Pair;
use crate::model::paths::path::{Destination, RouteRole};

/// Whether an address of this network has the form of one that a VRRP daemon moves. The form alone
/// proves nothing, since a static secondary address can have it too.
pub fn may_float(address: &Address, network: &Network) -> bool {
    let (ip, Some(link)) = (address.ip(), network.links.get(&address.id.link)) else {
        return false;
    };
    // VRRP needs an address of the node's own on the link, which comes before the floating ones.
    let has_company = network.addresses_on(link.id).any(|own| {
        (own.ip() != ip && own.is_lasting() && own.ip().is_ipv6() == ip.is_ipv6())
            && (ip.is_ipv6() || own.position <= address.position)
    });
    let is_egress = network.paths.answers.iter().any(|(key, path)| {
        matches!(key.destination, Destination::Internet(_))
            && key.from.is_none()
            && path.route.as_ref().is_some_and(|route| {
                ip.is_ipv4() && route.source == Some(ip) && route.role != RouteRole::Moving
            })
    });
    (link.virtual_router || has_company || is_single(&address.id.cidr) || !address.is_lasting())
        && address.valid_for.is_none()
        && !is_egress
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
    let floating: Vec<IpAddr> = scope.floating().collect();
    facts.retain(|key, _| !floating.iter().any(|ip| serves(key, *ip)));
}

/// Returns the links that exist only to hold a floating address or a virtual router's MAC.
pub(super) fn links_only_for<'a>(networks: Pair<&'a Network>, scope: &Scope) -> HashSet<&'a Name> {
    let (mut holders, mut with_fixed_address) = (HashSet::new(), HashSet::new());
    for network in networks {
        let candidates = network.links.values().filter(|link| link.kind.may_carry_floating());
        for link in candidates.filter(|link| !scope.names_link(link)) {
            if link.virtual_router || scope.seen_moving().any(|known| known.link == link.name) {
                holders.insert(&link.name);
            }
            for address in network.addresses_on(link.id).filter(|address| address.is_lasting()) {
                if scope.is_floating(address.ip()) {
                    holders.insert(&link.name);
                } else if !address.autoconfigured {
                    with_fixed_address.insert(&link.name);
                }
            }
        }
    }
    &holders - &with_fixed_address
}

/// Returns the facts in which the baseline and the present differ about a learnt floating address, or
/// about the routing that moves with one. The baseline takes these in. It then has each while the node
/// should hold it, so that its removal by another program is ordinary drift.
pub fn moved(networks: Pair<&Network>, scope: &Scope) -> Vec<Key> {
    let Pair { old, new } = networks.map(|network| -> HashSet<Key> {
        let mut keys: HashSet<Key> = holders_routing(network, scope);
        keys.retain(|key| !is_taken_away(key, scope));
        for known in scope.seen_moving().filter(|known| !known.is_taken_away) {
            let link = network.link_named(&known.link);
            let addresses = link.iter().flat_map(|link| network.addresses_on(link.id));
            let held = addresses.filter(|address| address.ip() == known.address);
            keys.extend(held.filter_map(|address| Some(address_fact(network, address)?.0)));
            let routes = network.routes_to([known.address.into()].into());
            let local = routes
                .filter(|route| route.kind == RouteKind::Local && !route.protocol.is_kernel());
            keys.extend(
                local.filter_map(|route| Some(Key::Route(route_key(network, route)?.into()))),
            );
        }
        keys
    });
    let mut keys: Vec<Key> = old.symmetric_difference(&new).cloned().collect();
    if !keys.is_empty() {
        keys.extend(new_virtual_macs(networks));
    }
    keys
}

/// The new links with a virtual MAC, and the sysctls that keepalived has set for them. An address takes
/// its link into the baseline, and those values are excused only while one network lacks that link.
fn new_virtual_macs(Pair { old, new }: Pair<&Network>) -> Vec<Key> {
    let links = new
        .links
        .values()
        .filter(|link| link.virtual_router && old.link_named(&link.name).is_none());
    let links: Vec<Key> = links.map(|link| Key::Link(link.name.clone())).collect();
    if links.is_empty() {
        return links;
    }
    let title = Name::from(SYSCTL);
    let sysctls = new.sections.get(&title).into_iter().flat_map(|section| &section.facts);
    let sysctls =
        sysctls.filter(|(name, fact)| is_set_for_virtual_mac(name, &fact.value.text, new, old));
    links.into_iter().chain(sysctls.map(|(name, _)| Key::in_section(&title, name))).collect()
}
