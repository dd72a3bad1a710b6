//! IP addresses on links.

use std::net::IpAddr;

use ipnet::IpNet;

use super::link::LinkId;
use crate::model::words::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub id: AddressId,
    pub scope: AddressScope,
    pub state: AddressState,
    /// An IPv6 privacy address.
    pub temporary: bool,
    /// The kernel made it from a router advertisement.
    pub autoconfigured: bool,
    /// It is past its preferred lifetime, and only serves connections that have it already.
    pub deprecated: bool,
    /// Seconds left when it was read; `None` is for ever.
    pub valid_for: Option<u32>,
    /// Its place in the kernel's list, which is the order that other programs see.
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

    pub fn subnet(&self) -> Option<IpNet> {
        subnet_of(self.id.cidr, self.id.peer)
    }

    /// Global and meant to stay, whatever its state.
    pub fn is_lasting(&self) -> bool {
        self.scope == AddressScope::Global && !self.temporary
    }
}

/// What an address puts on its link directly. A lone address puts nothing there.
pub fn subnet_of(cidr: IpNet, peer: Option<IpAddr>) -> Option<IpNet> {
    let subnet = IpNet::new(peer.unwrap_or(cidr.addr()), cidr.prefix_len()).ok()?.trunc();
    (peer.is_some() || cidr.prefix_len() < cidr.max_prefix_len()).then_some(subnet)
}
