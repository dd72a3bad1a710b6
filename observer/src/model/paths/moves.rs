//! Which paths go another way in one network than in another.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::path::{Destination, Path, PathKey, Purpose, ResolvedRoute, RouteRole};
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::prefixes::Prefixes;
use crate::model::network::{Address, Network};
use crate::model::pair::Pair;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Lost,
    Changed,
    Regained,
}

#[derive(Clone, Copy, Debug)]
pub struct Move<'a> {
    pub key: PathKey,
    pub outcome: Outcome,
    /// For a prefix that is new, the path of the one that it takes a part of.
    pub old: &'a Path,
    pub new: &'a Path,
    pub is_new_part: bool,
}

/// A destination that only one of the two has is no move: its own fact came or went.
pub fn moves<'a>(networks: Pair<&'a Network>, scope: &Scope) -> Vec<Move<'a>> {
    let Pair { old, new } = networks.map(|network| &network.paths.answers);
    if old == new {
        return Vec::new();
    }
    let wholes = wholes(networks);
    let holds = |network: &Network, ip| network.addresses.values().any(|own| own.ip() == ip);
    let sources: HashSet<IpAddr> =
        old.keys().chain(new.keys()).filter_map(|key| key.from).collect();
    let shared: HashSet<IpAddr> = sources
        .into_iter()
        .filter(|ip| networks.into_iter().all(|network| holds(network, *ip)))
        .collect();
    let keys =
        new.keys().chain(old.keys().filter(|key| key.from.is_some() && !new.contains_key(key)));
    let moved = |key: &PathKey| {
        let now = path_for(networks.new, *key)?;
        let own = path_for(networks.old, *key);
        let before = own.or_else(|| whole_around(*key, networks.old, &wholes))?;
        let outcome = outcome(Pair::new(before, now), networks, scope)?;
        Some(Move { key: *key, outcome, old: before, new: now, is_new_part: own.is_none() })
    };
    keys.filter(|key| key.from.is_none_or(|from| shared.contains(&from)))
        .filter_map(moved)
        .collect()
}

/// A source that no rule names goes the way that any other does.
fn path_for(network: &Network, key: PathKey) -> Option<&Path> {
    let answers = &network.paths.answers;
    answers.get(&key).or_else(|| answers.get(&PathKey::to(key.destination)))
}

/// The prefixes that both networks have a path to.
pub fn wholes(Pair { old, new }: Pair<&Network>) -> Prefixes {
    let in_both = old.paths.answers.keys().filter(|key| new.paths.answers.contains_key(key));
    let prefixes = in_both.filter_map(|key| match key.destination {
        Destination::Prefix(prefix) => Some(prefix),
        _ => None,
    });
    prefixes.collect()
}

fn whole_around<'a>(key: PathKey, old: &'a Network, wholes: &Prefixes) -> Option<&'a Path> {
    let Destination::Prefix(prefix) = key.destination else {
        return None;
    };
    let around = wholes.around(prefix).map(Destination::Prefix);
    let paths = around.filter_map(|destination| path_for(old, PathKey { destination, ..key }));
    paths.min_by_key(|path| path.purpose == Purpose::WatchedRoutes)
}

fn outcome(
    Pair { old, new }: Pair<&Path>,
    networks: Pair<&Network>,
    scope: &Scope,
) -> Option<Outcome> {
    let has_purpose = |purpose: Purpose| old.purpose == purpose || new.purpose == purpose;
    let has_role =
        |path: &Path, role: RouteRole| path.route.as_ref().is_some_and(|way| way.role == role);
    let is_watched = has_purpose(Purpose::Watched);
    let is_ignored = |path: &Path, network: &Network| {
        !is_watched && path.route.as_ref().is_some_and(|way| is_ignored(way, network, scope))
    };
    let is_workloads = |path: &Path| has_role(path, RouteRole::Workload);
    if (has_purpose(Purpose::WatchedRoutes) && !is_workloads(new))
        || (has_purpose(Purpose::Part) && is_workloads(old) && is_workloads(new))
    {
        return None;
    }
    let (before, now) = match (&old.route, &new.route, old.is_reachable(), new.is_reachable()) {
        (Some(before), Some(now), true, true) => (before, now),
        (.., true, false) => {
            let is_prefix = new.purpose > Purpose::Gateway;
            return (!is_prefix || !is_ignored(new, networks.new)).then_some(Outcome::Lost);
        }
        (.., false, true) => return Some(Outcome::Regained),
        _ => return None,
    };
    if before.has_hops_of(now) && is_same_source(Pair::new(before, now), networks, scope) {
        return None;
    }
    let varies =
        |role: RouteRole| role == RouteRole::Moving || (role == RouteRole::Peer && !is_watched);
    // When such a route goes, traffic falls back on one that was there all along.
    let falls_back = varies(before.role) && has_route_of(networks.old, now);
    let is_excused = varies(now.role)
        || falls_back
        || (is_workloads(old) && is_workloads(new) && before.slot == now.slot)
        || is_ignored(old, networks.old)
        || is_ignored(new, networks.new);
    (!is_excused).then_some(Outcome::Changed)
}

