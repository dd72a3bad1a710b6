//! What Nomad has on record about this node: the agent's config and the servers' records.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::network::name::Name;
use crate::model::network::rule::is_single;
use crate::model::requirements::declarations::Declared;

/// The host network that a port gets when it names none.
pub const DEFAULT: &str = "default";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NomadState {
    pub agent: Agent,
    pub record: Record,
    pub allocations: Allocations,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    pub node_id: String,
    pub version: String,
    /// With any template resolved, as it was when the agent started.
    pub network_interface: Option<Name>,
    pub host_networks: Vec<HostNetwork>,
    /// The bridge that Nomad makes for jobs in bridge mode.
    pub bridge_device: Name,
    pub prefers_ipv6: bool,
    pub disallows_link_local: bool,
    /// Fingerprinters that the operator switched off.
    pub skips_network: bool,
    pub skips_bridge: bool,
    pub listens_on: Vec<IpAddr>,
    /// As resolved when the agent started.
    pub advertises: Vec<IpAddr>,
    pub has_acls: bool,
    pub leaves_on_signal: bool,
    pub drains_on_leave: bool,
    pub is_server: bool,
    pub dev_mode: bool,
    /// What was written through the API, as against the agent's config.
    pub dynamic_meta: BTreeMap<String, String>,
}

impl Agent {
    pub fn has_dynamic_meta(&self) -> bool {
        self.is_at_least([1, 5, 0])
    }

    pub fn looks_in_sys_module(&self) -> bool {
        self.is_at_least([1, 6, 0])
    }

    pub fn reloads_networks(&self) -> bool {
        self.is_at_least([1, 11, 2])
    }

    /// A version that cannot be read counts as new, since a reload is the gentler repair.
    fn is_at_least(&self, version: [u32; 3]) -> bool {
        let numbers = self.version.split(['.', '-', '+']).take(3).map(str::parse);
        let numbers: Result<Vec<u32>, _> = numbers.collect();
        !numbers.is_ok_and(|numbers| numbers[..] < version[..])
    }

    pub fn host_network(&self, name: &str) -> Option<&HostNetwork> {
        self.host_networks.iter().find(|host| host.name.as_str() == name)
    }

    /// Every host network that a port may name.
    pub fn network_names(&self) -> BTreeSet<Name> {
        self.host_networks.iter().map(|host| host.name.clone()).chain([DEFAULT.into()]).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostNetwork {
    pub name: Name,
    /// `None` matches every address. Nomad skips those that it cannot parse, so it may be empty.
    pub cidrs: Option<Vec<IpNet>>,
    pub interface: Interface,
}

impl HostNetwork {
    /// A network that merely surrounds a floating address, beside others, works without it.
    pub fn is_meant_for(&self, floating: IpAddr, has_own_address: bool) -> bool {
        let mut cidrs = self.cidrs.iter().flatten();
        cidrs.any(|cidr| cidr.contains(&floating) && (is_single(cidr) || !has_own_address))
    }

    /// Whether a node that holds no floating address is right to lack it.
    pub fn is_floating(&self, declared: &Declared, has_own_address: bool) -> bool {
        declared.floating.iter().any(|floating| {
            self.is_meant_for(floating.address, has_own_address)
                || (floating.name == self.name.as_str() && !has_own_address)
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Interface {
    #[default]
    Any,
    Named(Name),
    /// A go-sockaddr template, which only Nomad can evaluate.
    Template,
}

/// The servers' record of the node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub index: u64,
    pub ready: bool,
    pub draining: bool,
    /// The scheduler places nothing here.
    pub ineligible: bool,
    pub offers: Offers,
    pub meta: BTreeMap<String, String>,
}

/// What the scheduler may hand out on this node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offers {
    /// In the scheduler's order: a port takes the first of its network on which it is free.
    pub addresses: Vec<Offer>,
    pub bridge: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub network: Name,
    pub device: Name,
    pub ip: IpAddr,
}

impl Offers {
    pub fn in_network<'a>(&'a self, network: &'a str) -> impl Iterator<Item = &'a Offer> {
        in_network(&self.addresses, network)
    }
}

pub fn in_network<'a>(offers: &'a [Offer], network: &'a str) -> impl Iterator<Item = &'a Offer> {
    offers.iter().filter(move |offer| offer.network.as_str() == network)
}

/// The allocations that run here or are about to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocations {
    pub index: u64,
    pub live: Vec<Allocation>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    pub id: Name,
    pub name: Name,
    pub namespace: Name,
    pub job_type: JobType,
    pub ports: Vec<Port>,
    /// From its constraints. Each holds while the node has one of these floating addresses.
    pub needs_floating: Vec<BTreeSet<String>>,
    pub runs_netdrift: bool,
    /// One of its services registers a port's address, having none of its own.
    pub registers_port_address: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum JobType {
    Service,
    System,
    /// Also sysbatch, and any type that is not known to be safe to replace.
    #[default]
    Batch,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub ip: IpAddr,
    pub network: Name,
}

impl NomadState {
    /// Every address that Nomad offers or has handed out.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let offered = self.record.offers.addresses.iter().map(|offer| offer.ip);
        let bound = self.allocations.live.iter().flat_map(|allocation| &allocation.ports);
        offered.chain(bound.map(|port| port.ip))
    }
}
