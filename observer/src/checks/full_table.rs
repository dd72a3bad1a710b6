//! Finds that connection tracking or the neighbour table refuses entries. No event says so, so their counters are polled.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::interface::{Check, CheckType, Fault, Node, Shared};
use crate::kernel::conntrack::{self, Conntrack};
use crate::kernel::events::Events;
use crate::kernel::netlink::{AF_INET, AF_INET6, neighbour};
use crate::kernel::timer::Timer;
use crate::kernel::waker::Waker;
use crate::model::facts::key::Key;
use crate::model::findings::FindingKey;
use crate::model::findings::kind::{Severity, Source};
use crate::model::network::section::SYSCTL;
use crate::model::words::words;

pub const CHECK: CheckType = CheckType {
    source: Source::Kernel,
    kind: "table_full",
    next_step: "One of the kernel's tables is full. Raise its limit, or stop what fills it.",
    open: || Box::<FullTables>::default(),
};

const POLL_INTERVAL: Duration = Duration::from_secs(30);
/// A table counts as full until it has refused nothing for this long.
const CALM: Duration = Duration::from_secs(180);

words! {
    Table { Conntrack = "conntrack", Ipv4Neighbours = "ipv4 neighbours", Ipv6Neighbours = "ipv6 neighbours" }
}

/// What a table's counters say at one time.
#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    /// This rises with each refusal. It is `None` where the kernel does not count them.
    refusals: Option<u64>,
    /// This rises only while the table is full.
    evictions: u64,
    /// The number of entries, if refusals can have other causes too.
    entries: Option<u64>,
    limit: u64,
}

impl Sample {
    /// Connection tracking also counts a drop when two packets race for one entry, so its drops count only while it is full.
    fn shows_refusal_since(&self, earlier: &Self) -> bool {
        let is_nearly_full =
            |sample: &Self| sample.entries.is_none_or(|entries| entries * 20 >= sample.limit * 19);
        match self.refusals.zip(earlier.refusals) {
            Some((new, old)) => {
                new > old
                    && (is_nearly_full(self)
                        || is_nearly_full(earlier)
                        || self.evictions > earlier.evictions)
            }
            None => self.limit > 0 && self.entries >= Some(self.limit),
        }
    }
}

impl Table {
    fn sample(self) -> Result<Option<Sample>> {
        let of_neighbours = |family: u8| {
            let counters = neighbour::refusals_and_size(family)?;
            Ok(counters.map(|(refusals, limit)| Sample {
                refusals: Some(refusals),
                limit,
                ..Sample::default()
            }))
        };
        match self {
            Self::Conntrack => {
                Ok(conntrack::read().map(|Conntrack { entries, max, drops_and_evictions }| {
                    let (refusals, evictions) = drops_and_evictions.unzip();
                    Sample {
                        refusals,
                        evictions: evictions.unwrap_or(0),
                        entries: Some(entries),
                        limit: max,
                    }
                }))
            }
            Self::Ipv4Neighbours => of_neighbours(AF_INET),
            Self::Ipv6Neighbours => of_neighbours(AF_INET6),
        }
    }

    fn key(self) -> FindingKey {
        FindingKey::Table { name: self.to_string() }
    }

    fn fault(self, limit: u64) -> Fault {
        let (sysctl, effect, listing) = match self {
            Self::Conntrack => {
                ("net.netfilter.nf_conntrack_max", "new connections", "conntrack -L")
            }
            Self::Ipv4Neighbours => (
                "net.ipv4.neigh.default.gc_thresh3",
                "packets to new IPv4 neighbours",
                "ip -4 neigh",
            ),
            Self::Ipv6Neighbours => (
                "net.ipv6.neigh.default.gc_thresh3",
                "packets to new IPv6 neighbours",
                "ip -6 neigh",
            ),
        };
        let message = format!(
            "The table for {self} has been full, so the kernel drops {effect}. See with `{listing}` what fills it, or raise \
             {sysctl}, which is {limit}. This closes when it has refused nothing for {} minutes.",
            CALM.as_secs() / 60
        );
        let fault = Fault::new(self.key(), Severity::Critical, self.to_string(), message);
        let suspects = vec![Key::in_section(&SYSCTL.into(), &sysctl.into())];
        Fault {
            affects: vec![effect.into()],
            suspects,
            ..fault.with_values("has room", &format!("full; raise {sysctl}"))
        }
    }
}

