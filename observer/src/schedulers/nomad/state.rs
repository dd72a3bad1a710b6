//! What Nomad has on record about this node: the agent's config and the servers' records.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::network::name::Name;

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
    pub prefers_ipv6: bool,
    /// Fingerprinters that the operator switched off.
    pub skips_network: bool,
    pub skips_bridge: bool,
    pub listens_on: Vec<IpAddr>,
    pub leaves_on_signal: bool,
    pub drains_on_leave: bool,
    pub is_server: bool,
    pub dev_mode: bool,
    /// What was written through the API, as against the agent's config.
    pub dynamic_meta: BTreeMap<String, String>,
}

impl Agent {
    /// A version that cannot be read counts as new, since a reload is the gentler repair.
    pub fn reloads_networks(&self) -> bool {
        let numbers = self.version.split(['.', '-', '+']).take(3).map(str::parse);
        let numbers: Result<Vec<u32>, _> = numbers.collect();
        !numbers.is_ok_and(|numbers| numbers[..] < [1, 11, 2][..])
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostNetwork {
    pub name: Name,
    /// `None` matches every address. Nomad skips those that it cannot parse, so it may be empty.
    pub cidrs: Option<Vec<IpNet>>,
    pub interface: Interface,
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
    pub fn of<'a>(&'a self, network: &'a str) -> impl Iterator<Item = &'a Offer> {
        self.addresses.iter().filter(move |offer| offer.network.as_str() == network)
    }
}

/// The allocations that run here or are about to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocations {
    pub index: u64,
    pub live: Vec<Allocation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub id: Name,
    pub name: Name,
    pub namespace: Name,
    pub addresses: Vec<IpAddr>,
}

impl NomadState {
    /// Every address that Nomad offers or has handed out.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let offered = self.record.offers.addresses.iter().map(|offer| offer.ip);
        let bound = self.allocations.live.iter().flat_map(|allocation| &allocation.addresses);
        offered.chain(bound.copied())
    }
}
