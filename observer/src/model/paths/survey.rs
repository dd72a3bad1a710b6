//! Asks the kernel for the path to every destination of a network.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;
use std::net::IpAddr;

use ipnet::IpNet;

use super::destinations::{Destinations, matches_all_of};
use super::former::former_destinations;
use super::packet::Packet;
use super::path::{Destination, Path, PathKey, Paths, Purpose};
use super::resolve::resolve;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::prefixes::{needs_link, prefixes_around};
use crate::model::network::route::{
    Hop, LOCAL_TABLE, MAIN_TABLE, Protocol, Route, RouteKind, Slot,
};
use crate::model::network::{LinkId, Network};
use crate::model::pair::Pair;

/// The kernel's route look-up. No packet is sent.
pub trait Lookup {
    type Error: Display;

    /// Returns the route that wins, or `None` if the packet would be refused or dropped. The kernel
    /// cannot answer with a route that has more than about a hundred hops.
    fn route(&mut self, packet: Packet) -> Result<Option<Route>, Self::Error>;

    /// Returns the table, the one hop and the source address that the kernel would pick.
    fn pick(&mut self, packet: Packet) -> Option<Pick>;
}

/// What the kernel picks for one packet.
#[derive(Clone, Copy)]
pub struct Pick {
    pub table: u32,
    pub hop: Hop,
    pub source: Option<IpAddr>,
}

struct Survey<'a, L> {
    network: &'a Network,
    coverage: &'a Coverage,
    scope: &'a Scope,
    destinations: &'a Destinations,
    lookup: &'a mut L,
    /// The node's IPv6 privacy addresses. They change by themselves, so no path records one.
    temporary: HashSet<IpAddr>,
    /// The source address for each link and gateway. In IPv4 the hop alone decides the source, and
    /// many routes share a hop, so this saves look-ups.
    sources: HashMap<(LinkId, IpAddr), Option<IpAddr>>,
    /// Why the first path that could not be looked up is missing.
    error: Option<String>,
}

/// Looks up the path to every destination of `network`, and to those that only `baseline` has.
pub fn survey<L: Lookup>(
    network: &Network,
    baseline: Option<&Network>,
    coverage: &Coverage,
    scope: &Scope,
    lookup: &mut L,
) -> Paths {
    let destinations = &Destinations::new(network, coverage, scope);
    let (wanted, is_complete) = within_limit(destinations);
    let temporary = network.addresses.values().filter(|address| address.temporary);
    let mut survey = Survey {
        network,
        coverage,
        scope,
        destinations,
        lookup,
        temporary: temporary.map(|address| address.ip()).collect(),
        sources: HashMap::new(),
        error: None,
    };
    let answers = survey.paths(wanted);
    let former = baseline.filter(|_| is_complete).map(|baseline| {
        let former = former_destinations(Pair::new(baseline, network), destinations, scope);
        survey.paths(keys_of(former.iter(), destinations))
    });
    let limit = LimitExceeded(Limit::Paths);
    let past_limit =
        (!is_complete).then(|| format!("{limit}, so the prefixes of routes are left out"));
    Paths {
        answers,
        former: former.unwrap_or_default(),
        error: past_limit.or(survey.error),
        is_past_limit: !is_complete,
        may_be_ahead: false,
    }
}

/// Returns the paths to look up, and whether these are all of them. Past the limit, the most
/// numerous purposes are left out entirely, so that what remains does not depend on any order.
fn within_limit(destinations: &Destinations) -> (Vec<(PathKey, Purpose)>, bool) {
    let up_to = |last: Purpose| {
        let purposes = destinations.purposes.iter().filter(move |(_, purpose)| **purpose <= last);
        keys_of(purposes, destinations)
    };
    [Purpose::Part, Purpose::Subnet]
        .into_iter()
        .map(|last| (up_to(last), last == Purpose::Part))
        .find(|(keys, _)| Limit::Paths.check(keys.len()).is_ok())
        .unwrap_or_else(|| (up_to(Purpose::NameServer), false))
}

/// Returns the keys of the paths to these destinations, up to one more than the limit.
fn keys_of<'a>(
    purposes: impl Iterator<Item = (&'a Destination, &'a Purpose)>,
    destinations: &Destinations,
) -> Vec<(PathKey, Purpose)> {
    let keys = purposes.flat_map(|(destination, purpose)| {
        destinations.keys(*destination).map(|key| (key, *purpose))
    });
    keys.take(Limit::Paths.maximum() + 1).collect()
}

