//! Finds the paths that work now and that a plan would cut off, so that the next plan spares them.
//!
//! A script may end a path that the baseline did not have, since that is what undoing an added
//! route means. It may end no path that the baseline had too, and never the node's way out.

use super::lookup::{Lookup, Reach};
use super::plan::{Plan, Protection};
use crate::model::network::Network;
use crate::model::network::prefixes::middle;
use crate::model::paths::destinations::FAR_IPV4;
use crate::model::paths::moves::has_matching_route;
use crate::model::paths::packet::Packet;
use crate::model::paths::path::{Destination, Path, PathKey, ResolvedRoute};

impl Plan<'_> {
    /// Returns the plan's protection widened by each path that it cuts off, and whether there is
    /// such a path.
    pub(super) fn needed_protection(&self) -> (Protection, bool) {
        let (accepted, present) = (self.drift.accepted, self.drift.present);
        let (mut wider, mut cuts_off) = (self.protection.clone(), false);
        let (may_move_paths, differences) = (self.may_move_paths(), self.routing_differences());
        let former = accepted
            .paths
            .answers
            .iter()
            .filter(|(key, _)| !present.paths.answers.contains_key(key));
        let known =
            present.paths.answers.iter().chain(former).map(|(key, path)| (*key, path.probe));
        // Not every route has a path of its own, so each one that the plan takes is tried too.
        let taken = present
            .routes
            .keys()
            .filter(|slot| may_move_paths && self.work.routes_in(slot).is_empty());
        let taken = taken.map(|slot| {
            (PathKey::to(Destination::Prefix(slot.destination)), middle(slot.destination))
        });
        for (ref key, to) in known.chain(taken) {
            let packet = Packet::for_path(*key, to, accepted);
            let lookup = |network| Lookup { network, packet, link: None };
            let is_cut_off =
                may_move_paths && differences.concern(packet) && self.cuts_off(key, packet);
            let path = present.paths.answers.get(key);
            if !(is_cut_off || self.falls_short_of_baseline(key, path)) {
                continue;
            }
            cuts_off |= is_cut_off;
            if let Some(route) = lookup(present).route() {
                if is_cut_off && self.protection.slots.contains(&route.slot) {
                    wider.destinations.insert(to);
                }
                wider.slots.insert(route.slot);
                wider.links.extend(present.hops_of(route).iter().map(|hop| hop.link));
                wider.sources.extend(route.source);
            }
            // The kernel's own answer also has the source.
            if let Some(route) = path.and_then(|path| path.route.as_ref()) {
                wider.slots.insert(route.slot);
                let links = route.devices().filter_map(|name| present.link_named(name));
                wider.links.extend(links.map(|link| link.id));
                wider.sources.extend(route.source);
            }
            if wider.why.is_empty() {
                wider.why = match (key.destination, lookup(accepted).reach()) {
                    (Destination::Internet(_), Reach::Leaves) => {
                        "the node's way out depends on it, and the baseline's way cannot be brought back".into()
                    }
                    (Destination::Internet(_), _) => {
                        "the node's way out depends on it, and the baseline has no way out".into()
                    }
                    _ => format!(
                        "the path to {key} may depend on it, and the baseline's path cannot be brought back"
                    ),
                };
            }
        }
        (wider, cuts_off)
    }

    fn cuts_off(&self, key: &PathKey, packet: Packet) -> bool {
        let reach =
            |network: &Network, packet: Packet| Lookup { network, packet, link: None }.reach();
        let (accepted, after, to) = (self.drift.accepted, reach(&self.work, packet), packet.to);
        // A stray IPv6 default route does harm to a node that gets out by IPv4.
        let is_way_out = || {
            matches!(key.destination, Destination::Internet(_))
                && key.from.is_none()
                && (to.is_ipv4() || reach(accepted, Packet::to(FAR_IPV4)) != Reach::Leaves)
        };
        after != Reach::Leaves
            && after < reach(self.drift.present, packet)
            && (after < reach(accepted, packet) || is_way_out())
            && self.work.address(to).is_none()
            && key.from.is_none_or(|from| self.work.address(from).is_some())
    }

    /// Whether this is a working path to the Internet, and the plan does not bring back the
    /// baseline's route and source for it. What is left of those may well lead nowhere.
    fn falls_short_of_baseline(&self, key: &PathKey, present: Option<&Path>) -> bool {
        let is_back = |route: &ResolvedRoute| {
            let mut links = route.devices().filter_map(|name| self.link(name));
            has_matching_route(&self.work, route)
                && links.any(|link| link.up && link.carrier)
                && route
                    .source
                    .is_none_or(|ip| ip.is_unspecified() || self.work.address(ip).is_some())
        };
        let accepted = self.drift.accepted.paths.answers.get(key).filter(|old| old.is_reachable());
        matches!(key.destination, Destination::Internet(_))
            && present.is_some_and(Path::is_reachable)
            && accepted.and_then(|old| old.route.as_ref()).is_some_and(|route| !is_back(route))
    }
}
