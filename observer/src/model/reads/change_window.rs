//! Dates a change: when the network left one settled state, and when it reached the next.

use jiff::{SignedDuration, Timestamp};

use crate::model::attribution::relevance::Relevance;
use crate::model::pair::Pair;

/// A smaller step of the clock is not told apart from the error of measuring it.
const MIN_CLOCK_STEP: SignedDuration = SignedDuration::from_millis(500);

/// How far the wall clock was set forward, if it was set, between two readings of the time of boot.
pub fn clock_step(boot_times: Pair<Timestamp>) -> Option<SignedDuration> {
    Some(boot_times.new.duration_since(boot_times.old)).filter(|step| step.abs() >= MIN_CLOCK_STEP)
}

/// A summary of the events, hints and losses that announced a change.
#[derive(Clone, Copy)]
struct Signs {
    first: Timestamp,
    /// The time of the last sign. It is unknown after lost events.
    last: Option<Timestamp>,
    /// Whether all signs are events that seldom change a fact, such as the renewal of a lease.
    only_details: bool,
    has_hint: bool,
}

impl Signs {
    /// Combines two summaries. Signs that are only details give way to signs of a real change.
    fn merge(self, later: Self) -> Self {
        match (self.only_details, later.only_details) {
            (true, false) => later,
            (false, true) => self,
            _ => Self {
                first: self.first.min(later.first),
                last: self.last.zip(later.last).map(|(one, other)| one.max(other)),
                has_hint: self.has_hint || later.has_hint,
                ..self
            },
        }
    }
}

#[derive(Default)]
pub struct ChangeWindow {
    /// The signs that the last settled read may not show.
    since_settling: Option<Signs>,
    /// The signs that the read in progress may not show.
    since_read_began: Option<Signs>,
    /// The time of the last event or read.
    last_seen: Timestamp,
}

impl ChangeWindow {
    pub fn note_event(&mut self, time: Timestamp, relevance: Relevance) {
        self.last_seen = self.last_seen.max(time);
        if relevance != Relevance::None {
            let only_details = relevance == Relevance::Detail;
            self.note(Signs { first: time, last: Some(time), only_details, has_hint: false });
        }
    }

    pub fn note_hint(&mut self, time: Timestamp) {
        self.note(Signs { first: time, last: Some(time), only_details: false, has_hint: true });
    }

    pub fn note_loss(&mut self) {
        self.note(Signs {
            first: self.last_seen,
            last: None,
            only_details: false,
            has_hint: false,
        });
    }

    fn note(&mut self, signs: Signs) {
        for known in [&mut self.since_settling, &mut self.since_read_began] {
            *known = Some(known.map_or(signs, |known| known.merge(signs)));
        }
    }

    /// Converts the noted times to a clock that was set forward by `step`.
    pub fn shift(&mut self, step: SignedDuration) {
        self.last_seen += step;
        for signs in [&mut self.since_settling, &mut self.since_read_began].into_iter().flatten() {
            (signs.first, signs.last) = (signs.first + step, signs.last.map(|last| last + step));
        }
    }

    pub fn begin_read(&mut self) {
        self.since_read_began = None;
    }

    /// The time since which the last read may be out of date, if it may be.
    pub fn open_since(&self) -> Option<Timestamp> {
        self.since_settling.map(|signs| signs.first)
    }

    /// Returns the last time of the old state and the first time of the new state.
    /// `any_unannounced` says that the read found a change for which the kernel sends no event.
    /// Without a hint, such a change is only known to lie between the two reads.
    pub fn settle(
        &mut self,
        last_read: Timestamp,
        now: Timestamp,
        any_unannounced: bool,
    ) -> Pair<Timestamp> {
        self.last_seen = now;
        match std::mem::replace(&mut self.since_settling, self.since_read_began) {
            Some(signs) if signs.has_hint || !any_unannounced => {
                Pair::new(signs.first, signs.last.unwrap_or(now))
            }
            _ => Pair::new(last_read, now),
        }
    }
}
