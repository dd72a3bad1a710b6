//! Picks the destinations to look up, and the addresses (probes) that stand for them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::path::{Destination, PathKey, Purpose, RouteRole};
use super::resolve::role_of;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::extract::route_key;
use crate::model::facts::scope::Scope;
use crate::model::managed::links::to_clients;
use crate::model::managed::renumbering::pool_of;
use crate::model::network::prefixes::{Prefixes, middle, needs_link};
use crate::model::network::route::{Protocol, Route, RouteKind};
use crate::model::network::rule::is_single;
use crate::model::network::{Address, AddressState, Network};

/// The addresses of two root name servers stand for the Internet. No packet is sent to them.
pub const FAR_IPV4: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 41, 0, 4));
pub const FAR_IPV6: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2001, 0x503, 0xba3e, 0, 0, 0, 2, 0x30));
/// This address stands for the lower half of IPv4, which has no root server. The upper half of IPv6
/// needs no address, since no part of the Internet is there.
const FAR_LOWER_IPV4: IpAddr = IpAddr::V4(Ipv4Addr::new(93, 184, 215, 14));
const INTERNET: [IpAddr; 3] = [FAR_LOWER_IPV4, FAR_IPV4, FAR_IPV6];
/// The address that stands for the Internet in the family of this one.
pub fn far_address(like: IpAddr) -> IpAddr {
    if like.is_ipv4() { FAR_IPV4 } else { FAR_IPV6 }
}

/// A VPN that spares the private ranges routes the Internet in prefixes of up to this length.
const MAX_INTERNET_PIECE: u8 = 7;
/// Every destination is looked up again from each source address, so their number is limited.
const MAX_SOURCES: usize = 16;

/// What to look up in one network.
pub struct Destinations {
    pub purposes: BTreeMap<Destination, Purpose>,
    /// This node's addresses that a rule names as `from`.
    pub sources: Vec<IpAddr>,
    /// The prefixes of all routes, rules and addresses. The probe of a wider prefix avoids them.
    taken: Prefixes,
}

impl Destinations {
    pub fn new(network: &Network, coverage: &Coverage, scope: &Scope) -> Self {
        let routes = network.routes.keys().map(|slot| slot.destination);
        let rules = network.rules.iter().filter_map(|rule| rule.to);
        let addresses = network.addresses.values().map(|address| IpNet::from(address.ip()));
        let node_addresses: Vec<&Address> = coverage
            .addresses(network, scope)
            .filter(|address| address.state == AddressState::Ready)
            .filter(|address| !scope.lets_address_vary(address.ip()))
            .collect();
        let mut destinations = Self {
            purposes: BTreeMap::new(),
            sources: sources_named_by_rules(&node_addresses, network, coverage, scope),
            taken: routes.chain(rules).chain(addresses).collect(),
        };
        destinations.add_named(network, scope);
        let clients = to_clients(network, scope);
        let stays_on_wire = |address: &&Address| {
            !clients.contains(&address.id.link)
                && network.links.get(&address.id.link).is_some_and(|link| !link.is_loopback())
                && !(address.deprecated && pool_of(address, network, scope).is_some())
        };
        for subnet in node_addresses.into_iter().filter(stays_on_wire).filter_map(Address::subnet) {
            destinations.add_prefix(subnet, Purpose::Subnet);
        }
        destinations.add_routes(network, coverage, scope);
        destinations
    }

    fn add(&mut self, destination: Destination, purpose: Purpose) {
        let known = self.purposes.entry(destination).or_insert(purpose);
        *known = purpose.min(*known);
    }

    /// Skips default routes and their halves, which count only as the Internet.
    fn add_prefix(&mut self, prefix: IpNet, purpose: Purpose) {
        if prefix.prefix_len() > 1 {
            self.add(Destination::Prefix(prefix), purpose);
        }
    }

    fn add_host(&mut self, address: IpAddr, purpose: Purpose, scope: &Scope) {
        let is_here = address.is_loopback() || address.is_unspecified();
        if !needs_link(address) && !is_here && !scope.lets_address_vary(address) {
            self.add(Destination::Address(address), purpose);
        }
    }

    /// Adds the Internet, the name servers and what the config watches.
    fn add_named(&mut self, network: &Network, scope: &Scope) {
        for address in INTERNET {
            let half = IpNet::new_assert(address, 1).trunc();
            self.add(Destination::Internet(half), Purpose::Internet);
        }
        for watched in &scope.watched_paths {
            match is_single(watched) {
                true => self.add(Destination::Address(watched.addr()), Purpose::Watched),
                false => self.add_prefix(*watched, Purpose::Watched),
            }
        }
        network.name_servers().for_each(|server| self.add_host(server, Purpose::NameServer, scope));
        for prefix in &scope.watched_routes {
            self.add_prefix(*prefix, Purpose::WatchedRoutes);
        }
    }

