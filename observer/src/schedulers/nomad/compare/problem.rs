//! The results of a comparison: each `Problem` that Nomad's state can have, and the `Topic` that
//! identifies a problem from one comparison to the next.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::network::name::Name;
use crate::model::paths::egress::Exit;
use crate::model::requirements::declarations::Floating;
use crate::schedulers::nomad::repair::remedy::Remedy;
use crate::schedulers::nomad::state::{Allocation, Offer, Port};

/// A problem, and how to repair it.
#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    pub problem: Problem,
    /// The gentlest repair that would resolve the problem, if any would.
    pub remedy: Option<Remedy>,
}

/// Something that is wrong with Nomad's state. Each variant is one kind of finding.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// The node has a usable address in a host network, and Nomad does not offer it.
    NetworkMissing {
        wanted: Offer,
        /// What Nomad offers instead: a link-local address, or an address of the other family.
        instead: Option<IpAddr>,
    },
    /// Neither Nomad nor the node has a usable address in a host network.
    NetworkAbsent {
        network: Name,
        /// A `local` route that holds an address of the network. Nomad cannot see such routes.
        local_route: Option<IpNet>,
    },
    /// Nomad gives ports the link-local address `offer`, or would do so after a repair.
    NetworkLinkLocal {
        offer: Offer,
        /// The lost addresses that Nomad still offers. It is empty if Nomad already uses `offer`.
        lost: Vec<IpAddr>,
    },
    /// Nomad offers an address that the node has lost.
    AddressStale {
        device: Name,
        ip: IpAddr,
        networks: BTreeSet<Name>,
        /// The address is the first of a host network, so ports get it before any other.
        is_first: bool,
    },
    /// Nomad offers the addresses of a device that is gone.
    DeviceStale {
        device: Name,
        ips: BTreeSet<IpAddr>,
        networks: BTreeSet<Name>,
        /// One of the addresses is the first of a host network.
        is_first: bool,
    },
    /// The first address of `default` is a bad address for ports.
    DefaultWrong { offered: Offer, why: WrongDefault },
    /// `default` matches several devices, or will at the agent's next start.
    DefaultAmbiguous { devices: BTreeSet<Name> },
    /// The kernel supports bridges, and Nomad has not detected that.
    BridgeMissed,
    /// Nomad does not see a floating address.
    FloatingInvisible { floating: Floating, why: Invisible },
    /// An allocation depends on an address that has left the node or its host network.
    AllocationStranded { allocation: Allocation, why: Stranding },
    /// The agent would find no interface for `default`, and so fail to start.
    StartWouldFail,
    /// `publish_meta` is set, and the agent is too old for dynamic metadata.
    MetadataUnsupported,
}

/// Why an allocation is stranded.
#[derive(Clone, Debug, PartialEq)]
pub enum Stranding {
    /// The node has lost the addresses of these ports, or these floating addresses that the
    /// allocation's constraints ask for.
    Left { ports: Vec<Port>, floating: Vec<Floating> },
    /// The port's address is no longer in its host network, which gives `instead`.
    Misplaced {
        port: Port,
        instead: Offer,
        /// No other host reaches the port, since its address is link-local, or is a container
        /// bridge's that stood in for `default`.
        is_unreachable: bool,
    },
}

impl Stranding {
    /// Whether the allocation is of no use where it is, so that stopping it can do no harm.
    pub fn is_outage(&self) -> bool {
        !matches!(self, Self::Misplaced { is_unreachable: false, .. })
    }

    /// The addresses that strand the allocation.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let (ports, floating) = match self {
            Self::Left { ports, floating } => (ports, floating),
            Self::Misplaced { port, .. } => return vec![port.ip],
        };
        let constrained = floating.iter().map(|floating| floating.address);
        let all: BTreeSet<IpAddr> = ports.iter().map(|port| port.ip).chain(constrained).collect();
        all.into_iter().collect()
    }
}

/// Why an address is a bad first address for `default`.
#[derive(Clone, Debug, PartialEq)]
pub enum WrongDefault {
    /// Outgoing traffic uses this other device or source address.
    NotEgress(Exit),
    /// The address is floating, and may leave at any time.
    Floating,
    /// The address is on a bridge with no uplink.
    ContainerBridge,
}

