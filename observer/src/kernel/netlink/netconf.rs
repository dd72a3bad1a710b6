//! The sysctls that netlink carries: a link's in its own message, and a write in `RTM_NEWNETCONF`.

use rtnetlink::packet_core::NetlinkBuffer;

use super::attributes::{Payload, array_at, nested};
use super::constants::{AF_INET, AF_INET6, RTM_NEWNETCONF};
use crate::model::event::{SysctlTarget, SysctlWrite};
use crate::model::network::sysctl::{LinkSysctls, OF_EACH_LINK};

const NETCONFA_IFINDEX: u16 = 1;
const IFLA_INET_CONF: u16 = 1;
const IFLA_INET6_CONF: u16 = 2;
/// Where each of `OF_EACH_LINK` is in its family's array.
const POSITIONS: [usize; OF_EACH_LINK.len()] = [0, 7, 18, 17, 2, 25, 23, 19, 0, 3, 26];

/// `families` is the link's `IFLA_AF_SPEC`.
pub(super) fn of_link(families: &[u8]) -> LinkSysctls {
    let [ipv4, ipv6] =
        [(AF_INET, IFLA_INET_CONF), (AF_INET6, IFLA_INET6_CONF)].map(|(family, kind)| {
            nested(families, family.into()).find_map(|parts| nested(parts, kind).next())
        });
    LinkSysctls(std::array::from_fn(|at| {
        let values = if OF_EACH_LINK[at].0 == "ipv4" { ipv4 } else { ipv6 };
        let value = number(values?, POSITIONS[at] * 4)?;
        Some(value.clamp(i8::MIN.into(), i8::MAX.into()) as i8)
    }))
}

fn number(bytes: &[u8], at: usize) -> Option<i32> {
    array_at(bytes, at).ok().map(i32::from_ne_bytes)
}

/// A write announces its one setting. A new link announces all of them, and writes nothing.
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
        (2, _) => "forwarding",
        (3, _) => "rp_filter",
        (5, "ipv4") => "proxy_arp",
        (5, _) => "proxy_ndp",
        (6, _) => "ignore_routes_with_linkdown",
        _ => return None,
    };
    let target = match number(link, 0)? {
        -1 => SysctlTarget::All,
        -2 => SysctlTarget::Default,
        id => SysctlTarget::Link(id.try_into().ok()?),
    };
    Some(SysctlWrite { family, target, word, value: number(value, 0)? })
}
