//! Recognises the covered links that carry nothing of the node's own, and come and go with its
//! workloads or clients.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::{Scope, any_contains};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::prefixes::needs_link;
use crate::model::network::route::{LOCAL_TABLE, MAIN_TABLE, Route};
use crate::model::network::rule::{Rule, RuleAction, is_single};
use crate::model::network::setting::Setting;
use crate::model::network::{Address, Link, LinkId, Network};
use crate::model::owners::has_role;
use crate::model::owners::table::LinkRole;
use crate::model::pair::Pair;

/// One link that is there for workloads.
pub struct Managed<'a> {
    pub link: &'a Link,
    pub role: Role<'a>,
    /// The ports of a bridge that lead to other nodes.
    pub trunks: Vec<&'a Link>,
    /// The ports of a bridge that lead to workloads.
    guests: Vec<&'a Link>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role<'a> {
    /// The program of this name makes the link when a workload or a peer first needs it.
    OnDemand(&'a str),
    /// A bridge with no address, which only joins guests to a VLAN or a tunnel, or to each other.
    TenantNetwork,
    /// A network card that only pods send through, as a cloud attaches them for more addresses. It has
    /// this routing table.
    SecondaryInterface(u32),
    /// A card's virtual function that speeds a synthetic card up, and that the host takes away for maintenance.
    VirtualFunction,
    /// A server's link to one client.
    Client,
}

impl<'a> Managed<'a> {
    pub fn names(&self) -> impl Iterator<Item = &'a Name> {
        self.trunks.iter().chain([&self.link]).map(|link| &link.name)
    }
}

/// Finds the managed links of one network. A link that the config names is never among them.
pub fn recognise<'a>(
    network: &'a Network,
    coverage: &Coverage,
    scope: &'a Scope,
) -> Vec<Managed<'a>> {
    let mut ports: HashMap<LinkId, Vec<&Link>> = HashMap::new();
    for port in network.links.values() {
        port.master.into_iter().for_each(|master| ports.entry(master).or_default().push(port));
    }
    let parents = LazyCell::new(|| -> HashSet<Name> {
        network
            .links
            .values()
            .filter_map(|link| network.setting_of(link, Setting::Parent))
            .collect()
    });
    let carries_nothing =
        |link: &Link| has_no_own_traffic(link, network) && !parents.contains(&link.name);
    let clients = to_clients(network, scope);
    let defaults: Vec<&Route> = network.default_routes().collect();
    let links = network.links.values();
    let links = links.filter(|link| coverage.has_device(&link.name) && !scope.names_link(link));
    let managed = |link: &'a Link| {
        let (guests, trunks): (Vec<&Link>, Vec<&Link>) =
            (ports.remove(&link.id).into_iter().flatten())
                .partition(|port| port.kind.is_plumbing() && !coverage.has_device(&port.name));
        let is_trunk =
            |port: &&Link| may_be_trunk(port) && carries_nothing(port) && !scope.names_link(port);
        let role = match scope.learnt.maker_of(&link.name) {
            Some(program) if trunks.is_empty() => Role::OnDemand(program),
            _ if clients.contains(&link.id) => Role::Client,
            _ if link.kind == LinkKind::Device
                && link
                    .master
                    .and_then(|id| network.links.get(&id))
                    .is_some_and(|master| master.kind == LinkKind::Device) =>
            {
                Role::VirtualFunction
            }
            _ if link.is_bridge()
                && !guests.is_empty()
                && trunks.iter().all(is_trunk)
                && carries_nothing(link) =>
            {
                Role::TenantNetwork
            }
            _ => Role::SecondaryInterface(table_for_pods(link, &defaults, network, scope)?),
        };
        Some(Managed { link, role, trunks, guests })
    };
    links.filter_map(managed).collect()
}

/// Whether the link is of a kind that joins a tenant's bridge to other nodes.
pub fn may_be_trunk(link: &Link) -> bool {
    link.kind == LinkKind::Vlan || link.kind.is_tunnel()
}

