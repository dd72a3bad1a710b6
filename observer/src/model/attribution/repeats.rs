//! Sums up the entries of a fact that flaps, so that they crowd nothing out.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use super::actor::Actor;
use crate::model::facts::diff::Values;
use crate::model::history::{Entry, Repeats};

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
