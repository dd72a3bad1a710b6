//! Which steps undo each moved path, and the warning that the script moves it.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::consequences::local_prefix;
use super::plan::{Drift, Owner, Plan, Step};
use crate::model::baseline::dependency::SharedSubnets;
use crate::model::facts::diff::Change;
use crate::model::facts::extract::{address_key, route_key};
use crate::model::facts::key::{Key, RouteKey};
use crate::model::network::name::Name;
use crate::model::network::prefixes::prefixes_around;
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressScope, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::paths::affected::AffectedPaths;
use crate::model::paths::moves::{Move, has_route_of};
use crate::model::paths::path::{Path, PathKey, ResolvedRoute, RouteRole, describe_route};

/// Paths in the warning, and steps in a path's finding.
const MAX_LISTED: usize = 20;

fn has_command(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step, Step::Run(_)))
}

/// Gives each path's finding the steps of what can have moved it. `own` has each finding's steps.
pub(super) fn add_steps_of_causes(drift: &Drift, moved: &[Move], own: &mut [Vec<Step>]) {
    let shared = SharedSubnets::new(Pair::new(drift.accepted, drift.present));
    let causes = drift.changes().filter(|_| !moved.is_empty());
    let causes: Vec<(Owner, AffectedPaths)> =
        causes.map(|(owner, change)| (owner, AffectedPaths::of_change(change, &shared))).collect();
    for (owner, finding) in drift.findings.iter().enumerate() {
        if let Some(its) = finding.path().and_then(|key| moved.iter().find(|own| own.key == key)) {
            let causes = causes.iter().filter(|(_, reach)| reach.may_explain(its));
            let steps = causes.flat_map(|(other, _)| own[*other].iter().cloned());
            let steps: Vec<Step> = steps.take(MAX_LISTED).collect();
            own[owner].extend(steps);
        }
    }
}

/// Empty unless a command moves a path.
pub(super) fn warning(drift: &Drift, moved: &[Move], own: &[Vec<Step>]) -> Vec<String> {
    let undone = drift.changes().filter(|(owner, _)| has_command(&own[*owner]));
    let undone: Vec<Change> = undone.map(|(_, change)| change).collect();
    let reach = AffectedPaths::of_changes(&undone, Pair::new(drift.accepted, drift.present));
    let reordered = drift.findings.iter().zip(own).filter(|(_, steps)| has_command(steps));
    let reordered: Vec<PathKey> = reordered.filter_map(|(finding, _)| finding.path()).collect();
    let is_undone = |own: &&Move| reach.may_explain(own) || reordered.contains(&own.key);
    let mut undone: Vec<&Move> = moved.iter().filter(is_undone).collect();
    undone.sort_by_key(|moved| moved.new.purpose);
    let mut lines: Vec<String> = Vec::new();
    for moved in undone {
        let [now, then] = [moved.new, moved.old].map(|path| describe_route(path.route.as_ref()));
        let line = format!("#   {}: {now} -> {then}", moved.key);
        if lines.len() < MAX_LISTED && !lines.contains(&line) {
            lines.push(line);
        }
    }
    let title = "# WARNING: this moves traffic, and may end the connection that you are on.";
    (!lines.is_empty()).then(|| title.to_owned()).into_iter().chain(lines).collect()
}

pub(super) fn leave_paths(plan: &mut Plan, moved: &[Move]) {
    let owners = plan.drift.path_owners();
    let has_run = plan.steps.iter().find(|(_, step)| matches!(step, Step::Run(_)));
    let other = owners.values().min().copied().or(has_run.map(|(owner, _)| *owner));
    let mut said: HashSet<String> = HashSet::new();
    for (key, why) in uncertain_paths(plan, moved) {
        match (owners.get(&key), other) {
            (Some(owner), _) => plan.leave(*owner, why),
            (None, Some(owner)) if said.insert(why.clone()) => {
                plan.leave(owner, format!("the path to {key} may differ then; {why}"))
            }
            _ => {}
        }
    }
}

