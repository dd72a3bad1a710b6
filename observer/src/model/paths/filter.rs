//! Decides whether a change to something that is not covered can move a path, and so needs a read.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::path::{Destination, Purpose, ResolvedRoute, RouteRole};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::{Key, Property};
use crate::model::network::name::Name;
use crate::model::network::prefixes::{Prefixes, needs_link};
use crate::model::network::route::LOCAL_TABLE;
use crate::model::network::rule::is_single;
use crate::model::network::{Link, Network};

/// What the paths of the last read depend on.
#[derive(Default)]
pub struct PathFilter {
    /// The destinations that are prefixes, except for watched ones.
    prefixes: Prefixes,
    /// Single addresses and watched prefixes. Even a route to one workload can move their paths.
    hosts: Prefixes,
    /// The addresses that stand for the Internet.
    internet: Prefixes,
    /// The links through which the paths to `hosts` and `internet` leave.
    devices: HashSet<Name>,
    /// The links through which any path leaves.
    links: HashMap<Name, Link>,
    /// The source addresses that paths take from another link, because their own link has no
    /// address. An address on any link can replace such a source.
    borrowed: HashSet<IpAddr>,
}

impl PathFilter {
    pub fn new(network: &Network) -> Self {
        let mut filter = Self { borrowed: borrowed_sources(network), ..Self::default() };
        let routes = network.paths.iter().filter_map(|(_, path)| path.route.as_ref());
        let used: HashSet<&Name> = routes.flat_map(ResolvedRoute::devices).collect();
        let links = network.links.values().filter(|link| used.contains(&link.name));
        filter.links = links.map(|link| (link.name.clone(), link.clone())).collect();
        for (key, path) in network.paths.iter() {
            match key.destination {
                Destination::Prefix(prefix) if path.purpose != Purpose::Watched => {
                    filter.prefixes.insert(prefix);
                    continue;
                }
                Destination::Internet(_) => filter.internet.insert(path.probe.into()),
                watched => filter.hosts.insert(watched.prefix()),
            }
            // A bridge's carrier comes and goes with its guests, so the link to a direct neighbour
            // counts only if that neighbour is watched.
            let hops = path.route.iter().flat_map(|route| &route.hops);
            let needed =
                hops.filter(|hop| hop.gateway.is_some() || path.purpose == Purpose::Watched);
            filter.devices.extend(needed.map(|hop| hop.device.clone()));
        }
        filter
    }

    /// Whether a destination overlaps `local`, a prefix that becomes or stops being the node's own.
    pub fn has_destination_in(&self, local: IpNet) -> bool {
        let is_part = !is_single(&local) && self.prefixes.overlaps(local);
        is_part || self.hosts.overlaps(local) || self.internet.overlaps(local)
    }

    /// Whether a path that borrows its source from another link could pick this address.
    pub fn may_be_borrowed(&self, address: IpAddr) -> bool {
        !needs_link(address)
            && self.borrowed.iter().any(|source| source.is_ipv4() == address.is_ipv4())
    }

    /// Whether all of some destination lies in `prefix`. Whatever routes that prefix can then lose
    /// the path, even if it serves a workload or a peer.
    pub fn has_whole_destination_in(&self, prefix: IpNet) -> bool {
        [&self.hosts, &self.internet, &self.prefixes]
            .into_iter()
            .any(|destinations| destinations.inside(prefix).next().is_some())
    }

    pub fn may_move_a_path(&self, key: &Key, coverage: &Coverage) -> bool {
        match key {
            Key::Route(route) => {
                let destination = route.slot.destination;
                let takes_part = || {
                    (self.prefixes.overlaps(destination) || self.internet.overlaps(destination))
                        && coverage.role_of(route) != RouteRole::Peer
                };
                self.has_whole_destination_in(destination) || takes_part()
            }
            // Such a rule applies to everything but what it names.
            Key::Rule(rule) if rule.inverted => true,
            Key::Rule(rule) => match rule.to.filter(is_single) {
                Some(to) => self.has_whole_destination_in(to),
                None => rule.single_addresses().next().is_none(),
            },
            Key::Address(device, ..) => {
                self.devices.contains(device) && !coverage.has_device(device)
            }
            Key::Link(device) | Key::Property(device, Property::State) => {
                self.links.contains_key(device)
            }
            Key::Property(device, Property::Carrier) => {
                self.devices.contains(device)
                    || self.links.get(device).is_some_and(|link| coverage.needs_carrier(link))
            }
            _ => false,
        }
    }
}

fn borrowed_sources(network: &Network) -> HashSet<IpAddr> {
    let is_the_kernels_pick = |resolved: &&ResolvedRoute| {
        let mut routes = network.routes_in(&resolved.slot).iter();
        resolved.role != RouteRole::Moving
            && resolved.slot.table != LOCAL_TABLE
            && routes.all(|route| route.source.is_none())
    };
    let resolved_routes = network.paths.answers.values().filter_map(|path| path.route.as_ref());
    let exits: HashSet<(&Name, IpAddr)> = resolved_routes
        .filter(is_the_kernels_pick)
        .filter_map(|resolved| resolved.devices().next().zip(resolved.source))
        .collect();
    // A path's source is never link-local, and containers' links have no other address.
    let addresses: HashSet<(&Name, IpAddr)> = (network.addresses.values())
        .filter(|address| !needs_link(address.ip()))
        .filter_map(|address| Some((network.name_of(address.id.link)?, address.ip())))
        .collect();
    exits.difference(&addresses).map(|(_, source)| *source).collect()
}
