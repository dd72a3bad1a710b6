//! Asks the kernel for the path to every destination of a network.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use super::destinations::{Destinations, matches_all_of};
use super::former::former_destinations;
use super::path::{Destination, Path, PathKey, Paths, Purpose};
use super::resolve::resolve;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::route::{LOCAL_TABLE, MAIN_TABLE, Route, RouteKind};
use crate::model::network::{LinkId, Network};
use crate::model::pair::Pair;

/// The kernel's route look-up. No packet is sent.
pub trait Lookup {
    type Error;

    /// Returns the route that wins, or `None` if the packet would be refused or dropped.
    fn route(&mut self, to: IpAddr, from: Option<IpAddr>) -> Result<Option<Route>, Self::Error>;

    /// Returns the source address that the kernel would pick. That is the unspecified address if
    /// the node has no address to which a reply could be sent.
    fn source(&mut self, to: IpAddr) -> Option<IpAddr>;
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
}

/// Looks up the path to every destination of `network`, and to those that only `baseline` has.
pub fn survey<L: Lookup>(
    network: &Network,
    baseline: Option<&Network>,
    coverage: &Coverage,
    scope: &Scope,
    lookup: &mut L,
) -> Result<Paths, L::Error> {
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
    };
    let mut paths = Paths { is_past_limit: !is_complete, ..Paths::default() };
    for (key, purpose) in wanted {
        paths.answers.extend(survey.path(key, purpose)?.map(|path| (key, path)));
    }
    if let Some(baseline) = baseline.filter(|_| is_complete) {
        let former = former_destinations(Pair::new(baseline, network), destinations, scope);
        for (key, purpose) in keys_of(former.iter(), destinations) {
            paths.former.extend(survey.path(key, purpose)?.map(|path| (key, path)));
        }
    }
    if !is_complete {
        let limit = LimitExceeded(Limit::Paths);
        paths.error = Some(format!("{limit}, so the prefixes of routes are left out"));
    }
    Ok(paths)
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
    /// Looks one path up. Returns `None` if more specific routes take every address that was tried.
    fn path(&mut self, key: PathKey, purpose: Purpose) -> Result<Option<Path>, L::Error> {
        let (mut refused, mut more_specific): (Option<Path>, Option<Path>) = (None, None);
        for probe in self.destinations.probes(key.destination) {
            let Some(route) = self.lookup.route(probe, key.from)? else {
                refused.get_or_insert(Path { purpose, probe, route: None });
                continue;
            };
            let node = (self.network, self.coverage, self.scope);
            let route = with_true_table(route, self.network);
            let source = || key.from.is_none().then(|| self.source(&route, probe)).flatten();
            let Some(mut resolved) = resolve(&route, key.destination, node, source) else {
                continue;
            };
            resolved.source.take_if(|source| key.from.is_some() || self.temporary.contains(source));
            let path = Some(Path { purpose, probe, route: Some(resolved) });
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

    fn source(&mut self, route: &Route, probe: IpAddr) -> Option<IpAddr> {
        match self.network.hops_of(route)[..] {
            [hop] if let (Some(gateway), true) = (hop.gateway, probe.is_ipv4()) => *self
                .sources
                .entry((hop.link, gateway))
                .or_insert_with(|| self.lookup.source(probe)),
            _ => self.lookup.source(probe),
        }
    }
}
