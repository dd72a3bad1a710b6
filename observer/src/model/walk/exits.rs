//! Judges what becomes of a packet once it has left by a link: whether its destination can be there, and
//! whether the reply can find its way back.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::connection::{Connection, Origin};
use super::host::{RouteQuery, Routed};
use super::outcome::{Layer, Reason, last_route};
use super::packet::{Device, Ends, Packet, Side, Trip, Trips};
use super::trip::Journey;
use crate::model::network::Link;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::rule::is_single;

impl Journey<'_> {
    /// Says why the packet's destination cannot be behind this link.
    pub(super) fn wrong_exit(self, trip: &Trip, link: &Link) -> Option<Reason> {
        let (Connection { origin, needs, .. }, host) = (self.connection, self.walker.host);
        let (packet, to) = (&trip.packet, trip.packet.ends.destination.address);
        let slot = last_route(&trip.steps)?;
        // A route for one address says that a workload has it, and a subnet's route says nothing.
        let ends_among_workloads = host.is_for_workloads(link)
            && packet.gateway.is_none()
            && !slot.is_some_and(|slot| is_single(&slot.destination));
        // A policy rule can send a packet past the route of its subnet.
        let misses_its_bridge = || {
            let is_nearer = |subnet: IpNet| {
                subnet.contains(&to)
                    && slot.is_some_and(|slot| slot.destination.prefix_len() < subnet.prefix_len())
            };
            let addresses = host.addresses(None);
            let nearer = addresses.iter().filter(|address| {
                address.id.link != link.id && address.subnet().is_some_and(is_nearer)
            });
            nearer
                .filter_map(|address| host.link(address.id.link))
                .any(|bridge| bridge.carrier && host.is_for_workloads(&bridge))
        };
        let is_wrong = match (origin, packet.is_reply()) {
            _ if link.is_loopback() => false,
            (Origin::Link { link: origin, .. }, true) if *origin != link.name => {
                ends_among_workloads
                    || host.link_named(origin).is_some_and(|origin| host.is_for_workloads(&origin))
            }
            (_, true) => false,
            _ if let Some((_, exit)) = needs.exits.iter().find(|(address, _)| *address == to) => {
                *exit != link.name
            }
            _ => {
                let is_elsewhere = (needs.leaves_node && to == self.connection.to.ip())
                    || slot.is_some_and(|slot| slot.destination.prefix_len() <= 1);
                (is_elsewhere && ends_among_workloads) || misses_its_bridge()
            }
        };
        is_wrong.then(|| Reason::Misrouted { to, slot, link: link.name.clone() })
    }

    /// Whether a misrouted packet would find its way if the gateway sent it back.
    pub(super) fn may_come_back(self, packet: &Packet, link: &Link) -> bool {
        let back =
            RouteQuery { input: Some(link.id), user: 0, ..self.query(packet, packet.ends, 0) };
        let leads_on = |routed: Routed| routed.hops.iter().any(|hop| hop.link != link.id);
        packet.gateway.is_some()
            && !link.kind.is_tunnel()
            && self.connection.needs.exits.is_empty()
            && self.walker.host.route(back).is_ok_and(leads_on)
    }

    /// Notes where the first packet has gone, and checks that its reply can find the node.
    pub(super) fn expect_reply(self, mut trip: Trip, output: &Device) -> Trip {
        let (host, link) = (self.walker.host, &output.link);
        let (Ends { source: from, destination: asked }, Ends { source, destination }) =
            (trip.flow.original, trip.flow.translated);
        trip.far_side = Some(Side::Link(output.clone()));
        let is_on_link = |ip: IpAddr| {
            host.addresses(Some(link.id)).iter().any(|address| address.id.cidr.contains(&ip))
        };
        let is_turned_back = matches!(&self.connection.origin, Origin::Link { link: origin, .. } if *origin == link.name);
        if from.address != source.address && !host.is_local(source.address) {
            // A router may bring the reply here, but nobody on the link answers for that address.
            let is_proxied = link.has_on("ipv4", "proxy_arp")
                || host.is_on("net.ipv4.conf.all.proxy_arp")
                || source.address.is_ipv6();
            match is_on_link(source.address) && !is_proxied {
                true => trip.blocked(Reason::ForeignSource(source.address)),
                false => trip.lost_sight(Reason::ForeignSource(source.address)),
            }
        } else if from.address != source.address {
            // With `br_netfilter` the frame is bridged, and only a port in hairpin mode sends it back.
            let is_bridged = link.is_bridge() && self.is_bridge_filtered(&trip.packet);
            match is_turned_back && is_bridged && from.address == destination.address {
                true => trip.lost_sight(Reason::Opaque(
                    Layer::Link,
                    "the port has to be in hairpin mode".into(),
                )),
                false => trip,
            }
        } else if self.connection.needs.source_nat || source.address == destination.address {
            // A machine that is sent its own packet back takes it for a forgery.
            trip.blocked(Reason::NoSourceNat { from: from.address, link: link.name.clone() })
        } else if is_turned_back
            && asked != destination
            && !(link.is_bridge() && self.is_bridge_filtered(&trip.packet))
        {
            trip.lost_sight(Reason::Opaque(
                Layer::Nat,
                "the reply may not pass this node, which has to translate it".into(),
            ))
        } else {
            trip
        }
    }

    /// A reply to the address of another uplink may come back over that uplink.
    pub(super) fn with_other_way_back(self, trip: Trip, output: &Device) -> Trips {
        let (host, source) = (self.walker.host, trip.flow.translated.source.address);
        let addresses = host.addresses(None);
        let holder = addresses
            .iter()
            .find(|address| address.ip() == source)
            .and_then(|address| host.link(address.id.link));
        let is_uplink = |link: &Arc<Link>| {
            link.id != output.link.id
                && link.is_ethernet()
                && link.kind != LinkKind::Dummy
                && !host.is_for_workloads(link)
        };
        let has_left_node = !host.is_for_workloads(&output.link) && !output.link.kind.is_tunnel();
        let other = holder
            .filter(|link| has_left_node && is_uplink(link))
            .map(|link| Side::Link(Device { link, port: None }));
        let other = other.map(|side| Trip { far_side: Some(side), ..trip.clone() });
        Trips([trip].into_iter().chain(other).collect())
    }
}
