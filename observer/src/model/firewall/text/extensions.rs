//! Writes the options of iptables's matches and targets.
//!
//! The offsets are those of each extension's struct in the kernel's `xt_NAME.h`, on a 64-bit
//! machine. A function returns `None` for any option that it does not know.

use std::fmt;
use std::ops::Deref;

use super::words::{
    Names, address, bit_names, joined, name_of, opaque, prefix_length, quoted_unless, when, word,
};
use crate::model::firewall::rule::{Extension, NatRange};
use crate::model::firewall::subject::Family;
use crate::model::network::link::mac_text;
use crate::model::network::name::unescape;
use crate::model::network::name::until_nul;

/// `-m limit` keeps the time between two packets, in this many parts of a second.
pub(super) const LIMIT_SCALE: u64 = 10_000;
const HASHLIMIT_SCALE: u64 = 1_000_000;
const DEFAULT_BURST: u32 = 5;
const NO_SET: u64 = 0xffff;

const TCP_FLAGS: &[(u64, &str)] =
    &[(1, "FIN"), (2, "SYN"), (4, "RST"), (8, "PSH"), (16, "ACK"), (32, "URG")];
const STATES: &[(u64, &str)] = &[
    (1, "INVALID"),
    (8, "NEW"),
    (4, "RELATED"),
    (2, "ESTABLISHED"),
    (256, "UNTRACKED"),
    (64, "SNAT"),
    (128, "DNAT"),
];
const STATUSES: &[(u64, &str)] =
    &[(1, "EXPECTED"), (2, "SEEN_REPLY"), (4, "ASSURED"), (8, "CONFIRMED")];
const ADDRESS_TYPES: &[(u64, &str)] = &[
    (1, "UNSPEC"),
    (2, "UNICAST"),
    (4, "LOCAL"),
    (8, "BROADCAST"),
    (16, "ANYCAST"),
    (32, "MULTICAST"),
    (64, "BLACKHOLE"),
    (128, "UNREACHABLE"),
    (256, "PROHIBIT"),
];
const IPV4_REJECTS: &[(u64, &str)] = &[
    (0, "icmp-net-unreachable"),
    (1, "icmp-host-unreachable"),
    (2, "icmp-proto-unreachable"),
    (3, "icmp-port-unreachable"),
    (5, "icmp-net-prohibited"),
    (6, "icmp-host-prohibited"),
    (7, "tcp-reset"),
    (8, "icmp-admin-prohibited"),
];
const IPV6_REJECTS: &[(u64, &str)] = &[
    (0, "icmp6-no-route"),
    (1, "icmp6-adm-prohibited"),
    (3, "icmp6-addr-unreachable"),
    (4, "icmp6-port-unreachable"),
    (6, "tcp-reset"),
    (7, "icmp6-policy-fail"),
    (8, "icmp6-reject-route"),
];
const LOG_FLAGS: &[(u64, &str)] = &[
    (1, "--log-tcp-sequence"),
    (2, "--log-tcp-options"),
    (4, "--log-ip-options"),
    (8, "--log-uid"),
    (32, "--log-macdecode"),
];

/// Writes an extension with its `-m` or `-j`.
pub(super) fn text(family: Family, extension: &Extension, names: Names) -> String {
    let Extension { is_target, name, revision, data } = extension;
    let fields =
        Fields { extension, address_bytes: if family == Family::Ip { 4 } else { 16 }, names };
    let alias = match (name.as_str(), fields.short(if *is_target { 0 } else { 146 })) {
        ("conntrack", Some(flags)) if flags & CONNTRACK_AS_STATE != 0 => "state",
        ("CT", Some(3)) => "NOTRACK",
        _ => name,
    };
    let start = format!("{} {}", if *is_target { "-j" } else { "-m" }, word(alias.as_bytes()));
    match if *is_target { fields.of_target(name) } else { fields.of_match(name) } {
        Some(options) => joined([start, options]),
        None => opaque(&start, [data, &[*revision][..]].concat()),
    }
}

pub(super) fn not(is_negated: bool) -> &'static str {
    if is_negated { "! " } else { "" }
}

/// Writes free text, such as a comment.
pub(super) fn string(bytes: &[u8]) -> String {
    quoted_unless("_-", bytes)
}

