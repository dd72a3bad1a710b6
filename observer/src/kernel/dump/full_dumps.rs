//! Which of the kernel's tables are large, and when they are next read whole.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::table::Table;

/// A table whose dump is smaller takes a millisecond or two, and is always read whole.
const LARGE_BYTES: usize = 256 << 10;
/// The walks that nothing asks for take at most one part in so many of a core.
const INTERVAL_PER_COST: u32 = 4000;

/// Of one dump.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub(super) bytes: usize,
    pub(super) messages: usize,
    pub(super) processor_time: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct FullDumps {
    /// With what its last walk cost.
    large: BTreeMap<Table, Cost>,
    last_of_all: Option<Instant>,
}

impl FullDumps {
    /// Returns whether the table is large.
    pub(super) fn note(&mut self, table: Table, cost: Cost) -> bool {
        self.large.remove(&table);
        self.large.extend((cost.bytes >= LARGE_BYTES).then_some((table, cost)));
        self.large.contains_key(&table)
    }

    pub(super) fn note_all(&mut self, now: Instant) {
        self.last_of_all = Some(now);
    }

    /// How many entries the table has, if it is large.
    pub(super) fn size_of(&self, table: Table) -> Option<usize> {
        self.large.get(&table).map(|cost| cost.messages)
    }

    /// Whether a walk of every table has been due for `late`.
    pub fn are_due(&self, now: Instant, late: Duration) -> bool {
        let cost: Duration = self.large.values().map(|cost| cost.processor_time).sum();
        self.last_of_all.is_none_or(|last| now >= last + cost * INTERVAL_PER_COST + late)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_between_full_dumps_grows_with_what_the_large_tables_cost_together() {
        let (mut full_dumps, start) = (FullDumps::default(), Instant::now());
        let is_due = |full_dumps: &FullDumps, minutes| {
            full_dumps.are_due(start + Duration::from_mins(minutes), Duration::ZERO)
        };
        let cost = |bytes| Cost { bytes, messages: 1, processor_time: Duration::from_millis(300) };
        full_dumps.note_all(start);
        full_dumps.note(Table::LINKS, cost(LARGE_BYTES - 1));
        assert!(is_due(&full_dumps, 0));
        full_dumps.note(Table::LINKS, cost(LARGE_BYTES));
        assert!(!is_due(&full_dumps, 19) && is_due(&full_dumps, 20));
        full_dumps.note(Table::NEXTHOPS, cost(LARGE_BYTES));
        assert!(!is_due(&full_dumps, 39) && is_due(&full_dumps, 40));
    }
}
