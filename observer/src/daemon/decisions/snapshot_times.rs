//! Decides which snapshots are recorded, and from what time each holds.

use jiff::Timestamp;

use crate::model::attribution::actor::ActorKind;
use crate::model::facts::key::Key;
use crate::model::history::Entry;
use crate::model::pair::Pair;
use crate::model::reads::change_window::ChangeWindow;
use crate::store::history::snapshots::{DatedSnapshot, GapReason};
use crate::view::View;

#[derive(Default)]
pub(super) struct SnapshotTimes {
    pub(super) window: ChangeWindow,
    /// While reads fail, the last time at which the network was known.
    unread_since: Option<Timestamp>,
}

impl SnapshotTimes {
    pub(super) fn unsettled_since(&self) -> Option<Timestamp> {
        self.unread_since.or(self.window.open_since())
    }

    pub(super) fn fail(&mut self, last_read: Timestamp) {
        self.unread_since = Some(self.unsettled_since().unwrap_or(last_read));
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
        Some(DatedSnapshot { from, time, why, snapshot: after.snapshot.clone() })
    }
}