/// Writes an address of `length` bytes with its mask. Both may lack zeros at their end.
pub(super) fn subnet(value: &[u8], mask: &[u8], length: usize) -> Option<String> {
    let padded =
        |bytes: &[u8]| address(&[bytes, &[0; 16][..length.checked_sub(bytes.len())?]].concat());
    let mask = prefix_length(mask)
        .map(|length| length.to_string())
        .or(padded(mask).map(|mask| mask.to_string()));
    Some(format!("{}/{}", padded(value)?, mask?))
}

pub(super) fn mark(mark: u32, mask: u32, is_negated: bool) -> String {
    format!("{}--mark {mark:#x}{}", not(is_negated), when(mask != u32::MAX, format!("/{mask:#x}")))
}

pub(super) fn limit(period: u64, burst: u32) -> Option<String> {
    let burst = when(burst != DEFAULT_BURST, format!(" --limit-burst {burst}"));
    Some(format!("--limit {}{burst}", rate(period, LIMIT_SCALE)?.0))
}

/// Writes a rate in the shortest unit from which iptables gets the same period again. Also returns
/// that unit in seconds.
fn rate(period: u64, scale: u64) -> Option<(String, u64)> {
    [(1, "sec"), (60, "min"), (3600, "hour"), (86_400, "day")].into_iter().find_map(
        |(seconds, unit)| {
            let count = (seconds * scale).checked_div(period)?;
            ((seconds * scale).checked_div(count)? == period)
                .then(|| (format!("{count}/{unit}"), seconds))
        },
    )
}

pub(super) fn nflog(prefix: &[u8], group: u16, size: Option<u32>, threshold: u16) -> String {
    joined([
        when(!until_nul(prefix).is_empty(), format!("--nflog-prefix {}", string(prefix))),
        when(group != 0, format!("--nflog-group {group}")),
        size.map(|size| format!("--nflog-size {size}")).unwrap_or_default(),
        when(threshold != 0, format!("--nflog-threshold {threshold}")),
    ])
}

fn span(first: impl fmt::Display, separator: char, last: impl fmt::Display) -> String {
    let (first, last) = (first.to_string(), last.to_string());
    if first == last { first } else { format!("{first}{separator}{last}") }
}

/// The options of `-m tcp` and `-m udp`. Each ends in whether it is negated.
#[derive(Default)]
pub(super) struct Ports {
    /// The first and the last port, of the source and of the destination.
    pub(super) ranges: [Option<(u16, u16, bool)>; 2],
    /// The flags that are looked at, and those of them that have to be set.
    pub(super) flags: Option<(u8, u8, bool)>,
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges =
            ["--sport", "--dport"].iter().zip(self.ranges).filter_map(|(option, range)| {
                let (first, last, is_negated) =
                    range.filter(|range| *range != (0, u16::MAX, false))?;
                Some(format!("{}{option} {}", not(is_negated), span(first, ':', last)))
            });
        let names = |flags: u8| match bit_names(flags.into(), TCP_FLAGS) {
            Some(names) if names.is_empty() => "NONE".into(),
            Some(names) => names.join(","),
            None => opaque("flags", [flags]),
        };
        let flags =
            self.flags.filter(|flags| *flags != (0, 0, false)).map(|(mask, set, is_negated)| {
                format!("{}--tcp-flags {} {}", not(is_negated), names(mask), names(set))
            });
        f.write_str(&joined(ranges.chain(flags)))
    }
}

/// The flag by which `-m conntrack` remembers that it was typed as `-m state`.
const CONNTRACK_AS_STATE: u64 = 1 << 13;

/// The struct of one extension.
struct Fields<'a> {
    extension: &'a Extension,
    address_bytes: usize,
    names: Names<'a>,
}

impl Deref for Fields<'_> {
    type Target = Extension;

    fn deref(&self) -> &Extension {
        self.extension
    }
}

