//! Asks the kernel for the path to every destination of a network.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::destinations::{Destinations, matches_all_of};
use super::former::former_destinations;
use super::packet::Packet;
use super::path::{Destination, Path, PathHop, PathKey, Paths, Purpose};
use super::rerouting::Rerouting;
use super::resolve::resolve;
use super::stale::Stale;
use crate::model::facts::basis::Basis;
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::prefixes::{needs_link, prefixes_around};
use crate::model::network::route::{
    Hop, LOCAL_TABLE, MAIN_TABLE, Protocol, Route, RouteKind, Slot,
};
use crate::model::network::{LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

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

/// The paths of one read, with what they were derived from.
#[derive(Clone, Debug, Default)]
pub struct Surveyed {
    pub basis: Basis,
    pub paths: Paths,
    /// What has changed since the last survey. It is `None` if every path was looked up.
    pub rerouting: Option<Rerouting>,
    destinations: Destinations,
}

/// A path's hops, its scope and its source.
type SourceChoice<'a> = (&'a [PathHop], Option<u8>, Option<IpAddr>);

struct Survey<'a, L> {
    basis: &'a Basis,
    destinations: &'a Destinations,
    /// `None` means that every path is looked up.
    stale: Option<Stale>,
    lookup: &'a mut L,
    /// The node's IPv6 privacy addresses. They change by themselves, so no path records one.
    temporary: HashSet<IpAddr>,
    /// The source address for each link and gateway. In IPv4 the hop alone decides the source, and
    /// many routes share a hop, so this saves look-ups.
    sources: HashMap<(LinkId, IpAddr), Option<IpAddr>>,
    /// For the same reason, one path shows whether all with its hop and its scope have kept their source.
    keeps_source: BTreeMap<SourceChoice<'a>, bool>,
    /// Why the first path that could not be looked up is missing.
    error: Option<String>,
}

impl Surveyed {
    /// A read for which no path is looked up.
    pub fn without_paths(basis: Basis) -> Self {
        Self { basis, ..Self::default() }
    }

    /// Returns the path to every destination of `basis`, and to those that only `baseline` has. Unless this
    /// `is_poll`, the paths that no change since this survey can reach are taken from it.
    pub fn follow(
        &self,
        basis: Basis,
        baseline: Option<&Network>,
        is_poll: bool,
        lookup: &mut impl Lookup,
    ) -> Self {
        let empty = Self::default();
        let last = if self.basis.has_rules_of(&basis) { self } else { &empty };
        let (bases, network) = (Pair::new(&last.basis, &basis), &basis.network);
        let delta = Basis::delta(bases);
        let destinations = last.destinations.follow(bases, &delta);
        let can_reuse = !is_poll && !last.paths.answers.is_empty();
        let rerouting =
            can_reuse.then(|| Rerouting::between(bases.map(|basis| &basis.network), &delta));
        let temporary = network.addresses.values().filter(|address| address.temporary);
        let mut survey = Survey {
            basis: &basis,
            destinations: &destinations,
            stale: rerouting
                .as_ref()
                .map(|rerouting| Stale::new(rerouting, &last.paths, &destinations.sources)),
            lookup,
            temporary: temporary.map(|address| address.ip()).collect(),
            sources: HashMap::new(),
            keeps_source: BTreeMap::new(),
            error: None,
        };
        drop(delta);
        let mut wanted = destinations.purposes();
        let is_complete = keep_within_limit(&mut wanted, &destinations);
        // A first survey edits the baseline's paths, so that the two share those that are equal.
        let like = baseline
            .filter(|_| last.paths.answers.is_empty())
            .map_or(&last.paths, |baseline| &baseline.paths);
        let mut answers = survey.paths(&wanted, &like.answers);
        baseline
            .into_iter()
            .for_each(|baseline| answers.share_if_nearer(&baseline.paths.answers, &like.answers));
        let former = baseline.filter(|_| is_complete).map(|baseline| {
            let former = former_destinations(
                Pair::new(baseline, network),
                (&wanted, &answers),
                &basis.scope,
            );
            survey.paths(&former, &last.paths.former)
        });
        let limit = LimitExceeded(Limit::Paths);
        let past_limit =
            (!is_complete).then(|| format!("{limit}, so the prefixes of routes are left out"));
        let paths = Paths {
            answers,
            former: former.unwrap_or_default(),
            error: past_limit.or(survey.error),
            is_past_limit: !is_complete,
            may_be_ahead: false,
        };
        Self { basis, paths, rerouting, destinations }
    }
}

