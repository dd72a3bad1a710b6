//! Which steps end each harm, and the warning that a step cuts a service off.

use std::collections::HashMap;

use super::plan::{Drift, FindingIndex, Plan};
use super::shell::{Step, word};
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::value::Value;
use crate::model::findings::Finding;
use crate::model::harm::effects::services_needing;
use crate::model::harm::watchlist::Watchlist;
use crate::model::network::route::{MAIN_TABLE, RouteKind};
use crate::model::paths::findings;

/// Adds the steps for harm whose cause is no drift, since it is a change to a workload's plumbing.
pub(super) fn mend_plumbing(plan: &mut Plan) {
    let drifted: Vec<Key> = plan.drift.changes().map(|(_, change)| change.key).collect();
    for (finding, harm) in plan.drift.findings.iter().enumerate() {
        let changes = harm.harmful_changes();
        if !changes.iter().any(|change| drifted.contains(&change.key)) {
            plan.steps.extend(changes.iter().filter_map(reverse).map(|step| (finding, step)));
        }
    }
}

fn reverse(change: &Change) -> Option<Step> {
    let link = word(change.key.device()?);
    Some(match (&change.key, change.action, &change.values.old) {
        (Key::Route(route), Action::Removed, _)
            if route.kind == RouteKind::Unicast && route.hops.len() == 1 =>
        {
            let (slot, gateway) = (route.slot, route.hops[0].gateway);
            // An overlay's next hops are in no subnet of its link.
            let via = gateway.map(|gateway| format!(" via {gateway} onlink")).unwrap_or_default();
            let source = route.source.map(|source| format!(" src {source}")).unwrap_or_default();
            let table = if slot.table == MAIN_TABLE {
                String::new()
            } else {
                format!(" table {}", slot.table)
            };
            let metric =
                if slot.metric == 0 { String::new() } else { format!(" metric {}", slot.metric) };
            Step::RunOnce(format!(
                "ip route replace {}{via} dev {link}{source}{table}{metric}",
                slot.destination
            ))
        }
        (Key::Address(_, cidr, None), Action::Removed, _) => {
            Step::RunOnce(format!("ip address replace {cidr} dev {link}"))
        }
        (Key::Property(_, Property::State), ..) => {
            Step::RunOnce(format!("ip link set dev {link} up"))
        }
        (Key::Property(..), _, Some(Value::Master(Some(bridge)))) => {
            Step::RunOnce(format!("ip link set dev {link} master {}", word(bridge)))
        }
        (Key::Link(_), Action::Removed, _) => {
            Step::Leave(format!("restart the service, so that it binds to the new {link}"))
        }
        (Key::Route(_) | Key::Address(..), Action::Added, _) => Step::Leave(format!(
            "{} belongs to the program that manages {link}, so remove it there, or give it other addresses",
            change.subject()
        )),
        _ => return None,
    })
}

/// Gives each harm's finding the steps that undo the drift behind it.
pub(super) fn add_steps_of_causes(drift: &Drift, by_finding: &mut [Vec<Step>]) {
    let changes: Vec<(FindingIndex, Change)> = drift.changes().collect();
    for (finding, causes) in
        drift.findings.iter().copied().map(Finding::harmful_changes).enumerate()
    {
        let is_cause =
            |change: &Change| causes.iter().any(|cause| change.keys().any(|key| *key == cause.key));
        for (other, _) in changes.iter().filter(|(_, change)| is_cause(change)) {
            let new: Vec<Step> = by_finding[*other]
                .iter()
                .filter(|step| !by_finding[finding].contains(step))
                .cloned()
                .collect();
            by_finding[finding].extend(new);
        }
    }
}

/// The warning for each finding whose undo cuts a service off.
pub(super) fn warnings(drift: &Drift, list: &Watchlist) -> HashMap<FindingIndex, String> {
    let warning = |(finding, change): (FindingIndex, Change)| {
        let services = services_needing(&change, list);
        (!services.is_empty()).then(|| {
            (
                finding,
                format!(
                    "# WARNING: the next step cuts clients off from {}.",
                    findings::list(&services)
                ),
            )
        })
    };
    drift.changes().filter_map(warning).collect()
}
