//! Saves wake-ups on a node whose containers never stop coming and going.

use std::time::{Duration, Instant};

/// After this many wake-ups in a row that changed nothing, the loop pauses between batches.
const NEEDLESS_WAKEUPS: u32 = 100;
/// A wake-up with more events than this ends the pauses, so that the kernel's queue cannot
/// overflow.
const MAX_BATCH: usize = 64;
/// The length of a pause. It can delay a change, so it is small compared with `debounce.quiet`.
const PAUSE: Duration = Duration::from_millis(40);

/// Decides when the loop pauses. Waking up costs more than handling an event, so a stream of
/// irrelevant events is taken in batches.
#[derive(Debug, Default)]
pub struct Batching {
    /// The number of wake-ups in a row that changed nothing.
    needless: u32,
    until: Option<Instant>,
}

impl Batching {
    pub fn note_wakeup(&mut self, events: usize, any_change: bool, now: Instant) {
        let mattered = any_change || events > MAX_BATCH;
        self.needless = if mattered { 0 } else { self.needless.saturating_add(1) };
        self.until = (self.needless >= NEEDLESS_WAKEUPS).then(|| now + PAUSE);
    }

    /// The end of the pause, if there is one.
    pub fn until(&self) -> Option<Instant> {
        self.until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_run_of_needless_wakeups_brings_a_pause() {
        for (events, any_change) in [(1, true), (MAX_BATCH + 1, false)] {
            let (mut batching, now) = (Batching::default(), Instant::now());
            for _ in 0..NEEDLESS_WAKEUPS {
                assert_eq!(batching.until(), None);
                batching.note_wakeup(1, false, now);
            }
            assert_eq!(batching.until(), Some(now + PAUSE));
            batching.note_wakeup(events, any_change, now);
            assert_eq!(batching.until(), None);
        }
    }
}
