//! Decodes route and nexthop messages.

use std::net::IpAddr;

use ipnet::IpNet;

use self::Destination::{Length, Prefix};
use super::attributes::{Decoded, Payload, Undecodable, attributes, ip, prefix, u16_at, u32_at};
use super::constants::{AF_INET, AF_INET6};
use super::route_attributes::{self, RTNH_F_ONLINK};
use crate::model::event::Item;
use crate::model::facts::scope::route_is_wanted;
use crate::model::network::attributes::{
    Arguments, NexthopAttributes, RareRouteAttributes, RouteAttributes,
};
use crate::model::network::name::Name;
use crate::model::network::protocols::RTPROT_DHCP;
use crate::model::network::route::{Hop, Nexthop, Protocol, Route, RouteKind, Slot};
use crate::model::paths::survey::Pick;

const RTA_DST: u16 = 1;
const RTA_SRC: u16 = 2;
const RTA_OIF: u16 = 4;
const RTA_GATEWAY: u16 = 5;
const RTA_PRIORITY: u16 = 6;
const RTA_PREFSRC: u16 = 7;
const RTA_METRICS: u16 = 8;
const RTA_MULTIPATH: u16 = 9;
const RTA_CACHEINFO: u16 = 12;
const RTA_TABLE: u16 = 15;
const RTA_VIA: u16 = 18;
const RTA_PREF: u16 = 20;
const RTA_NH_ID: u16 = 30;

const NHA_ID: u16 = 1;
const NHA_GROUP: u16 = 2;
const NHA_OIF: u16 = 5;
const NHA_GATEWAY: u16 = 6;

const RTN_UNICAST: u8 = 1;
const RTN_LOCAL: u8 = 2;
const RTN_BLACKHOLE: u8 = 6;
const RTN_UNREACHABLE: u8 = 7;
const RTN_PROHIBIT: u8 = 8;
const RTN_THROW: u8 = 9;

const ICMPV6_ROUTER_PREF_HIGH: u8 = 1;
const ICMPV6_ROUTER_PREF_LOW: u8 = 3;

const RTM_F_CLONED: u32 = 0x200;
const RTNH_F_DEAD: u8 = 1;
const NEW_HOP: Hop = Hop { link: 0, gateway: None, weight: 1, dead: false };

/// Decodes a route, or returns `None` if netdrift does not follow it. A routing daemon's route is
/// followed only if it is a default, `local` or watched route.
pub fn decode(payload: Payload, watched: &[IpNet]) -> Decoded<Option<Route>> {
    decode_if(payload, |kind, protocol, destination| match (kind, protocol, destination) {
        // The kernel's `local` routes only repeat the node's addresses.
        (RouteKind::Local, Protocol::Kernel, _) => false,
        (.., Length(length)) => {
            protocol != Protocol::Daemon
                || length <= 1
                || kind == RouteKind::Local
                || !watched.is_empty()
        }
        (.., Prefix(prefix)) => {
            route_is_wanted(prefix, kind, watched)
                || (protocol != Protocol::Daemon && !is_on_every_link(prefix))
        }
    })
}

/// Decodes the route in the answer to a look-up, whoever made the route.
pub fn decode_match(bytes: &[u8]) -> Decoded<Option<Route>> {
    decode_if(Payload { bytes, truncated: false }, |_, _, _| true)
}

/// As much of a destination as has been decoded.
#[derive(Clone, Copy)]
enum Destination {
    Length(u8),
    Prefix(IpNet),
}

fn is_on_every_link(prefix: IpNet) -> bool {
    matches!(prefix.addr(), IpAddr::V6(ip) if ip.is_unicast_link_local() || ip.is_multicast())
}

