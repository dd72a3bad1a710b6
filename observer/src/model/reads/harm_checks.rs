//! Schedules the reads that only look for harm, where nothing that is compared has changed.

use std::time::{Duration, Instant};

use crate::model::harm::following::HOLD;

/// A program may write its rules every second. They are judged this soon after the first write, and then
/// at most once in `CHURN_INTERVAL`.
const CHURN_DELAY: Duration = Duration::from_secs(1);
const CHURN_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct HarmChecks {
    /// When known harm, or the withdrawal of a floating address, has to be judged again.
    harm: Option<Instant>,
    /// When to see whether a change to plumbing has outlasted the hold.
    plumbing: Option<Instant>,
    churn: Option<Instant>,
    last_churn: Option<Instant>,
}

impl HarmChecks {
    pub fn note_plumbing(&mut self, now: Instant) {
        self.plumbing.get_or_insert(now + HOLD.unsigned_abs());
    }

    pub fn note_churn(&mut self, now: Instant) {
        let allowed = self.last_churn.map_or(now, |last| last + CHURN_INTERVAL);
        self.churn.get_or_insert(allowed.max(now + CHURN_DELAY));
    }

    /// `wait` is how long whatever a read has left to judge can wait, if it has left anything.
    pub fn note_read(&mut self, wait: Option<Duration>, now: Instant) {
        self.harm = wait.map(|wait| now + wait);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        [self.harm, self.plumbing, self.churn].into_iter().flatten().min()
    }

    /// Returns whether a read is due. `oldest` gives the age of the oldest change to plumbing whose link is
    /// still there. A workload that ends normally leaves none, and so costs no read.
    pub fn take_due(&mut self, now: Instant, oldest: impl FnOnce() -> Option<Duration>) -> bool {
        let is_due = |due: &mut Instant| *due <= now;
        let left = self
            .plumbing
            .take_if(is_due)
            .and_then(|_| oldest())
            .map(|age| HOLD.unsigned_abs().saturating_sub(age));
        self.plumbing =
            self.plumbing.or(left.filter(|left| !left.is_zero()).map(|left| now + left));
        let has_churn = self.churn.take_if(is_due).is_some();
        self.last_churn = has_churn.then_some(now).or(self.last_churn);
        self.harm.take_if(is_due).is_some() || has_churn || left == Some(Duration::ZERO)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plumbing_is_read_only_once_a_change_has_outlasted_the_hold() {
        let (mut checks, start) = (HarmChecks::default(), Instant::now());
        let at = |seconds: u64| start + Duration::from_secs(seconds);
        checks.note_plumbing(start);
        assert!(!checks.take_due(at(10), || Some(Duration::from_secs(3))));
        assert_eq!(checks.next_deadline(), Some(at(17)));
        assert!(checks.take_due(at(17), || Some(Duration::from_secs(10))));
        checks.note_plumbing(at(20));
        assert!(!checks.take_due(at(30), || None));
        assert_eq!(checks.next_deadline(), None);
    }

    #[test]
    fn a_stream_of_churn_is_read_soon_and_then_seldom() {
        let (mut checks, start) = (HarmChecks::default(), Instant::now());
        let reads = (0..40).filter(|second| {
            let now = start + Duration::from_secs(*second);
            checks.note_churn(now);
            checks.take_due(now, || None)
        });
        assert_eq!(reads.collect::<Vec<u64>>(), [1, 16, 31]);
    }
}
