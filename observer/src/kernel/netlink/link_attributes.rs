//! Decodes what it takes to make a link again, and to make it a port again.
//!
//! The numbers in the tables are those of `IFLA_*` in the kernel's `if_link.h`, and the words are
//! those of `ip link help KIND`.

use super::arguments::Format::{
    Link as OtherLink, Mac, Named, Negatable, Number, OnOff, Only, Present, Text, With,
};
use super::arguments::{Row, VARIES, big_endian, decode, number, when, words};
use super::attributes::{attributes, nested, u16_at, u32_at};
use super::constants::AF_INET6;
use crate::model::network::attributes::{Arguments, LinkAttributes};
use crate::model::network::link::mac_text;
use crate::model::network::link_kind::LinkKind;

const IFLA_LINKINFO: u16 = 18;
const IFLA_INFO_DATA: u16 = 2;
const IFLA_INFO_SLAVE_KIND: u16 = 4;
const IFLA_INFO_SLAVE_DATA: u16 = 5;
const IFLA_BR_VLAN_FILTERING: u16 = 7;
const IFLA_BRPORT_COST: u16 = 3;
const IFLA_VLAN_FLAGS: u16 = 2;
const IFLA_VXLAN_LEARNING: u16 = 7;
const IFLA_VXLAN_COLLECT_METADATA: u16 = 25;

const IFF_NOARP: u32 = 0x80;
const IFF_MULTICAST: u32 = 0x1000;

/// The default size of the packets that segmentation and receive offloads work with.
const OFFLOAD_BYTES: u64 = 65536;

const GENERAL: &[Row] = &[
    (2, "broadcast", Mac([0xff; 6])),
    (13, "txqueuelen", Number(1000)),
    (27, "group", Number(0)),
    (31, "numtxqueues", Number(1)),
    (32, "numrxqueues", Number(1)),
    (37, "tie to another namespace", With(|_| None)),
];

const LATER: &[Row] = &[
    (17, "mode", Named(&["default", "dormant"])),
    (20, "alias", Text),
    (26, "token", With(ipv6_options)),
    (39, "protodown", OnOff(0)),
    (40, "gso_max_segs", Number(65535)),
    (41, "gso_max_size", Number(OFFLOAD_BYTES)),
    (43, "XDP program", With(|xdp| nested(xdp, 2).all(|mode| mode == [0]).then(String::new))),
    (55, "protodown_reason", With(protodown_reasons)),
    (58, "gro_max_size", Number(OFFLOAD_BYTES)),
    // Up to the default, IPv4's sizes follow the two above.
    (63, "gso_ipv4_max_size", With(|size| large_offload("gso_ipv4_max_size", size))),
    (64, "gro_ipv4_max_size", With(|size| large_offload("gro_ipv4_max_size", size))),
];

/// The bits of a link's flags, each with the words for when it is set and for when it is clear.
const FLAGS: [(u32, &str, &str); 6] = [
    (0x20, "trailers off", "trailers on"),
    (IFF_NOARP, "arp off", "arp on"),
    (0x100, "promisc on", "promisc off"),
    (0x200, "allmulticast on", "allmulticast off"),
    (IFF_MULTICAST, "multicast on", "multicast off"),
    (0x8000, "dynamic on", "dynamic off"),
];

const BRIDGE: &[Row] = &[
    (1, "forward_delay", Number(1500)),
    (2, "hello_time", Number(200)),
    (3, "max_age", Number(2000)),
    (4, "ageing_time", Number(30000)),
    // The kernel reports 2 when it has handed the protocol to a daemon.
    (5, "stp_state", With(|state| when(number(state) != 0, "stp_state 1"))),
    (6, "priority", Number(32768)),
    // A link's message does not list the VLANs that the bridge filters by.
    (IFLA_BR_VLAN_FILTERING, "table of VLANs", Only(0)),
    (8, "vlan_protocol", With(|id| when(big_endian(id) == 0x88a8, "vlan_protocol 802.1ad"))),
    (9, "group_fwd_mask", Number(0)),
    (20, "group_address", Mac([0x01, 0x80, 0xc2, 0, 0, 0])),
    (22, "mcast_router", Number(1)),
    (23, "mcast_snooping", Number(1)),
    (24, "mcast_query_use_ifaddr", Number(0)),
    (25, "mcast_querier", Number(0)),
    (27, "mcast_hash_max", Number(4096)),
    (28, "mcast_last_member_count", Number(2)),
    (29, "mcast_startup_query_count", Number(2)),
    (30, "mcast_last_member_interval", Number(100)),
    (31, "mcast_membership_interval", Number(26000)),
    (32, "mcast_querier_interval", Number(25500)),
    (33, "mcast_query_interval", Number(12500)),
    (34, "mcast_query_response_interval", Number(1000)),
    (35, "mcast_startup_query_interval", With(startup_query_interval)),
    (36, "nf_call_iptables", Number(0)),
    (37, "nf_call_ip6tables", Number(0)),
    (38, "nf_call_arptables", Number(0)),
    (39, "vlan_default_pvid", Number(1)),
    (41, "vlan_stats_enabled", Number(0)),
    (42, "mcast_stats_enabled", Number(0)),
    (43, "mcast_igmp_version", Number(2)),
    (44, "mcast_mld_version", Number(1)),
    (45, "vlan_stats_per_port", Number(0)),
    (46, "set of boolean options", With(bridge_booleans)),
    (49, "fdb_max_learned", Number(0)),
];

