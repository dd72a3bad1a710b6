//! Writes single commands of nft, iptables and ipset, quoted for the shell.

use crate::model::firewall::subject::{Family, TableName};
use crate::model::firewall::text::line;
use crate::model::network::name::Name;
use crate::model::undo::shell::word;

pub(super) fn nft(command: impl AsRef<str>) -> String {
    format!("nft {}", word(command.as_ref()))
}

/// Writes a command of the iptables that works on this table. The plain name could be either one.
pub(super) fn iptables<'a>(
    table: &TableName,
    arguments: impl IntoIterator<Item = &'a str>,
) -> String {
    let program = if table.family == Family::Ip6 { "ip6tables" } else { "iptables" };
    let back_end = if table.is_legacy { "legacy -w" } else { "nft" };
    let choice = ["-t", &table.name].into_iter().filter(|_| table.name.as_str() != "filter");
    let words = choice.map(word).chain(
        arguments.into_iter().map(|text| if text == "!" { text.into() } else { word(text) }),
    );
    format!("{program}-{back_end} {}", words.collect::<Vec<String>>().join(" "))
}

/// Writes a command that does `verb` with a rule's matches and target. The rule's text starts with
/// `-A` and its chain.
pub(super) fn iptables_rule(table: &TableName, verb: &[&str], rule: &str) -> String {
    iptables(table, verb.iter().copied().chain(line::words(rule).iter().skip(2).map(Name::as_str)))
}

pub(super) fn ipset(verb: &str, set: &str, arguments: &str) -> String {
    let words = line::words(arguments).into_iter().map(|text| format!(" {}", word(&text)));
    format!("ipset {verb} {}{}", word(set), words.collect::<String>())
}

pub(super) fn braces(definition: &str) -> String {
    if definition.is_empty() { String::new() } else { format!(" {{ {definition} }}") }
}
