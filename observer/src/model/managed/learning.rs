//! Learns what the node's programs manage, from who makes each change and from the marks that they leave.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;

use super::floating::may_float;
use super::handover::{holders_routing, route_or_rule};
use super::links::may_be_trunk;
use crate::model::attribution::actor::{Actor, ActorKind};
use crate::model::attribution::cause::Causes;
use crate::model::facts::key::{Key, RouteKey};
use crate::model::facts::scope::Scope;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::protocols::RTPROT_KEEPALIVED;
use crate::model::network::route::{LOCAL_TABLE, MAIN_TABLE, RouteKind};
use crate::model::network::rule::is_single;
use crate::model::network::section::SYSCTL;
use crate::model::network::sysctl::Sysctl;
use crate::model::network::{Address, Link, Network};
use crate::model::owners::learnt::{Learnt, LearntFloating, SysctlUse, Withdrawal};
use crate::model::owners::table::{OWNERS, Owner};
use crate::model::owners::{
    RANGE_BITS, SOME_CNI, failover_program, is_beside, is_dhcp_client, is_network_manager,
    is_workload_bridge, may_be_one_nodes, node_subnets, program_behind, switches_on,
};
use crate::model::pair::Pair;

/// The largest number of things of one kind that are remembered.
const MAX_LEARNT: usize = 256;

/// The program behind an address that is known to float only because VRRP is spoken here.
const SOME_VRRP_DAEMON: &str = "a VRRP daemon";

/// The coming or the going of one fact.
#[derive(Clone, Copy)]
pub struct Act<'a> {
    pub key: &'a Key,
    pub is_present: bool,
    pub actor: &'a Actor,
    pub time: Timestamp,
}

impl Learnt {
    /// Learns from who did something. `network` may be from before that.
    pub fn follow(&mut self, act @ Act { key, is_present, actor, .. }: Act, network: &Network) {
        match key {
            Key::Address(link, cidr, _) => {
                let is_shared = || network.link_named(link).is_some_and(is_for_anycast);
                self.follow_address((cidr.addr(), link, is_shared), act);
            }
            Key::Route(route) if route.kind == RouteKind::Local => {
                if let Some(link) = key.device().filter(|_| is_single(&route.slot.destination)) {
                    let address = route.slot.destination.addr();
                    self.follow_address((address, link, || true), act);
                }
            }
            Key::Route(route) if leads_to_a_node(route) => {
                if let Some(program) = program_behind(actor, |owner| owner.routing_processes) {
                    self.add_node_subnet(route.slot.destination, program);
                }
            }
            Key::Link(link) if is_present && self.on_demand_links.len() < MAX_LEARNT => {
                // A runtime also makes a veth for each workload, which is never compared.
                if let Some(program) = runtime(actor).filter(|_| !is_workload_bridge(link))
                    && network.link_named(link).is_some_and(Link::is_bridge)
                {
                    self.on_demand_links.insert(link.clone(), program.into());
                }
            }
            Key::Section(fact)
                if fact.section.as_str() == SYSCTL
                    && is_runtimes_sysctl(&fact.name)
                    && runtime(actor).is_some() =>
            {
                self.sysctls.insert(fact.name.clone(), SysctlUse::ForWorkloads);
            }
            _ => {}
        }
    }

    fn follow_address(
        &mut self,
        (address, link, is_shared): (IpAddr, &Name, impl Fn() -> bool),
        Act { is_present, actor, time, .. }: Act,
    ) {
        // A failover program's script may start a DHCP client, whose leases stay with the node.
        if let Some(program) = failover_program(actor).filter(|_| !is_dhcp_client(actor)) {
            let is_control_plane =
                self.floating_mut(address).is_some_and(|known| known.is_control_plane);
            self.retire(address);
            self.add_floating(address, (link, is_shared()), program, true);
            if let Some(known) = self.floating.last_mut() {
                known.is_control_plane = is_control_plane;
                known.withdrawal = (!is_present && known.is_from_pool_owner())
                    .then(|| Withdrawal::new(actor, time));
            }
        } else if let Some(known) = self.floating_mut(address).filter(|known| known.link == *link) {
            known.is_taken_away = !is_present && actor.is_process() && known.knows_actor;
        }
    }

