//! One packet on its way, with what connection tracking knows of it and the steps behind it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::host::Hurdle;
use super::outcome::{Reason, Step, StepResult, Turn, Verdict};
use super::value::Field;
use crate::model::network::Link;
use crate::model::network::name::Name;
use crate::model::network::prefixes::number;

pub(super) const TCP: u8 = 6;
pub(super) const ICMPV6: u8 = 58;

/// The bits of a connection's status, from `nf_conntrack_common.h`.
const SEEN_REPLY: u32 = 2;
const ASSURED: u32 = 4;
const CONFIRMED: u32 = 8;
pub(super) const SOURCE_NAT: u32 = 0x10;
pub(super) const DESTINATION_NAT: u32 = 0x20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct End {
    pub(super) address: IpAddr,
    pub(super) port: Field,
}

impl End {
    pub(super) fn address_field(self) -> Field {
        let value = number(self.address);
        Field::between(value, value, if self.address.is_ipv4() { 4 } else { 16 })
    }

    /// The address with one of the ports that it can have.
    pub(super) fn socket(self) -> SocketAddr {
        SocketAddr::new(self.address, self.port.low.midpoint(self.port.high) as u16)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ends {
    pub(super) source: End,
    pub(super) destination: End,
}

impl Ends {
    pub(super) fn reversed(self) -> Self {
        Self { source: self.destination, destination: self.source }
    }
}

/// A link that a packet passes. If it is a bridge, the port may be known too.
#[derive(Clone, Debug)]
pub(super) struct Device {
    pub(super) link: Arc<Link>,
    pub(super) port: Option<Name>,
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        (self.link.id, &self.port) == (other.link.id, &other.port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tracking {
    /// Connection tracking has not seen the packet yet, so it counts as invalid.
    Unseen,
    Untracked,
    Tracked,
    /// Only some of the connection's packets are tracked, and its state could be any.
    Confused,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Packet {
    pub(super) turn: Turn,
    /// The IP protocol. It is 0 for ARP.
    pub(super) protocol: u8,
    pub(super) ends: Ends,
    /// ARP's operation, or the type of an ICMPv6 message.
    pub(super) message: u8,
    pub(super) mark: u32,
    pub(super) input: Option<Device>,
    pub(super) output: Option<Device>,
    pub(super) tracking: Tracking,
    /// The user whose socket sends the packet, if the node sends it.
    pub(super) sender: Option<u32>,
    pub(super) is_bridged: bool,
    /// Whether a rule has written to the headers, other than for NAT.
    pub(super) is_mangled: bool,
    /// The packet's source, destination and mark when the node last had to choose its route.
    pub(super) routed_for: Option<(Ends, u32)>,
    pub(super) gateway: Option<IpAddr>,
}

impl Packet {
    pub(super) fn new(turn: Turn, protocol: u8, ends: Ends) -> Self {
        Self {
            turn,
            protocol,
            ends,
            message: 0,
            mark: 0,
            input: None,
            output: None,
            tracking: Tracking::Unseen,
            sender: None,
            is_bridged: false,
            is_mangled: false,
            routed_for: None,
            gateway: None,
        }
    }

    pub(super) fn is_ipv6(&self) -> bool {
        self.ends.destination.address.is_ipv6()
    }

    pub(super) fn is_reply(&self) -> bool {
        matches!(self.turn, Turn::Reply | Turn::Answer)
    }

    pub(super) fn tcp_flags(&self) -> u8 {
        let (syn, push, ack) = (0x02, 0x08, 0x10);
        match self.turn {
            Turn::Reply => syn | ack,
            Turn::Acknowledgement => ack,
            Turn::Answer => push | ack,
            Turn::First | Turn::Discovery => syn,
        }
    }

    pub(super) fn hop_limit(&self) -> Field {
        match self.turn {
            Turn::Discovery => Field::exact(&[255]),
            _ => Field::between(2_u8, u8::MAX, 1),
        }
    }

    pub(super) fn network_header(&self) -> Vec<Field> {
        let (source, destination) =
            (self.ends.source.address_field(), self.ends.destination.address_field());
        let protocol = Field::exact(&[self.protocol]);
        if self.protocol == 0 {
            let start = Field::exact(&[0, 1, 8, 0, 6, 4, 0, self.message]);
            vec![start, Field::any(6), source, Field::any(6), destination]
        } else if self.is_ipv6() {
            // The version and the traffic class end in the second byte, where the flow label starts.
            let start = if self.is_mangled {
                Field::any(2)
            } else {
                Field::between(0x6000_u16, 0x600f_u16, 2)
            };
            vec![
                start,
                Field::any(2),
                Field::any(2),
                protocol,
                self.hop_limit(),
                source,
                destination,
            ]
        } else {
            let start = if self.is_mangled { Field::any(2) } else { Field::exact(&[0x45, 0]) };
            let (length_and_id, dont_fragment) = (Field::any(4), Field::exact(&[0x40, 0]));
            vec![
                start,
                length_and_id,
                dont_fragment,
                self.hop_limit(),
                protocol,
                Field::any(2),
                source,
                destination,
            ]
        }
    }

    pub(super) fn transport_header(&self) -> Vec<Field> {
        let (source, destination) = (self.ends.source.port, self.ends.destination.port);
        match self.protocol {
            TCP => vec![source, destination, Field::any(9), Field::exact(&[self.tcp_flags()])],
            ICMPV6 => vec![Field::exact(&[self.message, 0])],
            _ => vec![source, destination],
        }
    }
}

/// The connection's entry in connection tracking.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Flow {
    /// The first packet's ends before any NAT, and after it.
    pub(super) original: Ends,
    pub(super) translated: Ends,
    pub(super) mark: u32,
    pub(super) is_tracked: bool,
    /// Whether the NAT of the destination, and that of the source, has been decided.
    pub(super) is_bound: [bool; 2],
    pub(super) needs_destination_nat: bool,
}

impl Flow {
    pub(super) fn new(ends: Ends) -> Self {
        Self {
            original: ends,
            translated: ends,
            mark: 0,
            is_tracked: false,
            is_bound: [false; 2],
            needs_destination_nat: false,
        }
    }

    pub(super) fn has_destination_nat(&self) -> bool {
        self.original.destination != self.translated.destination
    }

    pub(super) fn status(&self, turn: Turn) -> u32 {
        let nat = [
            (self.original.source != self.translated.source, SOURCE_NAT),
            (self.has_destination_nat(), DESTINATION_NAT),
        ];
        let progress = match turn {
            Turn::First | Turn::Discovery => 0,
            Turn::Reply => CONFIRMED | SEEN_REPLY,
            Turn::Acknowledgement | Turn::Answer => CONFIRMED | SEEN_REPLY | ASSURED,
        };
        nat.into_iter().filter(|(is_set, _)| *is_set).fold(progress, |all, (_, bit)| all | bit)
    }
}

/// Where one end of the connection is, as the node sees it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Side {
    Node { user: u32 },
    Link(Device),
}

/// One branch of a walk.
#[derive(Clone, Debug)]
pub(super) struct Trip {
    pub(super) packet: Packet,
    pub(super) flow: Flow,
    /// Where the first packet has ended up.
    pub(super) far_side: Option<Side>,
    pub(super) steps: Vec<Step>,
    /// The verdict, once the packet is stopped or cannot be followed.
    pub(super) end: Option<Verdict>,
}

impl Trip {
    pub(super) fn new(packet: Packet) -> Self {
        Self { flow: Flow::new(packet.ends), packet, far_side: None, steps: Vec::new(), end: None }
    }

    pub(super) fn note(&mut self, result: StepResult, reason: Reason) {
        self.steps.push(Step { turn: self.packet.turn, result, reason });
    }

    pub(super) fn blocked(mut self, reason: Reason) -> Self {
        self.note(StepResult::Blocked, reason);
        Self { end: Some(Verdict::Blocked), ..self }
    }

    pub(super) fn lost_sight(mut self, reason: Reason) -> Self {
        self.note(StepResult::Unknown, reason);
        Self { end: Some(Verdict::Unknown), ..self }
    }

    /// The hurdles that the trip has passed without judging them.
    pub(super) fn hurdles(&self) -> impl Iterator<Item = &Hurdle> {
        self.steps.iter().filter_map(|step| match &step.reason {
            Reason::Hurdle(hurdle) => Some(hurdle),
            _ => None,
        })
    }

    /// Whether both will go the same way from here on.
    fn is_like(&self, other: &Self) -> bool {
        self.end == other.end
            && self.hurdles().next().is_some() == other.hurdles().next().is_some()
            && (self.end.is_some()
                || (&self.packet, &self.flow, &self.far_side)
                    == (&other.packet, &other.flow, &other.far_side))
    }
}

/// The branches of a walk. Those that are alike are merged, so their number stays small.
#[derive(Default)]
pub(super) struct Trips(pub(super) Vec<Trip>);

impl From<Trip> for Trips {
    fn from(trip: Trip) -> Self {
        Self(vec![trip])
    }
}

impl Trips {
    pub(super) fn add(&mut self, trip: Trip) {
        if !self.0.iter().any(|known| known.is_like(&trip)) {
            self.0.push(trip);
        }
    }

    pub(super) fn add_all(&mut self, trips: Self) {
        trips.0.into_iter().for_each(|trip| self.add(trip));
    }

    /// Takes each branch that has not ended one step further.
    pub(super) fn then<T: Into<Self>>(self, mut step: impl FnMut(Trip) -> T) -> Self {
        let mut next = Self::default();
        for trip in self.0 {
            next.add_all(if trip.end.is_some() { trip.into() } else { step(trip).into() });
        }
        next
    }
}
