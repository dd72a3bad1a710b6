//! Names what a rule reads from a packet, as nft does.

use super::nft_values::{
    ADDRESS_TYPE, ARP_OPERATION, BYTE, DECIMAL, DIRECTION, ETHER_TYPE, FAMILY, Form, ICMP_TYPE,
    ICMPV6_TYPE, INTEGER, IPV4, IPV6, LINK_INDEX, LINK_NAME, LINK_TYPE, MAC, MARK, PACKET_TYPE,
    PORT, PRESENCE, PROTOCOL, STATE, STATUS, TCP_FLAGS, Type, native, on_wire,
};
use super::words::{bit_names, name_of, when};
use crate::model::firewall::rule::{LINK_HEADER, NETWORK_HEADER, Operand, TRANSPORT_HEADER};
use crate::model::firewall::subject::Family;

/// The fields of a header, each with its offset.
type Fields = &'static [(u32, &'static str, Type)];

const ETHER: Fields = &[(0, "daddr", MAC), (6, "saddr", MAC), (12, "type", ETHER_TYPE)];
const IP: Fields = &[
    (2, "length", PORT),
    (4, "id", PORT),
    (6, "frag-off", on_wire(Form::Hex, 2)),
    (8, "ttl", BYTE),
    (9, "protocol", PROTOCOL),
    (12, "saddr", IPV4),
    (16, "daddr", IPV4),
];
const IP6: Fields = &[
    (4, "length", PORT),
    (6, "nexthdr", PROTOCOL),
    (7, "hoplimit", BYTE),
    (8, "saddr", IPV6),
    (24, "daddr", IPV6),
];
const ARP: Fields = &[
    (6, "operation", ARP_OPERATION),
    (8, "saddr ether", MAC),
    (14, "saddr ip", IPV4),
    (18, "daddr ether", MAC),
    (24, "daddr ip", IPV4),
];
const PORTS: Fields = &[(0, "sport", PORT), (2, "dport", PORT)];
const TCP: Fields =
    &[(0, "sport", PORT), (2, "dport", PORT), (13, "flags", TCP_FLAGS), (14, "window", PORT)];
const ICMP: Fields = &[(0, "type", ICMP_TYPE), (1, "code", BYTE)];
const ICMPV6: Fields = &[(0, "type", ICMPV6_TYPE), (1, "code", BYTE)];

const META: Fields = &[
    (0, "meta length", INTEGER),
    (1, "meta protocol", ETHER_TYPE),
    (3, "meta mark", MARK),
    (4, "iif", LINK_INDEX),
    (5, "oif", LINK_INDEX),
    (6, "iifname", LINK_NAME),
    (7, "oifname", LINK_NAME),
    (8, "meta iiftype", LINK_TYPE),
    (9, "meta oiftype", LINK_TYPE),
    (10, "meta skuid", INTEGER),
    (11, "meta skgid", INTEGER),
    (12, "meta nftrace", BYTE),
    (15, "meta nfproto", FAMILY),
    (16, "meta l4proto", PROTOCOL),
    (17, "meta ibrname", LINK_NAME),
    (18, "meta obrname", LINK_NAME),
    (19, "meta pkttype", PACKET_TYPE),
    (20, "meta cpu", INTEGER),
    (21, "iifgroup", INTEGER),
    (22, "oifgroup", INTEGER),
    (23, "meta cgroup", INTEGER),
    (25, "meta ipsec", PRESENCE),
    (26, "meta iifkind", LINK_NAME),
    (27, "meta oifkind", LINK_NAME),
    (34, "meta sdifname", LINK_NAME),
];
const CONNTRACK: Fields = &[
    (0, "state", STATE),
    (1, "direction", DIRECTION),
    (2, "status", STATUS),
    (3, "mark", MARK),
    (6, "helper", LINK_NAME),
    (7, "l3proto", FAMILY),
    (10, "protocol", PROTOCOL),
    (11, "proto-src", PORT),
    (12, "proto-dst", PORT),
    (14, "packets", native(DECIMAL, 8)),
    (15, "bytes", native(DECIMAL, 8)),
    (17, "zone", native(DECIMAL, 2)),
    (19, "ip saddr", IPV4),
    (20, "ip daddr", IPV4),
    (21, "ip6 saddr", IPV6),
    (22, "ip6 daddr", IPV6),
];
const ROUTE: Fields = &[
    (1, "rt ip nexthop", IPV4),
    (2, "rt ip6 nexthop", IPV6),
    (3, "rt mtu", native(DECIMAL, 2)),
    (4, "rt ipsec", PRESENCE),
];
const SOCKET: Fields =
    &[(0, "socket transparent", BYTE), (1, "socket mark", MARK), (2, "socket wildcard", BYTE)];
const FIB_RESULTS: Fields =
    &[(1, "oif", LINK_INDEX), (2, "oifname", LINK_NAME), (3, "type", ADDRESS_TYPE)];
const FIB_KEYS: &[(u64, &str)] =
    &[(1, "saddr"), (2, "daddr"), (4, "mark"), (8, "iif"), (16, "oif")];
const FIB_PRESENCE: u32 = 32;

