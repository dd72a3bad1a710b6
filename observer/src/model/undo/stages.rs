//! Runs the stages in order, and makes sure that the result cuts the node off from nothing.

use std::collections::BTreeSet;

use super::below_routes::is_below_routes;
use super::left_facts::leave_facts;
use super::paths::leave_paths;
use super::plan::{Drift, FindingIndex, Plan, Protection};
use super::shell::Step;
use crate::model::baseline::Baseline;
use crate::model::baseline::acceptance::copy::copy_facts;
use crate::model::facts::diff::Change;
use crate::model::facts::key::Key;
use crate::model::network::control::Control;
use crate::model::network::name::Name;
use crate::model::network::section::NEIGHBOURS;
use crate::model::pair::Pair;
use crate::model::paths::detached_ports::DetachedPort;
use crate::model::paths::moves::Move;
use crate::sections::describe;

/// The largest number of plans that are tried. Each spares more than the one before.
const MAX_PLANS: usize = 5;

pub(super) fn plan<'a>(
    drift: &'a Drift<'a>,
    baseline: &Baseline,
    moved: &[Move],
    detached: &[DetachedPort],
) -> Plan<'a> {
    let mut plan = run_stages(drift, Protection::default(), moved, detached);
    for number in 1.. {
        let (protection, cuts_off) = plan.needed_protection();
        if protection != plan.protection && number < MAX_PLANS {
            plan = run_stages(drift, protection, moved, detached);
            continue;
        }
        // If sparing what the paths depend on does not help, the script gets no command at all.
        if cuts_off {
            plan = Plan::new(drift, Protection::default());
            drift.changes().for_each(|(finding, _)| plan.leave(finding, protection.why.clone()));
        }
        break;
    }
    leave_facts(&mut plan, baseline);
    leave_paths(&mut plan, moved);
    plan
}

fn run_stages<'a>(
    drift: &'a Drift<'a>,
    protection: Protection,
    moved: &[Move],
    detached: &[DetachedPort],
) -> Plan<'a> {
    let mut plan = Plan::new(drift, protection);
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

/// Adds the steps that each section's description gives for its drifted facts.
fn restore_sections(plan: &mut Plan) {
    let of_links = plan.changes_below_routes();
    let is_other = |(_, change): &(FindingIndex, Change)| !is_below_routes(&change.key);
    let changes: Vec<(FindingIndex, Change)> =
        plan.drift.changes().filter(is_other).chain(of_links).collect();
    let mut titles: Vec<&Name> = plan.drift.present.sections.keys().collect();
    titles.sort_by_key(|title| title.as_str() == NEIGHBOURS);
    for title in titles {
        let own = changes.iter().filter_map(|(finding, change)| match &change.key {
            Key::Section(fact) if fact.section == *title => Some((*finding, (&fact.name, change))),
            _ => None,
        });
        let (findings, facts): (Vec<FindingIndex>, Vec<(&Name, &Change)>) = own.unzip();
        let steps =
            describe(title).undo_all(&facts, Pair::new(plan.drift.accepted, plan.drift.present));
        let served: BTreeSet<usize> = steps.iter().map(|(index, _)| *index).collect();
        copy_facts(
            served.into_iter().map(|index| &facts[index].1.key),
            plan.drift.accepted,
            &mut plan.work,
        );
        for (index, step) in steps {
            let (finding, (name, _)) = (findings[index], facts[index]);
            // A program that is attached by a `bpf_link` sends no message, so it has no actor.
            let may_be_held = !plan.drift.findings[finding].actor.is_process()
                && matches!(Control::split(name), Some((_, Control::Xdp)));
            let step = match step {
                Step::Run(command) if may_be_held => Step::Leave(format!(
                    "a process may hold the program, so stop its loader (`bpftool link` names it); \
                     if there is none, run `{command}`"
                )),
                step => step,
            };
            plan.steps.push((finding, step));
        }
    }
}