const BRIDGE_PORT: &[Row] = &[
    (2, "priority", Number(32)),
    (4, "hairpin", OnOff(0)),
    (5, "guard", OnOff(0)),
    (6, "root_block", OnOff(0)),
    (7, "fastleave", OnOff(0)),
    (8, "learning", OnOff(1)),
    (9, "flood", OnOff(1)),
    (10, "proxy_arp", OnOff(0)),
    (12, "proxy_arp_wifi", OnOff(0)),
    (25, "mcast_router", Number(1)),
    (27, "mcast_flood", OnOff(1)),
    (28, "mcast_to_unicast", OnOff(0)),
    (29, "vlan_tunnel", OnOff(0)),
    (30, "bcast_flood", OnOff(1)),
    (31, "group_fwd_mask", Number(0)),
    (32, "neigh_suppress", OnOff(0)),
    (33, "isolated", OnOff(0)),
    (34, "backup_port", OtherLink),
    (37, "limit on multicast hosts", Only(512)),
    (39, "locked", OnOff(0)),
    (40, "mab", OnOff(0)),
    (43, "neigh_vlan_suppress", OnOff(0)),
    (44, "backup_nhid", Number(0)),
];

const BOND_PORT: &[Row] = &[
    (5, "queue_id", Number(0)),
    (9, "prio", With(|prio| when(number(prio) != 0, format!("prio {}", number(prio) as i32)))),
];

const VLAN: &[Row] = &[
    (IFLA_VLAN_FLAGS, "set of flags", With(vlan_flags)),
    (3, "egress-qos-map", With(|map| qos_map("egress-qos-map", map))),
    (4, "ingress-qos-map", With(|map| qos_map("ingress-qos-map", map))),
];

const MACVLAN: &[Row] = &[
    (2, "set of flags", With(|flags| named_bits(number(flags), &["nopromisc", "nodst"]))),
    (5, "macaddr", With(source_macs)),
    (7, "bcqueuelen", Number(1000)),
    (9, "bclim", With(|limit| Some(format!("bclim {}", number(limit) as i32)))),
];

const IPVLAN: &[Row] =
    &[(2, "set of flags", With(|flags| named_bits(number(flags), &["private", "vepa"])))];

const VXLAN: &[Row] = &[
    (5, "ttl", Number(0)),
    (6, "tos", With(vxlan_tos)),
    (IFLA_VXLAN_LEARNING, "learning", Negatable(1)),
    (8, "ageing", Number(300)),
    (9, "maxaddress", Number(0)),
    (10, "srcport", With(source_ports)),
    (11, "proxy", Negatable(0)),
    (12, "rsc", Negatable(0)),
    (13, "l2miss", Negatable(0)),
    (14, "l3miss", Negatable(0)),
    (18, "udpcsum", Negatable(VARIES)),
    (19, "udp6zerocsumtx", Negatable(0)),
    (20, "udp6zerocsumrx", Negatable(0)),
    (21, "remcsumtx", Negatable(0)),
    (22, "remcsumrx", Negatable(0)),
    (23, "gbp", Present),
    (IFLA_VXLAN_COLLECT_METADATA, "external", Negatable(0)),
    (26, "flowlabel", With(|id| when(number(id) != 0, format!("flowlabel {}", big_endian(id))))),
    (27, "gpe", Present),
    (28, "ttl", Named(&["auto", "inherit"])),
    (29, "df", Named(&["unset", "set", "inherit"])),
    // A link's message does not list the ids that it filters by.
    (30, "table of VNIs", Only(0)),
    (31, "localbypass", Negatable(1)),
    (33, "set of reserved bits", With(reserved_bits)),
];

