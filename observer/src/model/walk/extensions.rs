//! Works out the matches of iptables, and what its targets do.
//!
//! The offsets are those of each extension's struct in the kernel's `xt_NAME.h`. A match that is not
//! known here is undecided.

use std::net::IpAddr;

use ipnet::IpNet;

use super::operands::Matcher;
use super::outcome::Turn;
use super::packet::{DESTINATION_NAT, End, ICMPV6, SOURCE_NAT, Tracking, Trip};
use super::rules::Part;
use super::value::Truth;
use crate::model::firewall::rule::{Extension, NatKind};
use crate::model::firewall::ruleset::{Ipset, Member};
use crate::model::firewall::subject::Subject;
use crate::model::firewall::text::words::address;
use crate::model::network::name::{Name, unescape, until_nul};
use crate::model::network::prefixes::number;

/// The targets after which a packet goes on as it was, as far as any match can tell.
const HARMLESS_TARGETS: [&str; 10] = [
    "LOG",
    "NFLOG",
    "TRACE",
    "TCPMSS",
    "CHECKSUM",
    "CLASSIFY",
    "AUDIT",
    "SECMARK",
    "CONNSECMARK",
    "TEE",
];
/// The flag of an ipset's member that makes it an exception.
const NO_MATCH: u32 = 4;

/// What a statement does to a packet.
pub(super) enum Effect {
    Nothing,
    Drop,
    SetMark(u32),
    SetConnectionMark(u32),
    Untrack,
    Mangle,
    Translate(Translation),
    /// It does something that cannot be followed.
    Opaque,
}

pub(super) struct Translation {
    pub(super) kind: NatKind,
    /// The first and the last of the new addresses and ports, where they change.
    pub(super) addresses: Option<(IpAddr, IpAddr)>,
    pub(super) ports: Option<(u16, u16)>,
}

/// Applies a test if the extension has its `bit`, and negates it if that bit is among the negated.
fn option((present, negated): (u64, u64), bit: u64, truth: Truth) -> Truth {
    if present & bit == 0 { Truth::Yes } else { truth.negated_if(negated & bit != 0) }
}

