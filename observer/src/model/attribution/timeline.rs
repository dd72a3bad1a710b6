//! What the events since the last read say happened to one fact.

use super::cause::Cause;
use super::repeats;
use crate::model::facts::diff::Change;
use crate::model::facts::key::Key;
use crate::model::history::Entry;

#[derive(Debug)]
pub struct Step {
    pub value: Option<String>,
    pub cause: Cause,
    /// Deduced from a message about something else. Only callers of release 0.1.0 read it.
    pub inferred: bool,
    /// How many reads had begun when it came. A read may or may not show steps made during it.
    pub reads_begun: u64,
}

#[derive(Debug)]
pub struct Timeline {
    pub start: Option<String>,
    pub steps: Vec<Step>,
}

impl Timeline {
    /// Splits off the part that led to what a read found, and keeps what came after.
    ///
    /// `None` means that the events and the kernel disagree, so the steps name nobody.
    pub fn take_until(&mut self, found: Option<&String>, read: u64) -> Option<Self> {
        let certain = self.steps.iter().take_while(|step| step.reads_begun < read).count();
        let value_after = |count: usize| {
            count.checked_sub(1).map_or(&self.start, |last| &self.steps[last].value).as_ref()
        };
        let count =
            (certain..=self.steps.len()).rev().find(|count| value_after(*count) == found)?;
        let start = std::mem::replace(&mut self.start, found.cloned());
        Some(Self { start, steps: self.steps.drain(..count).collect() })
    }

    /// Records the steps as transient, and returns how often the fact left its value and came back.
    pub fn into_transients(self, key: &Key, entries: &mut Vec<Entry>) -> u64 {
        let mut transients: Vec<Entry> = Vec::new();
        let returns = self.steps.iter().filter(|step| step.value == self.start).count() as u64;
        let mut old = self.start;
        for step in self.steps {
            let change = Change::between(key, old.as_ref(), step.value.as_ref());
            transients.extend(change.map(|change| Entry::of_change(change, step.cause, true)));
            old = step.value;
        }
        let blips = if transients.is_empty() { 0 } else { returns.max(1) };
        entries.extend(repeats::sum_up(transients));
        blips
    }
}
