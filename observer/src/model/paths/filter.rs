//! Decides whether a change to something that is not covered can move a path, and so needs a read.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::path::{Destination, Path, PathKey, Paths, Purpose, ResolvedRoute, RouteRole};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::{Key, Property};
use crate::model::network::name::Name;
use crate::model::network::prefixes::{Prefixes, needs_link};
use crate::model::network::route::LOCAL_TABLE;
use crate::model::network::rule::is_single;
use crate::model::network::{Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

/// What the paths of the last read depend on.
#[derive(Default)]
pub struct PathFilter {
    paths: Paths,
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
    /// Makes this the filter for a new read.
    pub fn follow(&mut self, network: &Network) {
        let mut prefixes = std::mem::take(&mut self.prefixes);
        let plain_prefix = |key: &PathKey, path: &Path| match key.destination {
            Destination::Prefix(prefix) if path.purpose != Purpose::Watched => Some(prefix),
            _ => None,
        };
        let paths = Pair::new(&self.paths, &network.paths);
        for maps in [paths.map(|paths| &paths.answers), paths.map(|paths| &paths.former)] {
            let changes = SharedMap::differences(maps);
            prefixes.follow(changes.map(|(key, paths)| paths.map(|path| plain_prefix(key, path?))));
        }
        let (paths, borrowed) = (network.paths.clone(), borrowed_sources(network));
        *self = Self { paths, prefixes, borrowed, ..Self::default() };
        let mut used: BTreeSet<&Name> = BTreeSet::new();
        for (key, path) in network.paths.iter() {
            used.extend(path.route.iter().flat_map(ResolvedRoute::devices));
            match key.destination {
                _ if plain_prefix(key, path).is_some() => continue,
                Destination::Internet(_) => self.internet.insert(path.probe.into()),
                watched => self.hosts.insert(watched.prefix()),
            }
            // A bridge's carrier comes and goes with its guests, so the link to a direct neighbour
            // counts only if that neighbour is watched.
            let hops = path.route.iter().flat_map(|route| &*route.hops);
            let needed =
                hops.filter(|hop| hop.gateway.is_some() || path.purpose == Purpose::Watched);
            self.devices.extend(needed.map(|hop| hop.device.clone()));
        }
        let links = network.links.values().filter(|link| used.contains(&link.name));
        self.links = links.map(|link| (link.name.clone(), link.clone())).collect();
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
    let mut is_held: BTreeMap<(&Name, IpAddr), bool> = BTreeMap::new();
    let ids = LazyCell::new(|| -> HashMap<&Name, LinkId> {
        network.links.values().map(|link| (&link.name, link.id)).collect()
    });
    let mut borrowed: HashSet<IpAddr> = HashSet::new();
    for route in network.paths.answers.values().filter_map(|path| path.route.as_ref()) {
        if let Some(exit @ (device, source)) = route.devices().next().zip(route.source) {
            let holds_it =
                |id: &LinkId| network.addresses_on(*id).any(|address| address.ip() == source);
            let is_held =
                *is_held.entry(exit).or_insert_with(|| ids.get(device).is_some_and(holds_it));
            borrowed.extend(
                (!is_held && !borrowed.contains(&source) && is_the_kernels_pick(&route))
                    .then_some(source),
            );
        }
    }
    borrowed
}
