//! Decodes `RTM_NEWADDR` and `RTM_DELADDR`.

use std::net::IpAddr;

use super::attributes::{Decoded, Payload, Undecodable, array_at, ip, prefix, u32_at};
use super::constants::{AF_INET, AF_INET6};
use crate::model::network::attributes::{AddressAttributes, Label};
use crate::model::network::{Address, AddressId, AddressScope, AddressState};

const IFA_ADDRESS: u16 = 1;
const IFA_LOCAL: u16 = 2;
const IFA_LABEL: u16 = 3;
const IFA_BROADCAST: u16 = 4;
const IFA_CACHEINFO: u16 = 6;
const IFA_FLAGS: u16 = 8;
const IFA_RT_PRIORITY: u16 = 9;
const IFA_PROTO: u16 = 11;
const IFAPROT_KERNEL_RA: u8 = 2;
const IFAPROT_KERNEL_LL: u8 = 3;

/// The same bit marks a secondary address in IPv4.
const IFA_F_TEMPORARY: u32 = 0x01;
const IFA_F_DADFAILED: u32 = 0x08;
const IFA_F_DEPRECATED: u32 = 0x20;
const IFA_F_TENTATIVE: u32 = 0x40;
const IFA_F_PERMANENT: u32 = 0x80;
const IFA_F_MANAGETEMPADDR: u32 = 0x100;
const IFA_F_NOPREFIXROUTE: u32 = 0x200;
const IFA_F_STABLE_PRIVACY: u32 = 0x800;

const RT_SCOPE_UNIVERSE: u8 = 0;
const RT_SCOPE_LINK: u8 = 253;

/// Decodes an address. Returns `None` for a family other than IPv4 and IPv6.
pub fn decode(payload: Payload) -> Decoded<Option<Address>> {
    let (header, values) = payload.split::<8>()?;
    let [family, prefix_length, short_flags, scope, ..] = *header;
    if family != AF_INET && family != AF_INET6 {
        return Ok(None);
    }
    let (mut local, mut remote): (Option<IpAddr>, Option<IpAddr>) = (None, None);
    let (mut flags, mut valid_for) = (u32::from(short_flags), None);
    let mut attributes = AddressAttributes { scope, ..AddressAttributes::default() };
    for attribute in values {
        match attribute? {
            (IFA_LOCAL, value) => local = Some(ip(family, value)?),
            (IFA_ADDRESS, value) => remote = Some(ip(family, value)?),
            (IFA_FLAGS, value) => flags = u32_at(value, 0)?,
            (IFA_CACHEINFO, value) => {
                // The preferred and the valid lifetime come first. The highest value means "forever".
                let lifetime = |at| Ok(Some(u32_at(value, at)?).filter(|left| *left != u32::MAX));
                (attributes.preferred_for, valid_for) = (lifetime(0)?, lifetime(4)?);
            }
            (IFA_PROTO, value) => [attributes.protocol] = array_at(value, 0)?,
            (IFA_LABEL, value) => attributes.label = Some(Label::from_bytes(value)),
            (IFA_BROADCAST, value) => attributes.broadcast = Some(array_at::<4>(value, 0)?.into()),
            (IFA_RT_PRIORITY, value) => attributes.metric = u32_at(value, 0)?,
            (kind, value) if value.iter().any(|byte| *byte != 0) => attributes.unknown = Some(kind),
            _ => {}
        }
    }
    let address = local.or(remote).ok_or(Undecodable)?;
    attributes.flags = AddressAttributes::FLAGS.iter().map(|(flag, _)| flags & flag).sum();
    // A permanent IPv4 address reports no lifetimes, even when it is deprecated.
    if flags & IFA_F_DEPRECATED != 0 {
        attributes.preferred_for = Some(0);
    }
    // Only the kernel sets this flag, and older kernels do not give their addresses a protocol.
    if flags & IFA_F_STABLE_PRIVACY != 0 && scope == RT_SCOPE_LINK {
        attributes.protocol = IFAPROT_KERNEL_LL;
    }
    let from_router = attributes.protocol == IFAPROT_KERNEL_RA;
    let ipv6_flags = if family == AF_INET6 { flags } else { 0 };
    let temporary = ipv6_flags & IFA_F_TEMPORARY != 0;
    // Kernels before 5.18 do not say where an address came from. An address that the kernel made
    // from a router advertisement has this combination of flags.
    let looks_autoconfigured = ipv6_flags
        & (IFA_F_MANAGETEMPADDR | IFA_F_PERMANENT | IFA_F_NOPREFIXROUTE)
        == IFA_F_MANAGETEMPADDR;
    Ok(Some(Address {
        id: AddressId {
            link: u32_at(header, 4)?,
            cidr: prefix(family, Some(address), prefix_length)?,
            peer: remote.filter(|peer| *peer != address),
        },
        scope: match scope {
            RT_SCOPE_UNIVERSE => AddressScope::Global,
            RT_SCOPE_LINK => AddressScope::Link,
            _ => AddressScope::Other,
        },
        state: match ipv6_flags {
            flags if flags & IFA_F_DADFAILED != 0 => AddressState::Duplicate,
            flags if flags & IFA_F_TENTATIVE != 0 => AddressState::Tentative,
            _ => AddressState::Ready,
        },
        temporary,
        autoconfigured: family == AF_INET6 && (from_router || temporary || looks_autoconfigured),
        deprecated: ipv6_flags & IFA_F_DEPRECATED != 0,
        valid_for,
        position: 0,
        attributes: Some(attributes),
    }))
}
