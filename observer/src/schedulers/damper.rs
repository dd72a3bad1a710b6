//! Keeps flapping addresses and networks from reaching a scheduler, where every write causes work
//! on its servers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

/// How long an item must stay present or absent before the change counts.
const HOLD: Duration = Duration::from_secs(1);
/// The longer hold for an item that is flapping.
const FLAPPING_HOLD: Duration = Duration::from_secs(20);
/// An item that flips twice within this time is flapping.
const QUICK_FLIP: Duration = Duration::from_secs(5);
/// An item that flips more often than this within `FLIP_WINDOW` is flapping too.
const MAX_FLIPS: usize = 4;
const FLIP_WINDOW: Duration = Duration::from_secs(300);

/// Follows a changing set, and gives a settled copy of it that lags behind.
///
/// An item *flips* when it joins or leaves the set. Each item is damped separately, so an item that
/// flaps for ever does not delay the others.
pub struct Damper<T> {
    items: BTreeMap<T, ItemHistory>,
    started: bool,
}

#[derive(Default)]
struct ItemHistory {
    present: bool,
    /// The value of `present` when the item last stayed unchanged for long enough.
    settled: bool,
    /// When `settled` takes the value of `present`, unless the item flips again first.
    settles_at: Option<Instant>,
    /// The times of the latest flips, oldest first.
    flips: VecDeque<Instant>,
}

impl<T> Default for Damper<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), started: false }
    }
}

impl<T: Ord + Clone> Damper<T> {
    /// Records which items are present. The items of the first call count as settled at once.
    ///
    /// `frequent_reads` says that the network is being read in quick succession. Such reads only
    /// sample a fast flap, which can look unchanged in several of them, so any repeated flip then
    /// counts as flapping.
    pub fn update(&mut self, present: &BTreeSet<T>, frequent_reads: bool, now: Instant) {
        let first = !std::mem::replace(&mut self.started, true);
        for key in present {
            let new = || ItemHistory { present: first, settled: first, ..ItemHistory::default() };
            self.items.entry(key.clone()).or_insert_with(new);
        }
        self.items.retain(|key, item| {
            item.flips.retain(|flip| now - *flip < FLIP_WINDOW);
            if item.present != present.contains(key) {
                item.flip(frequent_reads, now);
            }
            if item.settles_at.take_if(|time| *time <= now).is_some() {
                item.settled = item.present;
            }
            item.present || !item.flips.is_empty()
        });
    }

    pub fn settled(&self) -> impl Iterator<Item = &T> {
        self.items.iter().filter(|(_, item)| item.settled).map(|(key, _)| key)
    }

    /// Whether the item has no change that is still waiting to settle.
    pub fn is_steady(&self, key: &T) -> bool {
        self.items.get(key).is_none_or(|item| item.settles_at.is_none())
    }

    pub fn last_flip(&self, key: &T) -> Option<Instant> {
        self.items.get(key)?.flips.back().copied()
    }

    /// When the next item settles. Call `update` again at that time.
    pub fn deadline(&self) -> Option<Instant> {
        self.items.values().filter_map(|item| item.settles_at).min()
    }
}

impl ItemHistory {
    fn flip(&mut self, frequent_reads: bool, now: Instant) {
        let flapping = self.flips.len() >= MAX_FLIPS
            || self.flips.back().is_some_and(|last| frequent_reads || now - *last < QUICK_FLIP);
        self.present = !self.present;
        self.settles_at = Some(now + if flapping { FLAPPING_HOLD } else { HOLD });
        if self.flips.len() >= MAX_FLIPS {
            self.flips.pop_front();
        }
        self.flips.push_back(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tenths of a second at which the settled set changes, while `vip` follows `held`.
    fn writes(tenths: u64, frequent_reads: bool, held: impl Fn(u64) -> bool) -> Vec<u64> {
        let (start, mut damper) = (Instant::now(), Damper::default());
        let mut last = held(0);
        let changes = (0..tenths).filter(|tenth| {
            let present = held(*tenth).then_some("vip").into_iter().collect();
            damper.update(&present, frequent_reads, start + Duration::from_millis(tenth * 100));
            let settled = damper.settled().count() == 1;
            std::mem::replace(&mut last, settled) != settled
        });
        changes.collect()
    }

    #[test]
    fn a_failover_and_its_return_each_pass_after_a_second() {
        assert_eq!(writes(600, false, |t| (100..200).contains(&t)), [110, 210]);
    }

    #[test]
    fn a_hundred_flaps_at_any_quick_pace_make_at_most_two_writes() {
        for half_period in 1..50 {
            let end = 200 * half_period;
            let writes = writes(end + 300, false, |t| t >= end || (t / half_period) % 2 == 0);
            assert!(matches!(writes.len(), 0 | 2), "{half_period}: {writes:?}");
        }
    }

    #[test]
    fn slow_and_sampled_flaps_are_damped_too() {
        let slow = |t: u64| (t / 100).is_multiple_of(2);
        assert_eq!(writes(20_000, false, slow).len(), MAX_FLIPS);
        assert_eq!(writes(20_000, true, slow).len(), 1);
    }

    #[test]
    fn one_flapping_item_holds_no_other_back_and_is_forgotten_in_the_end() {
        let (start, mut damper) = (Instant::now(), Damper::default());
        let steps: [&[&str]; 4] = [&[], &["vip"], &["docker0"], &["docker0", "vip"]];
        for (second, present) in (0..).zip(steps) {
            damper.update(
                &present.iter().copied().collect(),
                false,
                start + Duration::from_secs(second),
            );
        }
        assert!(damper.is_steady(&"docker0") && !damper.is_steady(&"vip"));
        for time in [FLIP_WINDOW, FLIP_WINDOW * 2] {
            damper.update(&BTreeSet::new(), false, start + time);
        }
        assert!(damper.items.is_empty());
    }
}
