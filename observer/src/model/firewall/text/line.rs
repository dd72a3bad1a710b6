//! Reads a rule that has been written as text, which is all that a baseline stores of it.

use super::words::DIGEST_DIGITS;
use crate::model::network::name::{Name, unescape};

/// The targets of iptables that can stand with no options, and so look like a chain.
const BARE_TARGETS: [&str; 11] = [
    "ACCEPT",
    "DROP",
    "RETURN",
    "QUEUE",
    "MASQUERADE",
    "REDIRECT",
    "LOG",
    "NFLOG",
    "CT",
    "NOTRACK",
    "TRACE",
];

/// Whether the line is in the syntax of iptables, and not in that of nft.
pub fn is_iptables(line: &str) -> bool {
    line.starts_with('-')
}

/// Whether the line says exactly what the rule does, so that the rule can be made again from it.
pub fn is_exact(line: &str) -> bool {
    !line.split(" #").skip(1).any(|rest| rest.as_bytes().get(DIGEST_DIGITS) == Some(&b'>'))
}

/// The words of the line, without their quotes.
pub fn words(line: &str) -> Vec<Name> {
    // The splitter would take the `#` of an opaque part for the start of a comment.
    let line = unescape(&if is_exact(line) { line.to_owned() } else { line.replace(" #", " \\#") });
    let words = shlex::bytes::split(&line).unwrap_or_default();
    words.iter().map(|word| Name::from_bytes(word)).collect()
}

/// The chain that a rule with these words jumps or goes to.
pub fn target(words: &[Name]) -> Option<&Name> {
    let words = match words {
        [rule @ .., comment, _] if comment.as_str() == "comment" => rule,
        all => all,
    };
    match words {
        [.., verb, chain] if ["-j", "-g", "jump", "goto"].contains(&verb.as_str()) => {
            Some(chain).filter(|chain| !BARE_TARGETS.contains(&chain.as_str()))
        }
        _ => None,
    }
}

/// Whether a chain with this definition drops the packets that no rule decides.
pub fn drops(definition: &str) -> bool {
    definition.ends_with(" DROP") || definition.ends_with("policy drop;")
}

/// Like `drops`, for a line that may as well be a rule.
pub fn drops_by_default(line: &str) -> bool {
    drops(line) && !line.trim_start().starts_with("-A ")
}

/// Whether a chain with this definition has a hook.
pub fn is_hooked(definition: &str) -> bool {
    drops(definition) || definition.ends_with(" ACCEPT") || definition.ends_with("policy accept;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_is_never_taken_for_a_jump() {
        for (line, expected) in [
            (r#"-A INPUT -m comment --comment "a \" -j x" -j DOCKER"#, Some("DOCKER")),
            (r#"-A INPUT -m comment --comment "-j DOCKER""#, None),
            (r#"-A INPUT <-m time #0123abcd> -g next"#, Some("next")),
            (r#"ct state new jump services comment "jump other""#, Some("services")),
            ("-A INPUT -j ACCEPT", None),
            (r#"accept comment "jump other""#, None),
        ] {
            assert_eq!(target(&words(line)).map(Name::as_str), expected, "{line}");
        }
    }
}
