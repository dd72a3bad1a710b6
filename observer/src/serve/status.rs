//! Makes the reply to a request for the status, and plans its undo at most once for each view.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::{Serialize, Serializer};

use super::protocol::{CheckStatus, PRIVATE_UNDO, Status, StatusReply};
use super::turns::encode;
use crate::model::facts::key::Key;
use crate::model::facts::snapshot::Snapshot;
use crate::model::findings::{Finding, FindingKey};
use crate::model::undo::Undo;
use crate::view::View;

/// The undo of the view that a client last asked about.
#[derive(Default)]
pub(super) struct LastUndo(Mutex<Option<(Weak<View>, Arc<Undo>)>>);

impl LastUndo {
    /// Returns the view's undo. A caller waits while another is planning.
    fn get_or_plan(&self, view: &Arc<View>, findings: &[&Finding]) -> Arc<Undo> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(planned, _)| planned.as_ptr() != Arc::as_ptr(view));
        let plan = || {
            let baseline = view.baseline_network.as_deref().filter(|_| view.has_network());
            let present = (&*view.network, &view.config.scope, &*view.detached_ports);
            let undo = Undo::plan(baseline, present, &view.watchlist, findings);
            (Arc::downgrade(view), Arc::new(undo))
        };
        last.get_or_insert_with(plan).1.clone()
    }

    /// Forgets the undo unless it is that of `latest`, and returns whether one is still held.
    pub(super) fn forget_outdated(&self, latest: &Arc<View>) -> bool {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(planned, _)| planned.as_ptr() != Arc::as_ptr(latest));
        last.is_some()
    }
}

/// A list whose items are made one by one while it is written, so that they never all exist at once.
struct Streamed<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Returns the encoded reply. Whoever may not read the history gets only the names of actors, and no
/// firewall rule.
pub(super) fn reply(
    view: &Arc<View>,
    last_undo: &LastUndo,
    may_read_history: bool,
) -> io::Result<Vec<u8>> {
    let findings = view.checks.findings();
    let undo = last_undo.get_or_plan(view, &findings);
    let with_undo = findings.iter().enumerate().map(|(at, own)| (*own, undo.of_finding(at, own)));
    let is_hidden = |finding: &Finding| !may_read_history && is_private(finding);
    // Any finding can repeat the steps of the one that caused it.
    let hidden: HashSet<String> = with_undo
        .clone()
        .filter(|(finding, _)| is_hidden(finding))
        .flat_map(|(_, lines)| lines)
        .collect();
    let shown = with_undo.map(|(finding, lines)| {
        let mut shown = Finding { undo: hide(lines, &hidden), ..finding.clone() };
        if !may_read_history {
            shown.actor = finding.actor.reduced();
        }
        if is_hidden(finding) {
            (shown.diff, shown.undo) = (Vec::new(), vec![PRIVATE_UNDO.into()]);
        }
        shown
    });
    let checks = view.checks.iter().map(|(source, check)| {
        (source, CheckStatus { success: check.error.is_none(), error: check.error.clone() })
    });
    let status = Status {
        host: view.snapshot.host.clone(),
        digest: view.snapshot.digest.clone(),
        fingerprint: view.snapshot.fingerprint.clone(),
        omitted_findings: view.checks.count_open() - findings.len(),
        findings: Streamed(shown),
        baseline: view.baseline.clone(),
        checks: checks.collect(),
        unwatched: view.network.unwatched.clone(),
        networks: view.resolved.networks.clone(),
        floating: view.resolved.all_floating().cloned().collect(),
        events: view.events.clone(),
        last_read: view.last_read,
        last_change: view.last_change,
        snapshot: match may_read_history {
            true => view.snapshot.clone(),
            false => Snapshot::clone(&view.snapshot).without_listings().into(),
        },
        undo: hide(undo.script.clone(), &hidden),
    };
    encode(&StatusReply { status })
}

fn is_private(finding: &Finding) -> bool {
    matches!(&finding.key, Some(FindingKey::Fact(Key::Section(fact))) if fact.description().has_private_listings())
}

/// Replaces each run of `hidden` lines by one comment.
fn hide(mut lines: Vec<String>, hidden: &HashSet<String>) -> Vec<String> {
    for line in lines.iter_mut().filter(|line| hidden.contains(*line)) {
        *line = PRIVATE_UNDO.into();
    }
    lines.dedup_by(|line, earlier| line == earlier && line == PRIVATE_UNDO);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_undo_is_planned_once_for_a_view_and_is_held_no_longer_than_that_view_is_the_latest() {
        let (last, view, next) = (LastUndo::default(), Arc::default(), Arc::default());
        let undo = last.get_or_plan(&view, &[]);
        assert!(last.forget_outdated(&view));
        assert!(Arc::ptr_eq(&undo, &last.get_or_plan(&view, &[])));
        assert!(!Arc::ptr_eq(&undo, &last.get_or_plan(&next, &[])));
        assert!(!last.forget_outdated(&view));
    }
}