fn is_ignored(way: &ResolvedRoute, network: &Network, scope: &Scope) -> bool {
    let ignores = |device: &Name| {
        !scope.ignored_interfaces.is_empty()
            && network.link_named(device).is_some_and(|link| scope.ignores_link(link))
    };
    scope.ignores_route(&way.slot) || way.devices().all(ignores)
}

pub fn has_route_of(network: &Network, way: &ResolvedRoute) -> bool {
    let routes = network.routes_in(&way.slot).iter();
    routes.flat_map(|route| network.hops_of(route)).any(|hop| {
        let is_it = |device: &Name| network.name_of(hop.link) == Some(device);
        way.hops.iter().any(|own| own.gateway == hop.gateway && is_it(&own.device))
    })
}

fn is_same_source(
    ways: Pair<&ResolvedRoute>,
    Pair { old, new }: Pair<&Network>,
    scope: &Scope,
) -> bool {
    let (Some(before), Some(now)) = (ways.old.source, ways.new.source) else {
        return true;
    };
    let find = |network, ip| Network::address(network, ip);
    let may_be_renumbered = || {
        let link = find(new, now).and_then(|address| new.links.get(&address.id.link));
        link.is_some_and(|link| scope.allows_renumbering(link))
    };
    // Among leased and advertised IPv6 addresses the kernel prefers whichever came last.
    let is_one_of_the_leased = |ip: IpAddr| {
        let is_leased = |address: &Address| address.valid_for.is_some();
        ip.is_ipv6() && find(old, ip).is_some() && find(new, ip).is_some_and(is_leased)
    };
    before == now
        || [before, now].into_iter().any(|ip| scope.lets_address_vary(ip))
        || (!scope.renumbered_interfaces.is_empty() && may_be_renumbered())
        || [before, now].into_iter().all(is_one_of_the_leased)
}

/// The changes of facts that a moved path may only repeat.
#[derive(Default)]
pub struct KnownChanges {
    removed_routes: HashSet<IpNet>,
    removed_addresses: HashSet<IpAddr>,
    added_addresses: HashSet<IpAddr>,
    links_down: HashSet<Name>,
}

impl KnownChanges {
    pub fn new(changes: impl IntoIterator<Item = Change>) -> Self {
        let mut known = Self::default();
        for Change { key, action, .. } in changes {
            match (key, action) {
                (Key::Address(_, cidr, _), Action::Added) => {
                    known.added_addresses.insert(cidr.addr())
                }
                (_, Action::Added) => false,
                (Key::Address(_, cidr, _), _) => known.removed_addresses.insert(cidr.addr()),
                (Key::Route(route), _) => known.removed_routes.insert(route.slot.destination),
                (Key::SubnetRoute(_, subnet), _) => known.removed_routes.insert(subnet),
                (Key::Link(name) | Key::Property(name, Property::State), _) => {
                    known.links_down.insert(name)
                }
                _ => false,
            };
        }
        known
    }

    /// A lost path always says more than its cause does. So does one that the operator depends on.
    pub fn say_all_of(&self, moved: &Move) -> bool {
        let (Outcome::Changed, Some(old), Some(new)) =
            (moved.outcome, &moved.old.route, &moved.new.route)
        else {
            return false;
        };
        let lost_source = old.source.is_some_and(|ip| self.removed_addresses.contains(&ip));
        let new_source = new.source.is_some_and(|ip| self.added_addresses.contains(&ip));
        let only_source = old.has_hops_of(new) && (lost_source || new_source);
        let lost_its_way = lost_source
            || self.removed_routes.contains(&old.slot.destination)
            || old.devices().any(|device| self.links_down.contains(device));
        match moved.new.purpose {
            Purpose::Internet | Purpose::Watched => false,
            Purpose::NameServer => only_source,
            _ => only_source || (lost_its_way && new.role != RouteRole::Workload),
        }
    }
}
