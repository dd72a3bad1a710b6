//! Hashes of facts. Users' scripts pin these hashes, so the input behind `v1:` and `s1:` must never
//! change.

use ring::digest::{Context, SHA256};

use super::key::{Key, NamedHop, RouteKey, SectionKey};
use super::value::Value;
use crate::model::network::name::{Name, v1_form};
use crate::model::network::section::{BRIDGE, CNI};
use crate::model::paths::path::{Path, PathKey, Purpose, ResolvedRoute, RouteRole, describe_route};
use crate::model::shared::SharedMap;

pub const DIGEST_PREFIX: &str = "d1:";
/// How an escaped byte begins in a name.
pub(super) const ESCAPE: &str = "\\x";

/// Text is hashed in batches of this size, since one large update is much faster than many small ones.
const BATCH_BYTES: usize = 16 << 10;

/// The lines that the `v1:` fingerprint hashes, in order.
pub(super) type V1Lines = SharedMap<Key, Box<str>>;

/// The `v1:` fingerprint, which is equal for equal configurations. It hashes links, addresses, routes,
/// rules and the `V1_SECTIONS`. The routes and rules can be in `lines`, or be given as their texts.
pub(super) fn fingerprint<'a>(
    lines: &V1Lines,
    routes: impl Iterator<Item = &'a String>,
    rules: impl Iterator<Item = &'a String>,
) -> String {
    let mut hash = Hash::default();
    let mut lines = lines.iter().peekable();
    while let Some((_, line)) = lines.next_if(|(key, _)| !matches!(key, Key::Section(_))) {
        hash.add(&[line]);
    }
    routes.for_each(|text| hash.add(&["route\t", text, "\t\n"]));
    rules.for_each(|text| hash.add(&["rule\t", text, "\t\n"]));
    lines.for_each(|(_, line)| hash.add(&[line]));
    format!("v1:{}", hash.finish())
}

/// A fact's entry in `V1Lines`, or `None` if it is not part of `v1:`. That form escapes fewer characters,
/// which also changes the order of names.
pub(super) fn v1_entry((key, value): (&Key, &Value)) -> Option<(Key, Box<str>)> {
    let line = v1_line(key, value)?;
    if !line.contains(ESCAPE) {
        return Some((key.clone(), line.into()));
    }
    let (key, value) =
        (with_v1_names(key), Value::text(Name::from_escaped(v1_form(&value.to_string()))));
    v1_line(&key, &value).map(|line| (key, line.into()))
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
            *route = RouteKey::new(route.slot, route.kind, route.source, hops).into();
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
        Key::Route(route) => format!("route\t{}\t\n", route.text),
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

pub fn section_fingerprint(facts: &SharedMap<Name, Name>) -> String {
    let mut hash = Hash::default();
    facts.iter().for_each(|(name, value)| hash.add(&[name, "\t", value, "\n"]));
    format!("s1:{}", hash.finish())
}

/// The `d1:` digest, which hashes the `v1:` fingerprint and each section's name and fingerprint, and
/// the paths. It therefore also changes when a release adds a section.
pub(super) fn digest<'a>(
    v1: &str,
    sections: impl Iterator<Item = (&'a Name, &'a str)>,
    path_lines: impl Iterator<Item = &'a String>,
) -> String {
    let mut hash = Hash::default();
    hash.add(&[v1, "\n"]);
    sections.for_each(|(name, fingerprint)| hash.add(&[name, "\t", fingerprint, "\n"]));
    path_lines.for_each(|lines| hash.add(&[lines]));
    format!("{DIGEST_PREFIX}{}", hash.finish())
}

/// The line that is hashed for one path. Of a route that varies by itself, it says only whether the
/// destination is reached.
pub(super) fn path_line(key: &PathKey, path: &Path) -> String {
    let varies = |route: &&ResolvedRoute| {
        route.role == RouteRole::Moving
            || (route.role == RouteRole::Peer && path.purpose != Purpose::Watched)
    };
    let route = describe_route(path.route.as_ref().filter(|route| !varies(route)));
    format!("path\t{key}\t{}\t{route}\n", path.is_reachable())
}

/// The first 64 bits of a SHA-256, in hex.
pub fn short_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Hash::default();
    parts.into_iter().for_each(|part| hash.context.update(part.as_ref()));
    hash.finish()
}

struct Hash {
    context: Context,
    batch: String,
}

impl Default for Hash {
    fn default() -> Self {
        Self { context: Context::new(&SHA256), batch: String::new() }
    }
}

impl Hash {
    fn add(&mut self, parts: &[&str]) {
        parts.iter().for_each(|part| self.batch.push_str(part));
        if self.batch.len() >= BATCH_BYTES {
            self.context.update(self.batch.as_bytes());
            self.batch.clear();
        }
    }

    fn finish(mut self) -> String {
        self.context.update(self.batch.as_bytes());
        hex::encode(&self.context.finish().as_ref()[..8])
    }
}
