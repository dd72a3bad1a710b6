//! Decides when to write the Node's condition and Events. Writes are rate-limited, because each one
//! reaches etcd and every watcher in the cluster.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::objects::{Condition, ConditionStatus};
use super::wording::{self, Statement};
use crate::model::facts::fingerprint::short_digest;
use crate::model::findings::Finding;
use crate::model::findings::kind::Severity;
use crate::schedulers::back_off::{BackOff, retry_after};
use crate::view::View;

/// How often an unchanged condition is written again.
const HEARTBEAT: Duration = Duration::from_secs(300);
/// The pause after a write, which lets the watch show the write before the next is decided.
const GAP: Duration = Duration::from_secs(1);
/// The limits of the pause after a failed write.
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// How many writes of one kind may follow each other before the intervals below apply.
const BURST: u32 = 10;
const CONDITION_INTERVAL: Duration = Duration::from_secs(30);
const EVENT_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Debug, PartialEq)]
pub(super) enum Write {
    Condition(Condition),
    Event(Event),
}

/// One Event, which covers all findings that have opened or changed since the previous Event.
#[derive(Debug, PartialEq)]
pub(super) struct Event {
    /// The ids of the Event's findings. The Event's name is made from the first id, so a restarted
    /// daemon does not create a duplicate.
    pub(super) ids: Vec<String>,
    pub(super) is_warning: bool,
    pub(super) statement: Statement,
    pub(super) time: Timestamp,
}

/// What the task should do next.
pub(super) enum Step {
    Write(Write),
    WaitUntil(Instant),
}

/// A token bucket that allows `BURST` writes in a row, and then one write per `interval`. It backs
/// off while writes fail.
struct RateLimit {
    interval: Duration,
    /// When a whole burst will be allowed again.
    full_at: Instant,
    not_before: Instant,
    back_off: BackOff,
}

impl RateLimit {
    fn new(interval: Duration, now: Instant) -> Self {
        Self {
            interval,
            full_at: now,
            not_before: now,
            back_off: BackOff::new(FIRST_RETRY, LAST_RETRY),
        }
    }

    /// The earliest time for the next write.
    fn next(&self, now: Instant) -> Instant {
        let owed = self.full_at.saturating_duration_since(now);
        self.not_before.max(now + owed.saturating_sub(self.interval * (BURST - 1)))
    }

    fn note(&mut self, error: Option<&anyhow::Error>, now: Instant) {
        if error.is_some() {
            self.not_before = now + self.back_off.pause(error);
        } else {
            self.back_off.reset();
            (self.not_before, self.full_at) = (now + GAP, self.full_at.max(now) + self.interval);
        }
    }
}

/// What has been published so far, and how soon more may be written.
pub(super) struct Publishing {
    /// The condition as the Node has it.
    pub(super) condition: Option<Condition>,
    /// The ids of the open findings that an Event has already covered.
    announced: HashSet<String>,
    conditions: RateLimit,
    events: RateLimit,
    /// Why the last write of the condition failed. It is cleared once no write is needed.
    condition_failure: Option<String>,
    /// Why the last write of an Event failed. It is cleared once no Event is needed.
    event_failure: Option<String>,
}

impl Publishing {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            condition: None,
            announced: HashSet::new(),
            conditions: RateLimit::new(CONDITION_INTERVAL, now),
            events: RateLimit::new(EVENT_INTERVAL, now),
            condition_failure: None,
            event_failure: None,
        }
    }

    pub(super) fn failure(&self) -> Option<&String> {
        self.condition_failure.as_ref().or(self.event_failure.as_ref())
    }

    /// Decides the next step. `now` drives the rate limits, and `time` goes into the condition.
    pub(super) fn next_step(&mut self, view: &View, now: Instant, time: Timestamp) -> Step {
        let condition = self.build_condition(wording::node_condition(view), time);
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

    /// Records the outcome of a write that `next_step` asked for.
    pub(super) fn note(&mut self, write: Write, outcome: Result<()>, now: Instant) {
        let (succeeded, error) = (outcome.is_ok(), outcome.as_ref().err());
        let failure = error.map(|error| format!("{error:#}"));
        // An overloaded server wants no write of the other kind either.
        let away_until = now + error.map_or(Duration::ZERO, retry_after);
        for limit in [&mut self.conditions, &mut self.events] {
            limit.not_before = limit.not_before.max(away_until);
        }
        match write {
            Write::Condition(condition) => {
                self.conditions.note(error, now);
                self.condition_failure = failure;
                self.condition = succeeded.then_some(condition).or(self.condition.take());
            }
            Write::Event(event) => {
                self.events.note(error, now);
                self.event_failure = failure;
                self.announced.extend(event.ids.into_iter().filter(|_| succeeded));
            }
        }
    }

    /// Builds a condition. Its transition time changes only if the status does.
    pub(super) fn build_condition(
        &self,
        (status, Statement { reason, message }): (ConditionStatus, Statement),
        time: Timestamp,
    ) -> Condition {
        let unchanged = self.condition.as_ref().filter(|old| old.status == status);
        let last_transition_time = unchanged.map_or(time, |old| old.last_transition_time);
        Condition { status, reason, message, last_heartbeat_time: time, last_transition_time }
    }

    /// How long the write of `new` can wait: until the next heartbeat if the Node already says the
    /// same, and otherwise not at all.
    ///
    /// The last heartbeat is taken from the Node, so a restarted task does not write early. A
    /// heartbeat in the future means that the clock was set back, and the write is then due at
    /// once.
    fn time_until_due(&self, new: &Condition, time: Timestamp) -> Duration {
        let same = self.condition.as_ref().filter(|old| {
            (old.status, &old.reason, &old.message) == (new.status, &new.reason, &new.message)
        });
        let age = same.and_then(|old| time.duration_since(old.last_heartbeat_time).try_into().ok());
        // `GAP` is added because the server truncates times to whole seconds.
        age.map_or(Duration::ZERO, |age| (HEARTBEAT + GAP).saturating_sub(age))
    }

    /// Builds the Event for the findings that are not yet announced, and forgets resolved findings.
    fn event(&mut self, view: &View) -> Option<Event> {
        let open =
            wording::ordered_findings(view).into_iter().map(|finding| (id_of(finding), finding));
        let (old, new): (Vec<_>, Vec<_>) = open.partition(|(id, _)| self.announced.contains(id));
        self.announced = old.into_iter().map(|(id, _)| id).collect();
        let (ids, findings): (Vec<String>, Vec<&Finding>) = new.into_iter().unzip();
        let statement = wording::summarize(&findings, view)?;
        let (is_warning, time) = (findings[0].severity != Severity::Info, findings[0].time());
        Some(Event { ids, is_warning, statement, time })
    }
}

fn id_of(finding: &Finding) -> String {
    short_digest([format!("{}\t{}\t{}", finding.kind, finding.subject, finding.time())])
}
