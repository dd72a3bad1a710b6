//! IP addresses on links.

use std::net::IpAddr;

use ipnet::IpNet;

use super::attributes::AddressAttributes;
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
    /// Whether this is an IPv6 privacy address.
    pub temporary: bool,
    /// Whether the kernel made the address from a router advertisement.
    pub autoconfigured: bool,
    /// Whether the address is past its preferred lifetime, and only serves existing connections.
    pub deprecated: bool,
    /// The seconds of lifetime that were left at the time of the read, or `None` for no limit.
    pub valid_for: Option<u32>,
    /// The address's position in the kernel's list for its link and family, which is the order that other
    /// programs see.
    pub position: u32,
    /// This is `None` for an address from an older baseline.
    pub attributes: Option<AddressAttributes>,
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

    /// Whether the address is global and not a privacy address. Its state does not matter.
    pub fn is_lasting(&self) -> bool {
        self.scope == AddressScope::Global && !self.temporary
    }

    /// Whether the address is a fact, provided that it is covered.
    pub fn is_fact(&self) -> bool {
        self.is_lasting() && self.state == AddressState::Ready
    }

    /// Whether a baseline holds the address.
    pub fn is_worth_storing(&self) -> bool {
        self.is_lasting() || self.is_narrow_and_manual()
    }

    /// Whether the address has a narrow scope, and would not come back by itself. Such an address
    /// is no fact, but the undo has to put it back when it has gone with its link.
    pub fn is_narrow_and_manual(&self) -> bool {
        const KERNEL_PROTOCOLS: std::ops::RangeInclusive<u8> = 1..=3;
        // Kernels before 5.18 give their own addresses no protocol.
        let is_from_mac =
            matches!(self.ip(), IpAddr::V6(ip) if ip.octets()[11..13] == [0xff, 0xfe]);
        self.scope != AddressScope::Global
            && !(self.ip().is_loopback() || is_from_mac || self.temporary)
            && self.valid_for.is_none()
            && self.attributes.is_some_and(|known| !KERNEL_PROTOCOLS.contains(&known.protocol))
    }
}

/// The subnet that an address makes directly reachable on its link. A /32 or /128 without a peer
/// has none.
pub fn subnet_of(cidr: IpNet, peer: Option<IpAddr>) -> Option<IpNet> {
    let first = peer.or((cidr.prefix_len() < cidr.max_prefix_len()).then(|| cidr.addr()))?;
    Some(IpNet::new(first, cidr.prefix_len()).ok()?.trunc())
}
