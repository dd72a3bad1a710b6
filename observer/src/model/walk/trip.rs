//! Leads a connection's packets through the node, in the order in which the kernel handles them.

use std::net::IpAddr;

use ipnet::IpNet;

use super::connection::{Connection, Origin};
use super::host::{Listener, Refusal, RouteQuery, Routed, Transport};
use super::outcome::{Layer, Reason, StepResult, Turn, Verdict, Walk};
use super::packet::{Device, End, Ends, Packet, Side, Trip, Trips};
use super::rules::HookPoint::{Forward, Input, Output, Postrouting, Prerouting};
use super::value::Field;
use super::walker::Walker;
use crate::model::firewall::subject::Family;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::prefixes::needs_link;
use crate::model::network::route::Hop;
use crate::model::network::sysctl::Sysctl;
use crate::model::network::{Address, Link};

impl Walker<'_> {
    pub fn walk(&self, connection: &Connection) -> Walk {
        self.work.set(0);
        self.additions.borrow_mut().clear();
        let mut trips = Journey { walker: self, connection }.run().0;
        if let Some(why) = &self.rules.frame().gap {
            // Rules that cannot be read may drop the connection, but seldom rescue one.
            let unsure = |trip: Trip| match trip.end {
                None => trip.lost_sight(Reason::Opaque(Layer::Firewall, why.clone())),
                Some(_) => trip,
            };
            trips = trips.into_iter().map(unsure).collect();
        }
        let verdict_of = |trip: &Trip| match trip.end {
            None if trip.hurdles().next().is_some() => Verdict::Unknown,
            end => end.unwrap_or(Verdict::Passes),
        };
        let agree =
            |one: Verdict, other: Verdict| if one == other { one } else { Verdict::Unknown };
        let verdict = trips.iter().map(verdict_of).reduce(agree).unwrap_or(Verdict::Unknown);
        let has_source_nat = trips
            .iter()
            .all(|trip| trip.flow.original.source.address != trip.flow.translated.source.address);
        let has_destination_nat = trips.iter().all(|trip| trip.flow.has_destination_nat());
        let leaves_node = trips.iter().all(|trip| {
            matches!(&trip.far_side, Some(Side::Link(device)) if !self.host.is_for_workloads(&device.link))
        });
        let shown = trips
            .into_iter()
            .min_by_key(|trip| (trip.end.is_none(), verdict_of(trip) == Verdict::Passes));
        let has_ended = shown.as_ref().is_some_and(|trip| trip.end.is_some());
        let source = shown
            .as_ref()
            .map(|trip| trip.flow.original.source.address)
            .filter(|ip| !ip.is_unspecified());
        let mut steps = shown.map(|trip| trip.steps).unwrap_or_default();
        match (verdict, steps.last_mut()) {
            (Verdict::Unknown, Some(last)) if has_ended => last.result = StepResult::Unknown,
            _ => steps.retain(|step| step.result != StepResult::Unknown || step.is_below_routes()),
        }
        let met = self.met.take();
        Walk { verdict, steps, source, has_source_nat, has_destination_nat, leaves_node, met }
    }
}

/// One connection on its way.
#[derive(Clone, Copy)]
pub(super) struct Journey<'a> {
    pub(super) walker: &'a Walker<'a>,
    pub(super) connection: &'a Connection,
}

