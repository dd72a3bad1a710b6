//! Puts the live workloads on the watchlist. A workload is known by its link, since netdrift cannot look
//! into its namespace.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;

use super::gathering::{Gatherer, HTTPS, Watches};
use super::plumbing::{lost_overlay, lost_workload_route};
use super::watchlist::{Deed, MAX_CLIENTS, MAX_WORKLOADS, Probe, Role, Target, Watch};
use crate::model::managed::links::may_be_trunk;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::prefixes::needs_link;
use crate::model::network::rule::is_single;
use crate::model::network::section::WORKLOADS;
use crate::model::network::{Address, Link, LinkId};
use crate::model::paths::destinations::far_address;
use crate::model::walk::connection::{Connection, Origin};
use crate::model::walk::host::Transport;
use crate::model::walk::rules::{HookPoint, Part};

/// The node is taken to reach its workloads on this port.
const HTTP: u16 = 80;
/// This stands for a guest on a bridge that has no subnet. It is reserved for documentation.
const ANY_GUEST: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 128));

/// A workload's address, and whether that is only a guess.
type Found<'a> = (&'a Link, IpAddr, bool);

/// The watches of workloads, by their link and by whether they are for IPv6. Unlike its address, those stay
/// the same for as long as a workload lives.
pub(super) fn by_link(watches: &Watches) -> HashMap<(LinkId, bool), &Watch> {
    let workloads = watches.iter().filter_map(|(target, watch)| match target {
        Target::Workload { address, .. } => Some(((watch.link, address.is_ipv6()), watch)),
        _ => None,
    });
    workloads.collect()
}

