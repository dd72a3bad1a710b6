//! When the network left one settled state, and when it reached the next.

use jiff::Timestamp;

use crate::model::attribution::relevance::Relevance;

/// What announced a change since some moment.
#[derive(Clone, Copy)]
struct Signs {
    first: Timestamp,
    /// `None` after lost events.
    last: Option<Timestamp>,
    /// Only events that seldom change anything, such as the renewal of a lease.
    are_details: bool,
    has_hint: bool,
}

impl Signs {
    fn and(self, later: Self) -> Self {
        match (self.are_details, later.are_details) {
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
    since_settling: Option<Signs>,
    /// The read in progress may not show these.
    since_read_began: Option<Signs>,
    /// Of the last event or read.
    last_seen: Timestamp,
}

impl ChangeWindow {
    pub fn note_event(&mut self, time: Timestamp, relevance: Relevance) {
        self.last_seen = self.last_seen.max(time);
        if relevance != Relevance::None {
            let are_details = relevance == Relevance::Detail;
            self.note(Signs { first: time, last: Some(time), are_details, has_hint: false });
        }
    }

    pub fn note_hint(&mut self, time: Timestamp) {
        self.note(Signs { first: time, last: Some(time), are_details: false, has_hint: true });
    }

    pub fn note_loss(&mut self) {
        self.note(Signs { first: self.last_seen, last: None, are_details: false, has_hint: false });
    }

    fn note(&mut self, signs: Signs) {
        for known in [&mut self.since_settling, &mut self.since_read_began] {
            *known = Some(known.map_or(signs, |known| known.and(signs)));
        }
    }

    pub fn begin_read(&mut self) {
        self.since_read_began = None;
    }

    /// Since when the last read may be out of date.
    pub fn open_since(&self) -> Option<Timestamp> {
        self.since_settling.map(|signs| signs.first)
    }

    /// Returns the last moment of the old state and the first of the new. `any_unannounced` says
    /// that the read found a change for which the kernel sends no event.
    pub fn settle(
        &mut self,
        [last_read, now]: [Timestamp; 2],
        any_unannounced: bool,
    ) -> [Timestamp; 2] {
        self.last_seen = now;
        match std::mem::replace(&mut self.since_settling, self.since_read_began) {
            Some(signs) if signs.has_hint || !any_unannounced => {
                [signs.first, signs.last.unwrap_or(now)]
            }
            _ => [last_read, now],
        }
    }
}
