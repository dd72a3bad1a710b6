//! Network interfaces.

use std::sync::Arc;

use super::attributes::LinkAttributes;
use super::link_kind::LinkKind;
use super::name::Name;
use super::setting::{Setting, SettingValue};
use super::sysctl::{LINK_SYSCTLS, LinkSysctls};
use crate::model::words::words;

/// The kernel's ifindex. It only ties objects together and is never compared across reads.
pub type LinkId = u32;

/// With an MTU below this, a link loses IPv6, including its IPv6 addresses and sysctls.
pub const MIN_IPV6_MTU: u32 = 1280;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Link {
    pub id: LinkId,
    pub name: Name,
    pub altnames: Vec<Name>,
    pub kind: LinkKind,
    pub up: bool,
    pub carrier: bool,
    pub mtu: u32,
    pub master: Option<LinkId>,
    pub permanent_mac: Option<String>,
    /// Whether the link's MAC is one that VRRP reserves for a virtual router.
    pub virtual_router: bool,
    pub carrier_changes: u32,
    /// Whether ARP and neighbour discovery are switched off. This field and the next two are not stored.
    pub is_arp_off: bool,
    /// Whether this is a bond that takes the MAC of whichever member is active.
    pub mac_follows_member: bool,
    pub xdp: Option<Xdp>,
    /// Whether this is a veth whose other end is in the same namespace.
    pub has_local_peer: bool,
    /// The other end of such a veth. This field is not stored.
    pub peer: Option<LinkId>,
    pub settings: Box<[(Setting, SettingValue)]>,
    pub sysctls: LinkSysctls,
    /// This is `None` for a link from an older baseline.
    pub attributes: Option<Arc<LinkAttributes>>,
}

words! {
    /// Where an XDP program runs, in the words of `ip link set`.
    XdpMode { Driver = "xdpdrv", Generic = "xdpgeneric", Hardware = "xdpoffload" }
}

/// The XDP program that is attached to a link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Xdp {
    pub mode: XdpMode,
    /// The kernel's id of the program, which is new each time that it is loaded.
    pub program: u32,
}

pub type Mac = [u8; 6];

impl Link {
    /// The MAC that the link uses now.
    pub fn mac(&self) -> Option<Mac> {
        self.attributes.as_ref()?.mac
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        std::iter::once(&self.name).chain(&self.altnames)
    }

    pub fn is_bridge(&self) -> bool {
        self.kind == LinkKind::Bridge
    }

    pub fn is_loopback(&self) -> bool {
        self.kind == LinkKind::Loopback
    }

    /// Whether the link has MAC addresses, so that neighbours have to be found by ARP or its like.
    pub fn is_ethernet(&self) -> bool {
        self.mac().is_some()
    }

    /// Whether one of the link's sysctls in `LINK_SYSCTLS` is not 0.
    pub fn has_on(&self, family: &str, word: &str) -> bool {
        let mut values = LINK_SYSCTLS.into_iter().zip(self.sysctls.values);
        values.any(|(name, value)| name == (family, word) && value.is_some_and(|value| value != 0))
    }

    pub fn has_setting(&self, wanted: Setting) -> bool {
        self.settings.iter().any(|(setting, _)| *setting == wanted)
    }

    pub fn add_settings(&mut self, more: impl IntoIterator<Item = (Setting, SettingValue)>) {
        self.settings = std::mem::take(&mut self.settings).into_iter().chain(more).collect();
    }
}

/// Writes a hardware address as `ip` does.
pub fn mac_text(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<String>>().join(":")
}