/// Decodes a route if `is_wanted` accepts it. `is_wanted` is asked first with the destination's
/// length, and again with the whole prefix once that is decoded.
fn decode_if(
    payload: Payload,
    is_wanted: impl Fn(RouteKind, Protocol, Destination) -> bool,
) -> Decoded<Option<Route>> {
    let (header, values) = payload.split::<12>()?;
    let [family, prefix_length, from_length, tos, short_table, protocol, scope, route_type, ..] =
        *header;
    let flags = u32_at(header, 8)?;
    let kind = match route_type {
        RTN_UNICAST => RouteKind::Unicast,
        RTN_LOCAL => RouteKind::Local,
        RTN_BLACKHOLE => RouteKind::Blackhole,
        RTN_UNREACHABLE => RouteKind::Unreachable,
        RTN_PROHIBIT => RouteKind::Prohibit,
        RTN_THROW => RouteKind::Throw,
        _ => return Ok(None),
    };
    let leased = protocol == RTPROT_DHCP;
    let onlink = flags as u8 & RTNH_F_ONLINK != 0;
    let mut attributes = RouteAttributes { protocol, scope, onlink, rare: None };
    let protocol = Protocol::from_number(protocol);
    // A full BGP table passes through here, so most of it is dropped on the header alone.
    let may_be_wanted = is_wanted(kind, protocol, Length(prefix_length));
    if !may_be_wanted || (family != AF_INET && family != AF_INET6) || flags & RTM_F_CLONED != 0 {
        return Ok(None);
    }
    let slot = Slot {
        table: short_table.into(),
        destination: prefix(family, None, prefix_length)?,
        from: None,
        tos,
        metric: 0,
    };
    let kernel_managed = protocol == Protocol::Advertised;
    let mut route = Route { kernel_managed, protocol, leased, ..Route::new(slot, kind, None) };
    let (mut rare, mut has_arguments) = (RareRouteAttributes::default(), false);
    let mut hop = Hop { dead: flags & u32::from(RTNH_F_DEAD) != 0, ..NEW_HOP };
    for attribute in values {
        match attribute? {
            (RTA_DST, value) => {
                route.slot.destination = prefix(family, Some(ip(family, value)?), prefix_length)?;
                if !is_wanted(kind, protocol, Prefix(route.slot.destination)) {
                    return Ok(None);
                }
            }
            (RTA_SRC, value) => {
                route.slot.from = Some(prefix(family, Some(ip(family, value)?), from_length)?)
            }
            (RTA_TABLE, value) => route.slot.table = u32_at(value, 0)?,
            (RTA_PRIORITY, value) => route.slot.metric = u32_at(value, 0)?,
            (RTA_PREFSRC, value) => route.source = Some(ip(family, value)?),
            (RTA_NH_ID, value) => route.nexthop = Some(u32_at(value, 0)?),
            (RTA_MULTIPATH, value) => (route.hops, rare.hops) = decode_multipath(family, value)?,
            // The field at offset 8 is `rta_expires`: the kernel will remove such a route itself.
            (RTA_CACHEINFO, value) => {
                rare.expires = u32_at(value, 8)? != 0;
                route.kernel_managed |= rare.expires;
            }
            (RTA_METRICS, value) => {
                route.options.extend(decode_metrics(value));
                has_arguments |= !route_attributes::are_known_metrics(value);
            }
            (RTA_PREF, value) => route.options.extend(decode_preference(value)),
            (RTA_OIF, value) => hop.link = u32_at(value, 0)?,
            (kind, _) if !route_attributes::is_usual(kind) => has_arguments = true,
            (kind, value) => read_gateway(family, kind, value, &mut hop)?,
        }
    }
    if has_arguments {
        rare.arguments = route_attributes::of_route(&payload.bytes[header.len()..], 0);
    }
    if route.nexthop.is_some() {
        // The nexthop object's hops are repeated here only under `nexthop_compat_mode`, so they are
        // ignored. A blackhole nexthop also rewrites the route's type, which is undone.
        route.hops.clear();
        (attributes.onlink, rare.hops) = Default::default();
        rare.arguments = route_attributes::without_hop(&payload.bytes[header.len()..]);
        route.kind = if kind == RouteKind::Blackhole { RouteKind::Unicast } else { kind };
    } else if hop.link != 0 && matches!(kind, RouteKind::Unicast | RouteKind::Local) {
        route.hops = vec![hop];
    }
    attributes.rare = (rare != RareRouteAttributes::default()).then(|| Box::new(rare));
    Ok(Some(Route { attributes: Some(attributes), ..route }))
}

fn read_gateway(family: u8, kind: u16, value: &[u8], hop: &mut Hop) -> Decoded<()> {
    match kind {
        RTA_GATEWAY => hop.gateway = Some(ip(family, value)?),
        RTA_VIA => hop.gateway = Some(ip(u16_at(value, 0)? as u8, &value[2..])?),
        _ => {}
    }
    Ok(())
}