/// Returns whether all paths to the `wanted` destinations can be looked up. Past the limit, the most
/// numerous purposes are left out entirely, so that what remains does not depend on any order.
fn keep_within_limit(
    wanted: &mut Vec<(Destination, Purpose)>,
    destinations: &Destinations,
) -> bool {
    let fits = |wanted: &[(Destination, Purpose)]| {
        Limit::Paths
            .check(wanted.iter().map(|(one, _)| destinations.keys(*one).count()).sum())
            .is_ok()
    };
    let is_complete = fits(wanted);
    for last in [Purpose::Subnet, Purpose::NameServer] {
        if !is_complete && !fits(wanted) {
            wanted.retain(|(_, purpose)| *purpose <= last);
        }
    }
    is_complete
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

impl<'a, L: Lookup> Survey<'a, L> {
    /// Edits the `known` paths into those to the `wanted` destinations. One that fails is left out and noted,
    /// and the others go on.
    fn paths(
        &mut self,
        wanted: &[(Destination, Purpose)],
        known: &'a SharedMap<PathKey, Path>,
    ) -> SharedMap<PathKey, Path> {
        let (mut paths, mut known, destinations) =
            (known.clone(), known.iter().peekable(), self.destinations);
        let keys = wanted
            .iter()
            .flat_map(|(one, purpose)| destinations.keys(*one).map(|key| (key, *purpose)));
        let mut hops: Arc<[PathHop]> = Arc::default();
        for (key, purpose) in keys.take(Limit::Paths.maximum() + 1) {
            let mut last = known.next_if(|(other, _)| **other == key);
            while let Some((gone, _)) = known.next_if(|(other, _)| last.is_none() && **other < key)
            {
                paths.remove(gone);
                last = known.next_if(|(other, _)| **other == key);
            }
            if last.is_some_and(|(_, path)| path.purpose == purpose && self.still_holds(key, path))
            {
                continue;
            }
            let mut path = self.path(key, purpose).unwrap_or_else(|error| {
                self.error.get_or_insert_with(|| format!("cannot look {key} up: {error}"));
                None
            });
            // Consecutive paths mostly have the same hops, and then share them.
            if let Some(route) = path.as_mut().and_then(|path| path.route.as_mut()) {
                if route.hops == hops {
                    route.hops = hops;
                }
                hops = route.hops.clone();
            }
            paths.set(key, path);
        }
        known.for_each(|(gone, _)| drop(paths.remove(gone)));
        paths
    }

    fn still_holds(&mut self, key: PathKey, path: &'a Path) -> bool {
        let Some(stale) = self.stale.as_ref().filter(|stale| !stale.includes(key, path)) else {
            return false;
        };
        let Some(route) = path.route.as_ref().filter(|_| stale.includes_source_of(key, path))
        else {
            return true;
        };
        let scope = match self.basis.network.routes_in(&route.slot) {
            [held] if held.source.is_some() => return true,
            [held] if path.probe.is_ipv4() => {
                held.attributes.as_ref().map(|attributes| attributes.scope)
            }
            _ => return false,
        };
        let like = (&route.hops[..], scope, route.source);
        self.keeps_source.get(&like).copied().unwrap_or_else(|| {
            let is_same = self.path(key, path.purpose).is_ok_and(|now| now.as_ref() == Some(path));
            *self.keeps_source.entry(like).or_insert(is_same)
        })
    }

    /// Looks one path up. Returns `None` if more specific routes take every address that was tried.
    fn path(&mut self, key: PathKey, purpose: Purpose) -> Result<Option<Path>, L::Error> {
        let (mut refused, mut more_specific): (Option<Path>, Option<Path>) = (None, None);
        let Basis { network, coverage, scope } = self.basis;
        for probe in self.destinations.probes(key.destination) {
            let packet = Packet::for_path(key, probe, network);
            let service = Some(packet.service);
            let Some(route) = self.route(packet, key)? else {
                refused.get_or_insert(Path { purpose, probe, service, route: None });
                continue;
            };
            let node = (network, &**coverage, scope);
            let route = with_true_table(route, network);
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
            Ok(Some(multipath_route(pick, packet.to, key.destination, &self.basis.network)))
        })
    }

    /// Returns the source address that the kernel would pick. That is the unspecified address if
    /// the node has no address to which a reply could be sent.
    fn source(&mut self, route: &Route, packet: Packet) -> Option<IpAddr> {
        let mut ask = || {
            let source = self.lookup.pick(packet)?.source.filter(|source| !needs_link(*source));
            Some(source.unwrap_or(IpNet::new_assert(packet.to, 0).network()))
        };
        match self.basis.network.hops_of(route)[..] {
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
