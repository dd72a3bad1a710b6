//! What a scheduler's task tells the daemon's loop.

use crate::model::checks::finding::Finding;
use crate::model::history::Entry;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "the variants are released, and reports are rare")]
pub enum Report {
    /// All of the scheduler's findings, or why they could not be worked out.
    Checked(Result<Vec<Finding>, String>),
    /// For the history.
    Repair(Entry),
}