/// Decodes a link's attributes from all the attributes of its message, and its flags.
pub(super) fn decode_link(kind: &LinkKind, bytes: &[u8], flags: u32) -> LinkAttributes {
    let info = nested(bytes, IFLA_LINKINFO).next().unwrap_or_default();
    let port = port_options(kind, info);
    if !kind.can_be_made() {
        return LinkAttributes { port, ..LinkAttributes::default() };
    }
    let data = nested(info, IFLA_INFO_DATA).next().unwrap_or_default();
    let options = kind_options(kind, data);
    // The flags that a new link starts with depend on its kind, and for some kinds on its mode.
    let (usual, varying) = match kind {
        LinkKind::Dummy | LinkKind::Vrf => (IFF_NOARP, 0),
        LinkKind::Ipvlan => (IFF_MULTICAST, IFF_NOARP),
        LinkKind::Vxlan if options.has("gpe") => (IFF_NOARP | IFF_MULTICAST, 0),
        _ => (IFF_MULTICAST, 0),
    };
    let unusual = FLAGS.iter().filter(|(bit, ..)| ((flags ^ usual) | varying) & bit != 0);
    let flags =
        unusual.flat_map(|(bit, set, clear)| words(if flags & bit != 0 { set } else { clear }));
    LinkAttributes {
        mac: None,
        general: Arguments(decode(bytes, GENERAL, |_| true).into()),
        options,
        later: decode(bytes, LATER, |_| true).into_iter().chain(flags).collect(),
        port,
        filters_vlans: *kind == LinkKind::Bridge
            && nested(data, IFLA_BR_VLAN_FILTERING).any(|on| on != [0]),
    }
}

/// Each arm skips the attributes that are the link's settings, and those that are only its state.
fn kind_options(kind: &LinkKind, data: &[u8]) -> Arguments {
    let mut options = match kind {
        LinkKind::Bridge => {
            decode(data, BRIDGE, |kind| matches!(kind, 10..=19 | 26 | 40 | 47 | 48))
        }
        LinkKind::Vlan => decode(data, VLAN, |kind| matches!(kind, 1 | 5)),
        LinkKind::Macvlan => decode(data, MACVLAN, |kind| matches!(kind, 1 | 6 | 8)),
        LinkKind::Ipvlan => decode(data, IPVLAN, |kind| kind == 1),
        LinkKind::Vxlan => decode(data, VXLAN, |kind| matches!(kind, 1..=4 | 15..=17)),
        _ => decode(data, &[], |kind| kind == 1),
    };
    // The kernel leaves a VLAN's flags out when none is set, and one is set by default.
    if *kind == LinkKind::Vlan && nested(data, IFLA_VLAN_FLAGS).next().is_none() {
        options.extend(words("reorder_hdr off"));
    }
    // With `external`, `ip` switches learning off unless it is asked for.
    let is_set = |wanted: u16| nested(data, wanted).any(|value| number(value) != 0);
    if *kind == LinkKind::Vxlan
        && is_set(IFLA_VXLAN_COLLECT_METADATA)
        && is_set(IFLA_VXLAN_LEARNING)
    {
        options.extend(words("learning"));
    }
    Arguments(options.into())
}

fn port_options(kind: &LinkKind, info: &[u8]) -> Arguments {
    const VETH_COST: u64 = 2;
    let data = nested(info, IFLA_INFO_SLAVE_DATA).next().unwrap_or_default();
    match nested(info, IFLA_INFO_SLAVE_KIND).next() {
        Some(b"bridge\0") => {
            let is_state = |kind| matches!(kind, 1 | 3 | 13..=23 | 26 | 35 | 36 | 38 | 41);
            let mut options = decode(data, BRIDGE_PORT, is_state);
            // The default cost follows the link's speed, which is known only for a veth.
            let costs = nested(data, IFLA_BRPORT_COST).map(number);
            for cost in costs.filter(|cost| (kind, *cost) != (&LinkKind::Veth, VETH_COST)) {
                options.extend(words(&format!("cost {cost}")));
            }
            Arguments(options.into())
        }
        Some(b"bond\0") => Arguments(decode(data, BOND_PORT, |_| true).into()),
        _ => Arguments::default(),
    }
}

