//! Leads a packet past what lies below the routes: a link's queues, filters and programs, and the gateway.

use super::outcome::{GatewayState, Reason, StepResult, Turn};
use super::packet::{Device, Trip};
use super::walker::Walker;
use crate::model::network::neighbour::NeighbourState;

impl Walker<'_> {
    /// Notes each hurdle on a link that the connection crosses. The walk goes on past one that it cannot judge,
    /// since a later step may block the packet for certain.
    pub(super) fn cross(&self, mut trip: Trip, device: &Device) -> Trip {
        if self.dead_gateways.is_none() {
            return trip;
        }
        let port = device.port.as_ref().and_then(|port| self.host.link_named(port)).or_else(|| {
            let next_hop = trip.packet.gateway.unwrap_or(trip.packet.ends.destination.address);
            let mac = self
                .host
                .neighbour(device.link.id, next_hop)
                .filter(|_| device.link.is_bridge())?
                .mac?;
            self.host.link(self.host.port_of(device.link.id, mac)?)
        });
        for link in [&device.link].into_iter().chain(&port) {
            for hurdle in self.host.hurdles(link).iter() {
                if hurdle.drops_all && hurdle.link == link.name {
                    return trip.blocked(Reason::Hurdle(hurdle.clone()));
                }
                let is_noted = trip
                    .hurdles()
                    .any(|noted| (&noted.link, &noted.what) == (&hurdle.link, &hurdle.what));
                if !is_noted {
                    trip.note(StepResult::Unknown, Reason::Hurdle(hurdle.clone()));
                }
            }
        }
        trip
    }

    /// Notes what the neighbour table says of the packet's gateway.
    pub(super) fn meet_gateway(&self, mut trip: Trip, output: &Device) -> Trip {
        let (Some(dead), Some(address), Turn::First | Turn::Reply, true) =
            (&self.dead_gateways, trip.packet.gateway, trip.packet.turn, output.link.is_ethernet())
        else {
            return trip;
        };
        let (entry, link) =
            (self.host.answered_neighbour(output.link.id, address), output.link.name.clone());
        let state = match entry.map(|entry| (entry.state, entry)) {
            Some((NeighbourState::Reachable, _)) => GatewayState::Answers,
            Some((_, entry)) if entry.is_fixed() => GatewayState::NeverAsked,
            Some((_, entry)) if entry.is_silent() => GatewayState::Silent,
            _ if dead.contains(&(link, address)) => GatewayState::Silent,
            _ => GatewayState::Idle,
        };
        let reason = Reason::Gateway { address, state };
        match state {
            GatewayState::Silent => return trip.blocked(reason),
            GatewayState::Answers => trip.note(StepResult::Ok, reason),
            GatewayState::Idle | GatewayState::NeverAsked => trip.note(StepResult::Unknown, reason),
        }
        trip
    }
}
