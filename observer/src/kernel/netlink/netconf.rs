//! Decodes the sysctls that netlink carries. A link's message holds the link's values, and
//! `RTM_NEWNETCONF` announces a write.

use rtnetlink::packet_core::NetlinkBuffer;

use super::attributes::{Payload, array_at, nested, u32_at};
use super::constants::{AF_INET, AF_INET6, RTM_NEWNETCONF};
use crate::model::event::{SysctlTarget, SysctlWrite};
use crate::model::network::sysctl::{LINK_SYSCTLS, LinkSysctls};

const NETCONFA_IFINDEX: u16 = 1;
const NETCONFA_FORWARDING: u16 = 2;
const NETCONFA_RP_FILTER: u16 = 3;
const NETCONFA_PROXY_NEIGH: u16 = 5;
const NETCONFA_IGNORE_ROUTES_WITH_LINKDOWN: u16 = 6;
const NETCONFA_IFINDEX_ALL: i32 = -1;
const NETCONFA_IFINDEX_DEFAULT: i32 = -2;

const IFLA_INET_CONF: u16 = 1;
const IFLA_INET6_CONF: u16 = 2;
const DEVCONF_MTU6: usize = 2;
/// The index of each sysctl of `LINK_SYSCTLS` in its family's array of values. IPv4's constants
/// count from 1, so each IPv4 index is one less than the constant named beside it.
const DEVCONF_INDEXES: [usize; LINK_SYSCTLS.len()] = [
    0,  // IPV4_DEVCONF_FORWARDING
    7,  // IPV4_DEVCONF_RP_FILTER
    18, // IPV4_DEVCONF_ARP_IGNORE
    17, // IPV4_DEVCONF_ARP_ANNOUNCE
    2,  // IPV4_DEVCONF_PROXY_ARP
    25, // IPV4_DEVCONF_ROUTE_LOCALNET
    23, // IPV4_DEVCONF_SRC_VMARK
    19, // IPV4_DEVCONF_PROMOTE_SECONDARIES
    0,  // DEVCONF_FORWARDING
    3,  // DEVCONF_ACCEPT_RA
    26, // DEVCONF_DISABLE_IPV6
];

/// Decodes a link's sysctls from `families`, the value of its `IFLA_AF_SPEC` attribute.
pub(super) fn decode_link_sysctls(families: &[u8]) -> LinkSysctls {
    let [ipv4, ipv6] =
        [(AF_INET, IFLA_INET_CONF), (AF_INET6, IFLA_INET6_CONF)].map(|(family, kind)| {
            nested(families, family.into()).find_map(|parts| nested(parts, kind).next())
        });
    let values = std::array::from_fn(|at| {
        let values = if LINK_SYSCTLS[at].0 == "ipv4" { ipv4 } else { ipv6 };
        let value = i32_at(values?, DEVCONF_INDEXES[at] * 4)?;
        Some(value.clamp(i8::MIN.into(), i8::MAX.into()) as i8)
    });
    LinkSysctls { values, ipv6_mtu: ipv6.and_then(|values| u32_at(values, DEVCONF_MTU6 * 4).ok()) }
}

fn i32_at(bytes: &[u8], at: usize) -> Option<i32> {
    array_at(bytes, at).ok().map(i32::from_ne_bytes)
}

/// Decodes a message that announces a write to a sysctl. Such a message holds exactly one setting.
/// The message for a new link holds all settings, and is ignored because nothing was written.
pub(super) fn decode_write(message: &[u8]) -> Option<SysctlWrite> {
    let message = NetlinkBuffer::new_checked(message).ok()?;
    let payload = Payload { bytes: message.payload(), truncated: false };
    let ([family, ..], values) = payload.split::<4>().ok()?;
    let family = match (message.message_type(), *family) {
        (RTM_NEWNETCONF, AF_INET) => "ipv4",
        (RTM_NEWNETCONF, AF_INET6) => "ipv6",
        _ => return None,
    };
    let [(NETCONFA_IFINDEX, link), (kind, value)] = values.flatten().collect::<Vec<_>>()[..] else {
        return None;
    };
    let word = match (kind, family) {
        (NETCONFA_FORWARDING, _) => "forwarding",
        (NETCONFA_RP_FILTER, _) => "rp_filter",
        (NETCONFA_PROXY_NEIGH, "ipv4") => "proxy_arp",
        (NETCONFA_PROXY_NEIGH, _) => "proxy_ndp",
        (NETCONFA_IGNORE_ROUTES_WITH_LINKDOWN, _) => "ignore_routes_with_linkdown",
        _ => return None,
    };
    let target = match i32_at(link, 0)? {
        NETCONFA_IFINDEX_ALL => SysctlTarget::All,
        NETCONFA_IFINDEX_DEFAULT => SysctlTarget::Default,
        id => SysctlTarget::Link(id.try_into().ok()?),
    };
    Some(SysctlWrite { family, target, word, value: i32_at(value, 0)? })
}