impl Gatherer<'_> {
    /// `losses` are the changes to plumbing since the last read. They tell of what that read never saw.
    pub(super) fn add_workloads(&self, old: &Watches, new: &mut Watches, losses: &[Deed]) {
        if self.scope.ignores_section(WORKLOADS) {
            return;
        }
        let overlays = old.keys().filter(|target| matches!(target, Target::Overlay(_))).cloned();
        for target in
            overlays.chain(losses.iter().filter_map(lost_overlay).cloned().map(Target::Overlay))
        {
            if let Target::Overlay(link) = &target
                && self.network.link_named(link).is_some_and(|link| !self.scope.ignores_link(link))
            {
                let watch = Watch {
                    name: link.to_string(),
                    ..old.get(&target).cloned().unwrap_or_default()
                };
                new.insert(target, watch);
            }
        }
        let live =
            self.network.links.values().filter(|link| self.is_live(link)).take(MAX_WORKLOADS);
        let live: BTreeMap<&Name, &Link> = live.map(|link| (&link.name, link)).collect();
        if live.is_empty() {
            return;
        }
        let known = old.iter().filter_map(|(target, watch)| match target {
            Target::Workload { link, address } => {
                let link = *live.get(link).filter(|link| link.id == watch.link)?;
                let bridge = link.master.and_then(|id| self.network.name_of(id));
                bridge.is_none_or(|bridge| watch.device.as_ref() == Some(bridge)).then_some((
                    link,
                    *address,
                    watch.is_guessed,
                ))
            }
            _ => None,
        });
        let lost = losses.iter().filter_map(lost_workload_route);
        let lost = lost.filter_map(|(link, address)| Some((*live.get(link)?, address, false)));
        let (real, guessed): (Vec<Found>, Vec<Found>) =
            self.on_bridges(&live).into_iter().partition(|(.., is_guessed)| !is_guessed);
        // A workload has one address in each family, from the best of these sources.
        let found =
            self.routed(&live).into_iter().chain(real).chain(known).chain(lost).chain(guessed);
        let mut taken: HashSet<(LinkId, bool)> = HashSet::new();
        let found = found.filter(|(link, address, _)| taken.insert((link.id, address.is_ipv6())));
        let mut used: HashMap<IpAddr, Vec<SocketAddr>> = HashMap::new();
        for connection in self.census.connections {
            used.entry(connection.remote.ip()).or_default().push(connection.local);
        }
        let (earlier, trunks) = (by_link(old), self.trunks());
        for (link, address, is_guessed) in found.take(MAX_WORKLOADS) {
            let target = Target::Workload { link: link.name.clone(), address };
            let known = old.get(&target).filter(|watch| watch.link == link.id).cloned();
            // Harm goes on under a new address, as when a first packet replaces the guess.
            let harmed = || {
                let earlier = earlier.get(&(link.id, address.is_ipv6()));
                let mut watch = earlier.copied().filter(|watch| watch.harm.is_some())?.clone();
                watch.probes.retain(|probe| !probe.is_real());
                Some(watch)
            };
            let known = known.or_else(harmed).unwrap_or_default();
            let device = link
                .master
                .and_then(|id| self.network.name_of(id).cloned())
                .or(known.device.clone());
            let name = if is_guessed {
                link.name.to_string()
            } else {
                format!("{address} on {}", link.name)
            };
            let mut watch = Watch { name, device, link: link.id, is_guessed, ..known };
            let trunk = link.master.and_then(|bridge| trunks.get(&bridge));
            self.renew_workload(
                &mut watch,
                (link, trunk),
                address,
                used.get(&address).map_or(&[], Vec::as_slice),
            );
            new.insert(target, watch);
        }
    }

    /// Finds a working VLAN or tunnel of each bridge that has an uplink. It is `None` if the bridge
    /// also has an uplink of another kind, and so depends on no trunk.
    fn trunks(&self) -> HashMap<LinkId, Option<Name>> {
        let mut ports: Vec<&Link> =
            self.coverage.links(self.network).filter(|port| port.up).collect();
        ports.sort_by_key(|port| !may_be_trunk(port));
        let trunk =
            |port: &Link| Some((port.master?, may_be_trunk(port).then(|| port.name.clone())));
        ports.into_iter().filter_map(trunk).collect()
    }

    /// A normal end takes the link away, or at least its other end.
    fn is_live(&self, link: &Link) -> bool {
        let master = link.master.and_then(|id| self.network.links.get(&id));
        matches!(link.kind, LinkKind::Veth | LinkKind::Tap | LinkKind::Netkit)
            && (link.up && link.carrier && !link.has_local_peer)
            && !(self.coverage.has_device(&link.name) || self.scope.ignores_link(link))
            && master.is_none_or(|master| master.is_bridge() && !self.scope.ignores_link(master))
    }

    /// The workloads that have a route of their own.
    fn routed<'a>(&self, live: &BTreeMap<&Name, &'a Link>) -> Vec<Found<'a>> {
        let routes = self.network.all_routes().filter(|route| is_single(&route.slot.destination));
        let found = routes.filter_map(|route| match &route.hops[..] {
            [hop]
                if hop.gateway.is_none()
                    && !route.protocol.is_kernel()
                    && !route.makes_addresses_local() =>
            {
                Some((
                    *live.get(self.network.name_of(hop.link)?)?,
                    route.slot.destination.addr(),
                    false,
                ))
            }
            _ => None,
        });
        found.filter(|(link, address, _)| link.master.is_none() && !needs_link(*address)).collect()
    }

    fn on_bridges<'a>(&self, live: &BTreeMap<&Name, &'a Link>) -> Vec<Found<'a>> {
        let mut ports: BTreeMap<LinkId, BTreeMap<LinkId, &Link>> = BTreeMap::new();
        for (bridge, port) in live.values().filter_map(|port| Some((port.master?, *port))) {
            ports.entry(bridge).or_default().insert(port.id, port);
        }
        let mut found: Vec<Found> = Vec::new();
        for (bridge, ports) in ports {
            let addresses =
                self.network.addresses_on(bridge).filter(|address| address.is_lasting());
            let subnets: Vec<IpNet> = addresses.filter_map(Address::subnet).collect();
            if subnets.is_empty() {
                found.extend(ports.values().map(|port| (*port, ANY_GUEST, true)));
            }
            subnets
                .into_iter()
                .for_each(|subnet| found.extend(self.in_subnet(bridge, &ports, subnet)));
        }
        found
    }

    /// Finds the addresses behind a bridge's ports. The neighbour table has those that have spoken to the
    /// node. CNI's plugins also give each workload a rule for its NAT, in the order of the ports.
    fn in_subnet<'a>(
        &self,
        bridge: LinkId,
        ports: &BTreeMap<LinkId, &'a Link>,
        subnet: IpNet,
    ) -> Vec<Found<'a>> {
        let (host, mut silent, mut found) = (self.walker.host, ports.clone(), Vec::new());
        let routes = self.network.default_routes().flat_map(|route| self.network.hops_of(route));
        let gateways: Vec<IpAddr> = routes.filter_map(|hop| hop.gateway).collect();
        let mut neighbours = host.neighbours(bridge).to_vec();
        neighbours.retain(|entry| subnet.contains(&entry.address));
        neighbours.sort_by_key(|entry| (!gateways.contains(&entry.address), entry.address));
        for entry in neighbours.iter().take(2 * MAX_WORKLOADS) {
            let port = entry.mac.and_then(|mac| silent.remove(&host.port_of(bridge, mac)?));
            // The port with the gateway behind it is the uplink.
            found.extend(
                port.filter(|_| !gateways.contains(&entry.address))
                    .map(|port| (port, entry.address, false)),
            );
        }
        let mut named: Vec<IpAddr> =
            if silent.is_empty() { Vec::new() } else { self.sources_with_nat() };
        named.retain(|address| {
            subnet.contains(address) && found.iter().all(|(_, known, _)| known != address)
        });
        named.dedup();
        if named.len() == silent.len() {
            found.extend(silent.values().zip(named).map(|(port, address)| (*port, address, false)));
        } else if let Some(guess) = self.free_address(subnet) {
            found.extend(silent.values().map(|port| (*port, guess, true)));
        }
        found
    }

    fn sources_with_nat(&self) -> Vec<IpAddr> {
        let rules = self.walker.rules;
        let chains = rules.frame().nat_chains(HookPoint::Postrouting);
        let sources = |part: Part| match part {
            Part::Chain(indexed) => {
                let sources = indexed.prefixes.iter().filter_map(|[source, _]| *source);
                sources.filter(is_single).map(|source| source.addr()).collect()
            }
            _ => Vec::new(),
        };
        chains.filter_map(|chain| rules.part(&chain)).flat_map(sources).collect()
    }

    /// `used` are the node's own ends of its connections with the workload.
    fn renew_workload(
        &self,
        watch: &mut Watch,
        (link, trunk): (&Link, Option<&Option<Name>>),
        address: IpAddr,
        used: &[SocketAddr],
    ) {
        let host = self.walker.host;
        let (exit, port) = match &watch.device {
            Some(bridge) => (bridge.clone(), Some(link.name.clone())),
            None => (link.name.clone(), None),
        };
        let origin = Origin::Link { link: exit.clone(), port: port.clone() };
        let from_workload = |role: Role, origin: &Origin, to: SocketAddr| {
            Probe::new(
                role,
                Connection {
                    from: Some(address),
                    origin: origin.clone(),
                    ..Connection::from_node(Transport::Tcp, to)
                },
            )
        };
        // The node is no router for a guest whose bridge has an uplink, or has no address.
        let is_bridged = address == ANY_GUEST
            || host.link_named(&exit).is_some_and(|exit| !host.is_for_workloads(&exit));
        let way_out =
            if is_bridged { &Origin::Bridged { bridge: exit.clone(), port } } else { &origin };
        let mut out =
            from_workload(Role::ToInternet, way_out, (far_address(address), HTTPS).into());
        let had_trunk = watch.probes.iter().find_map(|probe| probe.connection.needs.trunk.as_ref());
        out.connection.needs.trunk =
            trunk.map_or(had_trunk, Option::as_ref).filter(|_| address == ANY_GUEST).cloned();
        watch.put(out);
        if address != ANY_GUEST {
            let mut connection = Connection::from_node(Transport::Tcp, (address, HTTP).into());
            connection.needs.exits = vec![(address, exit)];
            watch.put(Probe::new(Role::FromNode, connection));
        }
        let is_served = |to: SocketAddr| {
            self.census.listeners.iter().any(|listener| listener.takes(Transport::Tcp, to))
        };
        if watch.harm.is_none() {
            watch.probes.retain(|probe| {
                !probe.is_real() || (probe.is_recent(self.now) && is_served(probe.connection.to))
            });
        }
        for to in used.iter().filter(|to| is_served(**to)) {
            let (role, real) =
                (Role::ToNode(to.port()), watch.probes.iter().filter(|probe| probe.is_real()));
            if real.filter(|probe| probe.role != role).count() < MAX_CLIENTS {
                watch.put(Probe { seen: Some(self.now), ..from_workload(role, &origin, *to) });
            }
        }
    }
}