    /// Learns from the addresses that came or went with no known actor while a VRRP daemon ran. That
    /// happens across a restart, and without eBPF.
    ///
    /// A static secondary address can look the same, so this needs a further sign: the daemon started
    /// or stopped at the same time, or the address has no subnet, which is keepalived's default. A
    /// daemon moves its addresses together, so once a link has one, later ones are taken to be static.
    pub fn follow_unseen<'a>(
        &mut self,
        acts: impl Iterator<Item = Act<'a>>,
        networks @ Pair { old, new }: Pair<&Network>,
    ) {
        let floats = |Act { key, is_present, actor, .. }: Act<'a>| {
            let Key::Address(name, cidr, _) = key else {
                return None;
            };
            let network = if is_present { new } else { old };
            let link = (actor.kind == ActorKind::Unknown && (old.runs_vrrp || new.runs_vrrp))
                .then(|| network.link_named(name))??;
            let address = network.addresses_on(link.id).find(|known| known.id.cidr == *cidr)?;
            let stays = |own: &Address| {
                own.is_lasting()
                    && networks.into_iter().all(|side| side.address(own.ip()).is_some())
            };
            let is_floating = may_float(address, network)
                && (old.runs_vrrp != new.runs_vrrp || is_single(cidr))
                // Network managers give a static address a broadcast address, and keepalived does not.
                && address.attributes.is_none_or(|known| known.broadcast.is_none())
                && !is_for_anycast(link)
                && network.addresses_on(link.id).any(stays)
                && self.floating.iter().all(|known| known.link != *name);
            is_floating.then_some((address.ip(), name))
        };
        for (address, link) in acts.filter_map(floats).collect::<Vec<_>>() {
            self.add_floating(address, (link, false), SOME_VRRP_DAEMON, true);
        }
    }

    /// Notes the links that may be a tenant's, and that went in a way that a tenant's does not.
    /// `is_first` says that the changes happened while netdrift was stopped.
    pub fn follow_lost_links<'a>(
        &mut self,
        acts: impl Iterator<Item = Act<'a>>,
        Pair { old, new }: Pair<&Network>,
        is_first: bool,
    ) {
        for Act { key, is_present, actor, .. } in acts {
            if let Key::Link(name) = key
                && !is_present
                && (is_first || is_network_manager(actor))
                && !self.lost_links.contains(name)
                && old.link_named(name).is_some_and(|link| link.is_bridge() || may_be_trunk(link))
            {
                self.lost_links.push(name.clone());
            }
        }
        if !self.lost_links.is_empty() {
            let present: HashSet<&Name> = new.links.values().map(|link| &link.name).collect();
            self.lost_links.retain(|name| !present.contains(name));
            self.lost_links.drain(..self.lost_links.len().saturating_sub(MAX_LEARNT));
        }
    }

    /// Notes which of a holder's routes and rules another program has removed between two reads. That
    /// ends when they are back, or when the node hands an address over and so needs them no more.
    pub fn follow_routing(&mut self, networks: Pair<&Network>, causes: &Causes, scope: &Scope) {
        let Pair { old, new } = networks.map(|network| holders_routing(network, scope));
        // With no known actor, a handover shows in the address that goes at the same time.
        let keeps_addresses = LazyCell::new(|| {
            let Pair { old, new } = networks.map(|network| -> HashSet<IpAddr> {
                network.addresses.values().map(Address::ip).collect()
            });
            old.is_subset(&new)
        });
        let is_taken = |key: &&Key| match causes.get(key).map(|cause| &cause.actor) {
            Some(actor) if actor.is_process() => failover_program(actor).is_none(),
            _ => *keeps_addresses,
        };
        self.taken_away.extend(old.difference(&new).filter(is_taken).filter_map(route_or_rule));
        let present: Vec<_> = new.iter().filter_map(route_or_rule).collect();
        self.taken_away.retain(|known| !present.contains(known));
        self.taken_away.truncate(MAX_LEARNT);
        let is_handed_over =
            |ip: IpAddr| networks.old.address(ip).is_some() && networks.new.address(ip).is_none();
        if !self.taken_away.is_empty() && scope.floating().any(is_handed_over) {
            self.taken_away.clear();
        }
    }

    /// Tells the control plane's address from a pool's, on a node that runs an API server. `in_use`
    /// are the addresses at which that server has clients. Until one of them is a floating address,
    /// the oldest is taken for the control plane's, since its loss must not go unreported.
    pub fn follow_api_server(&mut self, in_use: &BTreeSet<IpAddr>) {
        let mut all: Vec<&mut LearntFloating> =
            self.floating.iter_mut().filter(|known| known.is_from_pool_owner()).collect();
        if all.iter().any(|known| in_use.contains(&known.address)) {
            all.iter_mut()
                .for_each(|known| known.is_control_plane = in_use.contains(&known.address));
        } else if all.iter().all(|known| !known.is_control_plane) {
            all.iter_mut().take(1).for_each(|known| known.is_control_plane = true);
        }
    }

    /// Learns from what a read shows by itself. `is_first` says that it is the first since the start.
    pub fn follow_read(&mut self, network: &Network, is_first: bool) {
        self.follow_markers(network);
        for known in self.floating.iter_mut().filter(|known| known.is_taken_away) {
            // An address that went with its link is explained by the finding about that link.
            known.is_taken_away = network.link_named(&known.link).is_some_and(|link| {
                link.up && network.addresses_on(link.id).all(|held| held.ip() != known.address)
            });
        }
        for known in &mut self.floating {
            if (known.is_withdrawn || known.withdrawal.is_some())
                && network.address(known.address).is_some()
            {
                (known.is_withdrawn, known.withdrawal) = (false, None);
            }
        }
        node_subnets(network).into_iter().for_each(|own| self.add_node_subnet(own, SOME_CNI));
        self.follow_sysctls(network, is_first);
    }

    /// Finds the floating addresses that carry their program's mark.
    fn follow_markers(&mut self, network: &Network) {
        for address in network.addresses.values().filter(|address| address.is_lasting()) {
            let Some(link) = network.links.get(&address.id.link) else {
                continue;
            };
            let is_shared = is_for_anycast(link);
            if address.attributes.is_some_and(|known| known.protocol == RTPROT_KEEPALIVED) {
                self.add_floating(address.ip(), (&link.name, is_shared), "keepalived", true);
            } else if link.virtual_router && address.valid_for.is_none() {
                self.add_floating(address.ip(), (&link.name, false), SOME_VRRP_DAEMON, true);
            }
        }
        let local = network.routes_in_table(LOCAL_TABLE);
        for route in local.filter(|route| is_single(&route.slot.destination)) {
            let protocol = route.attributes.as_ref().map(|known| known.protocol);
            let has_marked =
                |owner: &&Owner| protocol.is_some() && owner.local_route_protocol == protocol;
            if let Some(owner) = OWNERS.iter().find(has_marked)
                && let Some(link) = route.hops.first().and_then(|hop| network.name_of(hop.link))
            {
                self.add_floating(
                    route.slot.destination.addr(),
                    (link, true),
                    owner.program,
                    false,
                );
            }
        }
    }

    fn follow_sysctls(&mut self, network: &Network, is_first: bool) {
        let Some(section) = network.sections.get(&SYSCTL.into()) else {
            return;
        };
        let is_on = |name: &Name| {
            network.section_value(SYSCTL, name).is_some_and(|now| now.as_str() != "0")
        };
        let has_workloads = network.links.values().any(|link| {
            link.is_bridge()
                && (is_workload_bridge(&link.name) || self.maker_of(&link.name).is_some())
        });
        if is_first {
            self.sysctls.retain(|name, known| is_on(name) || *known != SysctlUse::Standing);
            // A workload would have switched IPv4's forwarding on, so no reboot explains that being off.
            let is_needed = |name: &Name| {
                has_workloads && name.starts_with("net.ipv4.") && name.contains("forward")
            };
            let off = self.sysctls.iter_mut().filter(|(name, _)| !is_on(name) && !is_needed(name));
            off.for_each(|(_, known)| *known = SysctlUse::Awaited);
        }
        let set = section.facts.iter().filter(|(_, fact)| fact.value.text.as_str() != "0");
        for name in set.map(|(name, _)| name).filter(|name| is_runtimes_sysctl(name)) {
            let now = match self.sysctls.get(name) {
                Some(SysctlUse::Awaited) => SysctlUse::ForWorkloads,
                None if has_workloads => SysctlUse::ForWorkloads,
                None if is_first => SysctlUse::Standing,
                _ => continue,
            };
            self.sysctls.insert(name.clone(), now);
        }
    }

    /// Adds an address, unless it is known. Past the limit, the one that moved longest ago is forgotten.
    fn add_floating(
        &mut self,
        address: IpAddr,
        (link, is_shared): (&Name, bool),
        program: &str,
        knows_actor: bool,
    ) {
        if self.floating_mut(address).is_none() {
            self.floating.drain(..(self.floating.len() + 1).saturating_sub(MAX_LEARNT));
            self.floating.push(LearntFloating {
                address,
                program: program.into(),
                link: link.clone(),
                is_shared,
                knows_actor,
                is_taken_away: false,
                is_withdrawn: false,
                withdrawal: None,
                is_control_plane: false,
            });
        }
    }

    fn add_node_subnet(&mut self, subnet: IpNet, program: &str) {
        let is_known = self.node_subnets.keys().any(|known| is_beside(subnet, *known, RANGE_BITS));
        if !is_known && self.node_subnets.len() < MAX_LEARNT {
            self.node_subnets.insert(subnet, program.into());
        }
    }

    fn floating_mut(&mut self, address: IpAddr) -> Option<&mut LearntFloating> {
        self.floating.iter_mut().find(|known| known.address == address)
    }
}

/// Whether the link answers no ARP, so that many nodes can have the same address on it.
fn is_for_anycast(link: &Link) -> bool {
    matches!(link.kind, LinkKind::Loopback | LinkKind::Dummy)
}

/// Whether the route has the form of one to another node's pods.
fn leads_to_a_node(route: &RouteKey) -> bool {
    route.slot.table == MAIN_TABLE
        && may_be_one_nodes(route.slot.destination)
        && matches!(&route.hops[..], [hop] if hop.gateway.is_some())
}

fn runtime(actor: &Actor) -> Option<&'static str> {
    program_behind(actor, |owner| owner.runtime_processes)
}

/// Whether runtimes switch this sysctl on for the whole node.
fn is_runtimes_sysctl(name: &Name) -> bool {
    Sysctl::split_at_link(name).is_none_or(|(_, link)| matches!(link, "all" | "default"))
        && switches_on(name)
}