impl Matcher<'_> {
    pub(super) fn matches(self, extension: &Extension) -> Truth {
        self.decide(extension).unwrap_or(Truth::Maybe)
    }

    fn address_at(self, extension: &Extension, at: usize) -> Option<IpAddr> {
        address(extension.bytes(at, if self.trip.packet.is_ipv6() { 16 } else { 4 })?)
    }

    fn decide(self, x: &Extension) -> Option<Truth> {
        let Trip { packet, flow, .. } = self.trip;
        let (source, destination) = (packet.ends.source, packet.ends.destination);
        let ports = |negated: u64| {
            let side = |end: End, at: usize, bit: u64| {
                Some(
                    end.port
                        .is_between(x.short(at)?, x.short(at + 2)?)
                        .negated_if(negated & bit != 0),
                )
            };
            Some(side(source, 0, 1)? & side(destination, 4, 2)?)
        };
        let has_mark = |mark: u32| {
            Some(Truth::from(u64::from(mark) & x.int(4)? == x.int(0)?).negated_if(x.byte(8)? != 0))
        };
        Some(match (x.name.as_str(), x.revision) {
            ("comment", _) => Truth::Yes,
            ("tcp", 0) => {
                let flags = u64::from(packet.tcp_flags()) & x.byte(9)? == x.byte(10)?;
                let has_option = if x.byte(8)? == 0 { Truth::Yes } else { Truth::Maybe };
                ports(x.byte(11)?)?
                    & Truth::from(flags).negated_if(x.byte(11)? & 4 != 0)
                    & has_option
            }
            ("udp", 0) => ports(x.byte(8)?)?,
            ("icmp6", 0) if packet.protocol == ICMPV6 => {
                Truth::from(x.byte(0)? == u64::from(packet.message) && x.byte(1)? == 0)
                    .negated_if(x.byte(3)? != 0)
            }
            ("multiport", 1) => {
                let (mut truth, mut index) = (Truth::No, 0);
                while index < x.byte(1)? as usize {
                    let last = index + usize::from(x.byte(32 + index)? != 0);
                    for (end, unless) in [(source, 1), (destination, 0)] {
                        let is_listed =
                            end.port.is_between(x.short(2 + 2 * index)?, x.short(2 + 2 * last)?);
                        truth = truth | is_listed & Truth::from(x.byte(0)? != unless);
                    }
                    index = last + 1;
                }
                truth.negated_if(x.byte(47)? != 0)
            }
            ("conntrack", 3) => self.conntrack_match(x)?,
            ("mark", 1) => has_mark(packet.mark)?,
            ("connmark", 1) => match packet.tracking {
                Tracking::Tracked => has_mark(flow.mark)?,
                Tracking::Confused => Truth::Maybe,
                Tracking::Unseen | Tracking::Untracked => Truth::No,
            },
            ("addrtype", 1) => {
                let flags = x.int(4)?;
                let side = |end: End, at: usize, bit: u64| match x.short(at)? {
                    0 => Some(Truth::Yes),
                    types => Some(
                        self.has_type(end.address, types, flags & 12 != 0)
                            .negated_if(flags & bit != 0),
                    ),
                };
                side(source, 0, 1)? & side(destination, 2, 2)?
            }
            ("iprange", 1) => {
                let bits = (x.byte(64)?, x.byte(64)? >> 4);
                let side = |end: End, at: usize| {
                    let [first, last] = [at, at + 16].map(|at| self.address_at(x, at).map(number));
                    Some(end.address_field().is_between(first?, last?))
                };
                option(bits, 1, side(source, 0)?) & option(bits, 2, side(destination, 32)?)
            }
            ("owner", 1) if packet.sender.is_none() && packet.turn != Turn::Discovery => {
                (x.byte(16)? == x.byte(17)?).into()
            }
            ("owner", 1) => {
                let (bits, user) = ((x.byte(16)?, x.byte(17)?), self.sending_user()?);
                let is_listed = (x.int(0)?..=x.int(4)?).contains(&user.into());
                option(bits, 4, Truth::Yes)
                    & option(bits, 1, is_listed.into())
                    & option(bits, 2, Truth::Maybe)
            }
            ("physdev", 0) => {
                let (bits, input) = ((x.byte(65)?, x.byte(64)?), packet.input.as_ref());
                match input.is_some_and(|device| device.link.is_bridge()) || packet.is_bridged {
                    false => (bits.0 == bits.1).into(),
                    true => {
                        option(bits, 4, packet.is_bridged.into()) & option(bits, !4, Truth::Maybe)
                    }
                }
            }
            ("pkttype", 0) if packet.turn != Turn::Discovery && !packet.is_bridged => {
                Truth::from(x.int(0)? == 0).negated_if(x.int(4)? != 0)
            }
            ("ttl" | "hl", 0) => {
                let (limit, value) = (packet.hop_limit(), x.byte(1)?);
                match x.byte(0)? {
                    0 | 1 => limit.is_between(value, value).negated_if(x.byte(0)? == 1),
                    2 => !limit.is_between(value, u8::MAX),
                    _ => !limit.is_between(0_u8, value),
                }
            }
            // The packet has none of these extension headers.
            ("rt" | "frag" | "hbh" | "dst", 0) => Truth::No,
            ("rpfilter", 0) => {
                let (flags, input) = (x.byte(0)?, packet.input.as_ref()?.link.id);
                let way_back =
                    self.way_back(Some(input).filter(|_| flags & 1 == 0), flags & 2 != 0);
                Truth::from(way_back != 0).negated_if(flags & 8 != 0)
            }
            ("recent", 1) => self.recent_match(x)?,
            ("set", 1..=4) if x.is_zero(4, usize::MAX) && x.byte(3)? < 0x80 => {
                let name = self.walker.rules.frame().ipsets.get(&(x.short(0)? as u16))?;
                let Part::Ipset(set) = self.walker.fetch(Subject::Ipset(name.clone()))? else {
                    return None;
                };
                let may_be_added = Truth::from(self.walker.additions_to(name) > 0) & Truth::Maybe;
                (self.is_member(&set, x.byte(2)?, x.byte(3)?)? | may_be_added)
                    .negated_if(x.byte(3)? & 1 != 0)
            }
            _ => return None,
        })
    }

    /// `types` has a bit for each of the kernel's `RTN_` types.
    fn has_type(self, address: IpAddr, types: u64, is_for_one_link: bool) -> Truth {
        let (unicast, local, multicast, unreachable) = (1 << 1, 1 << 2, 1 << 5, 1 << 7);
        let kind: u64 = 1 << self.address_type(address);
        match address {
            _ if is_for_one_link && kind == local => Truth::Maybe,
            IpAddr::V4(_) => (types & kind != 0).into(),
            IpAddr::V6(_) if types & unreachable != 0 => Truth::Maybe,
            // In IPv6 a local address is unicast too, and the address has to have every listed type.
            IpAddr::V6(_) => {
                (types & !(kind | if kind == multicast { 0 } else { unicast }) == 0).into()
            }
        }
    }

    fn conntrack_match(self, x: &Extension) -> Option<Truth> {
        let Trip { packet, flow, .. } = self.trip;
        let (bits @ (present, negated), status) =
            ((x.short(146)?, x.short(148)?), flow.status(packet.turn));
        let nat = |bit: u32, state: u64| if status & bit != 0 { state } else { 0 };
        let state = match packet.tracking {
            Tracking::Confused => return None,
            Tracking::Unseen => 1,
            Tracking::Untracked => 256,
            Tracking::Tracked => {
                nat(SOURCE_NAT, 64)
                    | nat(DESTINATION_NAT, 128)
                    | if packet.turn == Turn::First { 8 } else { 2 }
            }
        };
        let mut truth = option(bits, 1, (x.short(150)? & state != 0).into());
        if packet.tracking != Tracking::Tracked {
            return Some(truth & (present & 1 != 0).into());
        }
        let (original, reply) = (flow.original, flow.translated.reversed());
        for (index, end) in [original.source, original.destination, reply.source, reply.destination]
            .into_iter()
            .enumerate()
        {
            let [value, mask] = [0, 16].map(|at| self.address_at(x, 32 * index + at).map(number));
            truth = truth
                & option(bits, 4 << index, ((number(end.address) ^ value?) & mask? == 0).into())
                & option(
                    bits,
                    256 << index,
                    end.port.is_between(x.short(138 + 2 * index)?, x.short(154 + 2 * index)?),
                );
        }
        // The direction is the one option whose negation is its other value.
        let is_in_direction =
            present & 1 << 12 == 0 || packet.is_reply() == (negated & 1 << 12 != 0);
        Some(
            truth
                & option(bits, 2, (x.short(136)? == u64::from(packet.protocol)).into())
                & option(bits, 64, (x.short(152)? & u64::from(status) != 0).into())
                & option(bits, 128, Truth::Maybe)
                & is_in_direction.into(),
        )
    }

    /// The times of the remembered packets are not known, but too few of them can never match.
    fn recent_match(self, x: &Extension) -> Option<Truth> {
        let (ends, list) = (self.trip.packet.ends, Name::from_c_bytes(x.bytes(10, 200)?));
        let truth = if x.byte(8)? & 2 != 0 {
            self.walker.note_addition(&list);
            Truth::Yes
        } else {
            let end = if x.byte(210)? == 0 { ends.source } else { ends.destination };
            let is_whole =
                x.bytes(212, end.address_field().bytes)?.iter().all(|byte| *byte == 0xff);
            let seen = self.walker.host.recent_packets(&list, end.address).filter(|_| is_whole)?;
            Truth::from(seen + self.walker.additions_to(&list) >= x.int(4)?.max(1) as usize)
                & Truth::Maybe
        };
        Some(truth.negated_if(x.byte(9)? != 0))
    }

    /// Bit `n` of `sides` says whether the set's nth dimension looks at the packet's source.
    fn is_member(self, set: &Ipset, dimensions: u64, sides: u64) -> Option<Truth> {
        let packet = &self.trip.packet;
        let kinds: Vec<&str> = set.kind.split_once(':')?.1.split(',').collect();
        let is_for_other_family = set.family == if packet.is_ipv6() { 2 } else { 10 };
        if is_for_other_family || (dimensions as usize) < kinds.len() {
            return Some(Truth::No);
        }
        let is_same = |member: &Member| {
            let (mut addresses, mut truth) = (member.addresses.iter(), Truth::Yes);
            for (index, kind) in kinds.iter().enumerate() {
                let is_source = sides >> (index + 1) & 1 != 0;
                let end = if is_source { packet.ends.source } else { packet.ends.destination };
                truth = truth
                    & match *kind {
                        "ip" | "net" => {
                            let (ip, length) = *addresses.next()?;
                            let net = length
                                .or(set.netmask)
                                .map_or(Some(ip?.into()), |length| IpNet::new(ip?, length).ok());
                            net?.contains(&end.address).into()
                        }
                        "port" => {
                            let is_protocol =
                                member.protocol.is_none_or(|protocol| protocol == packet.protocol);
                            Truth::from(is_protocol)
                                & end.port.is_between(member.port?, member.port?)
                        }
                        "iface" if member.flags & !NO_MATCH == 0 => {
                            let device = if is_source { &packet.input } else { &packet.output };
                            let name = device.as_ref().map(|device| unescape(&device.link.name));
                            (name.as_deref() == member.name.as_deref().map(until_nul)).into()
                        }
                        _ => Truth::Maybe,
                    };
            }
            Some(truth)
        };
        // The member with the longest prefix decides, and can be an exception.
        let mut best: Option<(Option<u8>, bool)> = None;
        for member in set.members.as_ref()? {
            match is_same(member)? {
                Truth::Yes => {
                    best = best.max(Some((
                        member.addresses[0].1.or(Some(u8::MAX)),
                        member.flags & NO_MATCH == 0,
                    )))
                }
                Truth::Maybe => return None,
                Truth::No => {}
            }
        }
        Some(best.is_some_and(|(_, matches)| matches).into())
    }

    pub(super) fn effect_of_target(self, target: &Extension) -> Effect {
        self.target(target).unwrap_or(Effect::Opaque)
    }

    fn target(self, x: &Extension) -> Option<Effect> {
        let Trip { packet, flow, .. } = self.trip;
        let int = |at: usize| x.int(at).map(|number| number as u32);
        Some(match (x.name.as_str(), x.revision) {
            (name, _) if HARMLESS_TARGETS.contains(&name) => Effect::Nothing,
            ("REJECT", _) => Effect::Drop,
            ("DSCP" | "TOS" | "TTL" | "HL" | "ECN", _) => Effect::Mangle,
            ("NOTRACK", _) => Effect::Untrack,
            ("CT", _) if x.short(0)? & 3 != 0 => Effect::Untrack,
            ("CT", _) if x.short(2)? == 0 => Effect::Nothing,
            ("MARK", 2) => Effect::SetMark(packet.mark & !int(4)? ^ int(0)?),
            ("CONNMARK", _) if packet.tracking != Tracking::Tracked => Effect::Nothing,
            ("CONNMARK", 1 | 2) if x.revision == 1 || x.byte(13)? == 0 => {
                let (ct_mask, packet_mask) = (int(4)?, int(8)?);
                match x.byte(if x.revision == 1 { 12 } else { 14 })? {
                    0 => Effect::SetConnectionMark(flow.mark & !ct_mask ^ int(0)?),
                    1 => {
                        Effect::SetConnectionMark(flow.mark & !ct_mask ^ packet.mark & packet_mask)
                    }
                    _ => Effect::SetMark(packet.mark & !packet_mask ^ flow.mark & ct_mask),
                }
            }
            ("SET", _) => {
                let set = self.walker.rules.frame().ipsets.get(&(x.short(0)? as u16));
                set.into_iter().for_each(|set| self.walker.note_addition(set));
                Effect::Nothing
            }
            (name @ ("SNAT" | "DNAT" | "MASQUERADE" | "REDIRECT"), 0..=2) => {
                let kind = match name {
                    "SNAT" => NatKind::Source,
                    "DNAT" => NatKind::Destination,
                    "MASQUERADE" => NatKind::Masquerade,
                    _ => NatKind::Redirect,
                };
                let range = x.nat_range(packet.ends.source.address_field().bytes)?;
                let [first, last] = range.addresses.map(address);
                let addresses = first.zip(last).filter(|_| range.flags & 1 != 0);
                // With this flag, the new port is at an offset from the old one.
                (range.flags & 32 == 0).then_some(Effect::Translate(Translation {
                    kind,
                    addresses,
                    ports: Some(range.ports).filter(|_| range.flags & 2 != 0),
                }))?
            }
            _ => return None,
        })
    }
}
