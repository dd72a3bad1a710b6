//! A node's network as the kernel describes it, before anything is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::name::Name;
use super::route::{Hop, Nexthop, Route, Slot};
use super::rule::Rule;
use super::words;

/// The kernel's ifindex. It only ties objects together and is never compared across reads.
pub type LinkId = u32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    pub links: BTreeMap<LinkId, Link>,
    pub addresses: BTreeMap<AddressId, Address>,
    /// Default, `local` and watched routes only; within a slot, in the kernel's order.
    pub routes: BTreeMap<Slot, Vec<Route>>,
    pub nexthops: BTreeMap<u32, Nexthop>,
    pub rules: BTreeSet<Rule>,
    pub host: Host,
    pub egress: Egress,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub id: LinkId,
    pub name: Name,
    pub altnames: Vec<Name>,
    /// The kernel's kind, or `loopback`, `tap`, or `device` for hardware.
    pub kind: Name,
    pub up: bool,
    pub carrier: bool,
    pub mtu: u32,
    pub master: Option<LinkId>,
    pub permanent_mac: Option<String>,
    /// Its MAC is one that VRRP reserves for a virtual router.
    pub virtual_router: bool,
    #[serde(skip)]
    pub carrier_changes: u32,
}

impl Link {
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        std::iter::once(&self.name).chain(&self.altnames)
    }

    pub fn is_bridge(&self) -> bool {
        self.kind.as_str() == "bridge"
    }

    /// The kinds that runtimes make one of for each container or VM.
    pub fn has_plumbing_kind(&self) -> bool {
        matches!(self.kind.as_str(), "veth" | "tap" | "netkit")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AddressId {
    pub link: LinkId,
    pub cidr: IpNet,
    pub peer: Option<IpAddr>,
}

words! {
    AddressScope { Global = "global", Link = "link", Other = "other" }
}

words! {
    AddressState { Ready = "ready", Tentative = "tentative", Duplicate = "duplicate" }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    #[serde(flatten)]
    pub id: AddressId,
    pub scope: AddressScope,
    pub state: AddressState,
    /// An IPv6 privacy address.
    pub temporary: bool,
    /// The kernel made it from a router advertisement.
    #[serde(skip)]
    pub autoconfigured: bool,
    /// Seconds left when it was read; `None` is for ever.
    #[serde(skip)]
    pub valid_for: Option<u32>,
    /// Its place in the kernel's list, which is the order that other programs see.
    #[serde(skip)]
    pub position: u32,
}

impl Address {
    pub fn ip(&self) -> IpAddr {
        self.id.cidr.addr()
    }

    pub fn is_link_local(&self) -> bool {
        self.scope == AddressScope::Link
            || matches!(self.ip(), IpAddr::V4(ip) if ip.is_link_local())
    }

    /// Global and meant to stay, whatever its state.
    pub fn is_lasting(&self) -> bool {
        self.scope == AddressScope::Global && !self.temporary
    }
}

words! {
    #[derive(Default)]
    BridgeSupport { Available = "available", Loadable = "loadable", #[default] Absent = "absent" }
}

/// What the node can do for containers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub bridge: BridgeSupport,
    pub cni_plugins: BTreeSet<Name>,
}

/// Where the kernel would send a packet for the Internet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Egress {
    pub ipv4: Option<Exit>,
    pub ipv6: Option<Exit>,
}

impl Egress {
    pub fn families(&self) -> [(&'static str, Option<&Exit>); 2] {
        [("ipv4", self.ipv4.as_ref()), ("ipv6", self.ipv6.as_ref())]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub device: Name,
    pub source: Option<IpAddr>,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "through {}", self.device)?;
        self.source.map_or(Ok(()), |source| write!(f, " from {source}"))
    }
}

impl Network {
    pub fn name_of(&self, link: LinkId) -> Option<&Name> {
        self.links.get(&link).map(|link| &link.name)
    }

    /// Finds a link by any name that the kernel knows it by.
    pub fn link_named(&self, name: &str) -> Option<&Link> {
        self.links.values().find(|link| link.names().any(|known| known.as_str() == name))
    }

    pub fn addresses_on(&self, link: LinkId) -> impl Iterator<Item = &Address> {
        let cidr = IpNet::new_assert(Ipv4Addr::UNSPECIFIED.into(), 0);
        self.addresses
            .range(AddressId { link, cidr, peer: None }..)
            .map(|(_, address)| address)
            .take_while(move |address| address.id.link == link)
    }

    pub fn all_routes(&self) -> impl Iterator<Item = &Route> {
        self.routes.values().flatten()
    }

    pub fn has_route(&self, route: &Route) -> bool {
        self.routes
            .get(&route.slot)
            .is_some_and(|slot| slot.iter().any(|known| known.is_same(route)))
    }

    pub fn add_route(&mut self, route: Route) {
        if !self.has_route(&route) {
            self.routes.entry(route.slot).or_default().push(route);
        }
    }

    /// Where a route leads, with nexthop objects and their groups resolved.
    pub fn hops_of(&self, route: &Route) -> Vec<Hop> {
        let single = |id: &u32| match self.nexthops.get(id) {
            Some(Nexthop::Single(hop)) => Some(*hop),
            _ => None,
        };
        match route.nexthop.map(|id| self.nexthops.get(&id)) {
            None => route.hops.clone(),
            Some(None | Some(Nexthop::Blackhole)) => Vec::new(),
            Some(Some(Nexthop::Single(hop))) => vec![*hop],
            Some(Some(Nexthop::Group(members))) => members
                .iter()
                .filter_map(|(id, weight)| Some(Hop { weight: *weight, ..single(id)? }))
                .collect(),
        }
    }
}
