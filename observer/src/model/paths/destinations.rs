//! Picks the destinations to look up, and the addresses (probes) that stand for them.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::path::{Destination, PathKey, Purpose, RouteRole};
use super::resolve::role_of;
use crate::model::facts::basis::Basis;
use crate::model::facts::delta::Delta;
use crate::model::facts::extract::route_key;
use crate::model::facts::scope::{Scope, any_contains};
use crate::model::managed::links::to_clients;
use crate::model::managed::renumbering::pool_of;
use crate::model::network::prefixes::{Prefixes, middle, needs_link};
use crate::model::network::route::{Protocol, Route, RouteKind};
use crate::model::network::rule::is_single;
use crate::model::network::{Address, AddressState, Network, subnet_of};
use crate::model::pair::Pair;
use crate::model::shared::{SharedList, SharedMap, SharedSet};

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

/// A destination, and one reason to look it up.
type Reason = (Destination, Purpose);

/// What to look up in one network.
#[derive(Clone, Debug, Default)]
pub struct Destinations {
    /// The reasons that come from the routes, from the rules, and from everything else.
    lists: [SharedList<Reason>; 3],
    /// How often each reason is in those lists.
    reasons: SharedMap<Reason, u32>,
    /// This node's addresses that a rule names as `from`.
    pub sources: Vec<IpAddr>,
    /// The prefixes of all routes, rules and addresses. The probe of a wider prefix avoids them.
    taken: Prefixes,
}

impl Destinations {
    /// Returns the destinations of the new basis, given that these are those of the old one.
    pub fn follow(&self, bases: Pair<&Basis>, delta: &Delta) -> Self {
        let (networks, Basis { network, coverage, scope }) =
            (bases.map(|basis| &basis.network), bases.new);
        let (routes, rules) =
            (networks.map(|network| &network.routes), networks.map(|network| &network.rules));
        let addresses = || Network::changed_addresses(networks);
        let mut taken = self.taken.clone();
        taken.follow(
            SharedMap::differences(routes)
                .map(|(slot, both)| both.map(|one| one.and(Some(slot.destination)))),
        );
        taken.follow(SharedSet::differences(rules).map(|both| both.map(|rule| rule?.to)));
        taken.follow(addresses().map(|(_, both)| both.map(|address| Some(address?.ip().into()))));

        // The role of the route to a subnet depends on the addresses in that subnet.
        let subnets = addresses().filter_map(|(id, _)| subnet_of(id.cidr, id.peer));
        let mut slots = delta.slots.clone();
        slots.extend(network.routes_to(subnets.collect()).map(|route| route.slot));
        let [of_routes, of_rules, others] = &self.lists;
        let of_routes = of_routes.follow(
            routes,
            |range| slots.range(range).next().is_some(),
            |slots| {
                let routes = slots.iter().flat_map(|(_, routes)| routes);
                Vec::from_iter(
                    routes
                        .flat_map(|route| of_route(route, bases.new))
                        .collect::<BTreeSet<Reason>>(),
                )
            },
        );
        let of_rules = of_rules.follow_set(
            rules,
            |range| delta.rules.range(range).next().is_some(),
            |rule| {
                let to =
                    rule.to.filter(|to| !is_single(to) && coverage.includes_rule(rule, scope))?;
                prefix(to.trunc(), Purpose::Part)
            },
        );
        let now: SharedList<Reason> = named(network, scope).chain(own_subnets(bases.new)).collect();
        let lists = [of_routes, of_rules, if now == *others { others.clone() } else { now }];

        let mut reasons = self.reasons.clone();
        for (old, new) in self.lists.iter().zip(&lists) {
            new.unshared(old).for_each(|reason| reasons.count(*reason, true));
            old.unshared(new).for_each(|reason| reasons.count(*reason, false));
        }
        Self { lists, reasons, sources: sources_named_by_rules(bases.new), taken }
    }