/// What the earlier statements of a rule have shown about a packet's protocols. The same offset is
/// another field in another protocol.
#[derive(Clone, Copy, Default)]
pub(super) struct Protocols {
    pub(super) network: Option<Family>,
    pub(super) transport: Option<u8>,
    pub(super) has_vlan: bool,
}

impl Protocols {
    /// The name and the fields of one of the packet's headers.
    fn header(self, header: u32) -> Option<(&'static str, Fields)> {
        Some(match (header, self.network, self.transport) {
            (LINK_HEADER, ..) => ("ether", ETHER),
            (NETWORK_HEADER, Some(Family::Ip), _) => ("ip", IP),
            (NETWORK_HEADER, Some(Family::Ip6), _) => ("ip6", IP6),
            (NETWORK_HEADER, Some(Family::Arp), _) => ("arp", ARP),
            (TRANSPORT_HEADER, _, Some(1)) => ("icmp", ICMP),
            (TRANSPORT_HEADER, _, Some(6)) => ("tcp", TCP),
            (TRANSPORT_HEADER, _, Some(17)) => ("udp", PORTS),
            (TRANSPORT_HEADER, _, Some(58)) => ("icmpv6", ICMPV6),
            (TRANSPORT_HEADER, _, Some(132)) => ("sctp", PORTS),
            (TRANSPORT_HEADER, ..) => ("th", PORTS),
            _ => return None,
        })
    }

    /// The field that starts at this offset.
    pub(super) fn field(self, header: u32, offset: u32) -> Option<(String, Type)> {
        let (protocol, fields) = self.header(header)?;
        find(fields, offset).map(|(name, kind)| (format!("{protocol} {name}"), kind))
    }

    /// Names a field that does not fill its bytes, and says how many bits follow it there.
    pub(super) fn bit_field(self, operand: &Operand) -> Option<(&'static str, u32)> {
        let Operand::Masked { of, mask, xor } = operand else {
            return None;
        };
        let Operand::Payload { header, offset, .. } = **of else {
            return None;
        };
        match (header, self.network, offset, &mask[..]) {
            _ if xor.iter().any(|byte| *byte != 0) => None,
            (NETWORK_HEADER, Some(Family::Ip), 1, [0xfc]) => Some(("ip dscp", 2)),
            (NETWORK_HEADER, Some(Family::Ip6), 0, [0x0f, 0xc0]) => Some(("ip6 dscp", 6)),
            (LINK_HEADER, _, 14, [0x0f, 0xff]) if self.has_vlan => Some(("vlan id", 0)),
            _ => None,
        }
    }

    /// Names an operand that is not made from others.
    pub(super) fn name(self, operand: &Operand) -> Option<(String, Type)> {
        match *operand {
            Operand::Payload { header, offset, length } => {
                let field =
                    self.field(header, offset).filter(|(_, kind)| kind.length == length as usize);
                field.or_else(|| {
                    let header = ["ll", "nh", "th", "ih"].get(header as usize)?;
                    let raw =
                        format!("@{header},{},{}", u64::from(offset) * 8, u64::from(length) * 8);
                    Some((raw, on_wire(Form::Hex, length as usize)))
                })
            }
            Operand::HeaderOption {
                protocol: 1,
                kind: 2,
                offset: 2,
                length: 2,
                is_presence: false,
            } => Some(("tcp option maxseg size".into(), PORT)),
            Operand::HeaderOption {
                protocol: 0,
                kind: 43,
                offset: 2,
                length: 1,
                is_presence: false,
            } => Some(("rt type".into(), BYTE)),
            Operand::HeaderOption { protocol: 0, kind, is_presence: true, .. } => {
                let header =
                    name_of(kind.into(), &[(0, "hbh"), (43, "rt"), (44, "frag"), (60, "dst")])?;
                Some((format!("exthdr {header}"), PRESENCE))
            }
            Operand::Meta(key) => find(META, key),
            Operand::Route(key) => find(ROUTE, key),
            Operand::Socket(key) => find(SOCKET, key),
            Operand::Conntrack { key, direction } => {
                let (name, kind) = find(CONNTRACK, key)?;
                let direction =
                    direction.map_or("", |reply| ["original ", "reply "][usize::from(reply != 0)]);
                Some((format!("ct {direction}{name}"), kind))
            }
            Operand::Fib { result, flags } => {
                let (result, kind) = find(FIB_RESULTS, result)?;
                let keys = bit_names((flags & !FIB_PRESENCE).into(), FIB_KEYS)?.join(" . ");
                Some((
                    format!("fib {keys} {result}"),
                    if flags & FIB_PRESENCE != 0 { PRESENCE } else { kind },
                ))
            }
            Operand::Number { is_random, modulus, offset } => {
                let kind = if is_random { "random" } else { "inc" };
                let offset = when(offset != 0, format!(" offset {offset}"));
                Some((format!("numgen {kind} mod {modulus}{offset}"), INTEGER))
            }
            _ => None,
        }
    }
}

fn find(fields: Fields, key: u32) -> Option<(String, Type)> {
    fields.iter().find(|(known, ..)| *known == key).map(|(_, name, kind)| ((*name).into(), *kind))
}
