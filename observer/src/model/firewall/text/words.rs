//! The names, numbers and addresses that both syntaxes write alike.

use std::net::IpAddr;

use crate::model::facts::fingerprint::short_digest;
use crate::model::network::name::{Name, until_nul};

/// How many hex digits of a digest are shown.
pub const DIGEST_DIGITS: usize = 8;

/// Finds the names of what rules refer to by number.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub link: &'a dyn Fn(u32) -> Option<Vec<u8>>,
    pub ipset: &'a dyn Fn(u16) -> Option<Name>,
}

/// Stands for something that cannot be written exactly: its name, and a digest of its content.
pub(super) fn opaque(name: &str, content: impl AsRef<[u8]>) -> String {
    format!("<{name} #{}>", &short_digest([content])[..DIGEST_DIGITS])
}

/// Puts a C string in quotes, with a backslash before each quote and backslash in it.
pub(super) fn quoted(bytes: &[u8]) -> String {
    let escape = |byte: &u8| b"\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
    let escaped: Vec<u8> = until_nul(bytes).iter().flat_map(escape).collect();
    format!("\"{}\"", Name::from_bytes(&escaped))
}

/// Like `quoted`, but leaves a word bare if it has only letters, digits and the `allowed` signs.
pub(super) fn quoted_unless(allowed: &str, bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || allowed.as_bytes().contains(byte);
    match until_nul(bytes) {
        word if !word.is_empty() && word.iter().all(is_plain) => Name::from_bytes(word).to_string(),
        _ => quoted(bytes),
    }
}

/// Writes the name of a chain, a link or a set.
pub(super) fn word(name: &[u8]) -> String {
    quoted_unless("_-.+:@/", name)
}

/// Joins the words that are not empty.
pub(super) fn joined<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> String {
    let words: Vec<T> = words.into_iter().filter(|word| !word.as_ref().is_empty()).collect();
    words.iter().map(AsRef::as_ref).collect::<Vec<&str>>().join(" ")
}

/// Returns the text if the condition holds, and otherwise an empty one.
pub(super) fn when(condition: bool, text: impl Into<String>) -> String {
    if condition { text.into() } else { String::new() }
}

pub(super) fn name_of(number: u64, names: &[(u64, &'static str)]) -> Option<&'static str> {
    names.iter().find(|(known, _)| *known == number).map(|(_, name)| *name)
}

/// The names of the bits that are set, or `None` if one of them has no name.
pub(super) fn bit_names(bits: u64, names: &[(u64, &'static str)]) -> Option<Vec<&'static str>> {
    let set = names.iter().filter(|(bit, _)| bits & bit != 0);
    (set.clone().map(|(bit, _)| bit).sum::<u64>() == bits)
        .then(|| set.map(|(_, name)| *name).collect())
}

pub fn address(bytes: &[u8]) -> Option<IpAddr> {
    let ipv4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    ipv4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// The number of ones that a mask starts with, if it has no others.
pub(super) fn prefix_length(mask: &[u8]) -> Option<u32> {
    let full = mask.iter().take_while(|byte| **byte == 0xff).count();
    let length = full as u32 * 8 + mask.get(full).map_or(0, |byte| byte.leading_ones());
    (length == mask.iter().map(|byte| byte.count_ones()).sum::<u32>()).then_some(length)
}

/// The protocols that iptables and nft know by the same name on every system.
pub(super) const PROTOCOLS: &[(u64, &str)] = &[
    (1, "icmp"),
    (2, "igmp"),
    (6, "tcp"),
    (17, "udp"),
    (33, "dccp"),
    (47, "gre"),
    (50, "esp"),
    (51, "ah"),
    (58, "ipv6-icmp"),
    (132, "sctp"),
    (136, "udplite"),
];

pub(super) fn protocol(number: u8) -> String {
    name_of(number.into(), PROTOCOLS).map_or(number.to_string(), str::to_owned)
}
