//! Finds the paths of the last read that the changes since then can reach. Only those are looked up again.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::path::{Destination, Path, PathKey, Paths, Purpose, RouteRole};
use super::rerouting::Rerouting;
use crate::model::network::name::Name;

#[derive(Default)]
pub(super) struct Stale {
    /// The paths inside a prefix whose routing has changed.
    inside: HashSet<PathKey>,
    /// The prefixes around such a prefix. Their probes avoid it, and it can be their part.
    around: HashSet<IpNet>,
    /// The links that have come, gone or changed their state.
    links: HashSet<Name>,
    /// Whether an address of IPv4 or of IPv6 has changed, so that the kernel may pick another source.
    sources: [bool; 2],
}

impl Stale {
    /// `paths` are those of the last read, and `sources` the addresses from which they are looked up.
    pub(super) fn new(rerouting: &Rerouting, paths: &Paths, sources: &[IpAddr]) -> Self {
        let mut stale = Self { links: rerouting.links.clone(), ..Self::default() };
        let mut prefixes: BTreeSet<(IpNet, Option<u32>)> = BTreeSet::new();
        prefixes.extend(rerouting.routes.iter().map(|(prefix, table)| (*prefix, Some(*table))));
        for (address, local) in &rerouting.addresses {
            prefixes
                .extend(address.subnet().into_iter().chain([*local]).map(|prefix| (prefix, None)));
            stale.sources[usize::from(address.ip().is_ipv6())] = true;
        }
        let has_source = |from: IpNet| sources.iter().any(|source| from.contains(source));
        let rules = rerouting.rules.iter().filter(|(_, from)| from.is_none_or(has_source));
        prefixes.extend(rules.map(|(to, _)| (*to, None)));
        prefixes.into_iter().for_each(|(prefix, table)| stale.add(prefix.trunc(), table, paths));
        rerouting.rules.iter().for_each(|(to, _)| stale.add_around(*to));
        stale
    }

    /// Adds a prefix whose routing has changed, with the table if that was a route's doing.
    fn add(&mut self, prefix: IpNet, table: Option<u32>, paths: &Paths) {
        let last = prefix.broadcast();
        let ranges = [
            (Destination::Address(prefix.addr()), Destination::Address(last)),
            (Destination::Prefix(prefix), Destination::Prefix(last.into())),
        ];
        // In one table, a route with a longer prefix wins as it did before.
        let is_shielded = |path: &Path| {
            path.route.as_ref().is_some_and(|route| {
                Some(route.slot.table) == table
                    && route.slot.destination.prefix_len() > prefix.prefix_len()
            })
        };
        for (first, destination) in ranges {
            let keys =
                PathKey::to(first)..=PathKey { destination, from: Some(IpAddr::from([0xff; 16])) };
            let inside = paths.answers.range(keys.clone()).chain(paths.former.range(keys));
            self.inside.extend(inside.filter(|(_, path)| !is_shielded(path)).map(|(key, _)| *key));
        }
        self.add_around(prefix);
    }

    fn add_around(&mut self, inner: IpNet) {
        // Once one is known, so are all that are wider.
        let _ = std::iter::successors(inner.supernet(), IpNet::supernet)
            .all(|wider| self.around.insert(wider));
    }

    /// Whether the path has to be looked up again, whatever its source. The few that an operator would name
    /// always are, and so are those that a routing daemon decides.
    pub(super) fn includes(&self, key: PathKey, path: &Path) -> bool {
        let is_around = |prefix: IpNet| {
            prefix.prefix_len() < prefix.max_prefix_len() && self.around.contains(&prefix)
        };
        path.purpose <= Purpose::NameServer
            || self.inside.contains(&key)
            || is_around(key.destination.prefix())
            || path.route.as_ref().is_some_and(|route| {
                route.role == RouteRole::Moving
                    || route.devices().any(|device| self.links.contains(device))
            })
    }

    /// Whether the kernel may now pick another source for this path.
    pub(super) fn includes_source_of(&self, key: PathKey, path: &Path) -> bool {
        key.from.is_none() && self.sources[usize::from(path.probe.is_ipv6())]
    }
}
