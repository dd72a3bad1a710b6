//! Runs the stages in order, and makes sure that the result leaves the node a path to the Internet.

use super::left_facts::leave_facts;
use super::paths::leave_paths;
use super::plan::{Drift, FindingIndex, Plan, ProtectedEgress};
use crate::model::baseline::Baseline;
use crate::model::baseline::acceptance::copy::copy_facts;
use crate::model::facts::key::Key;
use crate::model::network::name::Name;
use crate::model::paths::detached_ports::DetachedPort;
use crate::model::paths::moves::{Move, has_matching_route};
use crate::model::paths::path::{Destination, ResolvedRoute};

pub(super) fn plan<'a>(
    drift: &'a Drift<'a>,
    baseline: &Baseline,
    moved: &[Move],
    detached: &[DetachedPort],
) -> Plan<'a> {
    let mut plan = run_stages(drift, ProtectedEgress::default(), moved, detached);
    let egress = egress_at_risk(&plan);
    if !egress.slots.is_empty() {
        plan = run_stages(drift, egress, moved, detached);
    }
    leave_facts(&mut plan, baseline);
    leave_paths(&mut plan, moved);
    plan
}

fn run_stages<'a>(
    drift: &'a Drift<'a>,
    egress: ProtectedEgress,
    moved: &[Move],
    detached: &[DetachedPort],
) -> Plan<'a> {
    let mut plan = Plan::new(drift, egress);
    plan.restore_links(detached);
    plan.restore_sysctls();
    plan.restore_addresses();
    // The order of addresses or of routes is no fact, and shows only in the paths.
    let by_path = drift.findings_by_path();
    let any = by_path.values().min();
    let mut links: Vec<(Name, FindingIndex)> = Vec::new();
    for moved in moved {
        let routes = moved.old.route.as_ref().zip(moved.new.route.as_ref());
        if let Some(((old, new), finding)) = routes.zip(by_path.get(&moved.key).or(any)) {
            if old.slot == new.slot {
                plan.touch_route(old.slot, *finding);
            }
            let devices = old.devices().filter(|_| old.source != new.source);
            links.extend(devices.map(|name| (name.clone(), *finding)));
        }
    }
    plan.restore_sources(links.into_iter());
    plan.restore_rules();
    plan.restore_routes();
    restore_sections(&mut plan);
    plan
}

/// Runs the command that a section's description gives for each of its drifted facts.
fn restore_sections(plan: &mut Plan) {
    for (finding, change) in plan.drift.changes() {
        if let Key::Section(fact) = &change.key
            && let Some(command) = fact.description().undo(&fact.name, &change)
        {
            plan.run(finding, command);
            copy_facts([&change.key], plan.drift.accepted, &mut plan.work);
        }
    }
}

/// Collects the present paths to the Internet, for each family whose path in the baseline the plan
/// does not bring back.
fn egress_at_risk(plan: &Plan) -> ProtectedEgress {
    let is_back = |route: &ResolvedRoute| {
        has_matching_route(&plan.work, route)
            && route
                .devices()
                .any(|name| plan.link(name).is_some_and(|link| link.up && link.carrier))
            && route.source.is_none_or(|ip| ip.is_unspecified() || plan.work.address(ip).is_some())
    };
    let mut egress = ProtectedEgress::default();
    for (key, path) in &plan.drift.present.paths.answers {
        let accepted = plan.drift.accepted.paths.answers.get(key).filter(|old| old.is_reachable());
        if matches!(key.destination, Destination::Internet(_))
            && accepted.and_then(|old| old.route.as_ref()).is_some_and(|route| !is_back(route))
            && let Some(route) = path.route.as_ref().filter(|route| route.usable)
        {
            egress.links.extend(route.devices().cloned());
            egress.sources.extend(route.source);
            egress.slots.insert(route.slot);
        }
    }
    egress
}
