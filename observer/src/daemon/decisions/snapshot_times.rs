//! Decides which snapshots are recorded, and from what time each holds.

use jiff::{SignedDuration, Timestamp};

use super::effect::Effect;
use crate::model::attribution::actor::ActorKind;
use crate::model::facts::key::Key;
use crate::model::history::Entry;
use crate::model::pair::Pair;
use crate::model::reads::change_window::{ChangeWindow, clock_step};
use crate::store::history::snapshots::{DatedSnapshot, GapReason};
use crate::view::View;

#[derive(Default)]
pub(super) struct SnapshotTimes {
    pub(super) window: ChangeWindow,
    /// While reads fail, the last time at which the network was known.
    unread_since: Option<Timestamp>,
    /// The time of boot by the clock that all times here are in.
    boot_time: Timestamp,
    /// When the clock was last found not to have been set.
    clock_checked: Option<Timestamp>,
}

impl SnapshotTimes {
    pub(super) fn unsettled_since(&self) -> Option<Timestamp> {
        self.unread_since.or(self.window.open_since())
    }

    pub(super) fn fail(&mut self, last_read: Timestamp) {
        self.unread_since = Some(self.unsettled_since().unwrap_or(last_read));
    }

    /// Notices that the clock was set. The present snapshot is then recorded anew, because one
    /// record would seem to hold for all the time that the clock skipped.
    pub(super) fn follow_clock(
        &mut self,
        view: &mut View,
        boot_time: Timestamp,
        now: Timestamp,
    ) -> Vec<Effect> {
        let Some(checked) = self.clock_checked.replace(now) else {
            self.boot_time = boot_time;
            return Vec::new();
        };
        let Some(step) = clock_step(Pair::new(self.boot_time, boot_time)) else {
            return Vec::new();
        };
        self.boot_time = boot_time;
        // The step came at some time since the last check, so both clocks cover that stretch.
        let settled_until = self.unsettled_since().unwrap_or(Timestamp::MAX);
        let (from, time) = (settled_until.min(now - step), settled_until.min(checked) + step);
        self.window.shift(step);
        self.unread_since = self.unread_since.map(|since| since + step);
        if !view.has_network() {
            return Vec::new();
        }
        view.last_read += step;
        let (why, snapshot) = (GapReason::ClockSet, view.snapshot.clone());
        let dated = DatedSnapshot { from: Some(from), time, boot_time, why, snapshot };
        let gap = Entry::gap(describe_step(step, now), now);
        vec![Effect::RecordSnapshot(dated), Effect::Record(Box::new(gap))]
    }

    /// Returns the snapshot to record for a settled read, if there is one. `entries` are the
    /// changes between the two views.
    pub(super) fn settle(
        &mut self,
        Pair { old: before, new: after }: Pair<&View>,
        entries: &[Entry],
        is_reload: bool,
    ) -> Option<DatedSnapshot> {
        let now = after.last_read;
        let is_unannounced = |entry: &Entry| {
            entry.actor.kind == ActorKind::Unknown
                && entry.time == now
                && matches!(entry.key, Some(Key::Section(_)))
        };
        let last_read = if is_reload && entries.is_empty() { now } else { before.last_read };
        let Pair { old: from, new: time } =
            self.window.settle(last_read, now, entries.iter().any(is_unannounced));
        let (from, time, why) = match self.unread_since.take() {
            _ if !before.has_network() => (None, now, GapReason::Stopped),
            Some(since) => (Some(since), now, GapReason::Unread),
            None if before.snapshot == after.snapshot => return None,
            None => (Some(from), if is_reload { now } else { time }, GapReason::Changing),
        };
        let (boot_time, snapshot) = (self.boot_time, after.snapshot.clone());
        Some(DatedSnapshot { from, time, boot_time, why, snapshot })
    }
}

fn describe_step(step: SignedDuration, now: Timestamp) -> String {
    let direction = if step.is_negative() { "back" } else { "forward" };
    format!(
        "the clock was set {direction} from {:.0}, and earlier entries keep their times",
        now - step
    )
}
