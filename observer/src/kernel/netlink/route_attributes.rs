//! Decodes what it takes to add a route or a nexthop object again.

use std::net::IpAddr;

use super::arguments::Format::{Named, Number, Present, With};
use super::arguments::{Row, big_endian, decode, number, unwritable, when, words};
use super::attributes::{array_at, attributes, nested};
use crate::model::network::attributes::{Argument, Arguments};

const RTA_ENCAP_TYPE: u16 = 21;
const NHA_ENCAP_TYPE: u16 = 7;
const RTNH_F_PERVASIVE: u8 = 2;
pub(super) const RTNH_F_ONLINK: u8 = 4;

/// The attributes of a route or of one of its hops. Their numbers are those of `RTA_*`.
const ROUTE: &[Row] = &[
    (8, "metrics", With(|metrics| are_known_metrics(metrics).then(String::new))),
    (11, "realms", With(realms)),
];

/// The attributes of a nexthop object. Their numbers are those of `NHA_*`.
const NEXTHOP: &[Row] = &[
    (3, "type", Named(&["mpath", "resilient"])),
    (11, "fdb", Present),
    (12, "resilient group", With(resilient_group)),
];

const MPLS: &[Row] = &[(1, "labels", With(mpls_labels)), (2, "ttl", Number(0))];

const IPV4_TUNNEL: &[Row] = &[
    (1, "id", With(|id| Some(format!("id {}", big_endian(id))))),
    (2, "dst", With(|ip| endpoint("dst", ip))),
    (3, "src", With(|ip| endpoint("src", ip))),
    (4, "ttl", Number(0)),
    (5, "tos", With(|tos| when(number(tos) != 0, format!("tos {:#04x}", number(tos))))),
    (6, "tunnel flags", With(tunnel_flags)),
];

const IPV6_TUNNEL: &[Row] = &[
    IPV4_TUNNEL[0],
    IPV4_TUNNEL[1],
    IPV4_TUNNEL[2],
    (4, "hoplimit", Number(0)),
    (5, "tc", With(|class| when(number(class) != 0, format!("tc {:#04x}", number(class))))),
    IPV4_TUNNEL[5],
];

/// Whether `route.rs` decodes the attribute, or it is only state or padding.
pub(super) fn is_usual(kind: u16) -> bool {
    matches!(kind, 1..=9 | 12 | 15 | 18 | 20 | 23 | 24 | 30)
}

/// Decodes the arguments of a route, or of one hop of a multipath route, from all its attributes.
pub(super) fn of_route(bytes: &[u8], flags: u8) -> Arguments {
    let others = without_hop(bytes).0;
    others.into_iter().chain(of_flags(flags)).chain(encapsulation(bytes, RTA_ENCAP_TYPE)).collect()
}

/// Decodes a route's arguments without its hop's flags and encapsulation, which a nexthop object
/// holds if the route has one.
pub(super) fn without_hop(bytes: &[u8]) -> Arguments {
    Arguments(decode(bytes, ROUTE, |kind| is_usual(kind) || matches!(kind, 21 | 22)).into())
}

/// Whether each of a route's metrics is among the options that `route.rs` decodes.
pub(super) fn are_known_metrics(metrics: &[u8]) -> bool {
    const RTAX_FASTOPEN_NO_COOKIE: u16 = 17;
    attributes(metrics).flatten().all(|(kind, _)| kind <= RTAX_FASTOPEN_NO_COOKIE)
}

pub(super) fn of_nexthop(bytes: &[u8], flags: u8) -> Arguments {
    let others = decode(bytes, NEXTHOP, |kind| matches!(kind, 1 | 2 | 4..=8 | 14));
    others.into_iter().chain(of_flags(flags)).chain(encapsulation(bytes, NHA_ENCAP_TYPE)).collect()
}

fn of_flags(flags: u8) -> impl Iterator<Item = Argument> {
    let onlink = words(if flags & RTNH_F_ONLINK != 0 { "onlink" } else { "" });
    onlink.chain((flags & RTNH_F_PERVASIVE != 0).then(|| unwritable("flag pervasive")))
}

/// Decodes an encapsulation. Its header is in the attribute whose number follows that of its type.
fn encapsulation(bytes: &[u8], type_attribute: u16) -> Vec<Argument> {
    const PADDING: u16 = 7;
    let (name, table) = match nested(bytes, type_attribute).next().map(number) {
        None => return Vec::new(),
        Some(1) => ("encap mpls", MPLS),
        Some(2) => ("encap ip", IPV4_TUNNEL),
        Some(4) => ("encap ip6", IPV6_TUNNEL),
        Some(_) => return vec![unwritable("encapsulation")],
    };
    let header = nested(bytes, type_attribute + 1).next().unwrap_or_default();
    words(name).chain(decode(header, table, |kind| kind == PADDING)).collect()
}

fn realms(both: &[u8]) -> Option<String> {
    Some(format!("realms {}/{}", number(both) >> 16, number(both) & 0xffff))
}

fn mpls_labels(stack: &[u8]) -> Option<String> {
    let labels = stack.chunks(4).map(|entry| (big_endian(entry) >> 12).to_string());
    Some(labels.collect::<Vec<String>>().join("/"))
}

fn endpoint(word: &str, bytes: &[u8]) -> Option<String> {
    let long = array_at::<16>(bytes, 0).map(IpAddr::from);
    let ip = long.or(array_at::<4>(bytes, 0).map(IpAddr::from)).ok()?;
    when(!ip.is_unspecified(), format!("{word} {ip}"))
}

fn tunnel_flags(flags: &[u8]) -> Option<String> {
    let (flags, names) = (big_endian(flags), [(0x1, "csum "), (0x4, "key "), (0x8, "seq ")]);
    let set = names.iter().filter(|(bit, _)| flags & bit != 0);
    (set.clone().map(|(bit, _)| bit).sum::<u64>() == flags)
        .then(|| set.map(|(_, name)| *name).collect())
}

/// The kernel gives the two timers in hundredths of a second, and `ip` takes seconds.
fn resilient_group(group: &[u8]) -> Option<String> {
    let [buckets, idle, unbalanced] = [1, 2, 3].map(|kind| nested(group, kind).next().map(number));
    let (buckets, idle, unbalanced) = (buckets?, idle? / 100, unbalanced? / 100);
    Some(format!("buckets {buckets} idle_timer {idle} unbalanced_timer {unbalanced}"))
}
