//! What the operator says must be true.

use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::facts::pattern::NamePattern;
use crate::model::network::Link;
use crate::model::words::words;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declared {
    pub networks: Vec<DeclaredNetwork>,
    pub floating: Vec<Floating>,
    pub bridge: bool,
    pub cni_plugins: Vec<String>,
    pub cni_paths: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredNetwork {
    pub name: String,
    pub interface: Option<NamePattern>,
    pub cidr: Option<IpNet>,
}

words! {
    #[derive(Default)]
    FloatingMode {
        #[default]
        Exclusive = "exclusive",
        Shared = "shared",
        /// Behind NAT: on no interface, so it cannot be observed.
        External = "external",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Floating {
    pub name: String,
    pub address: IpAddr,
    pub mode: FloatingMode,
}

impl DeclaredNetwork {
    pub fn accepts(&self, link: &Link) -> bool {
        self.interface.as_ref().is_none_or(|pattern| pattern.matches_link(link))
    }
}

impl Declared {
    pub fn names_link(&self, link: &Link) -> bool {
        self.networks
            .iter()
            .filter_map(|network| network.interface.as_ref())
            .any(|pattern| pattern.matches_link(link))
    }

    /// Whether anything declared lies in, or around, these addresses.
    pub fn concerns(&self, addresses: IpNet) -> bool {
        self.floating.iter().any(|floating| addresses.contains(&floating.address))
            || self
                .networks
                .iter()
                .filter_map(|network| network.cidr)
                .any(|cidr| cidr.contains(&addresses) || addresses.contains(&cidr))
    }

    pub fn is_floating(&self, address: IpAddr) -> bool {
        self.floating.iter().any(|floating| floating.address == address)
    }
}
