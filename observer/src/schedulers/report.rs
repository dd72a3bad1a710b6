//! What a scheduler's task tells the daemon's loop.

use crate::model::attribution::pods::PodNames;
use crate::model::checks::finding::Finding;
use crate::model::history::Entry;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "the variants are released, and reports are rare")]
pub enum Report {
    /// All of the scheduler's findings, or why they could not be worked out.
    Checked(Result<Vec<Finding>, String>),
    /// The findings as far as they are known, and why the check fails all the same.
    CheckedInPart(Vec<Finding>, String),
    /// For the history.
    Repair(Entry),
    Pods(PodNames),
}

pub(super) fn say_the_same(old: &[Finding], new: &[Finding]) -> bool {
    let alike = |a: &Finding, b: &Finding| {
        (&a.subject, a.severity, &a.message) == (&b.subject, b.severity, &b.message)
    };
    old.len() == new.len() && old.iter().zip(new).all(|(a, b)| alike(a, b))
}