impl Journey<'_> {
    fn run(self) -> Trips {
        let (Connection { transport, from, to, origin, .. }, host) =
            (self.connection, self.walker.host);
        let any: IpAddr = IpNet::new_assert(to.ip(), 0).network();
        let ports = host.ephemeral_ports();
        let ends = Ends {
            source: End {
                address: from.unwrap_or(any),
                port: Field::between(*ports.start(), *ports.end(), 2),
            },
            destination: End { address: to.ip(), port: Field::between(to.port(), to.port(), 2) },
        };
        let mut first = Trip::new(Packet::new(Turn::First, transport.number(), ends));
        first.flow.needs_destination_nat = self.connection.needs.destination_nat;
        let near_side = match origin {
            Origin::Node { user } => Side::Node { user: *user },
            Origin::Link { link, port } | Origin::Bridged { bridge: link, port } => {
                match self.device(link, port.as_ref()) {
                    Ok(device) => Side::Link(device),
                    Err(reason) => return first.blocked(reason).into(),
                }
            }
        };
        let later: &[Turn] = match transport {
            Transport::Tcp => &[Turn::Reply, Turn::Acknowledgement, Turn::Answer],
            Transport::Udp => &[Turn::Reply],
        };
        later.iter().fold(self.start_from(&near_side, first), |trips, turn| {
            trips.then(|mut trip| {
                trip.packet = Packet::new(*turn, transport.number(), trip.flow.original);
                let mut side = near_side.clone();
                if trip.packet.is_reply() {
                    trip.packet.ends = trip.flow.translated.reversed();
                    side = trip.far_side.clone().unwrap_or(side);
                }
                self.start_from(&side, trip)
            })
        })
    }

    fn device(self, name: &Name, port: Option<&Name>) -> Result<Device, Reason> {
        let host = self.walker.host;
        let link = host.link_named(name);
        if let Some(port) = port.and_then(|port| host.link_named(port))
            && (port.master.is_none() || port.master != link.as_ref().map(|link| link.id))
        {
            return Err(Reason::Detached { port: port.name.clone(), bridge: name.clone() });
        }
        Ok(Device { link: link.ok_or(Reason::NoLink(name.clone()))?, port: port.cloned() })
    }

    fn start_from(self, side: &Side, mut trip: Trip) -> Trips {
        let device = match side {
            Side::Link(device) => device,
            Side::Node { user } => {
                trip.packet.sender = Some(*user);
                return self.originate(trip);
            }
        };
        if let Some(reason) = self.fault_of(&device.link) {
            return trip.blocked(reason).into();
        }
        trip.packet.input = Some(device.clone());
        let arrived = Trips::from(self.walker.cross(trip, device))
            .then(|trip| self.walker.device_hook(device, false, trip));
        let arrived = arrived.then(|trip| self.bridge_hook(device, Prerouting as u32, trip));
        match self.connection.origin {
            Origin::Bridged { .. } => arrived.then(|trip| self.bridge(device, trip)),
            _ => arrived
                .then(|trip| self.bridge_hook(device, Input as u32, trip))
                .then(|trip| self.receive(trip)),
        }
    }

    /// Says why a link carries none of the node's packets.
    fn fault_of(self, link: &Link) -> Option<Reason> {
        let master = link.master.and_then(|id| self.walker.host.link(id));
        match master.filter(|master| master.kind != LinkKind::Vrf) {
            _ if !link.up => Some(Reason::LinkDown(link.name.clone())),
            _ if !link.carrier => Some(Reason::NoCarrier(link.name.clone())),
            master => Some(Reason::Port { link: link.name.clone(), master: master?.name.clone() }),
        }
    }

    fn bridge_hook(self, device: &Device, number: u32, trip: Trip) -> Trips {
        if device.link.is_bridge() {
            self.walker.link_hook(Family::Bridge, number, trip)
        } else {
            trip.into()
        }
    }

    pub(super) fn is_bridge_filtered(self, packet: &Packet) -> bool {
        let program = if packet.is_ipv6() { "ip6tables" } else { "iptables" };
        self.walker.host.is_on(&format!("net.bridge.bridge-nf-call-{program}"))
    }

    /// Passes a frame from one port to another. With `br_netfilter`, it meets IP's hooks on the way.
    fn bridge(self, input: &Device, mut trip: Trip) -> Trips {
        let is_filtered = self.is_bridge_filtered(&trip.packet);
        let ip_hook = |point, trip: Trip| {
            if is_filtered { self.walker.ip_hook(point, trip) } else { trip.into() }
        };
        if let Some(trunk) = &self.connection.needs.trunk {
            match self.walker.host.link_named(trunk) {
                None => return trip.blocked(Reason::NoLink(trunk.clone())).into(),
                Some(link) if !link.up => {
                    return trip.blocked(Reason::LinkDown(trunk.clone())).into();
                }
                Some(link) if link.master != Some(input.link.id) => {
                    let (port, bridge) = (trunk.clone(), input.link.name.clone());
                    return trip.blocked(Reason::Detached { port, bridge }).into();
                }
                Some(_) => {}
            }
        }
        let guest_port = match &self.connection.origin {
            Origin::Bridged { port, .. } if trip.packet.is_reply() => port.clone(),
            _ => None,
        };
        let output = Device { link: input.link.clone(), port: guest_port };
        trip.packet.is_bridged = true;
        trip.far_side.get_or_insert(Side::Link(output.clone()));
        ip_hook(Prerouting, trip)
            .then(|mut trip| {
                trip.packet.output = Some(output.clone());
                self.bridge_hook(input, Forward as u32, trip)
            })
            .then(|trip| ip_hook(Forward, trip))
            .then(|trip| self.bridge_hook(input, Postrouting as u32, trip))
            .then(|mut trip| {
                trip.packet.input = None;
                ip_hook(Postrouting, trip)
            })
            .then(|trip| match trip.flow.has_destination_nat() {
                false => trip,
                true => trip.lost_sight(Reason::Opaque(
                    Layer::Nat,
                    "a bridged frame gets a new destination".into(),
                )),
            })
    }

    pub(super) fn query(self, packet: &Packet, ends: Ends, mark: u32) -> RouteQuery {
        RouteQuery {
            to: ends.destination.address,
            from: Some(ends.source.address).filter(|source| !source.is_unspecified()),
            transport: self.connection.transport,
            source_port: ends.source.socket().port(),
            port: ends.destination.socket().port(),
            mark,
            user: packet.sender.unwrap_or(0),
            input: packet.input.as_ref().map(|device| device.link.id),
            output: None,
        }
    }

    /// Sends a packet of the node's own.
    fn originate(self, trip: Trip) -> Trips {
        let host = self.walker.host;
        let sourced = match trip.packet.ends.source.address.is_unspecified() {
            true => self.pick_source(trip),
            false => trip.into(),
        };
        sourced
            .then(|trip| {
                let query = self.query(&trip.packet, trip.packet.ends, 0);
                let mut trips = Trips::default();
                // Depending on the kernel, an IPv6 socket keeps the route that it found before it had a source.
                if query.to.is_ipv6() && self.connection.from.is_none() && !trip.packet.is_reply() {
                    trips = self
                        .take_route(trip.clone(), host.route(RouteQuery { from: None, ..query }));
                }
                trips.add_all(self.take_route(trip, host.route(query)));
                trips
            })
            .then(|trip| self.walker.ip_hook(Output, trip))
            .then(|mut trip| match trip.packet.routed_for.take() {
                Some((ends, mark)) => {
                    // The kernel leaves a source out of this look-up if it is not the node's.
                    let query = self.query(&trip.packet, ends, mark);
                    let query = RouteQuery {
                        from: query.from.filter(|from| host.is_local(*from)),
                        ..query
                    };
                    self.take_route(trip, host.route(query))
                }
                None => trip.into(),
            })
            .then(|trip| self.leave(trip))
    }

    /// Gives a first packet its source address. Each hop of a route can have its own.
    fn pick_source(self, trip: Trip) -> Trips {
        let (host, unbound) = (self.walker.host, self.query(&trip.packet, trip.packet.ends, 0));
        let found = match host.route(unbound) {
            Ok(found) => found,
            Err(refusal) => return self.without_route(trip, unbound, refusal).into(),
        };
        let through = |hop: &Hop| host.route(RouteQuery { output: Some(hop.link), ..unbound }).ok();
        let others = found.hops.iter().skip(1).filter_map(through);
        let mut sources: Vec<Option<IpAddr>> = vec![found.source];
        sources.extend(others.map(|other| other.source).filter(|source| *source != found.source));
        let is_usable =
            |source: &IpAddr| found.is_local || !(source.is_loopback() || needs_link(*source));
        let mut trips = Trips::default();
        for source in sources {
            let mut trip = trip.clone();
            let Some(source) = source.filter(is_usable) else {
                trips.add(trip.blocked(Reason::NoSource { to: unbound.to }));
                continue;
            };
            trip.packet.ends.source.address = source;
            (trip.flow.original, trip.flow.translated) = (trip.packet.ends, trip.packet.ends);
            trips.add(trip);
        }
        trips
    }

    /// With no route, IPv6 picks a source address and looks again, so a rule for that source can help.
    fn without_route(self, trip: Trip, query: RouteQuery, refusal: Refusal) -> Trip {
        let host = self.walker.host;
        let has_route = |address: &Address| {
            address.ip().is_ipv6()
                && address.is_lasting()
                && host.route(RouteQuery { from: Some(address.ip()), ..query }).is_ok()
        };
        match query.to.is_ipv6() && host.addresses(None).iter().any(has_route) {
            true => trip.lost_sight(Reason::Opaque(
                Layer::Route,
                "only some source addresses have a route".into(),
            )),
            false => refused(trip, refusal),
        }
    }

    /// Gives the packet its outgoing link, with one branch for each hop that the kernel can pick.
    fn take_route(self, trip: Trip, route: Result<Routed, Refusal>) -> Trips {
        let (routed, mut trips) = match route {
            Ok(routed) => (routed, Trips::default()),
            Err(refusal) => return refused(trip, refusal).into(),
        };
        for hop in &routed.hops {
            let (mut trip, to) = (trip.clone(), trip.packet.ends.destination.address);
            let Some(link) = self.walker.host.link(hop.link) else {
                return refused(trip, Refusal::Failed).into();
            };
            let reason = match routed.is_local {
                true => Reason::Local(to),
                false => Reason::Routed {
                    to,
                    slot: routed.slot,
                    link: link.name.clone(),
                    gateway: hop.gateway,
                },
            };
            trip.note(StepResult::Ok, reason);
            let port = match &self.connection.origin {
                Origin::Link { link: origin, port }
                    if trip.packet.is_reply() && *origin == link.name =>
                {
                    port.clone()
                }
                _ => None,
            };
            (trip.packet.output, trip.packet.gateway) = (Some(Device { link, port }), hop.gateway);
            trips.add(trip);
        }
        trips
    }

    /// Takes a packet that has arrived, and delivers or forwards it.
    fn receive(self, trip: Trip) -> Trips {
        self.walker.ip_hook(Prerouting, trip).then(|mut trip| {
            let (host, packet) = (self.walker.host, &trip.packet);
            let Some(input) = packet
                .input
                .as_ref()
                .map(|device| device.link.clone())
                .filter(|link| !link.is_loopback())
            else {
                return self.deliver(trip);
            };
            let query = self.query(packet, packet.ends, packet.mark);
            let (route, to, from) = (host.route(query), query.to, packet.ends.source.address);
            if route.as_ref().is_ok_and(|routed| routed.is_local) {
                trip.note(StepResult::Ok, Reason::Local(to));
                return self.deliver(trip);
            }
            let is_local = host.is_local(to);
            let must_end_here = match (&self.connection.origin, packet.is_reply()) {
                (Origin::Node { .. }, true) => true,
                (_, is_reply) => {
                    !is_reply && self.connection.needs.ends_here && to == self.connection.to.ip()
                }
            };
            let is_on = match to {
                IpAddr::V4(_) => input.has_on("ipv4", "forwarding"),
                IpAddr::V6(_) => {
                    host.is_on("net.ipv6.conf.all.forwarding")
                        || host.is_on(&Sysctl::name_for("ipv6", &input.name, "force_forwarding"))
                }
            };
            let is_source_refused = to.is_ipv4()
                && route == Err(Refusal::Discarded)
                && host.route(RouteQuery { from: None, input: None, ..query }).is_ok();
            let forwarding = Reason::Forwarding { link: input.name.clone(), is_on };
            if must_end_here && !is_local {
                return trip.blocked(Reason::NotHeld(to)).into();
            } else if self.connection.needs.stays_here && !is_local && !packet.is_reply() {
                let why =
                    format!("NAT hands the connection to {}", packet.ends.destination.socket());
                return trip.blocked(Reason::Opaque(Layer::Nat, why)).into();
            } else if is_source_refused {
                return trip.blocked(Reason::ReversePath { from, link: input.name.clone() }).into();
            } else if !is_on && !is_local {
                return trip.blocked(forwarding).into();
            }
            trip.note(StepResult::Ok, forwarding);
            self.take_route(trip, route)
                .then(|trip| self.walker.ip_hook(Forward, trip))
                .then(|trip| self.leave(trip))
        })
    }

    /// Takes a routed packet out of the node, or over loopback back into it.
    fn leave(self, trip: Trip) -> Trips {
        self.walker.ip_hook(Postrouting, trip).then(|mut trip| {
            let Some(output) = trip.packet.output.clone() else {
                return trip.into();
            };
            if let Some(reason) = self.wrong_exit(&trip, &output.link) {
                return match self.may_come_back(&trip.packet, &output.link) {
                    true => trip.lost_sight(reason).into(),
                    false => trip.blocked(reason).into(),
                };
            } else if let Some(reason) = self.fault_of(&output.link) {
                return trip.blocked(reason).into();
            } else if output.link.is_loopback() {
                (trip.packet.input, trip.packet.output) = (Some(output.clone()), None);
                return Trips::from(self.walker.cross(trip, &output))
                    .then(|trip| self.walker.device_hook(&output, false, trip))
                    .then(|trip| self.receive(trip));
            }
            trip.packet.input = None;
            self.bridge_hook(&output, Output as u32, trip)
                .then(|trip| self.bridge_hook(&output, Postrouting as u32, trip))
                .then(|trip| self.walker.device_hook(&output, true, trip))
                .then(|trip| self.walker.cross(trip, &output))
                .then(|trip| self.walker.find_next_hop(trip, &output))
                .then(|trip| self.walker.meet_gateway(trip, &output))
                .then(|trip| match trip.packet.turn {
                    Turn::First => Trips::from(self.expect_reply(trip, &output))
                        .then(|trip| self.with_other_way_back(trip, &output)),
                    _ => trip.into(),
                })
        })
    }

    /// Hands a packet to its socket.
    fn deliver(self, trip: Trip) -> Trips {
        self.walker.ip_hook(Input, trip).then(|mut trip| {
            if trip.packet.turn != Turn::First {
                return trip;
            }
            let (Connection { transport, needs, .. }, host) = (self.connection, self.walker.host);
            let (transport, address) = (*transport, trip.packet.ends.destination.socket());
            let is_taken_on_purpose = || {
                let sockets = host.listeners_on(transport, address.port()).unwrap_or_default();
                sockets.iter().any(|socket| socket.address == address)
            };
            if host.is_balanced(transport, address) {
                return trip.lost_sight(Reason::Opaque(
                    Layer::Nat,
                    format!("IPVS hands {address} to one of its servers"),
                ));
            } else if needs.leaves_node && address == self.connection.to && !is_taken_on_purpose() {
                let all = host.addresses(None);
                let holder = all
                    .iter()
                    .find(|known| known.ip() == address.ip())
                    .and_then(|known| host.link(known.id.link));
                return trip.blocked(Reason::Captured {
                    address: address.ip(),
                    link: holder.map(|link| link.name.clone()),
                });
            }
            // A connection that is redirected to this node depends on a socket here, whatever it was meant for.
            let needs_listener = needs.listener || address != self.connection.to;
            let Some(on_port) = host
                .listeners_on(transport, address.port())
                .or((!needs_listener).then(Default::default))
            else {
                return trip.lost_sight(Reason::Opaque(
                    Layer::Listener,
                    "the kernel does not list its sockets".into(),
                ));
            };
            let sockets = || on_port.iter().filter(|socket| socket.takes(transport, address));
            let takes_link = |socket: &&Listener| {
                socket.device.zip(trip.packet.input.as_ref()).is_none_or(|(device, input)| {
                    let holds = || {
                        host.addresses(Some(device)).iter().any(|known| known.ip() == address.ip())
                    };
                    [Some(input.link.id), input.link.master].contains(&Some(device))
                        || (input.link.is_loopback() && holds())
                })
            };
            let found = sockets()
                .filter(takes_link)
                .max_by_key(|socket| !socket.address.ip().is_unspecified());
            match (found, sockets().next()) {
                (Some(socket), _) => trip.note(
                    StepResult::Ok,
                    Reason::Listener { transport, address: socket.address, cgroup: socket.cgroup },
                ),
                (None, Some(other)) => {
                    let id = other.device.unwrap_or_default();
                    let device = host.link(id).map(|link| link.name.clone()).ok_or(id);
                    return trip.blocked(Reason::OtherDevice {
                        transport,
                        address: other.address,
                        device,
                    });
                }
                (None, None) if needs_listener => {
                    return trip.blocked(Reason::NoListener(transport, address));
                }
                (None, None) => {}
            }
            Trip {
                far_side: Some(Side::Node { user: found.map_or(0, |socket| socket.user) }),
                ..trip
            }
        })
    }
}

fn refused(trip: Trip, refusal: Refusal) -> Trip {
    let reason = Reason::Refused { to: trip.packet.ends.destination.address, refusal };
    if refusal == Refusal::Failed { trip.lost_sight(reason) } else { trip.blocked(reason) }
}