/// Corrects the table of a matched `local` route. Until the first rule is added, IPv4 keeps the
/// table `local` inside `main`, and a look-up reports `main`.
fn with_true_table(mut route: Route, network: &Network) -> Route {
    let mut in_slot = network.routes_in(&route.slot).iter();
    if (route.kind, route.slot.table) == (RouteKind::Local, MAIN_TABLE)
        && !in_slot.any(|known| known.kind == RouteKind::Local)
    {
        route.slot.table = LOCAL_TABLE;
    }
    route
}

impl<L: Lookup> Survey<'_, L> {
    /// Looks these paths up. One that fails is left out and noted, and the others go on.
    fn paths(&mut self, wanted: Vec<(PathKey, Purpose)>) -> BTreeMap<PathKey, Path> {
        let answer = |(key, purpose): (PathKey, Purpose)| {
            let path = self.path(key, purpose).unwrap_or_else(|error| {
                self.error.get_or_insert_with(|| format!("cannot look {key} up: {error}"));
                None
            });
            Some((key, path?))
        };
        wanted.into_iter().filter_map(answer).collect()
    }

    /// Looks one path up. Returns `None` if more specific routes take every address that was tried.
    fn path(&mut self, key: PathKey, purpose: Purpose) -> Result<Option<Path>, L::Error> {
        let (mut refused, mut more_specific): (Option<Path>, Option<Path>) = (None, None);
        for probe in self.destinations.probes(key.destination) {
            let packet = Packet::for_path(key, probe, self.network);
            let service = Some(packet.service);
            let Some(route) = self.route(packet, key)? else {
                refused.get_or_insert(Path { purpose, probe, service, route: None });
                continue;
            };
            let node = (self.network, self.coverage, self.scope);
            let route = with_true_table(route, self.network);
            let source = || key.from.is_none().then(|| self.source(&route, packet)).flatten();
            let Some(mut resolved) = resolve(&route, key.destination, node, source) else {
                continue;
            };
            resolved.source.take_if(|source| key.from.is_some() || self.temporary.contains(source));
            let path = Some(Path { purpose, probe, service, route: Some(resolved) });
            if matches_all_of(&route, key.destination) {
                return Ok(path);
            }
            more_specific = more_specific.or(path);
        }
        // A full BGP table leaves no part of the Internet to a default route, so there a more
        // specific route has to stand for the whole.
        Ok(match key.destination {
            Destination::Internet(_) => more_specific.or(refused),
            _ => refused.filter(|_| more_specific.is_none()),
        })
    }

    /// Returns the route that wins. One that is too large for the kernel's answer is found by the
    /// hop that the kernel picks.
    fn route(&mut self, packet: Packet, key: PathKey) -> Result<Option<Route>, L::Error> {
        self.lookup.route(packet).or_else(|error| {
            let pick = self.lookup.pick(packet).ok_or(error)?;
            Ok(Some(multipath_route(pick, packet.to, key.destination, self.network)))
        })
    }

    /// Returns the source address that the kernel would pick. That is the unspecified address if
    /// the node has no address to which a reply could be sent.
    fn source(&mut self, route: &Route, packet: Packet) -> Option<IpAddr> {
        let mut ask = || {
            let source = self.lookup.pick(packet)?.source.filter(|source| !needs_link(*source));
            Some(source.unwrap_or(IpNet::new_assert(packet.to, 0).network()))
        };
        match self.network.hops_of(route)[..] {
            [hop] if let (Some(gateway), true) = (hop.gateway, packet.to.is_ipv4()) => {
                *self.sources.entry((hop.link, gateway)).or_insert_with(ask)
            }
            _ => ask(),
        }
    }
}

/// Returns the best route to `probe` that has the picked hop among several. If the read holds none,
/// the route is a routing daemon's, and only that hop is known of it.
fn multipath_route(
    pick: Pick,
    probe: IpAddr,
    destination: Destination,
    network: &Network,
) -> Route {
    let slot = |destination| Slot { table: pick.table, destination, from: None, tos: 0, metric: 0 };
    let mut routes =
        prefixes_around(probe).flat_map(|prefix| network.routes_at_any_metric(slot(prefix)));
    let held = routes.find(|route| {
        let hops = network.borrow_hops(route);
        hops.len() > 1 && hops.iter().any(|hop| hop.is_same(&pick.hop))
    });
    held.cloned().unwrap_or_else(|| Route {
        hops: vec![pick.hop],
        protocol: Protocol::Daemon,
        ..Route::new(slot(destination.prefix()), RouteKind::Unicast, None)
    })
}
