//! Hashes of facts.

use ring::digest::{Context, SHA256};

use super::key::{Facts, Key};
use super::text::subject_of;

/// Equal for equal configurations. The prefix changes if the canonical form ever does.
pub fn fingerprint(facts: &Facts) -> String {
    // Names never hold control characters, so these separators are unambiguous.
    let line =
        |(key, value): (&Key, &String)| format!("{}\t{}\t{value}\n", key.object(), subject_of(key));
    format!("v1:{}", short_digest(facts.iter().map(line)))
}

/// The first 64 bits of a SHA-256, in hex.
pub fn short_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(part.as_ref());
    }
    digest.finish().as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
