//! Decodes `RTM_NEWLINK` and `RTM_DELLINK`.

use std::sync::Arc;

use super::attributes::{Decoded, Payload, Undecodable, nested, u16_at, u32_at};
use super::constants::AF_UNSPEC;
use super::{link_attributes, netconf, settings};
use crate::model::network::attributes::LinkAttributes;
use crate::model::network::link::{Xdp, XdpMode, mac_text};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::{Link, LinkId};

/// The size of `ifinfomsg`, which starts a link's payload.
pub const HEADER_BYTES: usize = 16;

const IFLA_ADDRESS: u16 = 1;
const IFLA_IFNAME: u16 = 3;
const IFLA_MTU: u16 = 4;
const IFLA_LINK: u16 = 5;
const IFLA_MASTER: u16 = 10;
const IFLA_WIRELESS: u16 = 11;
const IFLA_LINKINFO: u16 = 18;
const IFLA_AF_SPEC: u16 = 26;
const IFLA_CARRIER_CHANGES: u16 = 35;
const IFLA_LINK_NETNSID: u16 = 37;
const IFLA_XDP: u16 = 43;
const IFLA_EVENT: u16 = 44;
const IFLA_PROP_LIST: u16 = 52;
const IFLA_ALT_IFNAME: u16 = 53;
const IFLA_PERM_ADDRESS: u16 = 54;
const IFLA_INFO_KIND: u16 = 1;
const IFLA_INFO_DATA: u16 = 2;
const IFLA_EVENT_FEATURES: u32 = 2;
/// The attribute inside `IFLA_XDP` that holds the id of each mode's program.
const XDP_PROGRAMS: [(XdpMode, u16); 3] =
    [(XdpMode::Driver, 5), (XdpMode::Generic, 6), (XdpMode::Hardware, 7)];

const IFF_UP: u32 = 1;
const IFF_NOARP: u32 = 1 << 7;
const IFF_LOWER_UP: u32 = 1 << 16;
const ARPHRD_ETHER: u16 = 1;
const ARPHRD_LOOPBACK: u16 = 772;

/// Decodes a link. Returns `None` for a message about a bridge port or a wireless event.
pub fn decode(payload: Payload) -> Decoded<Option<Link>> {
    let (header, values) = payload.split::<HEADER_BYTES>()?;
    // A port that leaves its bridge is "deleted" in the bridge family, though the link remains.
    if header[0] != AF_UNSPEC {
        return Ok(None);
    }
    let (hardware, flags) = (u16_at(header, 2)?, u32_at(header, 8)?);
    let (mut name, mut kind, mut mtu): (Option<Name>, Option<&[u8]>, Option<u32>) =
        (None, None, None);
    let mut parts = settings::Parts::default();
    let mut link = Link {
        id: u32_at(header, 4)?,
        up: flags & IFF_UP != 0,
        carrier: flags & IFF_LOWER_UP != 0,
        is_arp_off: flags & IFF_NOARP != 0,
        ..Link::default()
    };
    for attribute in values {
        match attribute? {
            (IFLA_WIRELESS, _) => return Ok(None),
            (IFLA_IFNAME, value) => name = Some(Name::from_c_bytes(value)),
            (IFLA_MTU, value) => mtu = Some(u32_at(value, 0)?),
            (IFLA_MASTER, value) => link.master = Some(u32_at(value, 0)?),
            (IFLA_CARRIER_CHANGES, value) => link.carrier_changes = u32_at(value, 0)?,
            (IFLA_ADDRESS, value) => {
                // VRRP's virtual MAC addresses are 00:00:5e:00:01:xx and 00:00:5e:00:02:xx.
                link.virtual_router = matches!(value, [0, 0, 0x5e, 0, 1 | 2, _]);
                parts.mac = Some(value).filter(|_| hardware == ARPHRD_ETHER);
            }
            (IFLA_XDP, value) => {
                link.xdp = XDP_PROGRAMS.into_iter().find_map(|(mode, kind)| {
                    Some(Xdp { mode, program: u32_at(nested(value, kind).next()?, 0).ok()? })
                })
            }
            (IFLA_LINK, value) => parts.parent = u32_at(value, 0)?,
            (IFLA_LINK_NETNSID, _) => parts.is_parent_elsewhere = true,
            (IFLA_AF_SPEC, value) => link.sysctls = netconf::decode_link_sysctls(value),
            // Only Ethernet's is kept: a tunnel makes up a new permanent address at every boot.
            (IFLA_PERM_ADDRESS, value) if hardware == ARPHRD_ETHER => {
                link.permanent_mac = Some(mac_text(value));
            }
            (IFLA_LINKINFO, value) => {
                kind = nested(value, IFLA_INFO_KIND).next();
                parts.data = nested(value, IFLA_INFO_DATA).next().unwrap_or_default();
            }
            (IFLA_PROP_LIST, value) => {
                link.altnames = nested(value, IFLA_ALT_IFNAME).map(Name::from_c_bytes).collect()
            }
            _ => {}
        }
    }
    link.kind = match (kind, hardware) {
        (Some(b"tun\0"), ARPHRD_ETHER) => LinkKind::Tap,
        (Some(kind), _) => Name::from_c_bytes(kind).as_str().into(),
        (None, ARPHRD_LOOPBACK) => LinkKind::Loopback,
        (None, _) => LinkKind::Device,
    };
    link.has_local_peer =
        link.kind == LinkKind::Veth && parts.parent != 0 && !parts.is_parent_elsewhere;
    link.peer = link.has_local_peer.then_some(parts.parent);
    link.mac_follows_member = link.kind == LinkKind::Bond && settings::follows_member(parts.data);
    link.settings = settings::decode(&link, &parts).into();
    let attributes =
        link_attributes::decode_link(&link.kind, &payload.bytes[HEADER_BYTES..], flags);
    let mac = parts.mac.and_then(|mac| mac.try_into().ok());
    link.attributes = Some(Arc::new(LinkAttributes { mac, ..attributes }));
    Ok(Some(Link { name: name.ok_or(Undecodable)?, mtu: mtu.ok_or(Undecodable)?, ..link }))
}

/// Returns the link, if the message was sent because that link's features have changed. Such a message comes
/// in addition to any about what else has changed.
pub(super) fn with_new_features(payload: Payload) -> Option<LinkId> {
    let (header, values) = payload.split::<HEADER_BYTES>().ok()?;
    let (_, event) = values.flatten().find(|(kind, _)| *kind == IFLA_EVENT)?;
    u32_at(header, 4).ok().filter(|_| u32_at(event, 0) == Ok(IFLA_EVENT_FEATURES))
}
