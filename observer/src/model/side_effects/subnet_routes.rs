//! The routes that the kernel adds and removes together with an address.

use super::loss::is_through;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::route::{Hop, MAIN_TABLE, Protocol, Route, RouteKind, Slot};
use crate::model::network::{Address, Network};

const IPV6_SUBNET_METRIC: u32 = 256;

/// The route that the kernel adds to `main` for an address, unless the link already has it.
pub fn added_with(network: &Network, address: &Address) -> Option<Route> {
    let link = network.links.get(&address.id.link)?;
    let master = link.master.and_then(|id| network.links.get(&id));
    let uses_main = !link.is_loopback() && master.is_none_or(|master| master.kind != LinkKind::Vrf);
    let route = subnet_route(address).filter(|_| link.up && uses_main && address.is_lasting())?;
    let mut known = network.routes_in(&route.slot).iter();
    (!known.any(|known| known.protocol.is_kernel() && is_through(known, link.id))).then_some(route)
}

/// The route that the kernel removes with an address, which `network` no longer has. The route
/// stays while another address of the subnet needs it: for IPv4, one that was there first.
pub fn removed_with(network: &Network, address: &Address) -> Option<Route> {
    let is_needed = network.addresses_on(address.id.link).any(|other| {
        (other.subnet().is_some() && other.subnet() == address.subnet())
            && (other.ip().is_ipv6() || other.position < address.position)
    });
    subnet_route(address).filter(|_| !is_needed)
}

fn subnet_route(address: &Address) -> Option<Route> {
    let ip = address.ip();
    let metric = if ip.is_ipv6() { IPV6_SUBNET_METRIC } else { 0 };
    let destination = address.subnet().or(ip.is_ipv6().then_some(address.id.cidr))?;
    let slot = Slot { table: MAIN_TABLE, destination, from: None, tos: 0, metric };
    Some(Route {
        hops: vec![Hop { link: address.id.link, gateway: None, weight: 1, dead: false }],
        protocol: Protocol::Kernel,
        ..Route::new(slot, RouteKind::Unicast, ip.is_ipv4().then_some(ip))
    })
}
