//! Finds what changed while the daemon was not running.

use std::sync::Arc;

use jiff::Timestamp;

use super::input::Now;
use super::state::State;
use crate::model::attribution::actor::Cause;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::last_seen::LastSeen;
use crate::model::facts::snapshot::Snapshot;
use crate::model::history::{Entry, complete_sections};
use crate::model::pair::Pair;
use crate::model::paths::causes::PathCauses;
use crate::view::View;

impl State {
    /// Compares the first read with the network that the last run stored, puts the changes into
    /// `entries`, and records a gap. Returns whether the network changed, and the last run's view
    /// if its network was stored.
    pub(super) fn note_downtime(
        &mut self,
        entries: &mut Vec<Entry>,
        now: Now,
    ) -> (bool, Option<View>) {
        if self.saved.fingerprint.is_empty() {
            return (false, None);
        }
        let fingerprint_changed = self.saved.fingerprint != self.view.snapshot.fingerprint;
        // The stored findings may have only a fingerprint, and no network to compare with.
        let last_run = self.saved.last_seen.take().map(|seen| {
            let (networks, scope) =
                (Pair::new(&*seen.network, &self.view.network), &self.view.config.scope);
            let coverage = Coverage::for_both(networks, scope);
            self.tracker.detached_ports.settle(networks, &coverage, scope, now.time);
            let paths = &mut self.baseline.paths.causes;
            *entries = entries_since(&seen, &self.view, paths, now.time);
            last_view(seen, self.saved.fingerprint.clone(), &self.view)
        });
        let changed = if last_run.is_some() { !entries.is_empty() } else { fingerprint_changed };
        if changed && fingerprint_changed {
            self.view.last_change = Some(now.time);
        }
        let meanwhile = if changed { ", and the network changed meanwhile" } else { "" };
        let reboot = match std::mem::take(&mut self.saved.has_rebooted) {
            true => format!("the node rebooted {}s earlier; ", now.uptime.as_secs()),
            false => String::new(),
        };
        self.note_gap(format!("{reboot}netdrift was not running{meanwhile}"), now);
        (changed, last_run)
    }
}

/// The changes since `seen`, as entries of the history. Nobody saw who made them or when, so they
/// have no actor, and the time of the read that found them.
fn entries_since(
    seen: &LastSeen,
    view: &View,
    paths: &mut PathCauses,
    now: Timestamp,
) -> Vec<Entry> {
    let scope = &view.config.scope;
    let changes = seen.changes_to(&view.network, scope);
    let moved =
        paths.follow_downtime(Pair::new(&seen.network, &view.network), scope, &changes, now);
    let entry = |change| Entry::from_change(change, Cause::unknown(now), false);
    let mut entries: Vec<Entry> = changes.into_iter().map(entry).chain(moved).collect();
    complete_sections(&mut entries, Pair::new(&seen.network, &view.network));
    entries
}

/// Rebuilds as much of the last run's final view as actions need.
fn last_view(seen: LastSeen, fingerprint: String, view: &View) -> View {
    let (network, scope) = (seen.network, &view.config.scope);
    let resolved = Arc::new(scope.declared.resolve(&network, &Coverage::new(&network, scope)));
    let snapshot = Arc::new(Snapshot { fingerprint, ..Snapshot::default() });
    View { network, resolved, snapshot, ..View::default() }
}
