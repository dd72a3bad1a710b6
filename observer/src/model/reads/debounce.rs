//! Schedules the reads of the kernel.

use std::time::{Duration, Instant};

/// The longest time between two reads. Some changes send no message at all.
pub const PERIODIC_READ: Duration = Duration::from_secs(60);
/// A lazy read is paid for by waiting this many times its cost, so lazy reads take 0.5% of the time.
const LAZY_GAP_PER_COST: u32 = 200;
/// The wait that may be owed before lazy reads slow down, which is worth one second of reading.
/// Only a stream of events uses it up, so a single event is read promptly on a busy node too.
const LAZY_CREDIT: Duration = Duration::from_secs(LAZY_GAP_PER_COST as u64);
/// The shortest time between the last read and a lazy read.
const MIN_LAZY_GAP: Duration = Duration::from_secs(1);
/// The time allowed for waking threads and publishing, on top of what a read costs.
const MARGIN: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// How long there must be no further change before a change counts as settled.
    pub quiet: Duration,
    /// The longest that further changes may delay the report of the first.
    pub max: Duration,
}

/// The times of the first and the last of the changes that wait for a read.
#[derive(Clone, Copy, Debug)]
struct Burst {
    first: Instant,
    last: Instant,
}

#[derive(Clone, Copy, Debug)]
struct ReadInProgress {
    began: Instant,
    /// The end of the quiet time during which the read began.
    hold_until: Instant,
    burst: Option<Burst>,
    /// Whether the read is made only because a lazy one was asked for.
    is_lazy: bool,
}

/// A trailing debounce with a ceiling, plus periodic and rate-limited reads.
///
/// A read begins before the quiet time is over, so that its cost does not add to the delay. It is
/// used only if no change comes in the rest of the quiet time.
#[derive(Debug)]
pub struct Debounce {
    pub timing: Timing,
    burst: Option<Burst>,
    reading: Option<ReadInProgress>,
    lazy: bool,
    urgent: bool,
    /// Whether any read has ended. Until then there is nothing to serve, so the first read starts
    /// at once.
    has_read: bool,
    /// The start of the burst that the last read was for.
    last_burst_start: Option<Instant>,
    last_end: Instant,
    last_cost: Duration,
    /// The wait that was still owed for lazy reads at `last_end`.
    lazy_debt: Duration,
}

impl Debounce {
    pub fn new(timing: Timing, now: Instant) -> Self {
        Self {
            timing,
            burst: None,
            reading: None,
            lazy: false,
            urgent: true,
            has_read: false,
            last_burst_start: None,
            last_end: now,
            last_cost: Duration::ZERO,
            lazy_debt: Duration::ZERO,
        }
    }

    pub fn note_change(&mut self, now: Instant) {
        self.burst = Some(Burst { first: self.burst.map_or(now, |burst| burst.first), last: now });
    }

    /// Asks for a rate-limited read, for something that is not urgent.
    pub fn read_lazily(&mut self) {
        self.lazy = true;
    }

    /// Asks for a read as soon as no change is settling. An earlier read could show half of a blip.
    pub fn read_at_once(&mut self) {
        self.urgent = true;
    }

    /// Asks for a read at once, and from here on waits for no change to settle.
    pub fn skip_quiet_time(&mut self, now: Instant) {
        self.timing = Timing { quiet: Duration::ZERO, max: Duration::ZERO };
        self.urgent = true;
        if let Some(reading) = &mut self.reading {
            reading.hold_until = now;
        }
    }

    /// Asks for another read because the last one was unusable. The changes that it was for keep
    /// their ceiling.
    pub fn read_again(&mut self) {
        self.urgent = true;
        if let (Some(burst), Some(first)) = (&mut self.burst, self.last_burst_start) {
            burst.first = first;
        }
    }

    pub fn is_settling(&self) -> bool {
        self.burst.is_some()
    }

    pub fn is_reading(&self) -> bool {
        self.reading.is_some()
    }

