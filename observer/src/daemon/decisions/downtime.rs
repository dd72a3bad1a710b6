//! What changed while the daemon was down.

use std::sync::Arc;

use jiff::Timestamp;

use crate::model::attribution::cause::Cause;
use crate::model::checks::paths::PathCauses;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::last_seen::LastSeen;
use crate::model::facts::snapshot::Snapshot;
use crate::model::history::Entry;
use crate::view::View;

/// Nobody saw who made them or when, so they have the time of the read that found them.
pub(super) fn entries(
    seen: &LastSeen,
    view: &View,
    paths: &mut PathCauses,
    now: Timestamp,
) -> Vec<Entry> {
    let scope = &view.config.scope;
    let changes = seen.changes_to(&view.network, scope);
    let moved = paths.follow_downtime([&seen.network, &view.network], scope, &changes, now);
    let entry = |change| Entry::of_change(change, Cause::unknown(now), false);
    changes.into_iter().map(entry).chain(moved).collect()
}

/// As much of the last run's last view as actions need.
pub(super) fn last_view(seen: LastSeen, fingerprint: String, view: &View) -> View {
    let (network, scope) = (seen.network, &view.config.scope);
    let resolved = Arc::new(scope.declared.resolve(&network, &Coverage::of(&network, scope)));
    let snapshot = Arc::new(Snapshot { fingerprint, ..Snapshot::default() });
    View { network, resolved, snapshot, ..View::default() }
}
