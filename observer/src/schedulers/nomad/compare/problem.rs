//! The ways in which Nomad's state can be wrong.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::network::name::Name;
use crate::model::paths::egress::Exit;
use crate::model::requirements::declarations::Floating;
use crate::schedulers::nomad::repair::remedy::Remedy;
use crate::schedulers::nomad::state::{Allocation, Offer, Port};

#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    pub problem: Problem,
    /// The gentlest repair that would end it.
    pub remedy: Option<Remedy>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// `instead` is a link-local address, or one of the other family.
    NetworkMissing {
        wanted: Offer,
        instead: Option<IpAddr>,
    },
    /// Neither Nomad nor the node has a usable address in it.
    NetworkAbsent {
        network: Name,
        /// One that holds an address of the network, out of Nomad's sight.
        local_route: Option<IpNet>,
    },
    /// With `lost` addresses, Nomad still offers those, and would fall back on `offer`.
    NetworkLinkLocal {
        offer: Offer,
        lost: Vec<IpAddr>,
    },
    /// `first` says that ports go to it before any other.
    AddressStale {
        device: Name,
        ip: IpAddr,
        networks: BTreeSet<Name>,
        first: bool,
    },
    DeviceStale {
        device: Name,
        ips: BTreeSet<IpAddr>,
        networks: BTreeSet<Name>,
        first: bool,
    },
    DefaultWrong {
        offered: Offer,
        why: WrongDefault,
    },
    DefaultAmbiguous {
        devices: BTreeSet<Name>,
    },
    BridgeMissed,
    FloatingInvisible {
        floating: Floating,
        why: Invisible,
    },
    AllocationStranded {
        allocation: Allocation,
        why: Stranding,
    },
    StartWouldFail,
    MetadataUnsupported,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stranding {
    /// What has left the node: its ports' addresses, and those that its constraints ask for.
    Left { ports: Vec<Port>, floating: Vec<Floating> },
    /// Its port's address is still here, and its host network now gives `instead`.
    Misplaced { ip: IpAddr, instead: Offer },
}

impl Stranding {
    pub fn addresses_that_left(&self) -> Vec<IpAddr> {
        let Self::Left { ports, floating } = self else {
            return Vec::new();
        };
        let of_constraints = floating.iter().map(|floating| floating.address);
        let all: BTreeSet<IpAddr> =
            ports.iter().map(|port| port.ip).chain(of_constraints).collect();
        all.into_iter().collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum WrongDefault {
    NotEgress(Exit),
    Floating,
    ContainerBridge,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Invisible {
    /// A host network is meant for it, and it is on no interface.
    OffInterface(Name),
    /// It joined this host network after Nomad last looked.
    Late(Name),
    /// It is held by a `local` route, and nothing tells jobs so.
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

    /// The addresses whose coming or going caused it.
    pub fn addresses(&self) -> Vec<IpAddr> {
        match self {
            Self::NetworkMissing { wanted, .. } => vec![wanted.ip],
            Self::NetworkLinkLocal { lost, .. } => lost.clone(),
            Self::AddressStale { ip, .. } => vec![*ip],
            Self::AllocationStranded { why, .. } => why.addresses_that_left(),
            Self::DeviceStale { ips, .. } => ips.iter().copied().collect(),
            Self::FloatingInvisible { floating, why: Invisible::Late(_) } => vec![floating.address],
            _ => Vec::new(),
        }
    }

    /// The host networks that a repair of it must leave usable.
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

    /// While it lasts, allocations may become stranded or cease to be.
    pub fn involves_allocations(&self) -> bool {
        matches!(
            self,
            Self::AddressStale { .. } | Self::DeviceStale { .. } | Self::AllocationStranded { .. }
        )
    }
}

/// The same for a problem and for what it turns into when a repair does half the job.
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
