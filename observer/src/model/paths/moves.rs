//! Which paths go another way in one network than in another.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::path::{Destination, Path, PathKey, Purpose, RouteRole, Way};
use crate::model::network::prefixes::Prefixes;
use crate::model::network::{Address, Network};

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    Lost,
    Changed,
    Regained,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Move<'a> {
    pub(crate) key: PathKey,
    pub(crate) outcome: Outcome,
    /// For a prefix that is new, the path of the one that it takes a part of.
    pub(crate) old: &'a Path,
    pub(crate) new: &'a Path,
    pub(crate) is_new_part: bool,
}

/// A destination that only one of the two has is no move: its own fact came or went.
pub(crate) fn moves<'a>(networks: [&'a Network; 2], scope: &Scope) -> Vec<Move<'a>> {
    let [old, new] = networks.map(|network| &network.paths.answers);
    if old == new {
        return Vec::new();
    }
    let wholes = wholes(networks);
    let holds = |network: &Network, ip| network.addresses.values().any(|own| own.ip() == ip);
    let sources: HashSet<IpAddr> =
        old.keys().chain(new.keys()).filter_map(|key| key.from).collect();
    let shared: HashSet<IpAddr> = sources
        .into_iter()
        .filter(|ip| networks.iter().all(|network| holds(network, *ip)))
        .collect();
    let keys =
        new.keys().chain(old.keys().filter(|key| key.from.is_some() && !new.contains_key(key)));
    let moved = |key: &PathKey| {
        let now = path_for(networks[1], *key)?;
        let own = path_for(networks[0], *key);
        let before = own.or_else(|| whole_around(*key, networks[0], &wholes))?;
        let outcome = outcome([before, now], networks, scope)?;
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
pub(crate) fn wholes([old, new]: [&Network; 2]) -> Prefixes {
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

fn outcome([old, new]: [&Path; 2], networks: [&Network; 2], scope: &Scope) -> Option<Outcome> {
    let has_purpose = |purpose: Purpose| old.purpose == purpose || new.purpose == purpose;
    let has_role =
        |path: &Path, role: RouteRole| path.way.as_ref().is_some_and(|way| way.role == role);
    let is_watched = has_purpose(Purpose::Watched);
    let is_ignored = |path: &Path, network: &Network| {
        !is_watched && path.way.as_ref().is_some_and(|way| is_ignored(way, network, scope))
    };
    let is_workloads = |path: &Path| has_role(path, RouteRole::Workload);
    if (has_purpose(Purpose::WatchedRoutes) && !is_workloads(new))
        || (has_purpose(Purpose::Part) && is_workloads(old) && is_workloads(new))
    {
        return None;
    }
    let (before, now) = match (&old.way, &new.way, old.is_reachable(), new.is_reachable()) {
        (Some(before), Some(now), true, true) => (before, now),
        (.., true, false) => {
            let is_prefix = new.purpose > Purpose::Gateway;
            return (!is_prefix || !is_ignored(new, networks[1])).then_some(Outcome::Lost);
        }
        (.., false, true) => return Some(Outcome::Regained),
        _ => return None,
    };
    if before.has_hops_of(now) && is_same_source([before, now], networks, scope) {
        return None;
    }
    let varies =
        |role: RouteRole| role == RouteRole::Moving || (role == RouteRole::Peer && !is_watched);
    // When such a route goes, traffic falls back on one that was there all along.
    let falls_back = varies(before.role) && has_route_of(networks[0], now);
    let is_excused = varies(now.role)
        || falls_back
        || (is_workloads(old) && is_workloads(new) && before.slot == now.slot)
        || is_ignored(old, networks[0])
        || is_ignored(new, networks[1]);
    (!is_excused).then_some(Outcome::Changed)
}

fn is_ignored(way: &Way, network: &Network, scope: &Scope) -> bool {
    let ignores = |device: &Name| {
        !scope.ignored_interfaces.is_empty()
            && network.link_named(device).is_some_and(|link| scope.ignores_link(link))
    };
    scope.ignores_route(&way.slot) || way.devices().all(ignores)
}

pub(crate) fn has_route_of(network: &Network, way: &Way) -> bool {
    let routes = network.routes_in(&way.slot).iter();
    routes.flat_map(|route| network.hops_of(route)).any(|hop| {
        let is_it = |device: &Name| network.name_of(hop.link) == Some(device);
        way.hops.iter().any(|own| own.gateway == hop.gateway && is_it(&own.device))
    })
}

fn is_same_source(ways: [&Way; 2], [old, new]: [&Network; 2], scope: &Scope) -> bool {
    let (Some(before), Some(now)) = (ways[0].source, ways[1].source) else {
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
pub(crate) struct KnownChanges {
    removed_routes: HashSet<IpNet>,
    removed_addresses: HashSet<IpAddr>,
    added_addresses: HashSet<IpAddr>,
    links_down: HashSet<Name>,
}

impl KnownChanges {
    pub(crate) fn of(changes: impl IntoIterator<Item = Change>) -> Self {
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
    pub(crate) fn say_all_of(&self, moved: &Move) -> bool {
        let (Outcome::Changed, Some(old), Some(new)) =
            (moved.outcome, &moved.old.way, &moved.new.way)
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
