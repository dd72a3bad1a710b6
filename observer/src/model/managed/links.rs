//! Recognises the covered links that carry nothing of the node's own, and come and go with its
//! workloads.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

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
    let defaults: Vec<&Route> = network.default_routes().collect();
    let links = network.links.values();
    let links = links.filter(|link| coverage.has_device(&link.name) && !scope.names_link(link));
    let managed = |link: &'a Link| {
        let (guests, trunks): (Vec<&Link>, Vec<&Link>) =
            (ports.remove(&link.id).into_iter().flatten())
                .partition(|port| port.kind.is_plumbing() && !coverage.has_device(&port.name));
        let is_trunk = |port: &&Link| {
            (port.kind == LinkKind::Vlan || port.kind.is_tunnel())
                && carries_nothing(port)
                && !scope.names_link(port)
        };
        let role = match scope.learnt.maker_of(&link.name) {
            Some(program) if trunks.is_empty() => Role::OnDemand(program),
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
            // The next card that is attached gets the same name, with another MAC and address.
            (Some(_), Role::SecondaryInterface(_), Some(Role::SecondaryInterface(_))) => true,
            // A network is taken apart in steps, once its last guest has gone.
            (Some(link), Role::TenantNetwork, None) => {
                let ports = networks.new.links.values().filter(|port| port.master == Some(link.id));
                has_no_own_traffic(link, networks.new)
                    && ports.into_iter().all(|port| was.names().any(|name| *name == port.name))
            }
            _ => false,
        };
        if is_over && !was.guests.iter().any(has_lost_its_bridge) {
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

    let comes_with_link = |route: &&Route| {
        route.slot.table == LOCAL_TABLE || needs_link(route.slot.destination.addr())
    };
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