/// Writes the name of each bit that is set, unless one of those has none.
fn named_bits(bits: u64, names: &[&str]) -> Option<String> {
    let set = names.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 != 0);
    (bits >> names.len() == 0).then(|| set.map(|(_, name)| format!("{name} ")).collect())
}

fn ipv6_options(families: &[u8]) -> Option<String> {
    const IFLA_INET6_TOKEN: u16 = 7;
    const IFLA_INET6_ADDR_GEN_MODE: u16 = 8;
    let ipv6 = nested(families, AF_INET6.into()).next().unwrap_or_default();
    if nested(ipv6, IFLA_INET6_TOKEN).flatten().any(|byte| *byte != 0) {
        return None;
    }
    let mode = nested(ipv6, IFLA_INET6_ADDR_GEN_MODE).next().map_or(0, number);
    let name = ["eui64", "none", "stable_secret", "random"].get(mode as usize)?;
    when(mode != 0, format!("addrgenmode {name}"))
}

fn protodown_reasons(reasons: &[u8]) -> Option<String> {
    const IFLA_PROTO_DOWN_REASON_VALUE: u16 = 2;
    // One command sets only one reason.
    let bits = number(nested(reasons, IFLA_PROTO_DOWN_REASON_VALUE).next()?);
    bits.is_power_of_two().then(|| format!("protodown_reason {} on", bits.ilog2()))
}

fn large_offload(word: &str, size: &[u8]) -> Option<String> {
    when(number(size) > OFFLOAD_BYTES, format!("{word} {}", number(size)))
}

/// The default is 3125 hundredths of a second, which some kernels round down.
fn startup_query_interval(interval: &[u8]) -> Option<String> {
    let interval = number(interval);
    when(!matches!(interval, 3124 | 3125), format!("mcast_startup_query_interval {interval}"))
}

fn bridge_booleans(booleans: &[u8]) -> Option<String> {
    let names = [
        "no_linklocal_learn 1",
        "mcast_vlan_snooping 1",
        "mst_enabled 1",
        "mdb_offload_fail_notification 1",
        "fdb_local_vlan_0 1",
    ];
    named_bits(u32_at(booleans, 0).ok()?.into(), &names)
}

fn vlan_flags(flags: &[u8]) -> Option<String> {
    const REORDER_HEADER: u32 = 1;
    let names = ["reorder_hdr off", "gvrp on", "loose_binding on", "mvrp on", "bridge_binding on"];
    named_bits((u32_at(flags, 0).ok()? ^ REORDER_HEADER).into(), &names)
}

fn qos_map(word: &str, map: &[u8]) -> Option<String> {
    let pair = |(_, pair)| Some(format!(" {}:{}", u32_at(pair, 0).ok()?, u32_at(pair, 4).ok()?));
    let pairs: String = attributes(map).flatten().map(pair).collect::<Option<_>>()?;
    when(!pairs.is_empty(), format!("{word}{pairs}"))
}

fn source_macs(list: &[u8]) -> Option<String> {
    let mut macs: Vec<String> = attributes(list).flatten().map(|(_, mac)| mac_text(mac)).collect();
    // The kernel lists the address that was added last first.
    macs.reverse();
    Some(format!("macaddr set {}", macs.join(" ")))
}

fn vxlan_tos(tos: &[u8]) -> Option<String> {
    match number(tos) {
        1 => Some("tos inherit".into()),
        tos => when(tos != 0, format!("tos {tos:#04x}")),
    }
}

fn source_ports(range: &[u8]) -> Option<String> {
    let [low, high] = [u16_at(range, 0).ok()?, u16_at(range, 2).ok()?].map(u16::from_be);
    when(high != 0, format!("srcport {low} {high}"))
}

/// A VXLAN drops a packet in which a reserved bit of the header is set. By default those are all
/// but the id and its flag, less the ones that remote checksums, `gbp` and `gpe` use.
fn reserved_bits(header: &[u8]) -> Option<String> {
    const ALL: u64 = 0xf7ff_ffff_0000_00ff;
    const CHECKSUMS: u64 = 0x0020_0000_0000_00ff;
    const GBP: u64 = 0x8048_ffff_0000_0000;
    const GPE: u64 = 0x3500_00ff_0000_0000;
    let used = ALL ^ big_endian(header);
    [0, GBP, GPE].iter().any(|bits| used == *bits || used == bits | CHECKSUMS).then(String::new)
}
