//! Adds a path to the baseline when it is first looked up, first becomes reachable, or is first
//! looked up for another packet.

use std::borrow::Cow;
use std::collections::HashSet;
use std::net::IpAddr;

use super::affected::AffectedPaths;
use super::path::{Destination, Path, PathKey, Purpose};
use crate::model::facts::diff::Change;
use crate::model::facts::scope::Scope;
use crate::model::limits::Limit;
use crate::model::network::Network;
use crate::model::network::prefixes::Prefixes;
use crate::model::pair::Pair;
use crate::model::paths::moves::{differ_by_packet, shared_prefixes_around};
use crate::model::shared::SharedMap;

/// Copies the new paths of `present` into `accepted`. A path that open drift can have moved waits
/// until that drift closes, so that undoing the drift is no new finding.
pub fn adopt(
    accepted: &mut Cow<Network>,
    present: &Network,
    scope: &Scope,
    drift: impl FnOnce(&Network) -> Vec<Change>,
) {
    forget_removed_sources(accepted);
    let known = accepted.paths.answers.clone();
    let is_for_new_packet = |key: &PathKey, path: &Path| {
        known.get(key).is_some_and(|old| {
            (old.service != path.service && old.route == path.route)
                || differ_by_packet(*key, Pair::new(old, path), Pair::new(accepted, present))
        })
    };
    let is_new = |key: &PathKey, path: &Path| {
        known.get(key).is_none_or(|old| !old.is_reachable() && path.is_reachable())
            || is_for_new_packet(key, path)
    };
    let differing = SharedMap::differences(Pair::new(&known, &present.paths.answers));
    let differing = differing.filter_map(|(key, paths)| Some((key, paths.new?)));
    let mut new: Vec<(&PathKey, &Path)> =
        differing.filter(|(key, path)| is_new(key, path)).collect();
    // Destinations that have gone stay in the baseline in case they come back, so its size needs a
    // limit of its own.
    if new.is_empty() || present.paths.may_be_ahead || known.len() >= 2 * Limit::Paths.maximum() {
        return;
    }
    // A new part of a known prefix is never adopted. It is compared with the path of that prefix
    // for as long as it exists.
    new.retain(|(key, path)| {
        path.purpose != Purpose::Part
            || is_for_new_packet(key, path)
            || shared_prefixes_around(key.destination.prefix(), Pair::new(accepted, present))
                .next()
                .is_none()
    });
    if new.is_empty() {
        return;
    }
    let affected =
        AffectedPaths::by_drift_and_moves(drift(accepted), Pair::new(accepted, present), scope);
    let waiting = new.iter().filter(|(key, path)| affected.includes(**key, path));
    let waiting: HashSet<Destination> = waiting.map(|(key, _)| key.destination).collect();
    // A prefix around a waiting one waits too. Otherwise the waiting prefix would count as a new
    // part of it, and be compared with a path that it never took.
    let parts = waiting.iter().filter(|destination| matches!(destination, Destination::Prefix(_)));
    let parts: Prefixes = parts.map(|destination| destination.prefix()).collect();
    new.retain(|(key, _)| match key.destination {
        Destination::Prefix(prefix) => parts.inside(prefix).next().is_none(),
        other => !waiting.contains(&other),
    });
    for (key, path) in new {
        accepted.to_mut().paths.answers.insert(*key, path.clone());
    }
}

/// Drops the paths from addresses whose removal was accepted. They would be out of date by the time
/// that such an address comes back.
fn forget_removed_sources(accepted: &mut Cow<Network>) {
    let mut removed: HashSet<IpAddr> =
        accepted.paths.answers.keys().filter_map(|key| key.from).collect();
    removed.retain(|source| accepted.address(*source).is_none());
    if !removed.is_empty() {
        let answers = &mut accepted.to_mut().paths.answers;
        answers.retain(|key, _| key.from.is_none_or(|from| !removed.contains(&from)));
    }
}
