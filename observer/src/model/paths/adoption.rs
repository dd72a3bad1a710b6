//! Adopts a path the first time that it is answered, unless open drift can have moved it.

use std::borrow::Cow;
use std::collections::HashSet;

use super::affected::AffectedPaths;
use super::path::{Destination, Path, PathKey, Purpose};
use crate::model::facts::diff::Change;
use crate::model::facts::scope::Scope;
use crate::model::limits::Limit;
use crate::model::network::Network;
use crate::model::network::prefixes::Prefixes;
use crate::model::pair::Pair;
use crate::model::paths::moves::wholes;

pub fn adopt(
    accepted: &mut Cow<Network>,
    present: &Network,
    scope: &Scope,
    drift: impl FnOnce(&Network) -> Vec<Change>,
) {
    let known = &accepted.paths.answers;
    let is_new = |key: &PathKey, path: &Path| {
        known.get(key).is_none_or(|own| !own.is_reachable() && path.is_reachable())
    };
    let mut new: Vec<(&PathKey, &Path)> =
        present.paths.answers.iter().filter(|(key, path)| is_new(key, path)).collect();
    // Destinations that have gone stay, in case they come back.
    if new.is_empty() || present.paths.may_be_ahead || known.len() >= 2 * Limit::Paths.maximum() {
        return;
    }
    // A new part is held against its whole for as long as it is there.
    let wholes = wholes(Pair::new(accepted, present));
    new.retain(|(key, path)| {
        path.purpose != Purpose::Part || wholes.around(key.destination.prefix()).next().is_none()
    });
    if new.is_empty() {
        return;
    }
    let reach =
        AffectedPaths::of_drift_and_moves(drift(accepted), Pair::new(accepted, present), scope);
    let waiting = new.iter().filter(|(key, path)| reach.includes(**key, path));
    let waiting: HashSet<Destination> = waiting.map(|(key, _)| key.destination).collect();
    // Or what waits would be held against a whole that it never belonged to.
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
