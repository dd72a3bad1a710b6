//! Which steps undo each moved path, and the warning that the script moves it.

use super::plan::{Drift, Owner, Step};
use crate::model::checks::adoption::reach::Reach;
use crate::model::checks::dependency::SharedSubnets;
use crate::model::facts::diff::Change;
use crate::model::network::path::{PathKey, describe_way};
use crate::model::paths::moves::Move;

/// Paths in the warning, and steps in a path's finding.
const MOST_LISTED: usize = 20;

fn has_command(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step, Step::Run(_)))
}

/// Gives each path's finding the steps of what can have moved it. `own` has each finding's steps.
pub(super) fn add_steps_of_causes(drift: &Drift, moved: &[Move], own: &mut [Vec<Step>]) {
    let shared = SharedSubnets::of([drift.accepted, drift.present]);
    let causes = drift.changes().filter(|_| !moved.is_empty());
    let causes: Vec<(Owner, Reach)> =
        causes.map(|(owner, change)| (owner, Reach::of_change(change, &shared))).collect();
    for (owner, finding) in drift.findings.iter().enumerate() {
        if let Some(its) = finding.path().and_then(|key| moved.iter().find(|own| own.key == key)) {
            let causes = causes.iter().filter(|(_, reach)| reach.may_explain(its));
            let steps = causes.flat_map(|(other, _)| own[*other].iter().cloned());
            let steps: Vec<Step> = steps.take(MOST_LISTED).collect();
            own[owner].extend(steps);
        }
    }
}

/// Empty unless a command moves a path.
pub(super) fn warning(drift: &Drift, moved: &[Move], own: &[Vec<Step>]) -> Vec<String> {
    let undone = drift.changes().filter(|(owner, _)| has_command(&own[*owner]));
    let undone: Vec<Change> = undone.map(|(_, change)| change).collect();
    let reach = Reach::of_changes(&undone, [drift.accepted, drift.present]);
    let reordered = drift.findings.iter().zip(own).filter(|(_, steps)| has_command(steps));
    let reordered: Vec<PathKey> = reordered.filter_map(|(finding, _)| finding.path()).collect();
    let is_undone = |own: &&Move| reach.may_explain(own) || reordered.contains(&own.key);
    let mut undone: Vec<&Move> = moved.iter().filter(is_undone).collect();
    undone.sort_by_key(|moved| moved.new.purpose);
    let mut lines: Vec<String> = Vec::new();
    for moved in undone {
        let [now, then] = [moved.new, moved.old].map(|path| describe_way(path.way.as_ref()));
        let line = format!("#   {}: {now} -> {then}", moved.key);
        if lines.len() < MOST_LISTED && !lines.contains(&line) {
            lines.push(line);
        }
    }
    let title = "# WARNING: this moves traffic, and may end the connection that you are on.";
    (!lines.is_empty()).then(|| title.to_owned()).into_iter().chain(lines).collect()
}
