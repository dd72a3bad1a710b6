//! Works out which routes come and go with a link or an address that has drifted.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::facts::diff::Change;
use crate::model::facts::key::{Key, NamedHop, Property, RouteKey};
use crate::model::network::name::Name;
use crate::model::network::prefixes::{needs_link, prefixes_around};
use crate::model::network::{Network, subnet_of};
use crate::model::pair::Pair;

/// Something that routes need, and that only one of the baseline and the present has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dependency {
    Link(Name),
    /// A subnet on a link. Routes need it to reach a gateway in that subnet.
    Subnet(Name, IpNet),
    /// An address that routes use as their source.
    Source(IpAddr),
}

impl Dependency {
    /// Returns the dependencies that these changes have added or removed.
    pub fn changed_by(drift: &[Change], networks: Pair<&Network>) -> BTreeSet<Self> {
        let (mut dependencies, shared) = (BTreeSet::new(), SharedSubnets::new(networks));
        for change in drift {
            match &change.key {
                Key::Link(name)
                | Key::Property(name, Property::State | Property::Carrier | Property::Master) => {
                    dependencies.insert(Self::Link(name.clone()));
                }
                Key::Address(device, cidr, peer) => {
                    dependencies.insert(Self::Source(cidr.addr()));
                    let subnet = shared.own_subnet(device, *cidr, *peer);
                    dependencies.extend(subnet.map(|subnet| Self::Subnet(device.clone(), subnet)));
                    // IPv4 routes go with a link's last address.
                    if cidr.addr().is_ipv4() && !shared.with_ipv4.contains(device) {
                        dependencies.insert(Self::Link(device.clone()));
                    }
                }
                // A router's other routes come and go with its default route.
                Key::Route(route) if route.slot.is_default() => {
                    for NamedHop { device, gateway, .. } in &route.hops {
                        let router = gateway.filter(|gateway| needs_link(*gateway));
                        dependencies
                            .extend(router.map(|ip| Self::Subnet(device.clone(), ip.into())));
                    }
                }
                _ => {}
            }
        }
        dependencies
    }

    /// Whether the route needs any of these dependencies.
    pub fn any_is_needed_by(dependencies: &BTreeSet<Self>, route: &RouteKey) -> bool {
        let is_needed_by_hop = |NamedHop { device, gateway, .. }: &NamedHop| {
            let has_subnet =
                |subnet: IpNet| dependencies.contains(&Self::Subnet(device.clone(), subnet));
            let mut around = gateway.iter().copied().flat_map(prefixes_around);
            dependencies.contains(&Self::Link(device.clone()))
                || around.any(has_subnet)
                || (gateway.is_none() && has_subnet(route.slot.destination))
        };
        !dependencies.is_empty()
            && (route.source.is_some_and(|source| dependencies.contains(&Self::Source(source)))
                || route.hops.iter().any(is_needed_by_hop))
    }
}

/// The subnets that each link has in both networks, even if its addresses in them have drifted.
pub struct SharedSubnets {
    subnets: HashSet<(Name, IpNet)>,
    /// The links that have an IPv4 address in both networks.
    with_ipv4: HashSet<Name>,
}

impl SharedSubnets {
    pub fn new(networks: Pair<&Network>) -> Self {
        let Pair { old, new } = networks.map(|network| {
            let mut found = Self { subnets: HashSet::new(), with_ipv4: HashSet::new() };
            for address in network.addresses.values().filter(|address| address.is_lasting()) {
                for name in network.name_of(address.id.link).into_iter() {
                    found.subnets.extend(address.subnet().map(|subnet| (name.clone(), subnet)));
                    found.with_ipv4.extend(address.ip().is_ipv4().then(|| name.clone()));
                }
            }
            found
        });
        Self { subnets: &old.subnets & &new.subnets, with_ipv4: &old.with_ipv4 & &new.with_ipv4 }
    }

    /// Returns the subnet that comes and goes with a drifted address. There is none if the link has
    /// that subnet in both networks.
    pub fn own_subnet(&self, link: &Name, cidr: IpNet, peer: Option<IpAddr>) -> Option<IpNet> {
        subnet_of(cidr, peer).filter(|subnet| !self.subnets.contains(&(link.clone(), *subnet)))
    }
}

/// Whether a change is to `bond`, or to a link that is its member in either network.
pub fn is_of_member(change: &Change, bond: &Name, networks: Pair<&Network>) -> bool {
    let (Key::Link(name) | Key::Property(name, _)) = &change.key else {
        return false;
    };
    let master = |network: &Network| network.name_of(network.link_named(name)?.master?).cloned();
    name == bond || networks.into_iter().any(|network| master(network).as_ref() == Some(bond))
}