    /// Each destination in order, with its most important purpose. What a route or a rule takes is a
    /// destination only as a part of a prefix that is looked up.
    pub fn purposes(&self) -> Vec<Reason> {
        let (mut purposes, mut around): (Vec<Reason>, Option<IpNet>) = Default::default();
        for reason @ (destination, purpose) in self.reasons.keys().copied() {
            // A prefix sorts right before those inside it.
            let is_inside = || any_contains(around.as_slice(), &destination.prefix());
            if purposes.last().is_some_and(|(last, _)| *last == destination)
                || (purpose == Purpose::Part && !is_inside())
            {
                continue;
            }
            if let Destination::Prefix(prefix) = destination
                && !is_inside()
            {
                around = Some(prefix);
            }
            purposes.push(reason);
        }
        purposes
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

/// Skips default routes and their halves, which count only as the Internet.
fn prefix(prefix: IpNet, purpose: Purpose) -> Option<Reason> {
    (prefix.prefix_len() > 1).then_some((Destination::Prefix(prefix), purpose))
}

fn host(address: IpAddr, purpose: Purpose, scope: &Scope) -> Option<Reason> {
    let is_here = address.is_loopback() || address.is_unspecified();
    (!needs_link(address) && !is_here && !scope.lets_address_vary(address))
        .then_some((Destination::Address(address), purpose))
}

/// The Internet, the name servers and what the config watches.
fn named(network: &Network, scope: &Scope) -> impl Iterator<Item = Reason> {
    let halves = INTERNET.map(|address| IpNet::new_assert(address, 1).trunc());
    let watched = scope.watched_paths.iter().filter_map(|watched| match is_single(watched) {
        true => Some((Destination::Address(watched.addr()), Purpose::Watched)),
        false => prefix(*watched, Purpose::Watched),
    });
    (halves.into_iter().map(|half| (Destination::Internet(half), Purpose::Internet)))
        .chain(watched)
        .chain(network.name_servers().filter_map(|server| host(server, Purpose::NameServer, scope)))
        .chain(
            scope
                .watched_routes
                .iter()
                .filter_map(|watched| prefix(*watched, Purpose::WatchedRoutes)),
        )
}

/// The covered addresses that are ready and stay.
fn node_addresses(
    Basis { network, coverage, scope }: &Basis,
    wanted: impl Fn(&Address) -> bool,
) -> impl Iterator<Item = &Address> {
    coverage.addresses(network, scope).filter(move |address| {
        wanted(address)
            && address.state == AddressState::Ready
            && !scope.lets_address_vary(address.ip())
    })
}

fn own_subnets(basis @ Basis { network, scope, .. }: &Basis) -> BTreeSet<Reason> {
    let clients = to_clients(network, scope);
    let stays_on_wire = |address: &&Address| {
        !clients.contains(&address.id.link)
            && network.links.get(&address.id.link).is_some_and(|link| !link.is_loopback())
            && !(address.deprecated && pool_of(address, network, scope).is_some())
    };
    let addresses =
        node_addresses(basis, |address| address.subnet().is_some()).filter(stays_on_wire);
    addresses.filter_map(|address| prefix(address.subnet()?, Purpose::Subnet)).collect()
}

/// A covered route gives its prefix and its gateways. Another route may take a part of a prefix.
fn of_route(route: &Route, Basis { network, coverage, scope }: &Basis) -> Vec<Reason> {
    let is_wanted = route.protocol != Protocol::Daemon && !only_repeats_an_address(route);
    let Some(key) = is_wanted.then(|| route_key(network, route)).flatten() else {
        return Vec::new();
    };
    let role = role_of(route, &key, network, coverage, scope);
    let is_fact = scope.always_keeps_route(&key.slot, key.kind) || route.protocol.is_static();
    if role == RouteRole::Moving || scope.ignores_route(&key.slot) {
        Vec::new()
    } else if is_fact && key.kind != RouteKind::Local && coverage.includes_route(&key, scope) {
        let gateways =
            key.hops.iter().filter_map(|hop| host(hop.gateway?, Purpose::Gateway, scope));
        gateways.chain(prefix(key.slot.destination, Purpose::Route)).collect()
    } else {
        Vec::from_iter(
            prefix(key.slot.destination.trunc(), Purpose::Part).filter(|_| role != RouteRole::Peer),
        )
    }
}

/// Returns those of the node's addresses that a covered rule names as `from`.
fn sources_named_by_rules(basis @ Basis { network, coverage, scope }: &Basis) -> Vec<IpAddr> {
    let rules = network
        .rules
        .iter()
        .filter(|rule| rule.from.is_some() && coverage.includes_rule(rule, scope));
    let named: Prefixes = rules.filter_map(|rule| rule.from).collect();
    let is_named = |address: &Address| named.overlaps(address.ip().into());
    let ips: BTreeSet<IpAddr> = node_addresses(basis, is_named).map(Address::ip).collect();
    ips.into_iter().take(MAX_SOURCES).collect()
}
