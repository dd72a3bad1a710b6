//! Compares the paths of two networks, and finds those that moved.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::packet::tells_packets_apart;
use super::path::{Destination, Path, PathKey, Paths, Purpose, ResolvedRoute, RouteRole};
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::managed::renumbering::pool_of;
use crate::model::network::name::Name;
use crate::model::network::route::Protocol;
use crate::model::network::rule::Rule;
use crate::model::network::{Address, Network};
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

/// What happened to a path. The variants are in order of severity, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Lost,
    Changed,
    Regained,
}

/// One path that differs between two networks.
#[derive(Clone, Copy, Debug)]
pub struct Move<'a> {
    pub key: PathKey,
    pub outcome: Outcome,
    /// The earlier path. For a new part, this is the path of the prefix around it.
    pub old: &'a Path,
    pub new: &'a Path,
    /// Whether the destination is a new prefix that takes a part of a known one.
    pub is_new_part: bool,
}

/// Returns the paths that moved. A destination that only one network has is no move, since the fact
/// behind it came or went and is reported itself. There are two exceptions. A new prefix inside a
/// known one is compared with the path of the known prefix, and a former destination moves when it
/// is lost or regained.
pub fn moves<'a>(networks: Pair<&'a Network>, scope: &Scope) -> Vec<Move<'a>> {
    let Pair { old, new } = networks.map(|network| &network.paths);
    let [answers, former] =
        [Pair::new(&old.answers, &new.answers), Pair::new(&old.former, &new.former)].map(|maps| {
            SharedMap::differences(maps).collect::<Vec<(&PathKey, Pair<Option<&Path>>)>>()
        });
    let differing = || answers.iter().chain(&former);
    let holds =
        |network: &Network, ip| network.addresses.values().any(|address| address.ip() == ip);
    let sources: HashSet<IpAddr> = differing().filter_map(|(key, _)| key.from).collect();
    let shared_sources: HashSet<IpAddr> = sources
        .into_iter()
        .filter(|ip| networks.into_iter().all(|network| holds(network, *ip)))
        .collect();
    let unchanged: HashSet<IpAddr> =
        shared_sources.iter().copied().filter(|ip| has_same_rules(*ip, networks)).collect();
    // A source address that no rule names has no path of its own, and takes the same one as any
    // other source. If its rules are unchanged, a path that it lacks was just not looked up.
    let path_for = |network: &'a Network, key: PathKey| {
        let for_any_source = || network.paths.get(&PathKey::to(key.destination));
        let is_unknown = key.from.is_some_and(|from| unchanged.contains(&from));
        network.paths.get(&key).or_else(|| for_any_source().filter(|_| !is_unknown))
    };
    let only_old = differing().filter(|(key, _)| key.from.is_some() && new.get(key).is_none());
    let keys =
        differing().filter(|(_, paths)| paths.new.is_some()).chain(only_old).map(|(key, _)| *key);
    let moved = |key: &PathKey| {
        let now = path_for(networks.new, *key)?;
        let same_destination = path_for(networks.old, *key);
        let is_former = |paths: &Paths| paths.former.contains_key(&PathKey::to(key.destination));
        let enclosing = || enclosing_path(*key, networks, |key| path_for(networks.old, key));
        let before = same_destination.or_else(|| enclosing().filter(|_| !is_former(new)))?;
        if differ_by_packet(*key, Pair::new(before, now), networks) {
            return None;
        }
        let came_or_went = is_former(new) || (is_former(old) && now.purpose != Purpose::Part);
        let outcome = outcome(Pair::new(before, now), networks, scope)
            .filter(|outcome| *outcome != Outcome::Changed || !came_or_went)?;
        Some(Move {
            key: *key,
            outcome,
            old: before,
            new: now,
            is_new_part: same_destination.is_none(),
        })
    };
    keys.filter(|key| key.from.is_none_or(|from| shared_sources.contains(&from)))
        .filter_map(moved)
        .collect()
}

/// Whether two answers may differ only because they are for different packets, as when a gateway
/// becomes a name server too. That takes a rule that tells packets apart, and an old route that is
/// still there.
pub fn differ_by_packet(key: PathKey, paths: Pair<&Path>, networks: Pair<&Network>) -> bool {
    let Pair { old, new } = paths;
    let is_passed_over = |route: &ResolvedRoute| {
        has_matching_route(networks.new, route)
            && new.route.as_ref().is_none_or(|now| now.slot != route.slot)
    };
    let mut rules = networks.old.rules.iter();
    old.service != new.service
        && rules.any(|rule| tells_packets_apart(rule) && rule.may_match(new.probe.into(), key.from))
        && old.route.as_ref().is_none_or(is_passed_over)
}

/// Whether the same rules name this source address in both networks.
fn has_same_rules(source: IpAddr, networks: Pair<&Network>) -> bool {
    let names_it = |rule: &&Rule| rule.from.is_some_and(|from| from.contains(&source));
    networks.old.rules.iter().filter(names_it).eq(networks.new.rules.iter().filter(names_it))
}

/// The prefixes that contain or equal `inner`, and that both networks have a path to. The longest comes first.
pub fn shared_prefixes_around(
    inner: IpNet,
    networks: Pair<&Network>,
) -> impl Iterator<Item = Destination> {
    let around =
        std::iter::successors(Some(inner.trunc()), IpNet::supernet).map(Destination::Prefix);
    around.filter(move |destination| {
        let known = networks.old.paths.answers.range(PathKey::to(*destination)..);
        let mut keys = known.map(|(key, _)| key).take_while(|key| key.destination == *destination);
        keys.any(|key| networks.new.paths.answers.contains_key(key))
    })
}

