//! Writes rules and sets as their users do, in the syntax of iptables or of nft.
//!
//! The text is what is compared, hashed and stored, and the undo hands it back to those programs. So
//! it has to say all that a rule does, and a change of its wording is drift on every node that has
//! such a rule. Whatever cannot be said exactly is `opaque`.
//!
//! `iptables` and `extensions` write the one syntax. `nft`, `nft_operands` and `nft_values` write the
//! other, and `definitions` the chains, sets and objects themselves. `words` has what they share, and
//! `line` reads a written rule.

pub mod definitions;
mod extensions;
mod iptables;
pub mod line;
mod nft;
mod nft_operands;
mod nft_values;
pub mod words;

use self::words::Names;
use super::rule::Rule;
use super::ruleset::{Chain, Hook};
use super::subject::TableName;
use crate::model::network::name::Name;

/// Writes a rule as iptables does if iptables can have made it, and otherwise as nft does.
pub fn rule(table: &TableName, chain: &Chain, rule: &Rule, names: Names) -> Name {
    let has_own_hook = chain.hook.is_some() && !has_built_in_hook(table, chain);
    let as_iptables = (table.is_for_iptables() && !has_own_hook)
        .then(|| iptables::rule(table.family, &chain.name, rule, names));
    Name::from_escaped(
        as_iptables.flatten().unwrap_or_else(|| nft::rule(table.family, rule, names)),
    )
}

fn has_built_in_hook(table: &TableName, chain: &Chain) -> bool {
    let is_usual =
        |hook: &Hook| Hook::built_in(&table.name, &chain.name, hook.drops).as_ref() == Some(hook);
    table.is_for_iptables() && chain.comment.is_none() && chain.hook.as_ref().is_some_and(is_usual)
}
