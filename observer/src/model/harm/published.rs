//! Puts the ports that NAT publishes for live workloads on the watchlist. CNI's `portmap` opens no socket
//! for such a port, so only its rule shows that it exists.

use std::collections::{BTreeMap, HashSet};
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::gathering::{Gatherer, Watches};
use super::services::Arrivals;
use super::watchlist::{MAX_PUBLISHED, Target, Watch, Watchlist};
use super::workloads::by_link;
use crate::model::firewall::ownership::{claim, lists_virtual_addresses};
use crate::model::firewall::rule::{
    META_L4PROTO, NETWORK_HEADER, NatKind, Operand, Relation, Rule, Statement, TRANSPORT_HEADER,
    Verdict,
};
use crate::model::firewall::subject::{Family, Item, Subject};
use crate::model::firewall::text::words::address;
use crate::model::network::name::Name;
use crate::model::network::rule::is_single;
use crate::model::network::section::SERVICES;
use crate::model::owners;
use crate::model::walk::host::{Listener, Transport};
use crate::model::walk::rules::{HookPoint, Part, Rules};

/// The most chains that are searched. CNI has one for each workload.
const MAX_CHAINS: usize = 2 * MAX_PUBLISHED;

/// What one rule of destination NAT publishes.
struct Publication {
    transport: Transport,
    /// The port on the node. Its address is unspecified unless the rule names one.
    address: SocketAddr,
    workload: IpAddr,
    is_by_program: bool,
}

impl Gatherer<'_> {
    /// Call this once the workloads are in `new`. A port stays on the list for as long as its workload
    /// does, since the loss of its rule is the very thing to notice.
    pub(super) fn add_published_ports(&self, old: &Watchlist, new: &mut Watches) {
        // The rules are searched even if no address is known, since only what is fetched is kept for the next read.
        let has_workloads = new.keys().any(|target| matches!(target, Target::Workload { .. }));
        if !has_workloads || self.scope.ignores_section(SERVICES) {
            return;
        }
        let workloads: BTreeMap<IpAddr, (&Name, &Watch)> = (new.iter())
            .filter_map(|(target, watch)| match target {
                Target::Workload { link, address } if !watch.is_guessed => {
                    Some((*address, (link, watch)))
                }
                _ => None,
            })
            .collect();
        let known = old.watches.iter().filter(|(target, watch)| {
            matches!(target, Target::Published { .. })
                && workloads.values().any(|(_, owner)| owner.link == watch.link)
        });
        let mut ports: Watches =
            known.map(|(target, watch)| (target.clone(), watch.clone())).collect();
        // A workload's address may be known only since its first packet. Its port can have lost its rule
        // since then, so the rules of the last read are searched too.
        let before = by_link(&old.watches);
        let is_learnt = |address: &IpAddr| {
            let key = workloads.get(address).map(|(_, owner)| (owner.link, address.is_ipv6()));
            key.and_then(|key| before.get(&key)).is_some_and(|watch| watch.is_guessed)
        };
        let earlier = old.rules.as_deref().filter(|_| workloads.keys().any(is_learnt));
        let earlier = earlier.into_iter().flat_map(|rules| publications(rules));
        let earlier = earlier.filter(|publication| is_learnt(&publication.workload));
        for Publication { transport, address, workload, is_by_program } in
            publications(self.walker.rules).into_iter().chain(earlier)
        {
            if let Some(&(link, owner)) = workloads.get(&workload)
                && ports.len() < MAX_PUBLISHED
            {
                let target = Target::Published { link: link.clone(), transport, address };
                ports.entry(target).or_insert(Watch {
                    name: format!("{workload} at {transport}/{}", address.port()),
                    device: owner.device.clone(),
                    link: owner.link,
                    is_by_program,
                    ..Watch::default()
                });
            }
        }
        let mut arrivals = Arrivals::new();
        for (target, mut watch) in ports {
            let Target::Published { transport, address, .. } = target else {
                continue;
            };
            let port = Listener::stand_in(transport, address);
            let overlaps = |socket: &Listener| {
                socket.takes(transport, address) || port.takes(socket.transport, socket.address)
            };
            // A socket that only reserves the port, as Podman's does, is no service. Any other, such as
            // Docker's proxy, serves the clients if the NAT goes, so the port is judged as that service.
            let is_reserved = watch.device.as_deref().is_some_and(owners::reserves_ports);
            if is_reserved {
                new.retain(|target, service| {
                    let is_its = matches!(target, Target::Service { transport, address, .. }
                        if overlaps(&Listener::stand_in(*transport, *address)));
                    !is_its || service.harm.is_some()
                });
            }
            let is_service = !is_reserved && self.census.listeners.iter().any(overlaps);
            if !is_service && !self.scope.ignores_service(&watch.name) {
                self.renew_probes(&mut watch, (&port, address.is_ipv6()), &[], &mut arrivals);
                for probe in &mut watch.probes {
                    probe.connection.needs.destination_nat = true;
                }
                new.insert(target, watch);
            }
        }
    }
}

