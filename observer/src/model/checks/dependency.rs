//! What else comes and goes with a drifted link or address.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::facts::diff::Change;
use crate::model::facts::key::{Key, NamedHop, Property, RouteKey};
use crate::model::network::name::Name;
use crate::model::network::{Address, Network};

/// Something that routes need, and that only one of the baseline and the present has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dependency {
    Link(Name),
    /// The gateways in this prefix, on this link.
    Subnet(Name, IpNet),
    Source(IpAddr),
}

impl Dependency {
    pub(super) fn of_drift(drift: &[Change], networks: [&Network; 2]) -> BTreeSet<Self> {
        let mut all: BTreeSet<Self> = BTreeSet::new();
        for change in drift {
            match &change.key {
                Key::Link(name)
                | Key::Property(name, Property::State | Property::Carrier | Property::Master) => {
                    all.insert(Self::Link(name.clone()));
                }
                Key::Address(device, cidr, _) => {
                    all.insert(Self::Source(cidr.addr()));
                    let subnet = own_subnet(device, *cidr, networks);
                    all.extend(subnet.map(|subnet| Self::Subnet(device.clone(), subnet)));
                    // IPv4 routes go with a link's last address.
                    let has_none = |network: &&Network| {
                        !addresses(network, device).any(|own| own.ip().is_ipv4())
                    };
                    if cidr.addr().is_ipv4() && networks.iter().any(has_none) {
                        all.insert(Self::Link(device.clone()));
                    }
                }
                // A router's other routes come and go with its default route.
                Key::Route(route) if route.slot.is_default() => {
                    for NamedHop { device, gateway, .. } in &route.hops {
                        let is_local = |ip: &IpAddr| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
                        all.extend(
                            gateway
                                .filter(is_local)
                                .map(|ip| Self::Subnet(device.clone(), ip.into())),
                        );
                    }
                }
                _ => {}
            }
        }
        all
    }

    pub(super) fn holds_up(&self, route: &RouteKey) -> bool {
        match self {
            Self::Link(name) => route.devices.contains(name),
            Self::Subnet(name, subnet) => route.hops.iter().any(|hop| {
                hop.device == *name
                    && hop
                        .gateway
                        .map_or(route.slot.destination == *subnet, |ip| subnet.contains(&ip))
            }),
            Self::Source(address) => route.source == Some(*address),
        }
    }
}

fn addresses<'a>(
    network: &'a Network,
    device: &Name,
) -> impl Iterator<Item = &'a Address> + use<'a> {
    let link = network.link_named(device).map(|link| link.id);
    link.into_iter().flat_map(|link| network.addresses_on(link))
}

/// The subnet of a drifted address, unless its link is in that subnet with it and without it.
pub(super) fn own_subnet(device: &Name, cidr: IpNet, networks: [&Network; 2]) -> Option<IpNet> {
    let mut all = networks.into_iter().flat_map(|network| addresses(network, device));
    let subnet = all.find(|address| address.id.cidr == cidr)?.subnet()?;
    let has =
        |network: &&Network| addresses(network, device).any(|own| own.subnet() == Some(subnet));
    (!networks.iter().all(has)).then_some(subnet)
}

/// Whether a change is to a link that is a member of `bond` in either network.
pub(super) fn is_of_member(change: &Change, bond: &Name, networks: [&Network; 2]) -> bool {
    let (Key::Link(name) | Key::Property(name, _)) = &change.key else {
        return false;
    };
    let master = |network: &Network| network.name_of(network.link_named(name)?.master?).cloned();
    name == bond || networks.into_iter().any(|network| master(network).as_ref() == Some(bond))
}