/// Decodes a list of `rtnexthop` structs. Each has a length, flags, its weight less one and an
/// ifindex in 8 bytes, followed by attributes. Returns the hops, and their arguments if any has one.
fn decode_multipath(family: u8, mut bytes: &[u8]) -> Decoded<(Vec<Hop>, Vec<Arguments>)> {
    let (mut hops, mut arguments): (Vec<Hop>, Vec<Arguments>) = Default::default();
    while !bytes.is_empty() {
        let length = usize::from(u16_at(bytes, 0)?);
        let nested = bytes.get(8..length).ok_or(Undecodable)?;
        let mut hop = Hop {
            link: u32_at(bytes, 4)?,
            gateway: None,
            weight: u16::from(bytes[3]) + 1,
            dead: bytes[2] & RTNH_F_DEAD != 0,
        };
        for attribute in attributes(nested) {
            let (kind, value) = attribute?;
            read_gateway(family, kind, value, &mut hop)?;
        }
        hops.push(hop);
        arguments.push(route_attributes::of_route(nested, bytes[2]));
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Ok((hops, if arguments.iter().all(Arguments::is_empty) { Vec::new() } else { arguments }))
}

pub fn decode_nexthop(payload: Payload) -> Decoded<Item> {
    let (header, values) = payload.split::<8>()?;
    let (mut id, mut hop): (Option<u32>, Hop) = (None, NEW_HOP);
    let mut group: Option<Vec<(u32, u16)>> = None;
    for attribute in values {
        match attribute? {
            (NHA_ID, value) => id = Some(u32_at(value, 0)?),
            (NHA_OIF, value) => hop.link = u32_at(value, 0)?,
            (NHA_GATEWAY, value) => hop.gateway = Some(ip(header[0], value)?),
            (NHA_GROUP, value) => {
                // Each `nexthop_grp` holds a member's id, then its weight less one in two bytes.
                let member = |&[a, b, c, d, low, high, ..]: &[u8; 8]| {
                    (
                        u32::from_ne_bytes([a, b, c, d]),
                        u16::from_le_bytes([low, high]).saturating_add(1),
                    )
                };
                group = Some(value.as_chunks().0.iter().map(member).collect());
            }
            _ => {}
        }
    }
    let nexthop = match group {
        Some(members) => Nexthop::Group(members),
        None if hop.link == 0 => Nexthop::Blackhole,
        None => Nexthop::Single(hop),
    };
    let [family, _, protocol, ..] = *header;
    let arguments =
        route_attributes::of_nexthop(&payload.bytes[header.len()..], u32_at(header, 4)? as u8);
    let attributes = NexthopAttributes { ipv6: family == AF_INET6, protocol, arguments };
    Ok(Item::Nexthop(id.ok_or(Undecodable)?, nexthop, attributes))
}

/// Decodes the answer to a look-up that asks for the kernel's pick, and not for the whole route.
pub fn decode_pick(payload: &[u8]) -> Option<Pick> {
    let (header, values) = Payload { bytes: payload, truncated: false }.split::<12>().ok()?;
    let mut pick = Pick { table: 0, hop: NEW_HOP, source: None };
    for (kind, value) in values.flatten() {
        match kind {
            RTA_TABLE => pick.table = u32_at(value, 0).ok()?,
            RTA_OIF => pick.hop.link = u32_at(value, 0).ok()?,
            RTA_PREFSRC => pick.source = ip(header[0], value).ok(),
            _ => read_gateway(header[0], kind, value, &mut pick.hop).ok()?,
        }
    }
    (pick.hop.link != 0).then_some(pick)
}

/// The names of a route's metrics, in the order of their `RTAX_` numbers, which start at 1.
const METRICS: [&str; 17] = [
    "lock",
    "mtu",
    "window",
    "rtt",
    "rttvar",
    "ssthresh",
    "cwnd",
    "advmss",
    "reordering",
    "hoplimit",
    "initcwnd",
    "features",
    "rto_min",
    "initrwnd",
    "quickack",
    "congctl",
    "fastopen_no_cookie",
];

fn decode_metrics(bytes: &[u8]) -> impl Iterator<Item = (String, String)> {
    attributes(bytes).flatten().filter_map(|(kind, value)| {
        let word = *METRICS.get(usize::from(kind).checked_sub(1)?)?;
        let text = match word {
            "congctl" => Name::from_c_bytes(value).to_string(),
            _ => u32_at(value, 0).ok()?.to_string(),
        };
        Some((word.to_owned(), text))
    })
}

/// Decodes a router preference. Every IPv6 route has one, so the usual `medium` is left out.
fn decode_preference(bytes: &[u8]) -> Option<(String, String)> {
    let text = match *bytes.first()? {
        ICMPV6_ROUTER_PREF_HIGH => "high",
        ICMPV6_ROUTER_PREF_LOW => "low",
        _ => return None,
    };
    Some(("pref".to_owned(), text.to_owned()))
}
