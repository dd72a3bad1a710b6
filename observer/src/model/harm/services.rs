//! Puts the node's services on the watchlist, each with its clients.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use jiff::SignedDuration;

use super::gathering::{Gatherer, Watches};
use super::sockets::Established;
use super::watchlist::{MAX_CLIENTS, MAX_SERVICES, Probe, Role, Target, Watch};
use crate::model::network::Address;
use crate::model::network::prefixes::needs_link;
use crate::model::network::section::SERVICES;
use crate::model::paths::destinations::far_address;
use crate::model::walk::connection::{Connection, Origin};
use crate::model::walk::host::{Listener, Transport};

/// A UDP socket on an ephemeral port is a service only once it is this old. A younger one is most likely
/// waiting for the answer to a question of its own.
const MIN_EPHEMERAL_AGE: SignedDuration = SignedDuration::from_secs(30);

/// Where packets between two addresses arrive. Many services share the answers.
pub(super) type Arrivals = HashMap<(IpAddr, IpAddr), Option<Origin>>;

impl Gatherer<'_> {
    pub(super) fn add_services(&self, old: &Watches, new: &mut Watches) {
        if self.scope.ignores_section(SERVICES) {
            return;
        }
        let ephemeral = self.walker.host.ephemeral_ports();
        let is_fleeting = |socket: &Listener| {
            socket.transport == Transport::Udp && ephemeral.contains(&socket.address.port())
        };
        let mut listeners: Vec<&Listener> = self.census.listeners.iter().collect();
        listeners
            .sort_by_key(|socket| (is_fleeting(socket), socket.address.port(), socket.address));
        let mut clients: HashMap<u16, Vec<&Established>> = HashMap::new();
        for connection in self.census.connections {
            clients.entry(connection.local.port()).or_default().push(connection);
        }
        let (mut arrivals, earlier) = (Arrivals::new(), new.len());
        for listener in
            listeners.into_iter().filter(|listener| self.is_reachable_by_design(listener))
        {
            let (transport, address) = (listener.transport, listener.address);
            let families =
                [address.is_ipv6()].into_iter().chain(listener.is_dual_stack.then_some(false));
            for is_ipv6 in families {
                let target = Target::Service { transport, address, is_ipv6 };
                if new.len() - earlier >= MAX_SERVICES || new.contains_key(&target) {
                    continue;
                }
                let mut watch = old.get(&target).cloned().unwrap_or_default();
                let owner =
                    listener.cgroup.and_then(self.census.owner_of).map(|owner| format!("{owner} "));
                watch.name = format!("{}{transport}/{}", owner.unwrap_or_default(), address.port());
                watch.device = listener
                    .device
                    .and_then(|id| self.network.name_of(id).cloned().or(watch.device.take()));
                let age = self.now.duration_since(*watch.first_seen.get_or_insert(self.now));
                if !is_fleeting(listener) || age >= MIN_EPHEMERAL_AGE {
                    let clients = clients.get(&address.port()).map_or(&[][..], Vec::as_slice);
                    self.renew_probes(&mut watch, (listener, is_ipv6), clients, &mut arrivals);
                }
                if !self.scope.ignores_service(&watch.name) {
                    new.insert(target, watch);
                }
            }
        }
        // Harm outlasts its socket, unless the service now listens on another address.
        for (target, watch) in old.iter().filter(|(_, watch)| watch.open_harm().is_some()) {
            let has_moved =
                |other: &Target| socket_of(other) == socket_of(target) && !old.contains_key(other);
            if socket_of(target).is_some()
                && !new.keys().any(has_moved)
                && !self.scope.ignores_service(&watch.name)
            {
                new.entry(target.clone()).or_insert_with(|| watch.clone());
            }
        }
    }

    /// Whether the socket is meant for other machines, on an address that is meant to stay.
    fn is_reachable_by_design(&self, listener: &Listener) -> bool {
        let ip = listener.address.ip();
        let link = match listener.device {
            Some(id) => self.network.links.get(&id),
            None => Some(ip).filter(|ip| !ip.is_unspecified()).and_then(|ip| self.link_with(ip)),
        };
        let is_temporary = ip.is_ipv6()
            && link.is_some_and(|link| {
                self.network
                    .addresses_on(link.id)
                    .any(|address| address.temporary && address.ip() == ip)
            });
        !(listener.is_own
            || ip.is_loopback()
            || ip.is_multicast()
            || needs_link(ip)
            || is_temporary)
            && link.is_none_or(|link| {
                self.coverage.has_device(&link.name)
                    && !(link.is_loopback() && listener.device.is_some())
            })
    }

    pub(super) fn renew_probes(
        &self,
        watch: &mut Watch,
        (listener, is_ipv6): (&Listener, bool),
        connections: &[&Established],
        arrivals: &mut Arrivals,
    ) {
        let (host, port) = (self.walker.host, listener.address.port());
        let mut probe = |role: Role, from: IpAddr, to: IpAddr| {
            let (transport, to) = (listener.transport, SocketAddr::new(to, port));
            let origin = arrivals
                .entry((from, to.ip()))
                .or_insert_with(|| Origin::of_packet(from, to.ip(), host));
            let mut connection = Connection {
                from: Some(from),
                origin: origin.clone()?,
                ..Connection::from_node(transport, to)
            };
            connection.needs.ends_here = true;
            Some(Probe::new(role, connection))
        };
        if watch.harm.is_none() {
            watch.probes.retain(|probe| !probe.is_real() || probe.is_recent(self.now));
        }
        let mut clients: Vec<(IpAddr, IpAddr, bool)> =
            (watch.probes.iter().filter(|probe| probe.is_real()))
                .filter_map(|probe| Some((probe.connection.from?, probe.connection.to.ip(), false)))
                .collect();
        let is_its = |socket: &&&Established| {
            socket.local.is_ipv6() == is_ipv6 && listener.takes(Transport::Tcp, socket.local)
        };
        for Established { local, remote, .. } in connections.iter().filter(is_its) {
            let from = remote.ip();
            if let Some(known) = clients.iter_mut().find(|(client, ..)| *client == from) {
                *known = (from, local.ip(), true);
            } else if clients.len() < MAX_CLIENTS && !(needs_link(from) || host.is_local(from)) {
                clients.push((from, local.ip(), true));
            }
        }
        for (from, to, is_seen) in &clients {
            let renewed = probe(Role::Seen(*from), *from, *to);
            renewed
                .into_iter()
                .for_each(|probe| watch.put(Probe { seen: is_seen.then_some(self.now), ..probe }));
        }
        let Some(served) =
            self.served_address(listener, is_ipv6, clients.iter().map(|(_, to, _)| *to))
        else {
            return;
        };
        let link = self.link_with(served);
        let subnets = link
            .filter(|link| !link.is_loopback())
            .into_iter()
            .flat_map(|link| self.network.addresses_on(link.id));
        let subnet = subnets.filter(|address| address.ip() == served).find_map(Address::subnet);
        let near = subnet
            .and_then(|subnet| self.free_address(subnet))
            .map(|client| (Role::OnLink, client));
        let far = link
            .is_none_or(|link| !host.is_for_workloads(link))
            .then(|| (Role::BeyondGateway, far_address(served)));
        for (role, client) in near.into_iter().chain(far) {
            probe(role, client, served).into_iter().for_each(|probe| watch.put(probe));
        }
    }

    /// The address at which clients are taken to ask. For a socket on every address it is the one that they
    /// have used, or else the node's main one.
    fn served_address(
        &self,
        listener: &Listener,
        is_ipv6: bool,
        used: impl Iterator<Item = IpAddr>,
    ) -> Option<IpAddr> {
        let (bound, egress) = (listener.address.ip(), &self.network.egress);
        if !bound.is_unspecified() {
            return Some(bound);
        }
        let on_device = listener.device.into_iter().flat_map(|id| self.network.addresses_on(id));
        let on_device = on_device.filter(|address| address.is_lasting()).map(Address::ip);
        let main =
            if is_ipv6 { &egress.ipv6 } else { &egress.ipv4 }.as_ref().and_then(|exit| exit.source);
        let others = used
            .chain(main)
            .chain(self.coverage.addresses(self.network, self.scope).map(Address::ip));
        let is_uplinks = |ip: &IpAddr| {
            self.link_with(*ip).is_some_and(|link| !self.walker.host.is_for_workloads(link))
        };
        on_device
            .chain(others.filter(is_uplinks))
            .find(|ip| ip.is_ipv6() == is_ipv6 && !needs_link(*ip) && !ip.is_loopback())
    }
}

/// A service's protocol, port and family.
fn socket_of(target: &Target) -> Option<(Transport, u16, bool)> {
    match target {
        Target::Service { transport, address, is_ipv6 } => {
            Some((*transport, address.port(), *is_ipv6))
        }
        _ => None,
    }
}