    /// Adds the prefixes and gateways of covered routes. Then adds the parts that other routes and
    /// rules take out of a prefix that is looked up.
    fn add_routes(&mut self, network: &Network, coverage: &Coverage, scope: &Scope) {
        let mut parts: Vec<IpNet> = Vec::new();
        let routes = network.all_routes().filter(|route| route.protocol != Protocol::Daemon);
        for route in routes.filter(|route| !only_repeats_an_address(route)) {
            let Some(key) = route_key(network, route) else {
                continue;
            };
            let role = role_of(route, &key, network, coverage, scope);
            let is_fact =
                scope.always_keeps_route(&key.slot, key.kind) || route.protocol.is_static();
            if role == RouteRole::Moving || scope.ignores_route(&key.slot) {
                continue;
            } else if is_fact
                && key.kind != RouteKind::Local
                && coverage.includes_route(&key, scope)
            {
                self.add_prefix(key.slot.destination, Purpose::Route);
                for gateway in key.hops.iter().filter_map(|hop| hop.gateway) {
                    self.add_host(gateway, Purpose::Gateway, scope);
                }
            } else if role != RouteRole::Peer {
                parts.push(key.slot.destination);
            }
        }
        let rules = network.rules.iter().filter(|rule| coverage.includes_rule(rule, scope));
        parts.extend(rules.filter_map(|rule| rule.to).filter(|to| !is_single(to)));
        let known_prefixes = self.purposes.keys().filter_map(|destination| match destination {
            Destination::Prefix(prefix) => Some(*prefix),
            _ => None,
        });
        let known_prefixes: Prefixes = known_prefixes.collect();
        for part in parts.into_iter().filter(|part| known_prefixes.around(*part).next().is_some()) {
            self.add_prefix(part.trunc(), Purpose::Part);
        }
    }

    /// Returns the keys of a destination's paths: one that leaves the source to the kernel, and one
    /// for each of `sources` in its family.
    pub fn keys(&self, destination: Destination) -> impl Iterator<Item = PathKey> {
        let is_ipv6 = destination.prefix().addr().is_ipv6();
        let sources = self.sources.iter().filter(move |source| source.is_ipv6() == is_ipv6);
        let sources = std::iter::once(None).chain(sources.copied().map(Some));
        sources.map(move |from| PathKey { destination, from })
    }

    /// Returns up to two addresses at which to look the destination up. The second is needed when
    /// the first matches a route that the read does not hold, such as a routing daemon's.
    pub fn probes(&self, destination: Destination) -> impl Iterator<Item = IpAddr> {
        let prefix = destination.prefix();
        let (starts, length) = match destination {
            Destination::Address(address) => return vec![address].into_iter(),
            Destination::Internet(_) => {
                let far = INTERNET.into_iter().find(|address| prefix.contains(address));
                ([far.unwrap_or(prefix.addr()), middle(prefix)], MAX_INTERNET_PIECE)
            }
            Destination::Prefix(_) => ([prefix.addr(), middle(prefix)], prefix.prefix_len()),
        };
        let free = starts.map(|start| self.taken.free_address(prefix, start, length));
        let mut probes: Vec<IpAddr> = free.into_iter().flatten().collect();
        probes.dedup();
        probes.into_iter()
    }
}

/// Whether the matched route is for the whole destination, and not for a part of it.
pub fn matches_all_of(route: &Route, destination: Destination) -> bool {
    route.slot.destination.prefix_len()
        <= match destination {
            Destination::Internet(_) => MAX_INTERNET_PIECE,
            _ => destination.prefix().prefix_len(),
        }
}

fn only_repeats_an_address(route: &Route) -> bool {
    is_single(&route.slot.destination)
        && (route.kind == RouteKind::Local || route.protocol == Protocol::Kernel)
}

/// Returns those of the node's addresses that a covered rule names as `from`.
fn sources_named_by_rules(
    addresses: &[&Address],
    network: &Network,
    coverage: &Coverage,
    scope: &Scope,
) -> Vec<IpAddr> {
    let rules = network.rules.iter().filter(|rule| coverage.includes_rule(rule, scope));
    let named: Prefixes = rules.filter_map(|rule| rule.from).collect();
    let ips: BTreeSet<IpAddr> = addresses.iter().map(|address| address.ip()).collect();
    let is_named = |address: &IpAddr| named.around((*address).into()).next().is_some();
    ips.into_iter().filter(is_named).take(MAX_SOURCES).collect()
}
