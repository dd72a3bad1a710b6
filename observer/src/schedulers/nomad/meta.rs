//! The node metadata that netdrift keeps.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::Comparison;
use crate::model::checks::declared::Resolved;
use crate::model::network::BridgeSupport;

const NETWORKS: &str = "netdrift.networks";
const FLOATING: &str = "netdrift.floating";
const BRIDGE: &str = "netdrift.bridge";
/// A new value changes the node's computed class, which is what wakes blocked evaluations.
pub const REPAIRED: &str = "netdrift.repaired";

/// `None` deletes a key.
pub type Changes = BTreeMap<&'static str, Option<String>>;
type Meta = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Network(String),
    Floating(String),
}

/// A declared network overrules a host network of the same name.
pub fn claims(resolved: &Resolved, comparison: &Comparison) -> BTreeSet<Claim> {
    let is_declared = |name: &str| resolved.networks.iter().any(|state| state.name == name);
    let fresh = comparison.fresh();
    let of_agent = fresh
        .iter()
        .filter(|offer| !is_declared(&offer.network) && comparison.is_worth_offering(offer))
        .map(|offer| offer.network.to_string());
    let declared =
        resolved.networks.iter().filter(|state| state.ready).map(|state| state.name.clone());
    let floating = resolved
        .floating
        .iter()
        .filter(|state| state.held != Some(false))
        .map(|state| Claim::Floating(state.floating.name.clone()));
    of_agent.chain(declared).map(Claim::Network).chain(floating).collect()
}

pub fn published<'a>(claims: impl Iterator<Item = &'a Claim>, bridge: BridgeSupport) -> Meta {
    let (mut networks, mut floating) = (Vec::new(), Vec::new());
    for claim in claims {
        match claim {
            Claim::Network(name) => networks.push(name.as_str()),
            Claim::Floating(name) => floating.push(name.as_str()),
        }
    }
    Meta::from([
        (NETWORKS.into(), networks.join(",")),
        (FLOATING.into(), floating.join(",")),
        (BRIDGE.into(), bridge.to_string()),
    ])
}

/// What turns `current` into `wanted`. The mark of an earlier repair is left as it is.
pub fn corrections(current: &Meta, wanted: &Meta) -> Changes {
    let differing = [NETWORKS, FLOATING, BRIDGE]
        .into_iter()
        .filter(|key| current.get(*key) != wanted.get(*key));
    differing.map(|key| (key, wanted.get(key).cloned())).collect()
}

pub fn removals(current: &Meta) -> Changes {
    let own = [NETWORKS, FLOATING, BRIDGE, REPAIRED].into_iter();
    own.filter(|key| current.contains_key(*key)).map(|key| (key, None)).collect()
}

pub fn apply(changes: Changes, meta: &mut Meta) {
    for (key, value) in changes {
        match value {
            Some(value) => meta.insert(key.into(), value),
            None => meta.remove(key),
        };
    }
}
