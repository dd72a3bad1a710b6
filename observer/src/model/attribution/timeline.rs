//! What the events since the last read say happened to one fact.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use super::actor::{Actor, Cause};
use crate::model::facts::diff::{Change, Values};
use crate::model::facts::key::Key;
use crate::model::facts::value::Value;
use crate::model::history::{Entry, Repeats};
use crate::model::pair::Pair;

#[derive(Debug)]
pub struct Step {
    pub value: Option<Value>,
    pub cause: Cause,

    /// How many reads had begun when it came. A read may or may not show steps made during it.
    pub reads_begun: u64,
}

#[derive(Debug)]
pub struct Timeline {
    pub start: Option<Value>,
    pub steps: Vec<Step>,
}

impl Timeline {
    /// Splits off the part that led to what a read found, and keeps what came after.
    ///
    /// `None` means that the events and the kernel disagree, so the steps name nobody.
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
            transients.extend(change.map(|change| Entry::of_change(change, step.cause, true)));
            old = step.value;
        }
        let blips = if transients.is_empty() { 0 } else { returns.max(1) };
        entries.extend(sum_up(transients));
        blips
    }
}

/// Up to this many transient entries of one fact, between two reads, are each recorded as they are.
const FEW: usize = 8;

/// Joins equal changes by the same program into the first of them. All must be of one fact.
pub(super) fn sum_up(entries: Vec<Entry>) -> Vec<Entry> {
    if entries.len() <= FEW {
        return entries;
    }
    let mut summed: Vec<Entry> = Vec::new();
    let mut places: HashMap<(Option<Values>, Actor), usize> = HashMap::new();
    for entry in entries {
        // A script starts a new `ip` for each change.
        let program = Actor { pid: None, parent_pid: None, ..entry.actor.clone() };
        match places.entry((entry.values.clone(), program)) {
            Occupied(place) => join(&mut summed[*place.get()], &entry),
            Vacant(place) => {
                place.insert(summed.len());
                summed.push(entry);
            }
        }
    }
    summed
}

fn join(first: &mut Entry, next: &Entry) {
    let count = first.repeats.map_or(1, |repeats| repeats.count) + 1;
    first.repeats = Some(Repeats { count, until: next.time });
    first.actor.pid.take_if(|pid| next.actor.pid != Some(*pid));
    first.actor.parent_pid.take_if(|pid| next.actor.parent_pid != Some(*pid));
}
