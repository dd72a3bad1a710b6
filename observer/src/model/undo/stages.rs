//! Runs the stages in their order, and makes sure that the result leaves the node a way out.

use super::left_facts::leave_facts;
use super::paths::leave_paths;
use super::plan::{Drift, Owner, Plan, WayOut};
use crate::model::baseline::Baseline;
use crate::model::baseline::acceptance::copy::copy_facts;
use crate::model::facts::key::Key;
use crate::model::network::name::Name;
use crate::model::paths::detached_ports::DetachedPort;
use crate::model::paths::moves::{Move, has_route_of};
use crate::model::paths::path::{Destination, ResolvedRoute};

pub(super) fn plan<'a>(
    drift: &'a Drift<'a>,
    baseline: &Baseline,
    moved: &[Move],
    detached: &[DetachedPort],
) -> Plan<'a> {
    let mut plan = run_stages(drift, WayOut::default(), moved, detached);
    let way_out = way_out_at_risk(&plan);
    if !way_out.slots.is_empty() {
        plan = run_stages(drift, way_out, moved, detached);
    }
    leave_facts(&mut plan, baseline);
    leave_paths(&mut plan, moved);
    plan
}

fn run_stages<'a>(
    drift: &'a Drift<'a>,
    way_out: WayOut,
    moved: &[Move],
    detached: &[DetachedPort],
) -> Plan<'a> {
    let mut plan = Plan::new(drift, way_out);
    plan.restore_links(detached);
    plan.restore_sysctls();
    plan.restore_addresses();
    // The order of addresses or of routes is no fact, and shows only in the paths.
    let owners = drift.path_owners();
    let any = owners.values().min();
    let mut links: Vec<(Name, Owner)> = Vec::new();
    for moved in moved {
        let ways = moved.old.route.as_ref().zip(moved.new.route.as_ref());
        if let Some(((old, new), owner)) = ways.zip(owners.get(&moved.key).or(any)) {
            if old.slot == new.slot {
                plan.touch_route(old.slot, *owner);
            }
            let devices = old.devices().filter(|_| old.source != new.source);
            links.extend(devices.map(|name| (name.clone(), *owner)));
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
    for (owner, change) in plan.drift.changes() {
        if let Key::Section(fact) = &change.key
            && let Some(command) = fact.description().undo(&fact.name, &change)
        {
            plan.run(owner, command);
            copy_facts([&change.key], plan.drift.accepted, &mut plan.work);
        }
    }
}

/// The present ways to the Internet, for each family whose baseline way the plan does not reach.
fn way_out_at_risk(plan: &Plan) -> WayOut {
    let is_back = |way: &ResolvedRoute| {
        has_route_of(&plan.work, way)
            && way.devices().any(|name| plan.link(name).is_some_and(|link| link.up && link.carrier))
            && way.source.is_none_or(|ip| ip.is_unspecified() || plan.work.address(ip).is_some())
    };
    let mut way_out = WayOut::default();
    for (key, path) in &plan.drift.present.paths.answers {
        let accepted = plan.drift.accepted.paths.answers.get(key).filter(|own| own.is_reachable());
        if matches!(key.destination, Destination::Internet(_))
            && accepted.and_then(|own| own.route.as_ref()).is_some_and(|way| !is_back(way))
            && let Some(way) = path.route.as_ref().filter(|way| way.usable)
        {
            way_out.links.extend(way.devices().cloned());
            way_out.sources.extend(way.source);
            way_out.slots.insert(way.slot);
        }
    }
    way_out
}
