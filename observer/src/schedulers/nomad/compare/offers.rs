//! Predicts what Nomad's network fingerprinter would find in the current network.

use std::collections::HashSet;
use std::net::IpAddr;

use crate::model::network::name::Name;
use crate::model::network::private::is_link_local;
use crate::model::network::route::{MAIN_TABLE, RouteKind};
use crate::model::network::{Link, Network};
use crate::schedulers::nomad::state::{Agent, DEFAULT, HostNetwork, Interface, Offer, Offers};

/// Whether a socket on this node can bind to the address.
pub fn is_local(network: &Network, ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    ip.is_unspecified() || network.holds(ip)
}

/// Finds a link by its main name, because Nomad does not know altnames.
pub fn link<'a>(network: &'a Network, name: &Name) -> Option<&'a Link> {
    network.links.values().find(|link| link.name == *name)
}

/// The interface whose addresses make up `default`. Without one, fingerprinting fails.
pub fn default_link<'a>(network: &'a Network, agent: &Agent) -> Option<&'a Link> {
    if let Some(name) = &agent.network_interface {
        return link(network, name);
    }
    // Nomad takes the first line of `ip route` that reads `default via X dev Y`.
    network.all_routes().find_map(|route| {
        let slot = route.slot;
        let plain = (slot.table, slot.destination.prefix_len(), slot.tos) == (MAIN_TABLE, 0, 0)
            && !slot.is_ipv6()
            && route.kind == RouteKind::Unicast
            && route.nexthop.is_none();
        match route.hops[..] {
            [hop] if plain && hop.gateway.is_some_and(|gateway| gateway.is_ipv4()) => {
                network.links.get(&hop.link)
            }
            _ => None,
        }
    })
}

/// The addresses that a newly started agent would offer.
pub fn at_start(network: &Network, agent: &Agent, recorded: &Offers) -> Vec<Offer> {
    let default = default_link(network, agent).map(|link| link.id);
    let mut offers = Vec::new();
    for link in network.links.values() {
        let mut addresses: Vec<_> = network.addresses_on(link.id).collect();
        addresses.sort_by_key(|address| {
            (address.ip().is_ipv6() != agent.prefers_ipv6, address.position)
        });
        let (mut routable, mut link_local) = (Vec::new(), Vec::new());
        for ip in addresses.iter().map(|address| address.ip()) {
            let matching =
                agent.host_networks.iter().filter(|host| matches(host, link, ip, recorded));
            let names = matching
                .map(|host| host.name.clone())
                .chain((default == Some(link.id)).then(|| DEFAULT.into()));
            let found = if is_link_local(ip) { &mut link_local } else { &mut routable };
            found.extend(names.map(|network| Offer { network, device: link.name.clone(), ip }));
        }
        let falls_back = routable.is_empty() && !agent.disallows_link_local;
        offers.extend(if falls_back { link_local } else { routable });
    }
    offers
}

/// The addresses that the record would offer after a reload. A reload replaces the entry of each
/// device on which it finds addresses, and never removes a device.
pub fn after_reload(recorded: &[Offer], fresh: &[Offer]) -> Vec<Offer> {
    let mut seen = HashSet::new();
    let devices = recorded.iter().chain(fresh).map(|offer| &offer.device);
    let mut merged = Vec::new();
    for device in devices.filter(|device| seen.insert(*device)) {
        let on_device = |offer: &&Offer| offer.device == *device;
        let source = if fresh.iter().any(|offer| on_device(&offer)) { fresh } else { recorded };
        merged.extend(source.iter().filter(on_device).cloned());
    }
    merged
}

/// Whether the address on this link belongs to the host network.
fn matches(host: &HostNetwork, link: &Link, ip: IpAddr, recorded: &Offers) -> bool {
    let in_cidr =
        host.cidrs.as_ref().is_none_or(|cidrs| cidrs.iter().any(|cidr| cidr.contains(&ip)));
    in_cidr
        && match &host.interface {
            Interface::Any => true,
            Interface::Named(name) => *name == link.name,
            // netdrift cannot evaluate a template, and assumes that its result is unchanged.
            Interface::Template => {
                recorded.in_network(&host.name).any(|offer| offer.device == link.name)
            }
        }
}
