//! Renews the watchlist from one read. This file has the ways out, and what all targets share.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use jiff::Timestamp;

use super::disturbance::Disturbance;
use super::sockets::{Census, Established};
use super::watchlist::{MAX_DESTINATIONS, MAX_PEERS, NAME_RESOLUTION, Probe, Role, Target, Watch};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::prefixes::{Prefixes, middle, needs_link};
use crate::model::network::section::DNS;
use crate::model::network::{Link, Network};
use crate::model::paths::destinations::{FAR_IPV4, FAR_IPV6};
use crate::model::paths::path::{Destination, Path, PathKey, Purpose, RouteRole};
use crate::model::walk::Walker;
use crate::model::walk::connection::{Connection, Origin};
use crate::model::walk::host::Transport;

pub(super) const HTTPS: u16 = 443;
const DNS_PORT: u16 = 53;
/// A network is tried on this port too, so that closing HTTPS alone does not cut it off.
const OTHER_PORT: u16 = 22;

pub(super) type Watches = BTreeMap<Target, Watch>;

/// All that one read knows.
pub struct Gatherer<'a> {
    pub network: &'a Network,
    pub coverage: &'a Coverage,
    pub scope: &'a Scope,
    pub census: Census<'a>,
    pub walker: &'a Walker<'a>,
    /// `None` means that every target is walked.
    pub disturbance: Option<Disturbance>,
    pub now: Timestamp,
}