/// Finds the point-to-point links that lead to one client each, and to nothing beyond it. A tunnel to
/// another site can look the same while a routing daemon has its routes. So the link must also have a
/// known name, or repeat an address that the node has elsewhere.
pub fn to_clients(network: &Network, scope: &Scope) -> HashSet<LinkId> {
    let holders = LazyCell::new(|| {
        let mut holders: HashMap<IpAddr, usize> = HashMap::new();
        network
            .addresses
            .values()
            .for_each(|address| *holders.entry(address.ip()).or_default() += 1);
        holders
    });
    let may_be_one = |link: &&Link| {
        let addresses = || network.addresses_on(link.id).filter(|address| address.is_lasting());
        matches!(link.kind, LinkKind::Tun | LinkKind::Ppp)
            && !scope.names_link(link)
            && addresses().next().is_some()
            && addresses().all(|address| address.subnet().is_some_and(|peer| is_single(&peer)))
            && (has_role(&link.name, LinkRole::PerClient)
                || addresses().any(|address| holders[&address.ip()] > 1))
    };
    let mut links: HashSet<LinkId> =
        network.links.values().filter(may_be_one).map(|link| link.id).collect();
    if !links.is_empty() {
        let leads_further =
            |route: &&Route| !is_single(&route.slot.destination) && !comes_with_link(route);
        for route in network.all_routes().filter(leads_further) {
            network.borrow_hops(route).iter().for_each(|hop| _ = links.remove(&hop.link));
        }
    }
    links
}

/// Whether the kernel gives any link with an address a route like this.
fn comes_with_link(route: &Route) -> bool {
    route.slot.table == LOCAL_TABLE || needs_link(route.slot.destination.addr())
}

/// The links whose differences between the baseline and the present are their normal life.
pub(super) fn left_out<'a>(
    networks: Pair<&'a Network>,
    coverage: &Coverage,
    scope: &'a Scope,
) -> Vec<&'a Name> {
    let Pair { old, new } = networks.map(|network| recognise(network, coverage, scope));
    if old.is_empty() && new.is_empty() {
        return Vec::new();
    }
    let links = networks.map(|network| -> HashMap<&Name, &Link> {
        network.links.values().map(|link| (&link.name, link)).collect()
    });
    let is_new = |name: &&Name| !links.old.contains_key(name);
    let came = new.iter().filter(|came| is_new(&&came.link.name));
    let mut names: Vec<&Name> = came.flat_map(Managed::names).filter(is_new).collect();

    let roles: HashMap<&Name, Role> = new.iter().map(|now| (&now.link.name, now.role)).collect();
    let has_lost_its_bridge = |guest: &&Link| {
        links.new.get(&guest.name).is_some_and(|guest| guest.carrier && guest.master.is_none())
    };
    for was in &old {
        let is_over = match (links.new.get(&was.link.name), was.role, roles.get(&was.link.name)) {
            (None, Role::SecondaryInterface(table), _) => !has_live_pod(table, networks.new),
            (None, ..) => true,
            // The next card or client gets the same name, with another MAC or address.
            (Some(_), Role::SecondaryInterface(_), Some(Role::SecondaryInterface(_)))
            | (Some(_), Role::VirtualFunction, Some(Role::VirtualFunction))
            | (Some(_), Role::Client, Some(Role::Client)) => true,
            // A network is taken apart in steps, once its last guest has gone.
            (Some(link), Role::TenantNetwork, None) => {
                let ports = networks.new.links.values().filter(|port| port.master == Some(link.id));
                has_no_own_traffic(link, networks.new)
                    && ports.into_iter().all(|port| was.names().any(|name| *name == port.name))
            }
            _ => false,
        };
        // A permanent bridge looks like a tenant's until a reboot or a network manager takes it.
        let is_missed = !was.trunks.is_empty()
            && !has_role(&was.link.name, LinkRole::TenantBridge)
            && was.names().any(|name| scope.learnt.lost_links.contains(name));
        if is_over && !is_missed && !was.guests.iter().any(has_lost_its_bridge) {
            names.extend(was.names());
        }
    }
    names
}

