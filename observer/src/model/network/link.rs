//! Network interfaces.

use serde::{Deserialize, Serialize};

use super::name::Name;
use super::setting::{Setting, SettingValue};
use super::sysctl::LinkSysctls;

/// The kernel's ifindex. It only ties objects together and is never compared across reads.
pub type LinkId = u32;

/// The kinds of link that are made only to hold a floating address.
pub(crate) const CARRIERS_OF_FLOATING: [&str; 3] = ["macvlan", "ipvlan", "dummy"];

/// Below this a link loses IPv6, with its addresses and its sysctls.
pub(crate) const LEAST_IPV6_MTU: u32 = 1280;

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
    /// A veth whose other end is in this namespace too.
    #[serde(skip)]
    pub has_local_peer: bool,
    /// That other end. No stored network has it.
    #[serde(skip)]
    pub peer: Option<LinkId>,
    #[serde(skip)]
    pub settings: Box<[(Setting, SettingValue)]>,
    #[serde(skip)]
    pub sysctls: LinkSysctls,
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
        matches!(self.kind.as_str(), "veth" | "tap" | "netkit" | "ifb" | "macvtap" | "ipvtap")
    }

    /// The kinds that clusters run between their nodes, with a route for each.
    pub(crate) fn is_overlay(&self) -> bool {
        matches!(self.kind.as_str(), "vxlan" | "geneve" | "ipip" | "ip6tnl")
    }

    pub(crate) fn is_tunnel(&self) -> bool {
        const OTHERS: &str =
            "tun tap wireguard ovpn ovpn-dco ppp gre gretap ip6gre ip6gretap sit vti vti6 xfrm";
        self.is_overlay() || OTHERS.split(' ').any(|kind| kind == self.kind.as_str())
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.kind.as_str() == "loopback"
    }

    pub(crate) fn has_setting(&self, wanted: Setting) -> bool {
        self.settings.iter().any(|(setting, _)| *setting == wanted)
    }

    pub(crate) fn add_settings(&mut self, more: impl IntoIterator<Item = (Setting, SettingValue)>) {
        self.settings = std::mem::take(&mut self.settings).into_iter().chain(more).collect();
    }
}
