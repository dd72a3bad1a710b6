//! Works out the node metadata that netdrift publishes, and the writes that keep it up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::config::NomadConfig;
use crate::model::network::BridgeSupport;
use crate::model::requirements::declarations::{Declared, Floating};
use crate::schedulers::nomad::compare::comparison::Comparison;

const NETWORKS: &str = "netdrift.networks";
pub const FLOATING: &str = "netdrift.floating";
/// This prefix and a floating address's name make the key that holds the address.
pub const ADDRESS_PREFIX: &str = "netdrift.address.";
const BRIDGE: &str = "netdrift.bridge";
/// The key for the time of the last repair. A new value changes the node's computed class, which
/// wakes blocked evaluations.
pub const REPAIRED: &str = "netdrift.repaired";

/// New values by key. A value of `None` deletes the key.
pub type Changes = BTreeMap<String, Option<String>>;
type Meta = BTreeMap<String, String>;

/// Something that the metadata says this node has: a ready network or a floating address.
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

/// What the node has at present. A declared network overrules a host network of the same name.
pub fn claims(comparison: &Comparison) -> BTreeSet<Claim> {
    let resolved = comparison.resolved;
    let is_declared = |name: &str| resolved.networks.iter().any(|state| state.name == name);
    let fresh = comparison.fresh();
    let host_networks = fresh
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
    host_networks.chain(declared).map(Claim::Network).chain(floating).collect()
}

/// The metadata that states these claims.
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

/// Whether the name can be part of a key. Nomad refuses a whole write if any dot-separated part of
/// a key is not an HCL identifier.
fn can_be_key(name: &str) -> bool {
    name.split('.').all(|part| {
        part.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    })
}

/// Warns of each floating address whose name cannot be part of a key.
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

/// Whether the metadata names the floating address, so that a job could be placed by it.
pub fn names_floating(meta: &Meta, name: &str) -> bool {
    meta.get(FLOATING).is_some_and(|list| list.split(',').any(|listed| listed == name))
        || meta.contains_key(&format!("{ADDRESS_PREFIX}{name}"))
}

fn is_published(key: &str) -> bool {
    [NETWORKS, FLOATING, BRIDGE].contains(&key) || key.starts_with(ADDRESS_PREFIX)
}

/// The changes that turn `current` into `wanted`. They leave `REPAIRED` and other programs' keys
/// alone.
pub fn corrections(current: &Meta, wanted: &Meta) -> Changes {
    let keys = current.keys().filter(|key| is_published(key)).chain(wanted.keys());
    let differing = keys.filter(|key| current.get(*key) != wanted.get(*key));
    differing.map(|key| (key.clone(), wanted.get(key).cloned())).collect()
}

/// The changes that remove all of netdrift's keys.
pub fn removals(current: &Meta) -> Changes {
    let keys = current.keys().filter(|key| is_published(key) || *key == REPAIRED);
    keys.map(|key| (key.clone(), None)).collect()
}

pub fn apply(changes: Changes, meta: &mut Meta) {
    for (key, value) in changes {
        match value {
            Some(value) => meta.insert(key, value),
            None => meta.remove(&key),
        };
    }
}
