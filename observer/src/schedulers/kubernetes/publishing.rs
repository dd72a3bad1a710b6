//! Decides when the condition and an Event are written. Each write reaches etcd and every watcher.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::objects::{Condition, ConditionStatus};
use super::wording::{self, Statement};
use crate::model::facts::fingerprint::short_digest;
use crate::model::findings::Finding;
use crate::model::findings::kind::Severity;
use crate::view::View;

const HEARTBEAT: Duration = Duration::from_secs(300);
/// So that the watch has shown one write before the next is decided.
const GAP: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(10);
const BURST: u32 = 10;
const CONDITION_EVERY: Duration = Duration::from_secs(30);
const EVENT_EVERY: Duration = Duration::from_secs(300);

#[derive(Debug, PartialEq)]
pub(super) enum Write {
    Condition(Condition),
    Event(Event),
}

/// One for all the findings that have opened or changed since the last.
#[derive(Debug, PartialEq)]
pub(super) struct Event {
    /// Those of its findings. The first names it, so a restart does not write it again.
    pub(super) ids: Vec<String>,
    pub(super) is_warning: bool,
    pub(super) statement: Statement,
    pub(super) time: Timestamp,
}

pub(super) enum Step {
    Write(Write),
    WaitUntil(Instant),
}

/// Allows a burst, and then one write in each `every`.
struct Allowance {
    every: Duration,
    /// When the whole burst is there again.
    full_at: Instant,
    not_before: Instant,
}

impl Allowance {
    fn new(every: Duration, now: Instant) -> Self {
        Self { every, full_at: now, not_before: now }
    }

    fn next(&self, now: Instant) -> Instant {
        let owed = self.full_at.saturating_duration_since(now);
        self.not_before.max(now + owed.saturating_sub(self.every * (BURST - 1)))
    }

    fn note(&mut self, succeeded: bool, now: Instant) {
        self.not_before = now + if succeeded { GAP } else { RETRY };
        if succeeded {
            self.full_at = self.full_at.max(now) + self.every;
        }
    }
}

pub(super) struct Publishing {
    /// As the Node has it.
    pub(super) condition: Option<Condition>,
    /// The open findings that an Event has told of.
    announced: HashSet<String>,
    conditions: Allowance,
    events: Allowance,
    /// Why the last write of each kind failed, while it is still wanted.
    condition_failure: Option<String>,
    event_failure: Option<String>,
}

impl Publishing {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            condition: None,
            announced: HashSet::new(),
            conditions: Allowance::new(CONDITION_EVERY, now),
            events: Allowance::new(EVENT_EVERY, now),
            condition_failure: None,
            event_failure: None,
        }
    }

    pub(super) fn failure(&self) -> Option<&String> {
        self.condition_failure.as_ref().or(self.event_failure.as_ref())
    }

    pub(super) fn next_step(&mut self, view: &View, now: Instant, time: Timestamp) -> Step {
        let condition = self.condition_saying(wording::of_node(view), time);
        let wait = self.time_until_due(&condition, time);
        if !wait.is_zero() {
            self.condition_failure = None;
        }
        let condition_due = self.conditions.next(now).max(now + wait);
        if condition_due <= now {
            return Step::Write(Write::Condition(condition));
        }
        match (self.event(view), self.events.next(now)) {
            (Some(event), due) if due <= now => Step::Write(Write::Event(event)),
            (Some(_), due) => Step::WaitUntil(due.min(condition_due)),
            (None, _) => {
                self.event_failure = None;
                Step::WaitUntil(condition_due)
            }
        }
    }

    pub(super) fn note(&mut self, write: Write, failure: Option<String>, now: Instant) {
        let succeeded = failure.is_none();
        match write {
            Write::Condition(condition) => {
                self.conditions.note(succeeded, now);
                self.condition_failure = failure;
                self.condition = succeeded.then_some(condition).or(self.condition.take());
            }
            Write::Event(event) => {
                self.events.note(succeeded, now);
                self.event_failure = failure;
                self.announced.extend(event.ids.into_iter().filter(|_| succeeded));
            }
        }
    }

    pub(super) fn condition_saying(
        &self,
        (status, Statement { reason, message }): (ConditionStatus, Statement),
        time: Timestamp,
    ) -> Condition {
        let unchanged = self.condition.as_ref().filter(|old| old.status == status);
        let last_transition_time = unchanged.map_or(time, |old| old.last_transition_time);
        Condition { status, reason, message, last_heartbeat_time: time, last_transition_time }
    }

    /// The Node has the last heartbeat, so a new task does not write early. One from the future
    /// means that the clock was set back.
    fn time_until_due(&self, new: &Condition, time: Timestamp) -> Duration {
        let same = self.condition.as_ref().filter(|old| {
            (old.status, &old.reason, &old.message) == (new.status, &new.reason, &new.message)
        });
        let age = same.and_then(|old| time.duration_since(old.last_heartbeat_time).try_into().ok());
        // The server cuts times to whole seconds.
        age.map_or(Duration::ZERO, |age| (HEARTBEAT + GAP).saturating_sub(age))
    }

    fn event(&mut self, view: &View) -> Option<Event> {
        let open = wording::ordered_findings(view).into_iter().map(|own| (id_of(own), own));
        let (old, new): (Vec<_>, Vec<_>) = open.partition(|(id, _)| self.announced.contains(id));
        self.announced = old.into_iter().map(|(id, _)| id).collect();
        let (ids, findings): (Vec<String>, Vec<&Finding>) = new.into_iter().unzip();
        let statement = wording::of_findings(&findings, view)?;
        let (is_warning, time) = (findings[0].severity != Severity::Info, findings[0].time());
        Some(Event { ids, is_warning, statement, time })
    }
}

fn id_of(finding: &Finding) -> String {
    short_digest([format!("{}\t{}\t{}", finding.kind, finding.subject, finding.time())])
}