impl Gatherer<'_> {
    pub(super) fn add_ways_out(&self, old: &Watches, new: &mut Watches) {
        let mut paths: Vec<(&PathKey, &Path)> = self.network.paths.answers.iter().collect();
        paths.retain(|(_, path)| {
            let is_own = path.route.as_ref().is_none_or(|route| route.role == RouteRole::Own);
            path.purpose <= Purpose::NameServer
                || (matches!(path.purpose, Purpose::Subnet | Purpose::Route) && is_own)
        });
        paths.sort_by_key(|(_, path)| path.purpose);
        for (key, path) in paths.into_iter().take(MAX_DESTINATIONS) {
            for (target, probes) in self.destination(*key, path) {
                self.renew(target, probes, (old, new));
            }
        }
        // A server on loopback has no route to lose, but the firewall sees its packets.
        for server in self.network.name_servers().filter(IpAddr::is_loopback) {
            let path = PathKey::to(Destination::Address(server));
            let connection = Connection::from_node(Transport::Udp, (server, DNS_PORT).into());
            let target = Target::Destination { purpose: Purpose::NameServer, path, port: None };
            self.renew(target, vec![Probe::new(Role::Sample(0), connection)], (old, new));
        }
        if self.network.sections.contains_key(&DNS.into()) {
            // With no server listed, glibc asks this address.
            let mut connection =
                Connection::from_node(Transport::Udp, (Ipv4Addr::LOCALHOST, DNS_PORT).into());
            connection.needs.listener = true;
            self.renew(Target::Resolver, vec![Probe::new(Role::Sample(0), connection)], (old, new));
        }
        self.add_peers(old, new);
    }

    fn renew(&self, target: Target, probes: Vec<Probe>, (old, new): (&Watches, &mut Watches)) {
        let name = match &target {
            Target::Destination {
                path: PathKey { destination: Destination::Address(ip), .. },
                port: Some(port),
                ..
            } => SocketAddr::new(*ip, *port).to_string(),
            Target::Destination { path, .. } => path.to_string(),
            Target::Peer(address) => address.to_string(),
            _ => NAME_RESOLUTION.into(),
        };
        let known = old.get(&target).cloned().unwrap_or_default();
        let watch = new.entry(target).or_insert(Watch { name, ..known });
        probes.into_iter().for_each(|probe| watch.put(probe));
    }

    /// The probes of one destination. A prefix or the Internet has two, since a ban of one address must not
    /// look like the loss of them all.
    fn destination(&self, key: PathKey, path: &Path) -> Vec<(Target, Vec<Probe>)> {
        let probe = |number: u8, transport: Transport, to: IpAddr, port: u16| {
            Probe::new(
                Role::Sample(number),
                Connection {
                    from: key.from,
                    ..Connection::from_node(transport, (to, port).into())
                },
            )
        };
        let target = |path_key: PathKey, port: Option<u16>| Target::Destination {
            purpose: path.purpose,
            path: path_key,
            port,
        };
        let https = probe(0, Transport::Tcp, path.probe, HTTPS);
        match key.destination {
            Destination::Internet(half) if half.addr().is_ipv4() => {
                let upper = IpNet::new_assert(FAR_IPV4, 1).trunc();
                let whole = PathKey { destination: Destination::Internet(upper), ..key };
                vec![(
                    target(whole, None),
                    vec![Probe { role: Role::Sample((half == upper).into()), ..https }],
                )]
            }
            Destination::Internet(_) => {
                let other = middle(IpNet::new_assert(FAR_IPV6, 4).trunc());
                vec![(target(key, None), vec![https, probe(1, Transport::Tcp, other, HTTPS)])]
            }
            Destination::Prefix(prefix) => {
                let other = self.free_address(prefix).unwrap_or(path.probe);
                vec![(target(key, None), vec![https, probe(1, Transport::Tcp, other, OTHER_PORT)])]
            }
            Destination::Address(address) => {
                let watched =
                    self.scope.watched_ports.iter().filter(|watched| watched.ip() == address);
                let mut all: Vec<(Target, Vec<Probe>)> = watched
                    .map(|to| {
                        (
                            target(key, Some(to.port())),
                            vec![probe(0, Transport::Tcp, address, to.port())],
                        )
                    })
                    .collect();
                if self.network.name_servers().any(|server| server == address) {
                    all.push((
                        target(key, None),
                        vec![probe(0, Transport::Udp, address, DNS_PORT)],
                    ));
                }
                if all.is_empty() { vec![(target(key, None), vec![https])] } else { all }
            }
        }
    }

    /// An address in the prefix that is not the node's. It lies in the middle, where few rules name one.
    pub(super) fn free_address(&self, prefix: IpNet) -> Option<IpAddr> {
        let is_taken = |ip: &IpAddr| self.walker.host.is_local(*ip);
        let taken: Prefixes =
            [middle(prefix)].into_iter().filter(is_taken).map(IpNet::from).collect();
        let starts = [middle(prefix), prefix.addr()].into_iter();
        starts
            .filter_map(|start| taken.free_address(prefix, start, prefix.prefix_len()))
            .find(|ip| !is_taken(ip))
    }

    pub(super) fn link_with(&self, address: IpAddr) -> Option<&Link> {
        let all = self.walker.host.addresses(None);
        self.network.links.get(&all.iter().find(|known| known.ip() == address)?.id.link)
    }

    fn add_peers(&self, old: &Watches, new: &mut Watches) {
        let (host, mut count): (_, usize) = (self.walker.host, 0);
        for (target, watch) in old.iter().filter(|(target, _)| matches!(target, Target::Peer(_))) {
            let is_recent = watch.probes.iter().any(|probe| probe.is_recent(self.now));
            if is_recent || watch.harm.is_some() {
                let mut watch = watch.clone();
                // A program whose source address has gone gets another.
                watch.probes.iter_mut().for_each(|probe| {
                    probe.connection.from =
                        probe.connection.from.filter(|from| host.is_local(*from))
                });
                new.insert(target.clone(), watch);
                count += 1;
            }
        }
        let mut is_uplinks: BTreeMap<IpAddr, bool> = BTreeMap::new();
        for Established { local, remote, user, is_bound_to_device } in
            self.census.outgoing(host.ephemeral_ports())
        {
            let (target, ip) = (Target::Peer(*remote), remote.ip());
            let known = new.get(&target).and_then(|watch| watch.probes.first());
            if known
                .map_or(count >= MAX_PEERS, |probe| probe.seen == Some(self.now) && user.is_none())
                || (*is_bound_to_device || ip == local.ip() || ip.is_loopback() || needs_link(ip))
                || self.scope.lets_address_vary(ip)
                || !*is_uplinks.entry(local.ip()).or_insert_with(|| {
                    !local.ip().is_loopback()
                        && self
                            .link_with(local.ip())
                            .is_none_or(|link| !host.is_for_workloads(link))
                })
            {
                continue;
            }
            count += usize::from(known.is_none());
            let origin = user
                .map(|user| Origin::Node { user })
                .or(known.map(|probe| probe.connection.origin.clone()));
            let mut connection = Connection::from_node(Transport::Tcp, *remote);
            connection.from = Some(local.ip()).filter(|from| host.is_local(*from));
            (connection.origin, connection.needs.leaves_node) =
                (origin.unwrap_or(connection.origin), true);
            let probe = Probe { seen: Some(self.now), ..Probe::new(Role::Seen(ip), connection) };
            self.renew(target, vec![probe], (&Watches::new(), new));
        }
    }
}
