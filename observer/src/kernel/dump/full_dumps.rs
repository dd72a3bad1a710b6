//! Tracks which of the kernel's tables are large, and when their next full dump is due.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::table::Table;

/// A table is large if its dump has at least this size. A smaller table takes a millisecond or two,
/// and is always read whole.
const LARGE_BYTES: usize = 256 << 10;
/// Periodic full dumps are this many times their processor time apart, so they use at most 1/4000
/// of a core.
const INTERVAL_PER_COST: u32 = 4000;

/// What one dump cost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub(super) bytes: usize,
    pub(super) messages: usize,
    pub(super) processor_time: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct FullDumps {
    /// The large tables, each with the cost of its last full dump.
    large: BTreeMap<Table, Cost>,
    /// When the last read that dumped every table began.
    last_dump_of_all: Option<Instant>,
    pub(super) route_count: RouteCount,
}

/// How many routes a read holds. The next read counts on from there, since it shares most of them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RouteCount {
    /// The default, `local` and watched routes.
    pub(super) always_kept: usize,
    pub(super) optional: usize,
}

impl FullDumps {
    /// Records the cost of a full dump, and returns whether the table is large.
    pub(super) fn note(&mut self, table: Table, cost: Cost) -> bool {
        self.large.remove(&table);
        self.large.extend((cost.bytes >= LARGE_BYTES).then_some((table, cost)));
        self.large.contains_key(&table)
    }

    pub(super) fn note_dump_of_all(&mut self, now: Instant) {
        self.last_dump_of_all = Some(now);
    }

    /// How many entries the table has, if it is large.
    pub(super) fn entries_if_large(&self, table: Table) -> Option<usize> {
        self.large.get(&table).map(|cost| cost.messages)
    }

    /// Whether a full dump of every table has been due for at least `delay`.
    pub fn are_due(&self, now: Instant, delay: Duration) -> bool {
        let cost: Duration = self.large.values().map(|cost| cost.processor_time).sum();
        self.last_dump_of_all.is_none_or(|last| now >= last + cost * INTERVAL_PER_COST + delay)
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
        full_dumps.note_dump_of_all(start);
        full_dumps.note(Table::LINKS, cost(LARGE_BYTES - 1));
        assert!(is_due(&full_dumps, 0));
        full_dumps.note(Table::LINKS, cost(LARGE_BYTES));
        assert!(!is_due(&full_dumps, 19) && is_due(&full_dumps, 20));
        full_dumps.note(Table::NEXTHOPS, cost(LARGE_BYTES));
        assert!(!is_due(&full_dumps, 39) && is_due(&full_dumps, 40));
    }
}
