//! Accepts drift into the baseline, and leaves open what must not or was not meant to join it.
//!
//! `selection` chooses findings for the `accept` command, and `rules` for the config's `[[accept]]`
//! rules. Learning and `baseline.accept_after` choose everything. Every choice goes through `guard`,
//! which refuses an outage and its causes, and the `hidden` changes of other actors. `partial` then
//! builds the new baseline, and uses `copy` to bring each fact over from the present network.

pub mod copy;
pub mod guard;
pub mod hidden;
pub mod partial;
pub mod planned;
pub mod rules;
pub mod selection;

use crate::model::words::words;

words! {
    /// What replaced the baseline. These are the values of the label `by` of the accepts' metric.
    Acceptor { Command = "command", Rule = "rule", AcceptAfter = "accept_after", Revert = "revert" }
}
