//! Hashes of facts. Users' scripts pin these hashes, so the input behind `v1:` and `s1:` must never
//! change.

use std::collections::BTreeMap;

use ring::digest::{Context, SHA256};

use super::key::{Key, NamedHop, RouteKey, SectionKey};
use super::value::{Facts, Value};
use crate::model::network::name::{Name, v1_form};
use crate::model::network::section::{BRIDGE, CNI};
use crate::model::paths::path::{
    Path, PathKey, Paths, Purpose, ResolvedRoute, RouteRole, describe_route,
};

pub const DIGEST_PREFIX: &str = "d1:";

/// Routes are hashed in batches, since one large update is much faster than many small ones.
const ROUTES_PER_BATCH: usize = 1000;

/// The `v1:` fingerprint, which is equal for equal configurations. It hashes links, addresses,
/// routes, rules and the `V1_SECTIONS`.
pub fn fingerprint(facts: &Facts) -> String {
    let routes = facts.keys().filter_map(|key| match key {
        Key::Route(route) => Some(&route.text),
        _ => None,
    });
    fingerprint_with_routes(facts, routes).unwrap_or_else(|| {
        let facts: Facts = facts
            .iter()
            .map(|(key, value)| {
                (with_v1_names(key), Value::text(Name::from_escaped(v1_form(&value.to_string()))))
            })
            .collect();
        format!("v1:{}", short_digest(facts.iter().filter_map(|(key, value)| v1_line(key, value))))
    })
}

/// Like `fingerprint`, but hashes the texts in `routes` instead of the routes among `facts`.
///
/// Returns `None` if a name contains an escape. The `v1:` form escapes fewer characters, which also
/// changes the order of names, so such facts have to be converted first.
pub(super) fn fingerprint_with_routes(
    facts: &Facts,
    routes: impl Iterator<Item = impl AsRef<str>>,
) -> Option<String> {
    let is_before_routes =
        |key: &Key| matches!(key, Key::Link(_) | Key::Property(..) | Key::Address(..));
    let lines = |before_routes: bool| {
        let others = facts.iter().filter(|(key, _)| !matches!(key, Key::Route(_)));
        let selected = others.filter(move |(key, _)| is_before_routes(key) == before_routes);
        selected.filter_map(|(key, value)| v1_line(key, value))
    };
    let (mut routes, mut has_escapes) = (routes.peekable(), false);
    let batches = std::iter::from_fn(|| {
        routes.peek()?;
        let mut batch = String::new();
        routes
            .by_ref()
            .take(ROUTES_PER_BATCH)
            .for_each(|route| batch.extend(route_line(route.as_ref())));
        Some(batch)
    });
    let all = lines(true).chain(batches).chain(lines(false));
    let digest = short_digest(all.inspect(|text| has_escapes |= text.contains("\\x")));
    (!has_escapes).then(|| format!("v1:{digest}"))
}

fn route_line(text: &str) -> [&str; 3] {
    ["route\t", text, "\t\n"]
}

fn with_v1_names(key: &Key) -> Key {
    let mut key = key.clone();
    let convert = |name: &mut Name| *name = name.in_v1_form();
    match &mut key {
        Key::Link(name)
        | Key::Property(name, _)
        | Key::Address(name, ..)
        | Key::Section(SectionKey { name, .. }) => convert(name),
        Key::Route(route) => {
            let mut hops: Vec<NamedHop> = route.hops.clone();
            hops.iter_mut().for_each(|hop| convert(&mut hop.device));
            **route = RouteKey::new(route.slot, route.kind, route.source, hops);
        }
        Key::Rule(rule) => rule.input.iter_mut().chain(&mut rule.output).for_each(convert),
        _ => {}
    }
    key
}

/// The line that is hashed for one fact, or `None` if the fact is not part of `v1:`.
///
/// This is separate from `text.rs` on purpose: rewording a subject must not change the hash. Names
/// never hold control characters, so the separators are unambiguous.
fn v1_line(key: &Key, value: &Value) -> Option<String> {
    Some(match key {
        Key::Link(name) => format!("link\t{name}\t{value}\n"),
        Key::Property(name, property) => format!("link\t{name} {property}\t{value}\n"),
        Key::Address(name, cidr, None) => format!("address\t{name} {cidr}\t{value}\n"),
        Key::Address(name, cidr, Some(peer)) => {
            format!("address\t{name} {cidr} peer {peer}\t{value}\n")
        }
        Key::Route(route) => route_line(&route.text).concat(),
        Key::Rule(rule) => format!("rule\t{rule}\t{value}\n"),
        Key::Section(fact) if fact.section.as_str() == BRIDGE => {
            format!("bridge\tbridge support\t{value}\n")
        }
        Key::Section(fact) if fact.section.as_str() == CNI => {
            format!("cni\t{}\t{value}\n", fact.name)
        }
        Key::Section(_)
        | Key::RouteOptions(_)
        | Key::SubnetRoute(..)
        | Key::Setting(..)
        | Key::Path(_) => return None,
    })
}

pub fn section_fingerprint(facts: &BTreeMap<Name, Name>) -> String {
    format!("s1:{}", short_digest(facts.iter().map(|(name, value)| format!("{name}\t{value}\n"))))
}

/// The `d1:` digest, which hashes the `v1:` fingerprint and each section's name and fingerprint, and
/// the paths. It therefore also changes when a release adds a section.
pub fn digest<'a>(
    v1: &str,
    sections: impl Iterator<Item = (&'a Name, &'a str)>,
    paths: &Paths,
) -> String {
    let lines = sections.map(|(name, fingerprint)| format!("{name}\t{fingerprint}\n"));
    let lines = lines.chain(paths.answers.iter().map(|(key, path)| path_line(key, path)));
    format!("{DIGEST_PREFIX}{}", short_digest(std::iter::once(format!("{v1}\n")).chain(lines)))
}

/// The line that is hashed for one path. Of a route that varies by itself, it says only whether the
/// destination is reached.
fn path_line(key: &PathKey, path: &Path) -> String {
    let varies = |route: &&ResolvedRoute| {
        route.role == RouteRole::Moving
            || (route.role == RouteRole::Peer && path.purpose != Purpose::Watched)
    };
    let route = describe_route(path.route.as_ref().filter(|route| !varies(route)));
    format!("path\t{key}\t{}\t{route}\n", path.is_reachable())
}

/// The first 64 bits of a SHA-256, in hex.
pub fn short_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(part.as_ref());
    }
    hex::encode(&digest.finish().as_ref()[..8])
}
