//! Leads the messages by which the node finds its next hop's MAC through the firewall.

use std::net::{IpAddr, Ipv6Addr};

use super::outcome::{Turn, Verdict};
use super::packet::{Device, End, Ends, ICMPV6, Packet, Trip};
use super::rules::HookPoint::{Input, Output, Postrouting, Prerouting};
use super::value::Field;
use super::walker::Walker;
use crate::model::firewall::subject::Family;
use crate::model::network::Address;
use crate::model::network::prefixes::needs_link;

impl Walker<'_> {
    /// Follows ARP or neighbour discovery for the next hop. A firewall that drops it stops everything, but
    /// only once the neighbour's entry has expired.
    pub(super) fn find_next_hop(&self, mut trip: Trip, output: &Device) -> Trip {
        let packet = &trip.packet;
        let next_hop = packet.gateway.unwrap_or(packet.ends.destination.address);
        let family = if next_hop.is_ipv6() { Family::Ip6 } else { Family::Arp };
        if !matches!(packet.turn, Turn::First | Turn::Reply)
            || !output.link.is_ethernet()
            || !self.has_chains_for(family)
        {
            return trip;
        }
        let addresses = self.host.addresses(Some(output.link.id));
        let own =
            || addresses.iter().map(Address::ip).filter(|ip| ip.is_ipv6() == next_hop.is_ipv6());
        let is_source = |ip: &IpAddr| *ip == packet.ends.source.address;
        let Some(own) = own().find(is_source).or(own().find(|ip| needs_link(*ip))).or(own().next())
        else {
            return trip;
        };
        let pass = |message: Discovery, is_sent: bool| {
            let (from, to) = if is_sent { (own, next_hop) } else { (next_hop, own) };
            let mut packet = message.packet(from, to);
            *(if is_sent { &mut packet.output } else { &mut packet.input }) = Some(output.clone());
            match (family, if is_sent { [Output, Postrouting] } else { [Prerouting, Input] }) {
                (Family::Arp, _) => self.link_hook(family, is_sent.into(), Trip::new(packet)),
                (_, [first, second]) => {
                    self.ip_hook(first, Trip::new(packet)).then(|trip| self.ip_hook(second, trip))
                }
            }
        };
        let asked = pass(Discovery::Request, true).then(|_| pass(Discovery::Answer, false)).0;
        let Some(stopped) = asked.iter().find(|trip| trip.end.is_some()) else {
            return trip;
        };
        let entry =
            self.host.neighbour(output.link.id, next_hop).filter(|entry| entry.mac.is_some());
        // The node also learns the MAC of a neighbour that asks for its own.
        let may_be_told = packet.is_reply()
            && pass(Discovery::Request, false)
                .0
                .iter()
                .any(|trip| trip.end != Some(Verdict::Blocked));
        if entry.is_some_and(|entry| entry.is_fixed()) {
            return trip;
        }
        let is_certain = entry.is_none()
            && !may_be_told
            && asked.iter().all(|trip| trip.end == Some(Verdict::Blocked));
        trip.steps.extend(stopped.steps.last().cloned());
        Trip { end: Some(if is_certain { Verdict::Blocked } else { Verdict::Unknown }), ..trip }
    }
}

/// The two messages by which a machine finds its neighbour's MAC.
#[derive(Clone, Copy, PartialEq)]
enum Discovery {
    Request,
    Answer,
}

impl Discovery {
    fn packet(self, from: IpAddr, to: IpAddr) -> Packet {
        let (protocol, first_message, to) = match to {
            IpAddr::V4(_) => (0, 1, to),
            IpAddr::V6(target) if self == Self::Request => {
                let group = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0).to_bits()
                    | target.to_bits() & 0xff_ffff;
                (ICMPV6, 135, Ipv6Addr::from_bits(group).into())
            }
            IpAddr::V6(_) => (ICMPV6, 135, to),
        };
        let [source, destination] = [from, to].map(|address| End { address, port: Field::any(2) });
        Packet {
            message: first_message + self as u8,
            ..Packet::new(Turn::Discovery, protocol, Ends { source, destination })
        }
    }
}
