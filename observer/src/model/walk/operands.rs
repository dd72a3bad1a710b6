//! Works out the operands and the matches of nftables. The numbers are the keys in `nf_tables.h`.

use std::net::IpAddr;
use std::sync::Arc;

use super::host::{RouteQuery, Transport};
use super::outcome::Turn;
use super::packet::{Device, Packet, Tracking, Trip};
use super::rules::Part;
use super::value::{Field, Truth, Value};
use super::walker::Walker;
use crate::model::firewall::rule::{
    Element, ElementValue, LINK_HEADER, META_IIFNAME, META_IIFTYPE, META_L4PROTO, META_MARK,
    META_NFPROTO, META_OIFNAME, META_PROTOCOL, NETWORK_HEADER, Operand, Relation, SET_ANONYMOUS,
    SET_INTERVAL, Set, TRANSPORT_HEADER,
};
use crate::model::firewall::subject::{Family, Item, TableName};
use crate::model::network::LinkId;
use crate::model::network::name::unescape;

pub(super) const CT_MARK: u32 = 3;
/// The most alternatives that an operand is followed for.
const MAX_ALTERNATIVES: usize = 1024;

/// One packet before the rules of one table.
#[derive(Clone, Copy)]
pub(super) struct Matcher<'a> {
    pub(super) walker: &'a Walker<'a>,
    pub(super) trip: &'a Trip,
    pub(super) table: &'a TableName,
}

fn link_name(name: &str) -> Value {
    let mut bytes = unescape(name);
    bytes.resize(16, 0);
    Value::exact(&bytes)
}

fn ether_type(packet: &Packet) -> Field {
    Field::exact(match packet.protocol {
        0 => &[8, 6],
        _ if packet.is_ipv6() => &[0x86, 0xdd],
        _ => &[8, 0],
    })
}

