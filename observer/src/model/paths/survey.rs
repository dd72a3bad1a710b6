//! Asks for the way to every destination.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use super::destinations::{Destinations, speaks_for};
use super::path::{Destination, Path, PathKey, Paths, Purpose};
use super::resolve::resolve;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::route::{LOCAL_TABLE, MAIN_TABLE, Route, RouteKind};
use crate::model::network::{LinkId, Network};

/// The kernel's route look-up. No packet is sent.
pub trait Lookup {
    type Error;

    /// The route that wins, or `None` if the packet would be refused or dropped.
    fn route(&mut self, to: IpAddr, from: Option<IpAddr>) -> Result<Option<Route>, Self::Error>;

    /// The unspecified address if there is none that an answer could be sent to.
    fn source(&mut self, to: IpAddr) -> Option<IpAddr>;
}

struct Survey<'a, L> {
    node: (&'a Network, &'a Coverage, &'a Scope),
    destinations: &'a Destinations,
    lookup: &'a mut L,
    temporary: HashSet<IpAddr>,
    /// In IPv4 the hop alone decides the source, and many routes share one.
    sources: HashMap<(LinkId, IpAddr), Option<IpAddr>>,
}

pub fn survey<L: Lookup>(
    network: &Network,
    coverage: &Coverage,
    scope: &Scope,
    lookup: &mut L,
) -> Result<Paths, L::Error> {
    let destinations = &Destinations::new(network, coverage, scope);
    let (wanted, is_whole) = within_limit(destinations);
    let temporary = network.addresses.values().filter(|address| address.temporary);
    let mut survey = Survey {
        node: (network, coverage, scope),
        destinations,
        lookup,
        temporary: temporary.map(|address| address.ip()).collect(),
        sources: HashMap::new(),
    };
    let mut paths = Paths { is_past_limit: !is_whole, ..Paths::default() };
    for (key, purpose) in wanted {
        paths.answers.extend(survey.path(key, purpose)?.map(|path| (key, path)));
    }
    if !is_whole {
        let limit = LimitExceeded(Limit::Paths);
        paths.error = Some(format!("{limit}, so the prefixes of routes are left out"));
    }
    Ok(paths)
}

/// Past the limit the most numerous purposes go whole, so that what is left does not depend on order.
fn within_limit(destinations: &Destinations) -> (Vec<(PathKey, Purpose)>, bool) {
    let up_to = |last: Purpose| {
        let purposes = destinations.purposes.iter().filter(move |(_, purpose)| **purpose <= last);
        let keys = purposes.flat_map(|(destination, purpose)| {
            let is_ipv6 = destination.prefix().addr().is_ipv6();
            let sources = destinations.sources.iter().filter(move |own| own.is_ipv6() == is_ipv6);
            let sources = std::iter::once(None).chain(sources.copied().map(Some));
            sources.map(|from| (PathKey { destination: *destination, from }, *purpose))
        });
        keys.take(Limit::Paths.maximum() + 1).collect::<Vec<_>>()
    };
    [Purpose::Part, Purpose::Subnet]
        .into_iter()
        .map(|last| (up_to(last), last == Purpose::Part))
        .find(|(keys, _)| Limit::Paths.check(keys.len()).is_ok())
        .unwrap_or_else(|| (up_to(Purpose::NameServer), false))
}

/// Until the first rule is added, IPv4 keeps the table `local` inside `main`, and answers so.
fn in_its_own_table(mut route: Route, network: &Network) -> Route {
    let mut in_slot = network.routes_in(&route.slot).iter();
    if (route.kind, route.slot.table) == (RouteKind::Local, MAIN_TABLE)
        && !in_slot.any(|own| own.kind == RouteKind::Local)
    {
        route.slot.table = LOCAL_TABLE;
    }
    route
}

impl<L: Lookup> Survey<'_, L> {
    /// `None` if more specific routes have all of the destination that was tried.
    fn path(&mut self, key: PathKey, purpose: Purpose) -> Result<Option<Path>, L::Error> {
        let (mut refused, mut in_part): (Option<Path>, Option<Path>) = (None, None);
        for probe in self.destinations.probes(key.destination) {
            let Some(route) = self.lookup.route(probe, key.from)? else {
                refused.get_or_insert(Path { purpose, probe, route: None });
                continue;
            };
            let node = self.node;
            let route = in_its_own_table(route, node.0);
            let source = || key.from.is_none().then(|| self.source(&route, probe)).flatten();
            let Some(mut way) = resolve(&route, key.destination, node, source) else {
                continue;
            };
            way.source.take_if(|source| key.from.is_some() || self.temporary.contains(source));
            let path = Some(Path { purpose, probe, route: Some(way) });
            if speaks_for(&route, key.destination) {
                return Ok(path);
            }
            in_part = in_part.or(path);
        }
        // A full table leaves nothing of the Internet to a default route.
        Ok(match key.destination {
            Destination::Internet(_) => in_part.or(refused),
            _ => refused.filter(|_| in_part.is_none()),
        })
    }

    fn source(&mut self, route: &Route, probe: IpAddr) -> Option<IpAddr> {
        match self.node.0.hops_of(route)[..] {
            [hop] if let (Some(gateway), true) = (hop.gateway, probe.is_ipv4()) => *self
                .sources
                .entry((hop.link, gateway))
                .or_insert_with(|| self.lookup.source(probe)),
            _ => self.lookup.source(probe),
        }
    }
}