impl Fields<'_> {
    fn address(&self, at: usize) -> Option<std::net::IpAddr> {
        address(self.bytes(at, self.address_bytes)?)
    }

    /// Writes the option that `bit` stands for if `present` has that bit, and negates it if `negated`
    /// has.
    fn option((present, negated): (u64, u64), bit: u64, text: impl fmt::Display) -> String {
        when(present & bit != 0, format!("{}{text}", not(negated & bit != 0)))
    }

    fn of_match(&self, name: &str) -> Option<String> {
        let negated_by = |at: usize| self.byte(at).map(|flag| not(flag != 0));
        Some(match (name, self.revision) {
            ("tcp", 0) if self.byte(8)? == 0 => {
                let flags = (self.byte(9)? as u8, self.byte(10)? as u8, self.byte(11)? & 4 != 0);
                Ports { flags: Some(flags), ..self.ports(self.byte(11)?)? }.to_string()
            }
            ("udp", 0) => self.ports(self.byte(8)?)?.to_string(),
            ("icmp" | "icmp6", 0) => {
                let kind = match self.array::<3>(0)? {
                    [0xff, ..] if name == "icmp" => "any".into(),
                    [kind, 0, 0xff] => kind.to_string(),
                    [kind, first, last] if first == last => format!("{kind}/{first}"),
                    _ => return None,
                };
                format!("{}--icmp{}-type {kind}", negated_by(3)?, when(name == "icmp6", "v6"))
            }
            ("comment", 0) => format!("--comment {}", string(&self.data)),
            ("conntrack", 3) => self.conntrack()?,
            ("addrtype", 1) => {
                let flags = self.int(4)?;
                let side = |at: usize, bit: u64, option: &str| {
                    let types = bit_names(self.short(at)?, ADDRESS_TYPES)?.join(",");
                    Some(when(
                        !types.is_empty(),
                        format!("{}{option} {types}", not(flags & bit != 0)),
                    ))
                };
                let limits =
                    bit_names(flags & !3, &[(4, "--limit-iface-in"), (8, "--limit-iface-out")]);
                joined([side(0, 1, "--src-type")?, side(2, 2, "--dst-type")?, joined(limits?)])
            }
            ("multiport", 1) => {
                let option = name_of(self.byte(0)?, &[(0, "sports"), (1, "dports"), (2, "ports")])?;
                let ports = (0..self.byte(1)? as usize).map(|index| {
                    let separator = if self.byte(32 + index)? != 0 { ':' } else { ',' };
                    Some(format!("{}{separator}", self.short(2 + 2 * index)?))
                });
                let ports: String = ports.collect::<Option<String>>()?;
                format!("{}--{option} {}", negated_by(47)?, ports.trim_end_matches(','))
            }
            ("limit", 0) => limit(self.int(0)?, self.int(4)? as u32)?,
            ("recent", 1) => self.recent()?,
            ("hashlimit", 3) => self.hashlimit()?,
            ("mark" | "connmark", 1) => {
                mark(self.int(0)? as u32, self.int(4)? as u32, self.byte(8)? != 0)
            }
            ("set", 1..=4) if self.is_zero(4, usize::MAX) && self.byte(3)? < 0x80 => {
                format!("{}--match-set {}", not(self.byte(3)? & 1 != 0), self.set(0)?)
            }
            ("owner", 1) => {
                let bits = (self.byte(16)?, self.byte(17)?);
                let ids = |at: usize| Some(span(self.int(at)?, '-', self.int(at + 4)?));
                joined([
                    Self::option(bits, 4, "--socket-exists"),
                    Self::option(bits, 1, format!("--uid-owner {}", ids(0)?)),
                    Self::option(bits, 2, format!("--gid-owner {}", ids(8)?)),
                    Self::option(bits, 8, "--suppl-groups"),
                ])
            }
            ("physdev", 0) => {
                let bits = (self.byte(65)?, self.byte(64)?);
                joined([
                    Self::option(bits, 8, "--physdev-is-in"),
                    Self::option(bits, 1, format!("--physdev-in {}", word(self.bytes(0, 16)?))),
                    Self::option(bits, 16, "--physdev-is-out"),
                    Self::option(bits, 2, format!("--physdev-out {}", word(self.bytes(32, 16)?))),
                    Self::option(bits, 4, "--physdev-is-bridged"),
                ])
            }
            ("iprange", 1) => {
                let bits = (self.byte(64)?, self.byte(64)? >> 4);
                let range =
                    |at: usize| Some(format!("{}-{}", self.address(at)?, self.address(at + 16)?));
                joined([
                    Self::option(bits, 1, format!("--src-range {}", range(0)?)),
                    Self::option(bits, 2, format!("--dst-range {}", range(32)?)),
                ])
            }
            ("mac", 0) => {
                format!("{}--mac-source {}", not(self.int(8)? != 0), mac_text(self.bytes(0, 6)?))
            }
            ("pkttype", 0) => {
                let kind =
                    name_of(self.int(0)?, &[(0, "unicast"), (1, "broadcast"), (2, "multicast")]);
                format!("{}--pkt-type {}", not(self.int(4)? != 0), kind?)
            }
            ("statistic", 0) => match (self.short(0)?, not(self.short(2)? != 0), self.int(4)?) {
                (0, not, share) => {
                    format!(
                        "--mode random {not}--probability {:.11}",
                        share as f64 / f64::from(1_u32 << 31)
                    )
                }
                (_, not, every) => {
                    format!("--mode nth {not}--every {} --packet {}", every + 1, self.int(8)?)
                }
            },
            ("length" | "tcpmss", 0) => {
                let option = if name == "length" { name } else { "mss" };
                format!(
                    "{}--{option} {}",
                    negated_by(4)?,
                    span(self.short(0)?, ':', self.short(2)?)
                )
            }
            ("ttl" | "hl", 0) => {
                let relation = ["eq", "eq", "lt", "gt"].get(self.byte(0)? as usize)?;
                format!("{}--{name}-{relation} {}", not(self.byte(0)? == 1), self.byte(1)?)
            }
            ("rt", 0) if self.byte(16)? == 1 => {
                format!("{}--rt-type {}", negated_by(17)?, self.int(0)?)
            }
            ("rpfilter", 0) => joined(bit_names(
                self.byte(0)?,
                &[(1, "--loose"), (2, "--validmark"), (4, "--accept-local"), (8, "--invert")],
            )?),
            ("socket", 1..=3) => joined(bit_names(
                self.byte(0)?,
                &[(1, "--transparent"), (2, "--nowildcard"), (4, "--restore-skmark")],
            )?),
            ("connlimit", 1) => format!(
                "--connlimit-{} {} --connlimit-mask {} --connlimit-{}",
                if self.int(20)? & 1 != 0 { "upto" } else { "above" },
                self.int(16)?,
                prefix_length(self.bytes(0, self.address_bytes)?)?,
                if self.int(20)? & 2 != 0 { "daddr" } else { "saddr" },
            ),
            ("policy", 0) if self.is_zero(0, 304) => {
                let direction = name_of(self.short(304)? & !4, &[(1, "in"), (2, "out")])?;
                format!(
                    "--dir {direction} --pol {}",
                    if self.short(304)? & 4 != 0 { "none" } else { "ipsec" }
                )
            }
            ("nfacct", 0 | 1) => format!("--nfacct-name {}", string(self.bytes(0, 32)?)),
            ("helper", 0) => {
                format!("{}--helper {}", not(self.int(0)? != 0), string(self.bytes(4, 30)?))
            }
            _ => return None,
        })
    }

    fn ports(&self, negated: u64) -> Option<Ports> {
        let range = |at: usize, bit: u64| {
            Some((self.short(at)? as u16, self.short(at + 2)? as u16, negated & bit != 0))
        };
        Some(Ports { ranges: [Some(range(0, 1)?), Some(range(4, 2)?)], flags: None })
    }

    fn conntrack(&self) -> Option<String> {
        const EXPIRES: u64 = 1 << 7;
        const DIRECTION: u64 = 1 << 12;
        let bits @ (present, negated) =
            (self.short(146).filter(|bits| bits & EXPIRES == 0)?, self.short(148)?);
        let state = if present & CONNTRACK_AS_STATE != 0 { "state" } else { "ctstate" };
        let states = bit_names(self.short(150)?, STATES)?.join(",");
        let mut options = vec![
            Self::option(bits, 1, format!("--{state} {states}")),
            Self::option(bits, 2, format!("--ctproto {}", self.short(136)?)),
        ];
        let ends = ["origsrc", "origdst", "replsrc", "repldst"].into_iter().enumerate();
        for (index, end) in ends.clone() {
            let [value, mask] = [0, 16].map(|at| self.bytes(32 * index + at, self.address_bytes));
            let subnet = subnet(value?, mask?, self.address_bytes)?;
            let subnet = subnet.trim_end_matches(&format!("/{}", self.address_bytes * 8));
            options.push(Self::option(bits, 4 << index, format!("--ct{end} {subnet}")));
        }
        for (index, end) in ends {
            let ports = span(self.short(138 + 2 * index)?, ':', self.short(154 + 2 * index)?);
            options.push(Self::option(bits, 256 << index, format!("--ct{end}port {ports}")));
        }
        let statuses = bit_names(self.short(152)?, STATUSES)?.join(",");
        let statuses = if statuses.is_empty() { "NONE" } else { &statuses };
        options.push(Self::option(bits, 64, format!("--ctstatus {statuses}")));
        let direction = if negated & DIRECTION != 0 { "REPLY" } else { "ORIGINAL" };
        options.push(when(present & DIRECTION != 0, format!("--ctdir {direction}")));
        Some(joined(options))
    }

    fn recent(&self) -> Option<String> {
        let flags = self.byte(8)?;
        let verb = name_of(flags & 15, &[(1, "rcheck"), (2, "set"), (4, "update"), (8, "remove")])?;
        Some(joined([
            format!("{}--{verb}", not(self.byte(9)? != 0)),
            when(self.int(0)? != 0, format!("--seconds {}", self.int(0)?)),
            when(flags & 32 != 0, "--reap"),
            when(self.int(4)? != 0, format!("--hitcount {}", self.int(4)?)),
            when(flags & 16 != 0, "--rttl"),
            format!("--name {} --mask {}", word(self.bytes(10, 200)?), self.address(212)?),
            (if self.byte(210)? == 0 { "--rsource" } else { "--rdest" }).into(),
        ]))
    }

    fn hashlimit(&self) -> Option<String> {
        let [period, burst] = [256, 264].map(|at| self.array(at).map(u64::from_ne_bytes));
        let ((rate, seconds), mode) = (rate(period?, HASHLIMIT_SCALE)?, self.int(272)?);
        let keys =
            bit_names(mode & !16, &[(4, "srcip"), (8, "srcport"), (1, "dstip"), (2, "dstport")])?;
        let unless = |value: Option<u64>, usual: u64, option: &str| {
            value.map(|value| when(value != usual, format!("--hashlimit-{option} {value}")))
        };
        let full_mask = self.address_bytes as u64 * 8;
        Some(joined([
            format!("--hashlimit-{} {rate}", if mode & 16 != 0 { "above" } else { "upto" }),
            format!("--hashlimit-burst {}", burst?),
            when(!keys.is_empty(), format!("--hashlimit-mode {}", keys.join(","))),
            format!("--hashlimit-name {}", word(self.bytes(0, 255)?)),
            unless(self.int(276), 0, "htable-size")?,
            unless(self.int(280), 0, "htable-max")?,
            unless(self.int(284), 1000, "htable-gcinterval")?,
            unless(self.int(288), seconds * 1000, "htable-expire")?,
            unless(self.byte(296), full_mask, "srcmask")?,
            unless(self.byte(297), full_mask, "dstmask")?,
        ]))
    }

    /// Writes an ipset's name, and which side of the packet each of its dimensions looks at.
    fn set(&self, at: usize) -> Option<String> {
        let (name, flags) = ((self.names.ipset)(self.short(at)? as u16)?, self.byte(at + 3)?);
        let sides = (1..=self.byte(at + 2)?.min(6))
            .map(|bit| if flags >> bit & 1 != 0 { "src" } else { "dst" });
        Some(format!("{} {}", word(&unescape(&name)), sides.collect::<Vec<&str>>().join(",")))
    }

    fn of_target(&self, name: &str) -> Option<String> {
        Some(match (name, self.revision) {
            ("TRACE" | "NOTRACK", 0) => String::new(),
            ("REJECT", 0) => {
                let names = if self.address_bytes == 4 { IPV4_REJECTS } else { IPV6_REJECTS };
                format!("--reject-with {}", name_of(self.int(0)?, names)?)
            }
            ("LOG", 0) => joined([
                when(self.byte(2)? != 0, format!("--log-prefix {}", string(self.bytes(2, 30)?))),
                when(self.byte(0)? != 4, format!("--log-level {}", self.byte(0)?)),
                joined(bit_names(self.byte(1)?, LOG_FLAGS)?),
            ]),
            ("NFLOG", 0) => {
                let size = Some(self.int(0)? as u32).filter(|_| self.short(8) == Some(1));
                nflog(self.bytes(12, 64)?, self.short(4)? as u16, size, self.short(6)? as u16)
            }
            ("SNAT" | "DNAT" | "MASQUERADE" | "REDIRECT", 0..=2) => self.nat(name)?,
            ("MARK", 2) => format!("--set-xmark {:#x}/{:#x}", self.int(0)?, self.int(4)?),
            ("CONNMARK", 1 | 2) if self.revision == 1 || self.byte(13)? == 0 => {
                let (mark, ct_mask, nf_mask) = (self.int(0)?, self.int(4)?, self.int(8)?);
                let masks = format!("--nfmask {nf_mask:#x} --ctmask {ct_mask:#x}");
                match self.byte(if self.revision == 1 { 12 } else { 14 })? {
                    0 => format!("--set-xmark {mark:#x}/{ct_mask:#x}"),
                    1 => format!("--save-mark {masks}"),
                    _ => format!("--restore-mark {masks}"),
                }
            }
            ("TCPMSS", 0) if self.short(0)? == 0xffff => "--clamp-mss-to-pmtu".into(),
            ("TCPMSS", 0) => format!("--set-mss {}", self.short(0)?),
            ("DSCP", 0) => format!("--set-dscp {:#04x}", self.byte(0)?),
            ("CHECKSUM", 0) => "--checksum-fill".into(),
            ("CT", 2) if self.short(0)? < 4 && self.is_zero(4, 8) && self.is_zero(28, 32) => {
                joined([
                    when(self.short(0)? == 1, "--notrack"),
                    when(self.byte(12)? != 0, format!("--helper {}", word(self.bytes(12, 16)?))),
                    when(self.short(2)? != 0, format!("--zone {}", self.short(2)?)),
                ])
            }
            ("TPROXY", 1) => format!(
                "--on-port {} --on-ip {} --tproxy-mark {:#x}/{:#x}",
                self.port(24)?,
                self.address(8)?,
                self.int(4)?,
                self.int(0)?
            ),
            ("NFQUEUE", 3) => {
                let (first, count) = (self.short(0)?, self.short(2)?);
                let queues = match count {
                    0 | 1 => format!("--queue-num {first}"),
                    _ => format!("--queue-balance {first}:{}", first + count - 1),
                };
                let flags =
                    bit_names(self.short(4)?, &[(1, "--queue-bypass"), (2, "--queue-cpu-fanout")]);
                joined([queues, joined(flags?)])
            }
            ("SET", 3) if self.short(8)? == NO_SET && self.int(12)? < 2 => {
                let change = |at: usize, verb: &str| match self.short(at)? {
                    NO_SET => Some(String::new()),
                    _ => Some(format!("--{verb}-set {}", self.set(at)?)),
                };
                joined([
                    change(0, "add")?,
                    when(self.int(12)? == 1, "--exist"),
                    when(
                        self.int(16)? != u64::from(u32::MAX),
                        format!("--timeout {}", self.int(16)?),
                    ),
                    change(4, "del")?,
                ])
            }
            _ => return None,
        })
    }

    fn nat(&self, name: &str) -> Option<String> {
        let NatRange { flags, addresses: [first, last], ports } =
            self.nat_range(self.address_bytes)?;
        let addresses = when(flags & 1 != 0, span(address(first)?, '-', address(last)?));
        let ports = when(flags & 2 != 0, span(ports.0, '-', ports.1));
        let place = match (ports.is_empty(), addresses.contains(':')) {
            (true, _) => addresses,
            (false, true) => format!("[{addresses}]:{ports}"),
            (false, false) => format!("{addresses}:{ports}"),
        };
        let to = match name {
            "SNAT" => format!("--to-source {place}"),
            "DNAT" => format!("--to-destination {place}"),
            _ => when(!ports.is_empty(), format!("--to-ports {ports}")),
        };
        let options =
            bit_names(flags & !3, &[(4, "--random"), (16, "--random-fully"), (8, "--persistent")]);
        Some(joined([to, joined(options?)]))
    }
}
