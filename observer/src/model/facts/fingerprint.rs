//! Hashes of facts. Scripts pin them, so what goes into each is fixed for its prefix.

use ring::digest::{Context, SHA256};

use super::key::{Facts, Key};
use crate::model::network::section::{Section, Sections};

pub(crate) const DIGEST_PREFIX: &str = "d1:";

/// Equal for equal configurations. It covers every fact but those of later sections.
pub fn fingerprint(facts: &Facts) -> String {
    format!("v1:{}", short_digest(facts.iter().filter_map(|(key, value)| v1_line(key, value))))
}

/// Apart from `text.rs` on purpose: rewording a subject must not move the hash. Names never hold
/// control characters, so the separators are unambiguous.
fn v1_line(key: &Key, value: &str) -> Option<String> {
    Some(match key {
        Key::Link(name) => format!("link\t{name}\t{value}\n"),
        Key::Property(name, property) => format!("link\t{name} {property}\t{value}\n"),
        Key::Address(name, cidr, None) => format!("address\t{name} {cidr}\t{value}\n"),
        Key::Address(name, cidr, Some(peer)) => {
            format!("address\t{name} {cidr} peer {peer}\t{value}\n")
        }
        Key::Route(route) => format!("route\t{}\t{value}\n", route.text),
        Key::Rule(rule) => format!("rule\t{rule}\t{value}\n"),
        Key::Bridge => format!("bridge\tbridge support\t{value}\n"),
        Key::CniPlugin(name) => format!("cni\t{name}\t{value}\n"),
        Key::Section(..) => return None,
    })
}

pub(crate) fn section_fingerprint(section: &Section) -> String {
    let lines = section.facts.iter().map(|(name, fact)| format!("{name}\t{}\n", fact.value.text));
    format!("s1:{}", short_digest(lines))
}

/// Covers everything, so it also changes when a release adds a section.
pub(crate) fn digest(v1: &str, sections: &Sections) -> String {
    let lines = sections
        .iter()
        .map(|(name, section)| format!("{name}\t{}\n", section_fingerprint(section)));
    format!("{DIGEST_PREFIX}{}", short_digest(std::iter::once(format!("{v1}\n")).chain(lines)))
}

/// The first 64 bits of a SHA-256, in hex.
pub fn short_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(part.as_ref());
    }
    hex::encode(&digest.finish().as_ref()[..8])
}
