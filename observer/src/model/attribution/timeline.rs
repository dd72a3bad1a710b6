//! What the events since the last read say happened to one fact.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use super::actor::{Actor, ActorDetails, Cause};
use crate::model::facts::diff::{Change, Values};
use crate::model::facts::key::Key;
use crate::model::facts::value::Value;
use crate::model::history::{Entry, Repeats};
use crate::model::pair::Pair;

/// One event's effect on a fact. A `value` of `None` means that the fact is gone.
#[derive(Debug)]
pub struct Step {
    pub value: Option<Value>,
    pub cause: Cause,
    /// How many reads had begun before the step. A read may or may not show a step made during it.
    pub reads_begun: u64,
}

/// A fact's value at the last read, and its steps since then.
#[derive(Debug)]
pub struct Timeline {
    pub start: Option<Value>,
    pub steps: Vec<Step>,
}

impl Timeline {
    /// Splits off the steps that led to the value that read number `read` found, and keeps the
    /// later ones.
    ///
    /// Returns `None` if the events and the kernel disagree, so that the steps name nobody.
    pub fn take_until(&mut self, found: Option<&Value>, read: u64) -> Option<Self> {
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
            let change = Change::between(key, Pair::new(old.as_ref(), step.value.as_ref()));
            transients.extend(change.map(|change| Entry::from_change(change, step.cause, true)));
            old = step.value;
        }
        let blips = if transients.is_empty() { 0 } else { returns.max(1) };
        entries.extend(merge_repeats(transients));
        blips
    }
}

/// Up to this many transient entries of one fact between two reads are recorded one by one.
const MAX_SEPARATE_ENTRIES: usize = 8;

/// Merges equal changes by the same program into the first of them. All entries must be about one
/// fact.
fn merge_repeats(entries: Vec<Entry>) -> Vec<Entry> {
    if entries.len() <= MAX_SEPARATE_ENTRIES {
        return entries;
    }
    let mut merged: Vec<Entry> = Vec::new();
    let mut positions: HashMap<(Option<Values>, Actor), usize> = HashMap::new();
    for entry in entries {
        // A script starts a new `ip` for each change, so the pids are not compared.
        let program =
            Actor::from(ActorDetails { pid: None, parent_pid: None, ..entry.actor.details() });
        match positions.entry((entry.values.clone(), program)) {
            Occupied(position) => join(&mut merged[*position.get()], &entry),
            Vacant(position) => {
                position.insert(merged.len());
                merged.push(entry);
            }
        }
    }
    merged
}

fn join(first: &mut Entry, next: &Entry) {
    let count = first.repeats.map_or(1, |repeats| repeats.count) + 1;
    first.repeats = Some(Repeats { count, until: next.time });
    first.actor.pid.take_if(|pid| next.actor.pid != Some(*pid));
    first.actor.parent_pid.take_if(|pid| next.actor.parent_pid != Some(*pid));
}
