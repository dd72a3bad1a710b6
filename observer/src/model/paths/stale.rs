//! Finds the paths of the last read that the changes since then can reach. Only those are looked up again.
//!
//! This goes by what differs between the two reads, and not by events. A routing daemon's routes are in
//! neither, so a poll looks every path up.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::path::{Destination, Path, PathKey, Paths, Purpose, RouteRole};
use crate::model::facts::basis::Basis;
use crate::model::facts::delta::Delta;
use crate::model::network::name::Name;
use crate::model::network::prefixes::needs_link;
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::{Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shared::{SharedMap, SharedSet};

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

/// A prefix whose routing has changed, with the table if that was a route's doing.
type Rerouted = BTreeSet<(IpNet, Option<u32>)>;

impl Stale {
    /// `paths` are those of the old basis, and `sources` the addresses from which they are looked up.
    pub(super) fn new(
        bases: Pair<&Basis>,
        delta: &Delta,
        paths: &Paths,
        sources: &[IpAddr],
    ) -> Self {
        let (mut stale, networks) = (Self::default(), bases.map(|basis| &basis.network));
        let mut ids: BTreeSet<LinkId> = BTreeSet::new();
        let state = |link: &Link| {
            (link.name.clone(), link.kind.clone(), link.up, link.carrier, link.master)
        };
        for (id, links) in SharedMap::differences(networks.map(|network| &network.links)) {
            if links.old.map(state) != links.new.map(state) {
                stale.links.extend(links.into_iter().flatten().map(|link| link.name.clone()));
                ids.extend(links.old.and(links.new).and(Some(*id)));
            }
        }
        let slots = delta.slots.iter().copied().chain(networks.new.slots_through(&ids));
        let mut rerouted: Rerouted =
            slots.map(|slot| (slot.destination, Some(slot.table))).collect();
        for (_, addresses) in Network::changed_addresses(networks) {
            for (address, network) in addresses.into_iter().zip(networks) {
                if let Some(address) = address.filter(|address| !needs_link(address.ip())) {
                    let prefixes =
                        address.subnet().into_iter().chain([network.made_local_by(address)]);
                    rerouted.extend(prefixes.map(|prefix| (prefix, None)));
                    stale.sources[usize::from(address.ip().is_ipv6())] = true;
                }
            }
        }
        rerouted.extend(selected_by_changed_rules(networks, sources).map(|prefix| (prefix, None)));
        rerouted.into_iter().for_each(|(prefix, table)| stale.add(prefix.trunc(), table, paths));
        stale
    }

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
        let _ = std::iter::successors(prefix.supernet(), IpNet::supernet)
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

/// The destinations of the rules that have come, gone or moved, and that a path's packet can match.
fn selected_by_changed_rules(
    networks: Pair<&Network>,
    sources: &[IpAddr],
) -> impl Iterator<Item = IpNet> {
    let changed =
        SharedSet::unshared(networks.map(|network| &network.rules)).filter_map(
            |rules| match rules {
                Pair { old: Some(old), new: Some(new) } if old.has_attributes_of(new) => None,
                Pair { old, new } => old.or(new),
            },
        );
    // A `goto` acts only while some rule has its target as priority.
    let targets = LazyCell::new(move || -> HashSet<u32> {
        let target = |rule: &Rule| {
            if let RuleAction::Goto(target) = rule.action { Some(target) } else { None }
        };
        networks.new.rules.iter().filter_map(target).collect()
    });
    changed.filter_map(move |rule| {
        let family =
            if rule.ipv6 { IpNet::V6(Ipv6Net::default()) } else { IpNet::V4(Ipv4Net::default()) };
        if rule.inverted || targets.contains(&rule.priority) {
            return Some(family);
        }
        let mut senders = sources.iter().copied().chain([Ipv4Addr::UNSPECIFIED.into()]);
        let may_match = rule.from.is_none_or(|from| senders.any(|sender| from.contains(&sender)));
        may_match.then_some(rule.to.unwrap_or(family))
    })
}