/// Why Nomad does not see a floating address.
#[derive(Clone, Debug, PartialEq)]
pub enum Invisible {
    /// This host network is meant for the address, but the address is on no interface.
    OffInterface(Name),
    /// The address joined this host network after Nomad last fingerprinted the node.
    Late(Name),
    /// A `local` route holds the address, and no metadata tells jobs so.
    Unpublished,
}

impl Problem {
    pub fn topic(&self) -> Topic {
        match self {
            Self::NetworkMissing { wanted, .. } => Topic::MissingNetwork(wanted.network.clone()),
            Self::NetworkAbsent { network, .. } => Topic::AbsentNetwork(network.clone()),
            Self::NetworkLinkLocal { offer, .. } => Topic::LinkLocalNetwork(offer.network.clone()),
            Self::AddressStale { device, ip, .. } => Topic::StaleAddress(device.clone(), *ip),
            Self::DeviceStale { device, .. } => Topic::StaleDevice(device.clone()),
            Self::DefaultWrong { .. } | Self::DefaultAmbiguous { .. } => Topic::WrongDefault,
            Self::BridgeMissed => Topic::MissedBridge,
            Self::FloatingInvisible { floating, .. } => {
                Topic::UnseenFloating(floating.name.clone())
            }
            Self::AllocationStranded { allocation, .. } => {
                Topic::StrandedAllocation(allocation.id.clone())
            }
            Self::StartWouldFail => Topic::FailingStart,
            Self::MetadataUnsupported => Topic::UnsupportedMetadata,
        }
    }

    /// The addresses whose arrival or loss caused the problem.
    pub fn addresses(&self) -> Vec<IpAddr> {
        match self {
            Self::NetworkMissing { wanted, .. } => vec![wanted.ip],
            Self::NetworkLinkLocal { lost, .. } => lost.clone(),
            Self::AddressStale { ip, .. } => vec![*ip],
            Self::AllocationStranded { why: why @ Stranding::Left { .. }, .. } => why.addresses(),
            Self::DeviceStale { ips, .. } => ips.iter().copied().collect(),
            Self::FloatingInvisible { floating, why: Invisible::Late(_) } => vec![floating.address],
            _ => Vec::new(),
        }
    }

    /// The host networks that a repair of the problem must leave usable.
    pub fn networks(&self) -> Vec<&Name> {
        match self {
            Self::NetworkMissing { wanted: offer, .. }
            | Self::DefaultWrong { offered: offer, .. } => vec![&offer.network],
            Self::AddressStale { networks, .. } | Self::DeviceStale { networks, .. } => {
                networks.iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether allocations may become stranded, or stop being so, while the problem lasts.
    pub fn involves_allocations(&self) -> bool {
        matches!(
            self,
            Self::AddressStale { .. }
                | Self::DeviceStale { .. }
                | Self::NetworkMissing { instead: Some(_), .. }
                | Self::AllocationStranded { .. }
        )
    }
}

/// What a problem is about, without its details. A problem keeps its topic when a repair only half
/// resolves it, so the repair does not count as a success.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    AbsentNetwork(Name),
    FailingStart,
    LinkLocalNetwork(Name),
    MissedBridge,
    MissingNetwork(Name),
    StaleAddress(Name, IpAddr),
    StaleDevice(Name),
    StrandedAllocation(Name),
    UnseenFloating(String),
    UnsupportedMetadata,
    WrongDefault,
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AbsentNetwork(network) => write!(f, "absent network {network}"),
            Self::FailingStart => f.write_str("failing start"),
            Self::LinkLocalNetwork(network) => write!(f, "link-local network {network}"),
            Self::MissedBridge => f.write_str("missed bridge support"),
            Self::MissingNetwork(network) => write!(f, "missing network {network}"),
            Self::StaleAddress(device, ip) => write!(f, "stale address {ip} on {device}"),
            Self::StaleDevice(device) => write!(f, "stale device {device}"),
            Self::StrandedAllocation(id) => write!(f, "stranded allocation {id}"),
            Self::UnseenFloating(name) => write!(f, "unseen floating address {name}"),
            Self::UnsupportedMetadata => f.write_str("unsupported metadata"),
            Self::WrongDefault => f.write_str("wrong default network"),
        }
    }
}
