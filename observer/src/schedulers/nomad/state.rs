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

/// The local agent's identity and config, as far as they concern the network or a repair.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    pub node_id: String,
    pub version: String,
    /// The interface of the `default` network, if the config sets it. A template has been resolved,
    /// to the value that it had when the agent started.
    pub network_interface: Option<Name>,
    pub host_networks: Vec<HostNetwork>,
    /// The bridge that Nomad makes for jobs in bridge mode.
    pub bridge_device: Name,
    pub prefers_ipv6: bool,
    pub disallows_link_local: bool,
    /// The operator switched the network fingerprinter off.
    pub skips_network: bool,
    /// The operator switched the bridge fingerprinter off.
    pub skips_bridge: bool,
    pub listens_on: Vec<IpAddr>,
    /// The advertised addresses, as resolved when the agent started.
    pub advertises: Vec<IpAddr>,
    pub has_acls: bool,
    /// `leave_on_interrupt` or `leave_on_terminate` is set.
    pub leaves_on_signal: bool,
    /// The config has a `drain_on_shutdown` block.
    pub drains_on_leave: bool,
    pub is_server: bool,
    pub dev_mode: bool,
    /// The node metadata that was written through the API, not the metadata in the agent's config.
    pub dynamic_meta: BTreeMap<String, String>,
}

impl Agent {
    pub fn has_dynamic_meta(&self) -> bool {
        self.is_at_least([1, 5, 0])
    }

    /// Whether the agent accepts `/sys/module/bridge` as proof of bridge support.
    pub fn looks_in_sys_module(&self) -> bool {
        self.is_at_least([1, 6, 0])
    }

    /// Whether a reload makes the agent fingerprint the network again.
    pub fn reloads_networks(&self) -> bool {
        self.is_at_least([1, 11, 2])
    }

    /// A version that cannot be parsed counts as new, since a reload is the gentler repair.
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

/// A `host_network` block of the agent's config.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostNetwork {
    pub name: Name,
    /// The network's ranges, or `None` to match every address. Nomad skips a CIDR that it cannot
    /// parse, so the list may be empty.
    pub cidrs: Option<Vec<IpNet>>,
    pub interface: Interface,
}

impl HostNetwork {
    /// Whether this network exists for the sake of the floating address. A wider range that also
    /// holds an address of the node's own does not: it works without the floating address.
    pub fn is_meant_for(&self, floating: IpAddr, has_own_address: bool) -> bool {
        let mut cidrs = self.cidrs.iter().flatten();
        cidrs.any(|cidr| cidr.contains(&floating) && (is_single(cidr) || !has_own_address))
    }

    /// Whether this network depends on a floating address, so that a node which does not hold the
    /// address is right to lack the network.
    pub fn is_floating(&self, declared: &Declared, has_own_address: bool) -> bool {
        declared.floating.iter().any(|floating| {
            self.is_meant_for(floating.address, has_own_address)
                || (floating.name == self.name.as_str() && !has_own_address)
        })
    }
}

/// The `interface` setting of a host network.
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
    /// The record's version, on which a blocking query waits for the next change.
    pub index: u64,
    pub ready: bool,
    pub draining: bool,
    /// The scheduler places no new allocations on this node.
    pub ineligible: bool,
    pub offers: Offers,
    pub meta: BTreeMap<String, String>,
}

/// What the scheduler may hand out on this node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offers {
    /// The addresses in the scheduler's order. A port gets the first address of its host network on
    /// which the port is free.
    pub addresses: Vec<Offer>,
    /// Whether Nomad has detected bridge support, which jobs in bridge mode need.
    pub bridge: bool,
}

/// An address that Nomad can give to ports in one host network.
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
    /// The list's version, on which a blocking query waits for the next change.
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
    /// The floating addresses that the allocation's constraints ask for, by name. The node must
    /// hold at least one address of each set.
    pub needs_floating: Vec<BTreeSet<String>>,
    pub runs_netdrift: bool,
    /// One of the allocation's services has no `address`, and so registers the address of a port.
    pub registers_port_address: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum JobType {
    Service,
    System,
    /// A batch or sysbatch job, or any other type that is not known to be safe to replace.
    #[default]
    Batch,
}

/// The address of one of an allocation's ports, and the host network that it came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub ip: IpAddr,
    pub network: Name,
}

impl NomadState {
    /// Whether the record or the allocations are of an earlier version than in `other`.
    pub fn predates(&self, other: &Self) -> bool {
        self.record.index < other.record.index || self.allocations.index < other.allocations.index
    }

    /// Every address that Nomad offers or has handed out.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let offered = self.record.offers.addresses.iter().map(|offer| offer.ip);
        let bound = self.allocations.live.iter().flat_map(|allocation| &allocation.ports);
        offered.chain(bound.map(|port| port.ip))
    }
}