/// Each table's last sample, and when it last refused an entry.
#[derive(Default)]
struct Samples(BTreeMap<Table, (Sample, Option<Instant>)>);

impl Samples {
    fn note(&mut self, table: Table, sample: Sample, now: Instant) {
        let (earlier, refused) = self.0.get(&table).copied().unwrap_or((sample, None));
        let refused = if sample.shows_refusal_since(&earlier) { Some(now) } else { refused };
        self.0.insert(table, (sample, refused.filter(|time| now - *time < CALM)));
    }

    fn poll(&mut self) -> Result<()> {
        for table in Table::ALL {
            match table.sample()? {
                Some(sample) => self.note(*table, sample, Instant::now()),
                None => drop(self.0.remove(table)),
            }
        }
        Ok(())
    }

    /// The full tables, with their limits.
    fn full(&self) -> Vec<(Table, u64)> {
        let full = self.0.iter().filter(|(_, (_, refused))| refused.is_some());
        full.map(|(table, (sample, _))| (*table, sample.limit)).collect()
    }
}

/// Polls, and starts a read when a table becomes full or stops being so.
struct TableWaker {
    samples: Shared<Samples>,
    timer: Timer,
}

impl Waker for TableWaker {
    fn fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }

    fn take_events(&mut self) -> bool {
        self.timer.has_rung() && {
            self.timer.set(POLL_INTERVAL);
            let mut samples = self.samples.lock();
            let before = samples.full();
            samples.poll().is_ok() && samples.full() != before
        }
    }
}

#[derive(Default)]
struct FullTables {
    samples: Shared<Samples>,
    has_run: bool,
}

impl Check for FullTables {
    fn waker(&mut self, _: &Events) -> Option<Box<dyn Waker>> {
        let timer = Timer::new().ok()?;
        timer.set(POLL_INTERVAL);
        Some(Box::new(TableWaker { samples: self.samples.clone(), timer }))
    }

    fn run(&mut self, node: &Node) -> Result<Vec<Fault>> {
        let mut samples = self.samples.lock();
        samples.poll()?;
        // A finding from before a restart stays open, as if its table had just refused an entry.
        if !std::mem::replace(&mut self.has_run, true) {
            for (_, (_, refused)) in
                samples.0.iter_mut().filter(|(table, _)| node.open_finding(&table.key()).is_some())
            {
                *refused = Some(Instant::now());
            }
        }
        Ok(samples.full().into_iter().map(|(table, limit)| table.fault(limit)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a table of 100 entries is full after each of these samples of a second, its drops and its entries.
    fn fullness<const N: usize>(steps: [(u64, Option<u64>, u64); N]) -> [bool; N] {
        let (mut samples, start) = (Samples::default(), Instant::now());
        steps.map(|(second, refusals, entries)| {
            let sample = Sample { refusals, evictions: 0, entries: Some(entries), limit: 100 };
            samples.note(Table::Conntrack, sample, start + Duration::from_secs(second));
            !samples.full().is_empty()
        })
    }

    #[test]
    fn a_table_is_full_from_a_new_refusal_until_three_calm_minutes() {
        let steps = [(0, Some(7), 100), (15, Some(8), 100), (194, Some(8), 10), (195, Some(8), 10)];
        assert_eq!(fullness(steps), [false, true, true, false]);
    }

    #[test]
    fn drops_of_a_table_that_has_room_do_not_count() {
        assert_eq!(fullness([(0, Some(0), 50), (15, Some(900), 50)]), [false, false]);
    }

    #[test]
    fn with_no_counters_the_number_of_entries_decides() {
        assert_eq!(fullness([(0, None, 99), (15, None, 100)]), [false, true]);
    }
}