/// Whether the node has no address on the link, and no default route through it.
fn has_no_own_traffic(link: &Link, network: &Network) -> bool {
    !network.addresses_on(link.id).any(Address::is_lasting)
        && network.default_hops_on(link.id).is_empty()
}

fn rules_to(table: u32, network: &Network) -> impl Iterator<Item = &Rule> {
    network.rules.iter().filter(move |rule| rule.action == RuleAction::Lookup(table))
}

/// Whether a pod that still has its route is sent to this table.
fn has_live_pod(table: u32, network: &Network) -> bool {
    let sources = rules_to(table, network).filter_map(|rule| rule.from).collect();
    network.routes_to(sources).any(|route| route.slot.table == MAIN_TABLE)
}

/// Returns the link's table, if the link has its default routes only there and is for pods. An
/// administrator's second uplink can have such a table too. But the node then has a route to that
/// uplink's subnet, and only its own address is sent to the table.
fn table_for_pods(
    link: &Link,
    defaults: &[&Route],
    network: &Network,
    scope: &Scope,
) -> Option<u32> {
    let leaves_here =
        |route: &&Route| network.borrow_hops(route).iter().any(|hop| hop.link == link.id);
    let mut tables = defaults.iter().copied().filter(leaves_here).map(|route| route.slot.table);
    let table = tables.next().filter(|table| {
        matches!(link.kind, LinkKind::Device | LinkKind::Veth)
            && *table != MAIN_TABLE
            && !scope.watched_tables.contains(table)
            && tables.all(|other| other == *table)
    })?;
    let single_source = |rule: &Rule| rule.from.filter(|from| is_single(from) && !rule.inverted);
    let sources: Vec<IpNet> = rules_to(table, network).map(single_source).collect::<Option<_>>()?;
    let addresses = network.addresses_on(link.id).filter(|address| address.is_lasting());
    let subnets: Vec<IpNet> = addresses.filter_map(Address::subnet).collect();

    let routes = network.all_routes().filter(leaves_here).filter(|route| !comes_with_link(route));
    let (to_subnet, others): (Vec<&Route>, Vec<&Route>) =
        routes.partition(|route| subnets.contains(&route.slot.destination));
    let is_a_pods = |source: &IpNet| {
        any_contains(&subnets, source)
            && network.address(source.addr()).is_none()
            && !scope.is_floating(source.addr())
    };
    // A card that waits for its first pod has no rule, and only repeats another card's subnet.
    let is_spare = || {
        let elsewhere = network.addresses.values().filter(|address| address.id.link != link.id);
        sources.is_empty()
            && elsewhere.filter_map(Address::subnet).any(|other| subnets.contains(&other))
    };
    let is_for_pods = !subnets.is_empty()
        && others.iter().all(|route| route.slot.table == table)
        && (to_subnet.is_empty() || sources.iter().any(is_a_pods) || is_spare());
    is_for_pods.then_some(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::link;

    #[test]
    fn a_card_may_go_if_its_master_is_a_card_and_not_a_bond() {
        for (master, expected) in [("device", &["vf0"][..]), ("bond", &[])] {
            let links =
                [link(2, "eth0", master), Link { master: Some(2), ..link(3, "vf0", "device") }];
            let old = Network {
                links: links.map(|link| (link.id, link)).into_iter().collect(),
                ..Network::default()
            };
            let mut new = old.clone();
            new.links.remove(&3);
            let (networks, scope) = (Pair::new(&old, &new), Scope::default());
            let names = left_out(networks, &Coverage::for_both(networks, &scope), &scope);
            assert_eq!(names.into_iter().map(Name::as_str).collect::<Vec<_>>(), expected);
        }
    }
}