    /// When the next read should begin, or `None` while a read is in progress.
    pub fn next_read(&self) -> Option<Instant> {
        if self.reading.is_some() {
            return None;
        }
        Some(match self.burst {
            _ if !self.has_read => self.last_end,
            Some(burst) => {
                let head_start = (self.last_cost * 2 + MARGIN).min(self.timing.quiet * 4 / 5);
                self.read_time(burst, head_start)
            }
            None if self.urgent => self.last_end,
            None if self.lazy => {
                self.last_end + self.lazy_debt.saturating_sub(LAZY_CREDIT).max(MIN_LAZY_GAP)
            }
            None => self.last_end + PERIODIC_READ,
        })
    }

    /// The end of the burst's quiet time minus `head_start`, or its ceiling if that is earlier.
    fn read_time(&self, burst: Burst, head_start: Duration) -> Instant {
        (burst.last + (self.timing.quiet - head_start)).min(self.ceiling(burst))
    }

    /// The latest start of a read for this burst. It is early enough to publish within `max`, but
    /// at least `quiet` and half of `max` after the burst began.
    fn ceiling(&self, burst: Burst) -> Instant {
        let Timing { quiet, max } = self.timing;
        burst.first + max.saturating_sub(self.last_cost * 2 + MARGIN).max(quiet).max(max / 2)
    }

    pub fn begin_read(&mut self, now: Instant) {
        let burst = self.burst.take();
        let hold_until = match burst {
            Some(burst) if self.has_read => self.read_time(burst, Duration::ZERO),
            _ => now,
        };
        let is_lazy = self.lazy && !self.urgent && burst.is_none();
        self.reading = Some(ReadInProgress { began: now, hold_until, burst, is_lazy });
        (self.lazy, self.urgent) = (false, false);
    }

    /// Notes that the kernel has answered the read. Returns when to call `end_read`.
    pub fn note_answer(&mut self, now: Instant) -> Instant {
        let Some(reading) = self.reading else {
            return now;
        };
        self.last_cost = now.saturating_duration_since(reading.began);
        reading.hold_until
    }

