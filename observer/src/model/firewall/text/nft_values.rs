//! Writes values as nft does, each by its type.

use super::words::{Names, PROTOCOLS, address, bit_names, name_of, opaque, prefix_length, quoted};
use crate::model::network::link::mac_text;
use crate::model::network::name::{Name, until_nul};

type Symbols = &'static [(u64, &'static str)];

/// How the bytes of a value are read and written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// A number, by its name if it has one.
    Number(Symbols),
    Hex,
    Flags(Symbols),
    Address,
    Mac,
    Text,
    LinkIndex,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Type {
    pub(super) form: Form,
    pub(super) length: usize,
    /// Whether the bytes are in the machine's order, and not in the network's.
    pub(super) is_native: bool,
}

pub(super) const fn on_wire(form: Form, length: usize) -> Type {
    Type { form, length, is_native: false }
}

pub(super) const fn native(form: Form, length: usize) -> Type {
    Type { form, length, is_native: true }
}

pub(super) const DECIMAL: Form = Form::Number(&[]);
pub(super) const IPV4: Type = on_wire(Form::Address, 4);
pub(super) const IPV6: Type = on_wire(Form::Address, 16);
pub(super) const MAC: Type = on_wire(Form::Mac, 6);
pub(super) const PORT: Type = on_wire(DECIMAL, 2);
pub(super) const BYTE: Type = on_wire(DECIMAL, 1);
pub(super) const INTEGER: Type = native(DECIMAL, 4);
pub(super) const MARK: Type = native(Form::Hex, 4);
pub(super) const LINK_NAME: Type = on_wire(Form::Text, 16);
pub(super) const LINK_INDEX: Type = native(Form::LinkIndex, 4);
pub(super) const LINK_TYPE: Type = native(Form::Number(&[(1, "ether"), (772, "loopback")]), 2);
pub(super) const PROTOCOL: Type = on_wire(Form::Number(PROTOCOLS), 1);
pub(super) const FAMILY: Type = on_wire(Form::Number(&[(2, "ipv4"), (10, "ipv6")]), 1);
pub(super) const PRESENCE: Type = native(Form::Number(&[(0, "missing"), (1, "exists")]), 1);
pub(super) const DIRECTION: Type = on_wire(Form::Number(&[(0, "original"), (1, "reply")]), 1);
pub(super) const ARP_OPERATION: Type = on_wire(Form::Number(&[(1, "request"), (2, "reply")]), 2);
pub(super) const ETHER_TYPE: Type =
    on_wire(Form::Number(&[(0x800, "ip"), (0x806, "arp"), (0x8100, "vlan"), (0x86dd, "ip6")]), 2);
pub(super) const PACKET_TYPE: Type =
    on_wire(Form::Number(&[(0, "host"), (1, "broadcast"), (2, "multicast"), (3, "other")]), 1);
pub(super) const ADDRESS_TYPE: Type = native(
    Form::Number(&[
        (0, "unspec"),
        (1, "unicast"),
        (2, "local"),
        (3, "broadcast"),
        (4, "anycast"),
        (5, "multicast"),
        (6, "blackhole"),
        (7, "unreachable"),
        (8, "prohibit"),
    ]),
    4,
);
pub(super) const TCP_FLAGS: Type = on_wire(
    Form::Flags(&[
        (1, "fin"),
        (2, "syn"),
        (4, "rst"),
        (8, "psh"),
        (16, "ack"),
        (32, "urg"),
        (64, "ecn"),
        (128, "cwr"),
    ]),
    1,
);
pub(super) const STATE: Type = native(
    Form::Flags(&[
        (1, "invalid"),
        (2, "established"),
        (4, "related"),
        (8, "new"),
        (64, "untracked"),
    ]),
    4,
);
pub(super) const STATUS: Type = native(
    Form::Flags(&[
        (1, "expected"),
        (2, "seen-reply"),
        (4, "assured"),
        (8, "confirmed"),
        (16, "snat"),
        (32, "dnat"),
        (512, "dying"),
    ]),
    4,
);
pub(super) const ICMP_TYPE: Type = on_wire(
    Form::Number(&[
        (0, "echo-reply"),
        (3, "destination-unreachable"),
        (4, "source-quench"),
        (5, "redirect"),
        (8, "echo-request"),
        (9, "router-advertisement"),
        (10, "router-solicitation"),
        (11, "time-exceeded"),
        (12, "parameter-problem"),
        (13, "timestamp-request"),
        (14, "timestamp-reply"),
    ]),
    1,
);
pub(super) const ICMPV6_TYPE: Type = on_wire(
    Form::Number(&[
        (1, "destination-unreachable"),
        (2, "packet-too-big"),
        (3, "time-exceeded"),
        (4, "parameter-problem"),
        (128, "echo-request"),
        (129, "echo-reply"),
        (130, "mld-listener-query"),
        (131, "mld-listener-report"),
        (132, "mld-listener-done"),
        (133, "nd-router-solicit"),
        (134, "nd-router-advert"),
        (135, "nd-neighbor-solicit"),
        (136, "nd-neighbor-advert"),
        (137, "nd-redirect"),
        (143, "mld2-listener-report"),
    ]),
    1,
);