impl Matcher<'_> {
    /// Every value that the operand can have.
    pub(super) fn values(self, operand: &Operand) -> Vec<Value> {
        let packet = &self.trip.packet;
        vec![match operand {
            Operand::Constant(bytes) => Value::exact(bytes),
            Operand::Payload { header, offset, length } => {
                let fields = match *header {
                    LINK_HEADER if packet.input.is_some() => {
                        vec![Field::any(12), ether_type(packet)]
                    }
                    NETWORK_HEADER => packet.network_header(),
                    TRANSPORT_HEADER if packet.protocol == 0 => return vec![Value::Absent],
                    TRANSPORT_HEADER => packet.transport_header(),
                    _ => Vec::new(),
                };
                Value::slice(&fields, *offset as usize, *length as usize)
            }
            // The packet has no extension header and no IPv4 option, but TCP has options.
            Operand::HeaderOption { protocol: 0 | 2, is_presence: true, .. } => Value::native(0),
            Operand::HeaderOption { protocol: 0 | 2, .. } => Value::Absent,
            Operand::Meta(key) => self.meta(*key),
            Operand::Conntrack { key, direction } => self.conntrack(*key, *direction),
            Operand::Fib { result, flags } => self.fib(*result, *flags),
            Operand::Number { modulus, offset, .. } if *modulus as usize <= MAX_ALTERNATIVES => {
                return (0..*modulus)
                    .map(|number| Value::native(number.wrapping_add(*offset)))
                    .collect();
            }
            Operand::Masked { of, mask, xor } => {
                return self.values(of).into_iter().map(|value| value.masked(mask, xor)).collect();
            }
            Operand::Swapped(of) => {
                let swap = |value: Value| match value.bytes() {
                    Some(bytes) => Value::exact(&bytes.into_iter().rev().collect::<Vec<u8>>()),
                    None if value == Value::Absent => value,
                    None => Value::Unknown,
                };
                return self.values(of).into_iter().map(swap).collect();
            }
            Operand::Concat(parts) => self.concatenation(parts),
            Operand::Mapped { key, set } => {
                let data = |found: Option<ElementValue>| match found {
                    Some(ElementValue::Data(bytes)) => Value::exact(&bytes),
                    Some(_) => Value::Unknown,
                    None => Value::Absent,
                };
                match self.mapped(key, set) {
                    Some(found) => return found.into_iter().map(data).collect(),
                    None => Value::Unknown,
                }
            }
            _ => Value::Unknown,
        }]
    }

    /// Each part takes whole registers of four bytes.
    fn concatenation(self, parts: &[Operand]) -> Value {
        let mut fields: Vec<Field> = Vec::new();
        for part in parts {
            let field = match &self.values(part)[..] {
                [Value::Absent] => return Value::Absent,
                [value] if let Some(field) = value.joined() => field,
                _ => return Value::Unknown,
            };
            fields.extend([
                field,
                Field::exact(&[0; 3][..field.bytes.next_multiple_of(4) - field.bytes]),
            ]);
        }
        Value::Fields(fields)
    }

    fn meta(self, key: u32) -> Value {
        let (packet, is_bridge) = (&self.trip.packet, self.table.family == Family::Bridge);
        // A bridge's own rules see the port, where all others see the bridge.
        let name = |device: &Option<Device>| match device {
            Some(Device { port, .. }) if is_bridge => {
                port.as_deref().map_or(Value::Unknown, link_name)
            }
            Some(device) => link_name(&device.link.name),
            None => link_name(""),
        };
        let index = |device: &Option<Device>| match device {
            Some(_) if is_bridge => Value::Unknown,
            _ => Value::native(device.as_ref().map_or(0, |device| device.link.id)),
        };
        let hardware = |device: &Option<Device>| match device.as_ref().map(|device| &device.link) {
            Some(link) if link.is_loopback() => Value::exact(&772_u16.to_ne_bytes()),
            Some(link) if link.is_ethernet() => Value::exact(&1_u16.to_ne_bytes()),
            Some(_) => Value::Unknown,
            None => Value::Absent,
        };
        let bridge = |device: &Option<Device>| {
            device.as_ref().map_or(Value::Absent, |device| link_name(&device.link.name))
        };
        match key {
            META_PROTOCOL => ether_type(packet).into(),
            META_MARK => Value::native(packet.mark),
            4 => index(&packet.input),
            5 => index(&packet.output),
            META_IIFNAME => name(&packet.input),
            META_OIFNAME => name(&packet.output),
            META_IIFTYPE => hardware(&packet.input),
            9 => hardware(&packet.output),
            10 if let Some(user) = self.sending_user() => Value::native(user),
            10 | 11 if packet.sender.is_none() && packet.turn == Turn::First => Value::Absent,
            META_NFPROTO if self.table.family == Family::Inet => {
                Value::exact(&[if packet.is_ipv6() { Family::Ip6 } else { Family::Ip }.number()])
            }
            META_NFPROTO => Value::exact(&[self.table.family.number()]),
            META_L4PROTO if packet.protocol == 0 => Value::Absent,
            META_L4PROTO => Value::exact(&[packet.protocol]),
            17 => bridge(&packet.input),
            18 => bridge(&packet.output),
            // The packet's type is `host`.
            19 if packet.turn != Turn::Discovery && !packet.is_bridged => Value::exact(&[0]),
            _ => Value::Unknown,
        }
    }

    /// The user whose socket sends the packet. Kernels differ in whether a listener's replies have one.
    pub(super) fn sending_user(self) -> Option<u32> {
        let packet = &self.trip.packet;
        packet.sender.filter(|_| packet.input.is_none() && !packet.is_reply())
    }

    fn conntrack(self, key: u32, direction: Option<u8>) -> Value {
        let Trip { packet, flow, .. } = self.trip;
        let ends = if direction == Some(1) { flow.translated.reversed() } else { flow.original };
        match (packet.tracking, key) {
            _ if self.table.family == Family::Bridge => Value::Unknown,
            (Tracking::Confused, _) => Value::Unknown,
            (Tracking::Unseen, 0) => Value::native(1),
            (Tracking::Untracked, 0) => Value::native(64),
            (Tracking::Unseen | Tracking::Untracked, _) => Value::Absent,
            (_, 0) => Value::native(if packet.turn == Turn::First { 8 } else { 2 }),
            (_, 1) => Value::exact(&[packet.is_reply().into()]),
            (_, 2) => Value::native(flow.status(packet.turn)),
            (_, CT_MARK) => Value::native(flow.mark),
            (_, 7) => {
                Value::exact(&[if packet.is_ipv6() { Family::Ip6 } else { Family::Ip }.number()])
            }
            (_, 19 | 20) if packet.is_ipv6() => Value::Absent,
            (_, 21 | 22) if !packet.is_ipv6() => Value::Absent,
            (_, 8 | 19 | 21) => ends.source.address_field().into(),
            (_, 9 | 20 | 22) => ends.destination.address_field().into(),
            (_, 10) => Value::exact(&[packet.protocol]),
            (_, 11) => ends.source.port.into(),
            (_, 12) => ends.destination.port.into(),
            _ => Value::Unknown,
        }
    }

    /// The kernel's `RTN_` type of an address: unicast, local or multicast.
    pub(super) fn address_type(self, address: IpAddr) -> u32 {
        match address.is_multicast() {
            true => 5,
            false => 1 + u32::from(self.walker.host.is_local(address)),
        }
    }

    /// The link by which the node would answer the packet, or 0. With `only`, no other link counts.
    pub(super) fn way_back(self, only: Option<LinkId>, uses_mark: bool) -> LinkId {
        let (packet, host) = (&self.trip.packet, self.walker.host);
        let (source, destination) = (packet.ends.source.address, packet.ends.destination.address);
        if let Some(device) = packet.input.as_ref().filter(|device| device.link.is_loopback()) {
            return device.link.id;
        }
        let query = RouteQuery {
            from: Some(destination).filter(|address| host.is_local(*address)),
            transport: if packet.protocol == Transport::Udp.number() {
                Transport::Udp
            } else {
                Transport::Tcp
            },
            mark: if uses_mark { packet.mark } else { 0 },
            // IPv6 looks for a route on that link, where IPv4 checks its best route.
            output: only.filter(|_| packet.is_ipv6()),
            ..RouteQuery::to(source)
        };
        let hops =
            host.route(query).ok().filter(|routed| !routed.is_local).map(|routed| routed.hops);
        let mut links = hops.into_iter().flatten().map(|hop| hop.link);
        links.find(|link| only.is_none_or(|only| only == *link)).unwrap_or(0)
    }

    fn fib(self, result: u32, flags: u32) -> Value {
        let [by_source, by_mark, by_input, by_output, is_presence] =
            [1, 4, 8, 16, 32].map(|bit| flags & bit != 0);
        let packet = &self.trip.packet;
        let address = if by_source { packet.ends.source } else { packet.ends.destination }.address;
        match result {
            1 if by_source && !by_output => {
                let only = packet.input.as_ref().filter(|_| by_input).map(|device| device.link.id);
                let link = self.way_back(only, by_mark);
                Value::native(if is_presence { (link != 0).into() } else { link })
            }
            3 => match self.address_type(address) {
                2 if by_input || by_output => {
                    let device = if by_input { &packet.input } else { &packet.output };
                    let on_link = device
                        .iter()
                        .map(|device| self.walker.host.addresses(Some(device.link.id)));
                    let holds = on_link
                        .into_iter()
                        .any(|all| all.iter().any(|known| known.ip() == address));
                    if holds { Value::native(2) } else { Value::Unknown }
                }
                // IPv6 gives the type of the route that refuses the address.
                1 if address.is_ipv6()
                    && self.walker.host.route(RouteQuery::to(address)).is_err() =>
                {
                    Value::Unknown
                }
                kind => Value::native(kind),
            },
            _ => Value::Unknown,
        }
    }

    /// Applies a test to each value that the operand can have.
    fn test(self, operand: &Operand, test: impl Fn(&Value) -> Truth) -> Truth {
        let values = self.values(operand);
        Truth::agreed(
            values
                .iter()
                .map(|value| if *value == Value::Absent { Truth::No } else { test(value) }),
        )
    }

    pub(super) fn compare(self, left: &Operand, relation: Relation, right: &[u8]) -> Truth {
        let (lowest, highest) = (vec![0; right.len()], vec![0xff; right.len()]);
        self.test(left, |value| match relation {
            Relation::Equal => value.is_between(right, right),
            Relation::NotEqual => !value.is_between(right, right),
            Relation::AtMost => value.is_between(&lowest, right),
            Relation::Greater => !value.is_between(&lowest, right),
            Relation::AtLeast => value.is_between(right, &highest),
            Relation::Less => !value.is_between(right, &highest),
        })
    }

    pub(super) fn is_in_range(
        self,
        left: &Operand,
        first: &[u8],
        last: &[u8],
        is_negated: bool,
    ) -> Truth {
        self.test(left, |value| value.is_between(first, last).negated_if(is_negated))
    }

    pub(super) fn is_in_set(self, key: &Operand, set: &Arc<Set>, is_negated: bool) -> Truth {
        let Some(set) = self.with_elements(set) else {
            return self.test(key, |_| Truth::Maybe);
        };
        self.test(key, |value| {
            let found =
                candidates(&set, key, value).into_iter().map(|element| element.is_some().into());
            let may_be_added = self.walker.additions_to(&set.name) > 0;
            (Truth::agreed(found) | Truth::from(may_be_added) & Truth::Maybe).negated_if(is_negated)
        })
    }

    /// Every result that a look-up in a map can have, with `None` for no match. It is `None` as a whole if
    /// the map cannot be read.
    pub(super) fn mapped(self, key: &Operand, set: &Arc<Set>) -> Option<Vec<Option<ElementValue>>> {
        let set = self.with_elements(set).filter(|set| self.walker.additions_to(&set.name) == 0)?;
        let mut results: Vec<Option<ElementValue>> = Vec::new();
        for value in self.values(key) {
            let found =
                if value == Value::Absent { vec![None] } else { candidates(&set, key, &value) };
            for result in found.into_iter().map(|element| element?.value.clone()) {
                if !results.contains(&result) {
                    results.push(result);
                }
                if results.len() > MAX_ALTERNATIVES {
                    return None;
                }
            }
        }
        Some(results)
    }

    fn with_elements(self, set: &Arc<Set>) -> Option<Arc<Set>> {
        let set = match set.flags & SET_ANONYMOUS {
            0 => match self.walker.fetch(self.table.subject(Item::Set(set.name.clone())))? {
                Part::Set(set) => set,
                _ => return None,
            },
            _ => set.clone(),
        };
        set.elements.is_some().then_some(set)
    }
}

/// The elements that a key can match, with `None` if it can match none.
fn candidates<'a>(set: &'a Set, key: &Operand, value: &Value) -> Vec<Option<&'a Element>> {
    let elements = set.elements.as_deref().unwrap_or_default();
    // The element for everything else is the last.
    let (elements, rest) =
        elements.split_at(elements.partition_point(|element| !element.first.is_empty()));
    if let Some(mut bytes) = value.bytes().filter(|_| set.flags & SET_INTERVAL == 0) {
        bytes.resize(set.key_length as usize, 0);
        let found = elements.binary_search_by(|element| element.first.cmp(&bytes));
        return vec![found.ok().map(|index| &elements[index]).or(rest.first())];
    }
    let mut found: Vec<Option<&Element>> = Vec::new();
    for element in elements {
        let last = element.last.as_ref().unwrap_or(&element.first);
        match match key {
            Operand::Concat(_) => value.has_fields_between(&element.first, last),
            _ => value.is_between(&element.first, last),
        } {
            Truth::Yes => return vec![Some(element)],
            Truth::Maybe => found.push(Some(element)),
            Truth::No => {}
        }
    }
    found.push(rest.first());
    found
}
