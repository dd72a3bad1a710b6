//! The routes that the kernel adds and removes together with an address.

use std::net::IpAddr;

use ipnet::IpNet;

use super::loss::is_through;
use crate::model::network::attributes::AddressAttributes;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::route::{Hop, MAIN_TABLE, Protocol, Route, RouteKind, Slot};
use crate::model::network::setting::Setting;
use crate::model::network::{Address, LinkId, Network};

const IPV6_SUBNET_METRIC: u32 = 256;

/// The routes that the kernel adds for an address, other than those that the link has.
pub fn added_with(network: &Network, address: &Address) -> Vec<Route> {
    let Some(link) = network.links.get(&address.id.link) else {
        return Vec::new();
    };
    let is_read = address.is_lasting() || address.ip().is_ipv4();
    let is_new = |route: &Route| {
        let mut known = network.routes_in(&route.slot).iter();
        !known.any(|known| known.protocol.is_kernel() && is_through(known, link.id))
    };
    let adds_routes = link.up && !link.is_loopback() && is_read && !is_secondary(network, address);
    brought_by(network, address).filter(|route| adds_routes && is_new(route)).collect()
}

/// The routes that the kernel removes with an address, which `network` no longer has. They stay
/// while another address of the subnet needs them: for IPv4, one that was there first.
pub fn removed_with(network: &Network, address: &Address) -> Vec<Route> {
    let is_needed = |route: &Route| {
        let others = network.addresses_on(address.id.link).filter(|other| other.ip().is_ipv6());
        others.map(|other| other.id.cidr.trunc()).any(|prefix| prefix == route.slot.destination)
    };
    brought_by(network, address)
        .filter(|route| !is_secondary(network, address) && !is_needed(route))
        .collect()
}

fn is_secondary(network: &Network, address: &Address) -> bool {
    (address.ip().is_ipv4() && address.subnet().is_some())
        && (network.addresses_on(address.id.link))
            .any(|other| other.subnet() == address.subnet() && other.position < address.position)
}

/// The routes that come with an address that is alone on its link. IPv6 has one to the address's
/// own prefix even if there is a peer, and then another to the peer alone.
pub fn brought_by(network: &Network, address: &Address) -> impl Iterator<Item = Route> + use<> {
    let table = vrf_table(network, address.id.link).unwrap_or(MAIN_TABLE);
    let (ip, link, attributes) =
        (address.ip(), address.id.link, address.attributes.unwrap_or_default());
    let route = |destination: IpNet, metric: u32| {
        let metric = if ip.is_ipv6() && metric == 0 { IPV6_SUBNET_METRIC } else { metric };
        let slot = Slot { table, destination, from: None, tos: 0, metric };
        Route {
            hops: vec![Hop { link, gateway: None, weight: 1, dead: false }],
            protocol: Protocol::Kernel,
            ..Route::new(slot, RouteKind::Unicast, ip.is_ipv4().then_some(ip))
        }
    };
    let subnet = if ip.is_ipv6() { Some(address.id.cidr.trunc()) } else { address.subnet() };
    let subnet = subnet.filter(|_| !attributes.has(AddressAttributes::NO_PREFIX_ROUTE));
    let peer = address.id.peer.filter(IpAddr::is_ipv6).map(IpNet::from);
    [subnet, peer].map(|prefix| Some(route(prefix?, attributes.metric))).into_iter().flatten()
}

/// The table of the VRF that the link is, or is a port of.
fn vrf_table(network: &Network, id: LinkId) -> Option<u32> {
    let link = network.links.get(&id)?;
    let master = link.master.and_then(|id| network.links.get(&id));
    let vrf = master.into_iter().chain([link]).find(|link| link.kind == LinkKind::Vrf)?;
    network.setting_of(vrf, Setting::Table)?.parse().ok()
}
