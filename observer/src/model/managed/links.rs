//! Recognises the covered links that carry nothing of the node's own, and come and go with its
//! workloads.

use std::collections::HashMap;

use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::prefixes::needs_link;
use crate::model::network::route::{LOCAL_TABLE, MAIN_TABLE, Route};
use crate::model::network::rule::{Rule, RuleAction, is_single};
use crate::model::network::setting::{Setting, SettingValue};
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
    /// A network card that only pods send through, as a cloud attaches them for more addresses.
    SecondaryInterface,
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
    let defaults: Vec<&Route> = network.default_routes().collect();
    let links = network.links.values();
    let links = links.filter(|link| coverage.has_device(&link.name) && !scope.names_link(link));
    let managed = |link: &'a Link| {
        let (guests, trunks): (Vec<&Link>, Vec<&Link>) =
            (ports.remove(&link.id).into_iter().flatten())
                .partition(|port| port.kind.is_plumbing() && !coverage.has_device(&port.name));
        let is_trunk = |port: &&Link| {
            (port.kind == LinkKind::Vlan || port.kind.is_tunnel())
                && carries_nothing(port, network)
                && !scope.names_link(port)
        };
        let role = match scope.learnt.maker_of(&link.name) {
            Some(program) if trunks.is_empty() => Role::OnDemand(program),
            _ if link.is_bridge()
                && !guests.is_empty()
                && trunks.iter().all(is_trunk)
                && carries_nothing(link, network) =>
            {
                Role::TenantNetwork
            }
            _ if is_secondary(link, &defaults, network, scope) => Role::SecondaryInterface,
            _ => return None,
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
    let mut names: Vec<&Name> = Vec::new();
    for came in &new {
        let is_new = |name: &&Name| networks.old.link_named(name).is_none();
        if is_new(&&came.link.name) {
            names.extend(came.names().filter(is_new));
        }
    }
    for was in &old {
        let now = new.iter().find(|now| now.link.name == was.link.name);
        let has_lost_its_bridge = |guest: &&Link| {
            let guest = networks.new.link_named(&guest.name);
            guest.is_some_and(|guest| guest.carrier && guest.master.is_none())
        };
        let is_over = match (networks.new.link_named(&was.link.name), was.role) {
            (None, _) => !was.guests.iter().any(has_lost_its_bridge),
            // The next card that is attached gets the same name, with another MAC and address.
            (Some(_), Role::SecondaryInterface) => now.is_some_and(|now| now.role == was.role),
            // A network is taken apart in steps, once its last guest has gone.
            (Some(link), Role::TenantNetwork) => {
                let mut ports =
                    networks.new.links.values().filter(|port| port.master == Some(link.id));
                ports.all(|port| was.trunks.iter().any(|trunk| trunk.name == port.name))
                    && carries_nothing(link, networks.new)
                    && !was.guests.iter().any(has_lost_its_bridge)
            }
            (Some(_), Role::OnDemand(_)) => false,
        };
        names.extend(was.names().filter(|_| is_over));
    }
    names
}

/// Whether the node has no address on the link, no default route through it, and no link on top of it.
fn carries_nothing(link: &Link, network: &Network) -> bool {
    let as_parent = (Setting::Parent, SettingValue::Link(link.id));
    // A stored link has its parent's name.
    let by_name = (Setting::Parent, SettingValue::Text(link.name.clone()));
    !network.addresses_on(link.id).any(Address::is_lasting)
        && network.default_hops_on(link.id).is_empty()
        && !(network.links.values())
            .any(|upper| upper.settings.contains(&as_parent) || upper.settings.contains(&by_name))
}

/// Whether the link has a default route only in a table that single addresses use, and is there for
/// pods. An administrator's second uplink can have such a table too, but the node then has a route to
/// that uplink's subnet, and only its own address is sent to the table.
fn is_secondary(link: &Link, defaults: &[&Route], network: &Network, scope: &Scope) -> bool {
    let leaves_here =
        |route: &&Route| network.borrow_hops(route).iter().any(|hop| hop.link == link.id);
    let mut tables = defaults.iter().copied().filter(leaves_here).map(|route| route.slot.table);
    let Some(table) = tables.next().filter(|table| {
        *table != MAIN_TABLE
            && !scope.watched_tables.contains(table)
            && tables.all(|other| other == *table)
    }) else {
        return false;
    };
    let rules: Vec<&Rule> =
        network.rules.iter().filter(|rule| rule.action == RuleAction::Lookup(table)).collect();
    let subnets: Vec<_> = (network.addresses_on(link.id).filter(|address| address.is_lasting()))
        .filter_map(Address::subnet)
        .collect();
    let is_for_one =
        |rule: &&Rule| !rule.inverted && rule.from.is_some_and(|from| is_single(&from));
    if !matches!(link.kind, LinkKind::Device | LinkKind::Veth)
        || subnets.is_empty()
        || !rules.iter().all(is_for_one)
    {
        return false;
    }
    let (to_subnet, others): (Vec<&Route>, Vec<&Route>) = (network
        .all_routes()
        .filter(leaves_here))
    .filter(|route| route.slot.table != LOCAL_TABLE && !needs_link(route.slot.destination.addr()))
    .partition(|route| subnets.contains(&route.slot.destination));
    let is_pods = |rule: &&Rule| {
        rule.from.is_some_and(|from| {
            subnets.iter().any(|subnet| subnet.contains(&from))
                && network.address(from.addr()).is_none()
                && !scope.is_floating(from.addr())
        })
    };
    let is_spare = || {
        let mut elsewhere = network.addresses.values().filter(|address| address.id.link != link.id);
        rules.is_empty()
            && elsewhere
                .any(|address| address.subnet().is_some_and(|subnet| subnets.contains(&subnet)))
    };
    others.iter().all(|route| route.slot.table == table)
        && (to_subnet.is_empty() || rules.iter().any(is_pods) || is_spare())
}