    /// Ends the read, and returns whether to use it. A read that a change ran into may show half of
    /// a blip, so it is dropped as long as the ceiling leaves time for another.
    pub fn end_read(&mut self, now: Instant) -> bool {
        let Some(reading) = self.reading.take() else {
            return false;
        };
        let unpaid = self.lazy_debt.saturating_sub(now.saturating_duration_since(self.last_end));
        let cost = if reading.is_lazy { self.last_cost } else { Duration::ZERO };
        // The limit keeps a lazy read from waiting longer than the periodic one.
        self.lazy_debt = (unpaid + cost * LAZY_GAP_PER_COST).min(LAZY_CREDIT + PERIODIC_READ);
        self.last_end = now;
        self.last_burst_start = reading.burst.map(|burst| burst.first);
        let had_read = std::mem::replace(&mut self.has_read, true);
        let Some(during_read) = self.burst.filter(|_| had_read) else {
            return true;
        };
        let joined = Burst {
            first: self.last_burst_start.unwrap_or(during_read.first),
            last: during_read.last,
        };
        let usable = now >= self.ceiling(joined);
        if !usable {
            self.burst = Some(joined);
        }
        usable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn idle() -> (Debounce, Instant) {
        let start = Instant::now();
        let mut debounce = Debounce::new(Timing { quiet: ms(250), max: ms(2000) }, start);
        assert_eq!(debounce.next_read(), Some(start));
        debounce.begin_read(start);
        assert!(debounce.end_read(start));
        (debounce, start)
    }

    #[test]
    fn an_idle_node_is_read_once_a_minute() {
        let (debounce, start) = idle();
        assert_eq!(debounce.next_read(), Some(start + PERIODIC_READ));
    }

    #[test]
    fn a_read_trails_the_last_event_up_to_the_ceiling() {
        let (mut debounce, start) = idle();
        debounce.note_change(start);
        debounce.note_change(start + ms(100));
        assert_eq!(debounce.next_read(), Some(start + ms(350) - MARGIN));
        debounce.note_change(start + ms(1900));
        assert_eq!(debounce.next_read(), Some(start + ms(2000) - MARGIN));
    }

    #[test]
    fn a_disturbed_read_is_dropped_only_before_the_ceiling() {
        let (mut debounce, start) = idle();
        debounce.note_change(start);
        for (at, usable) in [(250, false), (1990, true)] {
            debounce.begin_read(start + ms(at));
            debounce.note_change(start + ms(at));
            assert_eq!(debounce.end_read(start + ms(at + 1)), usable);
        }
        assert_eq!(
            debounce.next_read(),
            Some(start + ms(2240) - MARGIN),
            "the last event has a window of its own"
        );
    }

    #[test]
    fn a_slow_read_begins_early_and_counts_only_if_the_rest_stays_quiet() {
        for (cost, begins, disturbed) in [(40, 160, false), (40, 160, true), (600, 50, false)] {
            let (mut debounce, start) = idle();
            debounce.begin_read(start);
            debounce.note_answer(start + ms(cost));
            debounce.end_read(start + ms(cost));

            let change = start + ms(1000);
            debounce.note_change(change);
            assert_eq!(debounce.next_read(), Some(change + ms(begins)));
            debounce.begin_read(change + ms(begins));
            assert_eq!(debounce.note_answer(change + ms(210)), change + ms(250));
            if disturbed {
                debounce.note_change(change + ms(240));
            }
            assert_eq!(debounce.end_read(change + ms(250)), !disturbed);
        }
    }

    #[test]
    fn an_urgent_read_waits_for_a_change_to_settle_and_is_dropped_if_one_runs_into_it() {
        let (mut debounce, start) = idle();
        debounce.read_at_once();
        assert_eq!(debounce.next_read(), Some(start));
        debounce.begin_read(start);
        debounce.note_change(start);
        assert!(!debounce.end_read(start + ms(1)));
        debounce.read_at_once();
        assert_eq!(debounce.next_read(), Some(start + ms(250) - MARGIN));
    }

    #[test]
    fn a_read_that_is_made_again_keeps_its_ceiling() {
        let (mut debounce, start) = idle();
        debounce.note_change(start);
        for _ in 0..2 {
            debounce.begin_read(start + ms(1990));
            debounce.note_change(start + ms(1990));
            assert!(debounce.end_read(start + ms(1991)));
            debounce.read_again();
            assert_eq!(debounce.next_read(), Some(start + ms(2000) - MARGIN));
        }
    }

    /// Makes the next read when it is due, and returns the time at which it ended.
    fn read(debounce: &mut Debounce, cost: Duration) -> Instant {
        let began = debounce.next_read().unwrap();
        debounce.begin_read(began);
        debounce.note_answer(began + cost);
        debounce.end_read(began + cost);
        began + cost
    }

    #[test]
    fn a_single_lazy_read_is_prompt_however_slow_the_other_reads_were() {
        let (mut debounce, mut now) = idle();
        for _ in 0..10 {
            debounce.note_change(now);
            debounce.read_lazily();
            now = read(&mut debounce, ms(500));
        }
        debounce.read_lazily();
        assert_eq!(debounce.next_read(), Some(now + MIN_LAZY_GAP));
    }

    #[test]
    fn a_stream_of_lazy_reads_takes_half_a_percent_of_the_time_after_its_credit() {
        for cost in [ms(10), ms(50), ms(250)] {
            let (mut debounce, start) = idle();
            let (mut now, mut spent) = (start, Duration::ZERO);
            while now < start + Duration::from_secs(3600) {
                debounce.read_lazily();
                now = read(&mut debounce, cost);
                spent += cost;
            }
            let allowed = (now - start) / 200 + Duration::from_secs(1);
            assert!(spent.abs_diff(allowed) <= cost * 2, "{spent:?} in reads of {cost:?}");
        }
    }

    #[test]
    fn very_slow_lazy_reads_wait_for_the_periodic_read_and_no_longer() {
        let (mut debounce, _) = idle();
        for _ in 0..3 {
            debounce.read_lazily();
            let end = read(&mut debounce, ms(5000));
            debounce.read_lazily();
            assert_eq!(debounce.next_read(), Some(end + PERIODIC_READ));
        }
    }
}
