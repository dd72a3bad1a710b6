//! Network interfaces.

use serde::{Deserialize, Serialize};

use super::name::Name;

/// The kernel's ifindex. It only ties objects together and is never compared across reads.
pub type LinkId = u32;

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
