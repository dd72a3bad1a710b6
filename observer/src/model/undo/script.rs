//! The steps as a script, and as each finding's own lines.

use std::collections::HashSet;

use super::plan::{Drift, FindingIndex, Plan, Step};
use super::{harm, paths, stages};
use crate::model::baseline::Baseline;
use crate::model::facts::key::{Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::findings::Finding;
use crate::model::harm::watchlist::Watchlist;
use crate::model::network::Network;
use crate::model::network::section::SYSCTL;
use crate::model::network::sysctl::Sysctl;
use crate::model::pair::Pair;
use crate::model::paths::detached_ports::DetachedPort;
use crate::model::paths::moves::{Move, moves};

/// The largest number of findings that get a script. The work grows with the square of their
/// number, and nobody would read a longer script.
const MAX_FINDINGS: usize = 2000;

/// The script that brings the baseline back, and each finding's part in it.
pub struct Undo {
    pub script: Vec<String>,
    /// The lines of each finding. There are none if the script only says why there is no script.
    by_finding: Vec<Vec<String>>,
}

impl Undo {
    pub fn plan(
        baseline: Option<&Baseline>,
        (present, scope, detached): (&Network, &Scope, &[DetachedPort]),
        watchlist: &Watchlist,
        findings: &[&Finding],
    ) -> Self {
        let count = findings.iter().filter(|finding| finding.is_drift()).count();
        let without = |why: &str| (vec![format!("# There is no script, since {why}.")], Vec::new());
        let (script, by_finding) = match baseline {
            _ if count == 0 => without("nothing differs from the baseline"),
            Some(baseline) if count <= MAX_FINDINGS => write(
                &Drift::new(Pair::new(&baseline.network, present), scope, findings),
                baseline,
                (detached, watchlist),
            ),
            Some(_) => without(&format!("there are more than {MAX_FINDINGS} findings")),
            None => without("the baseline or the network cannot be read"),
        };
        Self { script, by_finding }
    }

    /// Returns the lines for the `finding` that the plan was given at `index`.
    pub fn of_finding(&self, index: FindingIndex, finding: &Finding) -> Vec<String> {
        match finding.is_drift() {
            true => self.by_finding.get(index).unwrap_or(&self.script).clone(),
            false => vec![
                "# This is no difference from the baseline. Its message says what to do.".into(),
            ],
        }
    }
}

/// Returns the script, and the lines of each finding.
fn write(
    drift: &Drift,
    baseline: &Baseline,
    (detached, watchlist): (&[DetachedPort], &Watchlist),
) -> (Vec<String>, Vec<Vec<String>>) {
    let moved: Vec<Move> = moves(Pair::new(drift.accepted, drift.present), drift.scope);
    let mut plan = stages::plan(drift, baseline, &moved, detached);
    harm::mend_plumbing(&mut plan);
    let mut said: HashSet<(FindingIndex, Step)> = HashSet::new();
    plan.steps.retain(|step| matches!(step.1, Step::Run(_)) || said.insert(step.clone()));
    let mut by_finding = steps_by_finding(&plan);
    let mut lines = paths::warning(drift, &moved, &by_finding);
    paths::add_steps_of_causes(drift, &moved, &mut by_finding);
    harm::add_steps_of_causes(drift, &mut by_finding);
    for (finding, steps) in by_finding.iter_mut().enumerate() {
        if steps.is_empty() && drift.findings[finding].is_drift() {
            plan.leave(finding, "no command is known for it; `netdrift log` shows what led to it");
            steps.extend(plan.steps.last().map(|(_, step)| step.clone()));
        }
    }

    let line = |finding: FindingIndex, step: &Step| match (step, drift.findings[finding]) {
        (Step::Run(command) | Step::RunOnce(command), _) => command.clone(),
        (Step::Leave(why), Finding { kind, subject, .. }) => {
            format!("# Left: {kind} {subject}: {why}.")
        }
    };
    let host = &drift.present.host_name;
    lines.push(format!("# This brings back the baseline of {host}. Read it, then run it as root."));
    plan.steps.sort_by_key(|(_, step)| matches!(step, Step::Leave(_)));
    let mut done: HashSet<&Step> = HashSet::new();
    let steps = plan
        .steps
        .iter()
        .filter(|(_, step)| !matches!(step, Step::RunOnce(_)) || done.insert(step));
    let mut warnings = harm::warnings(drift, watchlist);
    for (finding, step) in steps {
        lines.extend(warnings.remove(finding).filter(|_| !matches!(step, Step::Leave(_))));
        lines.push(line(*finding, step));
    }
    let by_finding = by_finding.iter().enumerate();
    (
        lines,
        by_finding
            .map(|(finding, steps)| steps.iter().map(|step| line(finding, step)).collect())
            .collect(),
    )
}

/// Groups the steps by finding. A finding that needs no step of its own, such as an address that
/// goes with its link, gets the steps of that link.
fn steps_by_finding(plan: &Plan) -> Vec<Vec<Step>> {
    let mut by_finding: Vec<Vec<Step>> = vec![Vec::new(); plan.drift.findings.len()];
    plan.steps.iter().for_each(|(finding, step)| by_finding[*finding].push(step.clone()));
    for (finding, change) in plan.drift.changes() {
        let by_link =
            change.keys().flat_map(Key::devices).find_map(|name| plan.touched_links.get(name));
        let by_other = || match &change.key {
            Key::Property(name, Property::Carrier) => {
                plan.touched_links.get(&plan.name(plan.link(name)?.peer?)).copied()
            }
            // One `replace` undoes both the removal of a route and the addition of its successor.
            Key::Route(route) | Key::RouteOptions(route) => {
                plan.restored_routes.get(&(route.slot.table, route.slot.destination)).copied()
            }
            Key::Section(fact) if fact.section.as_str() == SYSCTL => {
                plan.finding_of_leader(&Sysctl::named(fact.name.clone()))
            }
            _ => None,
        };
        let other = by_other().or(by_link.copied());
        if let Some(other) = other.filter(|_| by_finding[finding].is_empty()) {
            by_finding[finding] = by_finding[other].clone();
        }
    }
    by_finding
}