/// Returns the old path of the longest shared prefix around the destination. A prefix in
/// `watch.routes` is chosen only if there is no other.
fn enclosing_path<'a>(
    key: PathKey,
    networks: Pair<&Network>,
    old_path: impl Fn(PathKey) -> Option<&'a Path>,
) -> Option<&'a Path> {
    let Destination::Prefix(prefix) = key.destination else {
        return None;
    };
    let around = shared_prefixes_around(prefix, networks);
    let paths = around.filter_map(|destination| old_path(PathKey { destination, ..key }));
    paths.min_by_key(|path| path.purpose == Purpose::WatchedRoutes)
}

/// Returns how a path moved, or `None` if it is the same or the difference does not count.
fn outcome(
    Pair { old, new }: Pair<&Path>,
    networks: Pair<&Network>,
    scope: &Scope,
) -> Option<Outcome> {
    let has_purpose = |purpose: Purpose| old.purpose == purpose || new.purpose == purpose;
    let has_role =
        |path: &Path, role: RouteRole| path.route.as_ref().is_some_and(|route| route.role == role);
    let is_watched = has_purpose(Purpose::Watched);
    let is_ignored = |path: &Path, network: &Network| {
        !is_watched && path.route.as_ref().is_some_and(|route| is_ignored(route, network, scope))
    };
    let is_workloads = |path: &Path| has_role(path, RouteRole::Workload);
    // A prefix in `watch.routes` can have had a route of the node's own, whose loss counts.
    let lost_own_route = old.purpose < Purpose::WatchedRoutes && !new.is_reachable();
    if (has_purpose(Purpose::WatchedRoutes) && !is_workloads(new) && !lost_own_route)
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
    // When a route that varies by itself goes, traffic falls back on one that was there all along.
    let falls_back = varies(before.role) && has_matching_route(networks.old, now);
    let is_excused = varies(now.role)
        || falls_back
        || (is_advertised(before, networks.old) && is_advertised(now, networks.new))
        || (is_workloads(old) && is_workloads(new) && before.slot == now.slot)
        || is_ignored(old, networks.old)
        || is_ignored(new, networks.new);
    (!is_excused).then_some(Outcome::Changed)
}

/// Whether a router has advertised the route. Which of them the node uses is up to the routers.
fn is_advertised(route: &ResolvedRoute, network: &Network) -> bool {
    let routes = network.routes_in(&route.slot);
    !routes.is_empty() && routes.iter().all(|route| route.protocol == Protocol::Advertised)
}

fn is_ignored(route: &ResolvedRoute, network: &Network, scope: &Scope) -> bool {
    let ignores = |device: &Name| {
        !scope.ignored_interfaces.is_empty()
            && network.link_named(device).is_some_and(|link| scope.ignores_link(link))
    };
    scope.ignores_route(&route.slot) || route.devices().all(ignores)
}

/// Whether the network has a route in the same slot that shares a hop with `route`.
pub fn has_matching_route(network: &Network, route: &ResolvedRoute) -> bool {
    let routes = network.routes_in(&route.slot).iter();
    routes.flat_map(|route| network.hops_of(route)).any(|hop| {
        let is_its_link = |device: &Name| network.name_of(hop.link) == Some(device);
        route.hops.iter().any(|wanted| wanted.gateway == hop.gateway && is_its_link(&wanted.device))
    })
}

/// Whether the source address is the same, or differs only as it is allowed to.
fn is_same_source(
    routes: Pair<&ResolvedRoute>,
    Pair { old, new }: Pair<&Network>,
    scope: &Scope,
) -> bool {
    let (Some(before), Some(now)) = (routes.old.source, routes.new.source) else {
        return true;
    };
    let find = |network, ip| Network::address(network, ip);
    let pool = |network, ip| pool_of(find(network, ip)?, network, scope);
    // Among leased and advertised IPv6 addresses the kernel prefers whichever came last.
    let is_one_of_the_leased = |ip: IpAddr| {
        let is_leased = |address: &Address| address.valid_for.is_some();
        ip.is_ipv6() && find(old, ip).is_some() && find(new, ip).is_some_and(is_leased)
    };
    before == now
        || [before, now].into_iter().any(|ip| scope.lets_address_vary(ip))
        || pool(new, now).is_some_and(|new| Some(new) == pool(old, before))
        || [before, now].into_iter().all(is_one_of_the_leased)
}

/// The changes to facts that are reported anyway. A move that only repeats them is left out.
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

    /// Whether the move only repeats these changes. A lost path never does, since it says more than
    /// its cause. Nor does a path to the Internet or to a watched destination.
    pub fn already_explain(&self, moved: &Move) -> bool {
        let (Outcome::Changed, Some(old), Some(new)) =
            (moved.outcome, &moved.old.route, &moved.new.route)
        else {
            return false;
        };
        let lost_source = old.source.is_some_and(|ip| self.removed_addresses.contains(&ip));
        let new_source = new.source.is_some_and(|ip| self.added_addresses.contains(&ip));
        let only_source = old.has_hops_of(new) && (lost_source || new_source);
        let lost_route = lost_source
            || self.removed_routes.contains(&old.slot.destination)
            || old.devices().any(|device| self.links_down.contains(device));
        match moved.new.purpose {
            Purpose::Internet | Purpose::Watched => false,
            Purpose::NameServer => only_source,
            _ => only_source || (lost_route && new.role != RouteRole::Workload),
        }
    }
}
