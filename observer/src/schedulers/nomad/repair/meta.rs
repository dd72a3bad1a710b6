//! The node metadata that netdrift keeps.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::config::NomadConfig;
use crate::model::network::BridgeSupport;
use crate::model::requirements::declarations::{Declared, Floating};
use crate::schedulers::nomad::compare::comparison::Comparison;

const NETWORKS: &str = "netdrift.networks";
pub const FLOATING: &str = "netdrift.floating";
/// A floating address's name follows it.
pub const ADDRESS_PREFIX: &str = "netdrift.address.";
const BRIDGE: &str = "netdrift.bridge";
/// A new value changes the node's computed class, which is what wakes blocked evaluations.
pub const REPAIRED: &str = "netdrift.repaired";

/// `None` deletes a key.
pub type Changes = BTreeMap<String, Option<String>>;
type Meta = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Network(String),
    Floating(String, IpAddr),
}

impl From<&Floating> for Claim {
    fn from(floating: &Floating) -> Self {
        Self::Floating(floating.name.clone(), floating.address)
    }
}

/// A declared network overrules a host network of the same name.
pub fn claims(comparison: &Comparison) -> BTreeSet<Claim> {
    let resolved = comparison.resolved;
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
        .map(|state| Claim::from(&state.floating));
    of_agent.chain(declared).map(Claim::Network).chain(floating).collect()
}

pub fn published<'a>(claims: impl Iterator<Item = &'a Claim>, bridge: BridgeSupport) -> Meta {
    let (mut networks, mut floating) = (Vec::new(), BTreeMap::new());
    for claim in claims {
        match claim {
            Claim::Network(name) => networks.push(name.as_str()),
            Claim::Floating(name, address) => drop(floating.insert(name.as_str(), address)),
        }
    }
    let mut meta = Meta::from([
        (NETWORKS.into(), networks.join(",")),
        (FLOATING.into(), floating.keys().copied().collect::<Vec<_>>().join(",")),
        (BRIDGE.into(), bridge.to_string()),
    ]);
    let keyed = floating.into_iter().filter(|(name, _)| can_be_key(name));
    meta.extend(keyed.map(|(name, ip)| (format!("{ADDRESS_PREFIX}{name}"), ip.to_string())));
    meta
}

/// Nomad refuses a whole write if a dotted part of one key is no HCL identifier.
fn can_be_key(name: &str) -> bool {
    name.split('.').all(|part| {
        part.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && part.chars().all(|it| it.is_ascii_alphanumeric() || it == '_' || it == '-')
    })
}

/// A sentence for each floating address that gets no key of its own.
pub fn warnings(config: &NomadConfig, declared: &Declared) -> Vec<String> {
    let unfit = declared
        .floating
        .iter()
        .filter(|floating| config.publish_meta && !can_be_key(&floating.name));
    let warning = |Floating { name, .. }: &Floating| {
        format!(
            "the floating address `{name}` cannot be a key of Nomad's metadata, so there is no \
             {ADDRESS_PREFIX}{name}; use a name of ASCII letters, digits, `_` and `-` that starts \
             with a letter"
        )
    };
    unfit.map(warning).collect()
}

/// Whether a job could be placed by this floating address.
pub fn names_floating(meta: &Meta, name: &str) -> bool {
    meta.get(FLOATING).is_some_and(|list| list.split(',').any(|listed| listed == name))
        || meta.contains_key(&format!("{ADDRESS_PREFIX}{name}"))
}

fn is_published(key: &str) -> bool {
    [NETWORKS, FLOATING, BRIDGE].contains(&key) || key.starts_with(ADDRESS_PREFIX)
}

/// What turns `current` into `wanted`. The mark of an earlier repair is left as it is.
pub fn corrections(current: &Meta, wanted: &Meta) -> Changes {
    let keys = current.keys().filter(|key| is_published(key)).chain(wanted.keys());
    let differing = keys.filter(|key| current.get(*key) != wanted.get(*key));
    differing.map(|key| (key.clone(), wanted.get(key).cloned())).collect()
}

pub fn removals(current: &Meta) -> Changes {
    let own = current.keys().filter(|key| is_published(key) || *key == REPAIRED);
    own.map(|key| (key.clone(), None)).collect()
}

pub fn apply(changes: Changes, meta: &mut Meta) {
    for (key, value) in changes {
        match value {
            Some(value) => meta.insert(key, value),
            None => meta.remove(&key),
        };
    }
}