/// The types that a set can be declared with, by nft's number and name.
const DECLARED: &[(u32, &str, Type)] = &[
    (2, "nf_proto", FAMILY),
    (7, "ipv4_addr", IPV4),
    (8, "ipv6_addr", IPV6),
    (9, "ether_addr", MAC),
    (10, "ether_type", ETHER_TYPE),
    (12, "inet_proto", PROTOCOL),
    (13, "inet_service", PORT),
    (14, "icmp_type", ICMP_TYPE),
    (15, "tcp_flag", TCP_FLAGS),
    (19, "mark", MARK),
    (20, "iface_index", LINK_INDEX),
    (21, "iface_type", LINK_TYPE),
    (24, "uid", INTEGER),
    (25, "gid", INTEGER),
    (26, "ct_state", STATE),
    (29, "icmpv6_type", ICMPV6_TYPE),
    (31, "pkt_type", PACKET_TYPE),
    (41, "ifname", LINK_NAME),
];

/// The name and the type of each part of a declared type, or `None` if one of them is not known.
pub(super) fn declared(number: u32) -> Option<Vec<(&'static str, Type)>> {
    let parts = (0..6).rev().map(|part| number >> (6 * part) & 63).skip_while(|part| *part == 0);
    let known = |part: u32| DECLARED.iter().find(|(known, ..)| *known == part);
    let parts: Option<Vec<_>> =
        parts.map(|part| known(part).map(|(_, name, kind)| (*name, *kind))).collect();
    parts.filter(|parts| !parts.is_empty())
}

/// Writes a string. nft has no way to write a quote in one, and may expand a `$`.
pub(super) fn string(bytes: &[u8]) -> String {
    let text = Name::from_bytes(until_nul(bytes));
    match text.contains(['"', '$']) || text.ends_with('\\') {
        true => opaque(&quoted(bytes), until_nul(bytes)),
        false => format!("\"{text}\""),
    }
}

/// Writes the name of a chain, a set or an object, which nft takes only bare.
pub(super) fn identifier(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-./".contains(letter);
    match name.chars().all(is_plain) {
        true => name.to_owned(),
        false => opaque(&quoted(name.as_bytes()), name),
    }
}

impl Type {
    pub(super) fn swapped(self) -> Self {
        Self { is_native: !self.is_native, ..self }
    }

    pub(super) fn number(self, bytes: &[u8]) -> Option<u128> {
        let add = |number: u128, byte: &u8| number << 8 | u128::from(*byte);
        (bytes.len() <= 16).then(|| match self.is_native && cfg!(target_endian = "little") {
            true => bytes.iter().rev().fold(0, add),
            false => bytes.iter().fold(0, add),
        })
    }

    pub(super) fn text(self, bytes: &[u8], names: Names) -> String {
        self.exact_text(bytes, names).unwrap_or_else(|| opaque(&hex::encode(bytes), bytes))
    }

    fn exact_text(self, bytes: &[u8], names: Names) -> Option<String> {
        let number = self.number(bytes)?;
        // A constant can fill a whole register, whatever its type.
        let fits = bytes.len() == self.length || (self.is_native && bytes.len() == 4);
        match self.form {
            // A name that is compared without its terminator matches all names that start with it.
            Form::Text if bytes.len() < self.length && !bytes.contains(&0) => {
                Some(string(&[bytes, b"*"].concat()))
            }
            Form::Text => (!until_nul(bytes).ends_with(b"*")).then(|| string(bytes)),
            _ if !fits => None,
            Form::Address => address(bytes).map(|address| address.to_string()),
            Form::Mac => Some(mac_text(bytes)),
            Form::Hex => Some(format!("{number:#x}")),
            Form::LinkIndex => {
                Some((names.link)(number as u32).map_or(number.to_string(), |name| string(&name)))
            }
            Form::Number(symbols) => {
                Some(name_of(number as u64, symbols).map_or(number.to_string(), str::to_owned))
            }
            Form::Flags(symbols) => Some(match bit_names(number as u64, symbols) {
                Some(flags) if !flags.is_empty() => flags.join(" | "),
                _ => format!("{number:#x}"),
            }),
        }
    }

    /// Writes a range, as one value or as a prefix where that says the same.
    pub(super) fn range(self, first: &[u8], last: &[u8], names: Names) -> String {
        let fixed: Vec<u8> = first.iter().zip(last).map(|(first, last)| !(first ^ last)).collect();
        let starts_at_zero = first.iter().zip(&fixed).all(|(first, fixed)| first & !fixed == 0);
        match (self.form, prefix_length(&fixed).filter(|_| starts_at_zero)) {
            _ if first == last => self.text(first, names),
            (Form::Address, Some(length)) => format!("{}/{length}", self.text(first, names)),
            (Form::Text, Some(length)) if length % 8 == 0 => {
                self.text(&first[..length as usize / 8], names)
            }
            _ => format!("{}-{}", self.text(first, names), self.text(last, names)),
        }
    }
}

/// Writes a value that has the given parts, or a range of such values. In a concatenation each part
/// starts at a multiple of four bytes.
pub(super) fn parts(types: &[Type], first: &[u8], last: &[u8], names: Names) -> String {
    let mut at: usize = 0;
    let part = |kind: &Type| {
        let (start, end) = (at, if types.len() == 1 { first.len() } else { at + kind.length });
        at = end.next_multiple_of(4);
        Some(kind.range(first.get(start..end)?, last.get(start..end)?, names))
    };
    match types.iter().map(part).collect::<Option<Vec<String>>>() {
        Some(parts) if !types.is_empty() && at >= first.len() => parts.join(" . "),
        _ => opaque(&hex::encode(first), [first, last].concat()),
    }
}