/// Each with the reason.
fn uncertain_paths(plan: &Plan, moved: &[Move]) -> Vec<(PathKey, String)> {
    let taken = uncovered_additions(plan);
    let mut left: Vec<(PathKey, String)> = Vec::new();
    for moved in moved {
        let why = why_taken(&taken, moved.old, moved.new.probe);
        left.extend(why.or_else(|| why_not_led_back(plan, moved)).map(|why| (moved.key, why)));
    }
    let now: HashMap<PathKey, &Move> = moved.iter().map(|moved| (moved.key, moved)).collect();
    let is_reordered = [false, true].map(|ipv6| may_lend_another(plan, ipv6));
    let rules: Vec<&Rule> =
        plan.work.rules.symmetric_difference(&plan.drift.present.rules).collect();
    for (key, path) in &plan.drift.accepted.paths.answers {
        // These have not moved, but will be looked up anew.
        if path.route.as_ref().is_some_and(|way| {
            plan.restored_routes.contains_key(&(way.slot.table, way.slot.destination))
        }) || rules.iter().any(|rule| rule.may_match(path.probe.into(), key.from))
        {
            left.extend(why_taken(&taken, path, path.probe).map(|why| (*key, why)));
        }
        let new = now.get(key).and_then(|moved| moved.new.route.as_ref()?.source);
        if let Some(source) = borrowed_source(plan.drift.accepted, path)
            && (is_reordered[usize::from(source.is_ipv6())]
                || new.is_some_and(|ip| ip != source && plan.work.address(ip).is_some()))
        {
            let why = "its link has no source address, and the kernel may pick any other link's";
            left.push((*key, why.into()));
        }
    }
    left
}

fn is_covered(plan: &Plan, link: LinkId) -> bool {
    let is_fact = |name: &Name| {
        plan.drift
            .facts
            .as_ref()
            .into_iter()
            .any(|facts| facts.contains_key(&Key::Link(name.clone())))
    };
    plan.work.links.get(&link).is_some_and(|link| !link.is_loopback() && is_fact(&link.name))
}

/// The prefixes that a workload's link or an address on loopback has gained, each with that link.
fn uncovered_additions(plan: &Plan) -> HashMap<IpNet, Name> {
    let (accepted, work) = (plan.drift.accepted, &plan.work);
    let known: HashSet<RouteKey> =
        accepted.all_routes().filter_map(|route| route_key(accepted, route)).collect();
    let routes = work.all_routes().filter_map(|route| {
        let hop = route.hops.iter().find(|hop| !is_covered(plan, hop.link))?;
        let is_new = !known.contains(&route_key(work, route)?);
        is_new.then(|| (route.slot.destination, plan.name(hop.link)))
    });
    let addresses = new_addresses(plan).filter(|own| !is_covered(plan, own.id.link));
    let addresses = addresses.map(|own| (local_prefix(work, own), plan.name(own.id.link)));
    routes.chain(addresses).collect()
}

fn new_addresses<'a>(plan: &'a Plan) -> impl Iterator<Item = &'a Address> {
    let accepted = plan.drift.accepted;
    let known: HashSet<Key> =
        accepted.addresses.values().filter_map(|own| address_key(accepted, own)).collect();
    let all = plan.work.addresses.values();
    all.filter(move |own| address_key(&plan.work, own).is_some_and(|key| !known.contains(&key)))
}

fn why_taken(taken: &HashMap<IpNet, Name>, old: &Path, probe: IpAddr) -> Option<String> {
    let is_other =
        |link: &&Name| old.route.iter().flat_map(ResolvedRoute::devices).all(|own| own != *link);
    let link = prefixes_around(probe).find_map(|prefix| taken.get(&prefix).filter(is_other))?;
    Some(format!("what can lead it to {link} is not covered, and stays"))
}

fn why_not_led_back(plan: &Plan, moved: &Move) -> Option<String> {
    let way = moved.old.route.as_ref().filter(|way| way.role != RouteRole::Moving)?;
    let is_foreign = |name: &&Name| !plan.drift.is_in_baseline(name);
    let link = way.devices().find(is_foreign).filter(|_| !has_route_of(&plan.work, way))?;
    Some(format!("what led it to {link} is not covered, and does not come back"))
}

/// A link with no address that fits takes one of another link, unless the route names a source.
fn borrowed_source(network: &Network, path: &Path) -> Option<IpAddr> {
    let way = path.route.as_ref()?;
    let source = way.source?;
    let links = way.devices().filter_map(|name| network.link_named(name));
    let is_own = links.flat_map(|link| network.addresses_on(link.id)).any(|own| own.ip() == source);
    let mut routes = network.routes.get(&way.slot)?.iter();
    (!is_own && routes.all(|route| route.source != Some(source))).then_some(source)
}

/// Whether there is a choice of addresses to borrow, which the script leaves other than it was.
fn may_lend_another(plan: &Plan, ipv6: bool) -> bool {
    let is_choice =
        |own: &&Address| own.ip().is_ipv6() == ipv6 && own.scope == AddressScope::Global;
    let choices: Vec<&Address> = plan.work.addresses.values().filter(is_choice).collect();
    choices.len() > 1
        && (choices.iter().any(|own| plan.has_added(own))
            || new_addresses(plan).any(|own| is_choice(&own)))
}