/// Searches the chains of NAT that a packet from outside can reach. A cluster's services are left out,
/// since they come and go while their pods live on.
fn publications(rules: &dyn Rules) -> Vec<Publication> {
    let mut waiting: Vec<Subject> = rules.frame().nat_chains(HookPoint::Prerouting).collect();
    let (mut seen, mut found): (HashSet<Subject>, Vec<Publication>) = Default::default();
    while let Some(subject) = waiting.pop().filter(|_| seen.len() < MAX_CHAINS) {
        if lists_virtual_addresses(&subject) || !seen.insert(subject.clone()) {
            continue;
        }
        let Some(Part::Chain(indexed)) = rules.part(&subject) else {
            continue;
        };
        let is_by_program = claim(&subject).is_some();
        for (rule, [_, destination]) in indexed.chain.rules.iter().zip(&indexed.prefixes) {
            if let Some(Statement::Verdict(Verdict::Jump(name) | Verdict::Goto(name))) =
                rule.statements.last()
            {
                waiting.push(indexed.table.subject(Item::Chain(name.clone())));
            } else if let Some(workload) = new_destination(rule, indexed.table.family)
                && let Some((transport, port)) = matched_port(rule)
            {
                let any: IpAddr = IpNet::new_assert(workload, 0).network();
                let ip = destination.filter(is_single).map_or(any, |own| own.addr());
                let address = SocketAddr::new(ip, port);
                found.push(Publication { transport, address, workload, is_by_program });
            }
        }
    }
    found
}

/// The address that a rule hands its connections to, if it names one.
fn new_destination(rule: &Rule, family: Family) -> Option<IpAddr> {
    match rule.statements.last()? {
        Statement::Nat(nat) if nat.kind == NatKind::Destination => match nat.addresses.first()? {
            Operand::Constant(bytes) => address(bytes),
            _ => None,
        },
        Statement::Extension(target) if target.name.as_str() == "DNAT" => {
            address(target.nat_range(if family == Family::Ip6 { 16 } else { 4 })?.addresses[0])
        }
        _ => None,
    }
}

/// The protocol and the destination port that a rule is for. Of a range it is the first port.
fn matched_port(rule: &Rule) -> Option<(Transport, u16)> {
    const PORT: Operand = Operand::Payload { header: TRANSPORT_HEADER, offset: 2, length: 2 };
    /// The protocol field of IPv4's header.
    const PROTOCOL: Operand = Operand::Payload { header: NETWORK_HEADER, offset: 9, length: 1 };
    let (mut transport, mut port): (Option<Transport>, Option<u16>) = (None, None);
    for statement in &rule.statements {
        match statement {
            Statement::Compare {
                left: PORT,
                relation: Relation::Equal | Relation::AtLeast,
                right,
            }
            | Statement::Range { left: PORT, is_negated: false, first: right, .. } => {
                port = right.first_chunk().copied().map(u16::from_be_bytes);
            }
            Statement::Compare {
                left: Operand::Meta(META_L4PROTO) | PROTOCOL,
                relation: Relation::Equal,
                right,
            } => transport = Transport::ALL.iter().copied().find(|it| *right == [it.number()]),
            // The structs of the matches `tcp` and `udp` have the first destination port at this offset.
            Statement::Extension(matched) if Transport::from_word(&matched.name).is_some() => {
                port = matched.short(4).map(|first| first as u16);
            }
            _ => {}
        }
    }
    transport.zip(port.filter(|port| *port != 0))
}
