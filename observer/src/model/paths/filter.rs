//! Whether a change to something that is not covered can move a path, and so is worth a read.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::path::{Destination, Purpose, ResolvedRoute, RouteRole};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::{Key, Property};
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::prefixes::{Prefixes, needs_link};
use crate::model::network::route::LOCAL_TABLE;
use crate::model::network::rule::is_single;

#[derive(Default)]
pub struct PathFilter {
    prefixes: Prefixes,
    /// Single addresses, which even the route to one workload can take.
    hosts: Prefixes,
    /// The addresses that stand for the Internet.
    internet: Prefixes,
    /// The links that the paths to those two leave through.
    devices: HashSet<Name>,
    /// The sources of paths through links with no address, which any link can supply.
    borrowed: HashSet<IpAddr>,
}

impl PathFilter {
    pub fn new(network: &Network) -> Self {
        let mut filter = Self { borrowed: borrowed_sources(network), ..Self::default() };
        for (key, path) in &network.paths.answers {
            match key.destination {
                Destination::Prefix(prefix) if path.purpose != Purpose::Watched => {
                    filter.prefixes.insert(prefix);
                    continue;
                }
                Destination::Internet(_) => filter.internet.insert(path.probe.into()),
                watched => filter.hosts.insert(watched.prefix()),
            }
            // A guest on a bridge comes and goes with the bridge's carrier.
            let hops = path.route.iter().flat_map(|way| &way.hops);
            let needed =
                hops.filter(|hop| hop.gateway.is_some() || path.purpose == Purpose::Watched);
            filter.devices.extend(needed.map(|hop| hop.device.clone()));
        }
        filter
    }

    /// Whether a destination is among addresses that become, or stop being, the node's own.
    pub fn has_destination_in(&self, local: IpNet) -> bool {
        let is_part = !is_single(&local) && self.prefixes.overlaps(local);
        is_part || self.hosts.overlaps(local) || self.internet.overlaps(local)
    }

    pub fn may_be_borrowed(&self, address: IpAddr) -> bool {
        !needs_link(address) && self.borrowed.iter().any(|own| own.is_ipv4() == address.is_ipv4())
    }

    pub fn may_move_a_path(&self, key: &Key, coverage: &Coverage) -> bool {
        match key {
            Key::Route(route) => {
                let destination = route.slot.destination;
                let takes_part = || {
                    (self.prefixes.overlaps(destination) || self.internet.overlaps(destination))
                        && coverage.role_of(route) != RouteRole::Peer
                };
                self.hosts.inside(destination).next().is_some() || takes_part()
            }
            Key::Rule(rule) => match rule.to.filter(is_single) {
                Some(to) => self.hosts.inside(to).next().is_some(),
                None => rule.single_addresses().next().is_none(),
            },
            Key::Address(device, ..) => {
                self.devices.contains(device) && !coverage.has_device(device)
            }
            Key::Property(device, Property::State | Property::Carrier) => {
                self.devices.contains(device)
            }
            _ => false,
        }
    }
}

fn borrowed_sources(network: &Network) -> HashSet<IpAddr> {
    let is_the_kernels_pick = |way: &&ResolvedRoute| {
        let mut routes = network.routes_in(&way.slot).iter();
        way.role != RouteRole::Moving
            && way.slot.table != LOCAL_TABLE
            && routes.all(|route| route.source.is_none())
    };
    let ways = network.paths.answers.values().filter_map(|path| path.route.as_ref());
    let exits: HashSet<(&Name, IpAddr)> = ways
        .filter(is_the_kernels_pick)
        .filter_map(|way| way.devices().next().zip(way.source))
        .collect();
    // A path's source is never link-local, and containers' links have no other address.
    let own: HashSet<(&Name, IpAddr)> = (network.addresses.values())
        .filter(|address| !needs_link(address.ip()))
        .filter_map(|address| Some((network.name_of(address.id.link)?, address.ip())))
        .collect();
    exits.difference(&own).map(|(_, source)| *source).collect()
}
