//! The networks, floating addresses and other requirements that the config declares.

use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::facts::pattern::NamePattern;
use crate::model::network::Link;
use crate::model::owners::learnt::LearntFloating;
use crate::model::words::words;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declared {
    pub networks: Vec<DeclaredNetwork>,
    pub floating: Vec<Floating>,
    /// Whether the kernel must support bridges.
    pub bridge: bool,
    pub cni_plugins: Vec<String>,
    pub cni_paths: Vec<PathBuf>,
}

/// A network that the node must have a usable address in. An address must match both `interface`
/// and `cidr`, where they are set.
#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredNetwork {
    pub name: String,
    pub interface: Option<NamePattern>,
    pub cidr: Option<IpNet>,
}

words! {
    /// How many nodes may hold a floating address.
    #[derive(Default)]
    FloatingMode {
        /// Only one node should hold the address at a time.
        #[default]
        Exclusive = "exclusive",
        /// Any number of nodes may hold the address.
        Shared = "shared",
        /// The address is behind NAT and on no interface, so it cannot be observed.
        External = "external",
    }
}

/// An address that can move between nodes, such as a VRRP address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Floating {
    pub name: String,
    pub address: IpAddr,
    pub mode: FloatingMode,
}

impl LearntFloating {
    /// The declaration that the address would have.
    pub fn as_declared(&self) -> Floating {
        let mode = if self.is_shared { FloatingMode::Shared } else { FloatingMode::Exclusive };
        Floating { name: self.address.to_string(), address: self.address, mode }
    }
}

impl DeclaredNetwork {
    /// The network that only this address matches, on any link.
    pub fn only(address: IpAddr) -> Self {
        Self { name: String::new(), interface: None, cidr: Some(address.into()) }
    }

    /// Whether an address of this network may be on `link`.
    pub fn accepts(&self, link: &Link) -> bool {
        self.interface.as_ref().is_none_or(|pattern| pattern.matches_link(link))
    }
}

impl Declared {
    /// Whether the `interface` of any declared network matches `link`.
    pub fn names_link(&self, link: &Link) -> bool {
        self.networks
            .iter()
            .filter_map(|network| network.interface.as_ref())
            .any(|pattern| pattern.matches_link(link))
    }

    pub fn is_floating(&self, address: IpAddr) -> bool {
        self.floating.iter().any(|floating| floating.address == address)
    }
}
