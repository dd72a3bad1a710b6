//! Saves wake-ups on a node whose containers never stop coming and going.

use std::time::{Duration, Instant};

/// So many in a row are no part of a change that matters.
const NEEDLESS_WAKEUPS: u32 = 100;
/// More at once are a burst, which must not be left to fill the kernel's queue.
const TRICKLE: usize = 64;
/// Small beside `debounce.quiet`, which it can add to.
const REST: Duration = Duration::from_millis(40);

/// Waking costs more than handling an event, so a stream of irrelevant ones is taken in batches.
#[derive(Debug, Default)]
pub struct Rest {
    needless: u32,
    until: Option<Instant>,
}

impl Rest {
    pub fn note_wakeup(&mut self, events: usize, any_change: bool, now: Instant) {
        let mattered = any_change || events > TRICKLE;
        self.needless = if mattered { 0 } else { self.needless.saturating_add(1) };
        self.until = (self.needless >= NEEDLESS_WAKEUPS).then(|| now + REST);
    }

    /// When to listen again.
    pub fn until(&self) -> Option<Instant> {
        self.until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_run_of_needless_wakeups_brings_a_rest() {
        for (events, any_change) in [(1, true), (TRICKLE + 1, false)] {
            let (mut rest, now) = (Rest::default(), Instant::now());
            for _ in 0..NEEDLESS_WAKEUPS {
                assert_eq!(rest.until(), None);
                rest.note_wakeup(1, false, now);
            }
            assert_eq!(rest.until(), Some(now + REST));
            rest.note_wakeup(events, any_change, now);
            assert_eq!(rest.until(), None);
        }
    }
}
