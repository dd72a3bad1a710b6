//! Which steps undo each moved path, and the warning that the script moves it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::lookup::{Lookup, routes_to};
use super::plan::{Drift, FindingIndex, Plan, Step};
use crate::model::baseline::dependency::SharedSubnets;
use crate::model::facts::diff::Change;
use crate::model::facts::extract::{address_key, route_key};
use crate::model::facts::key::Key;
use crate::model::findings::Finding;
use crate::model::network::name::Name;
use crate::model::network::prefixes::prefixes_around;
use crate::model::network::route::Hop;
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressScope, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::paths::affected::AffectedPaths;
use crate::model::paths::moves::{Move, has_matching_route};
use crate::model::paths::packet::Packet;
use crate::model::paths::path::{Path, PathKey, ResolvedRoute, RouteRole, describe_route};
use crate::model::shared::SharedSet;

/// The largest number of paths in the warning, and of steps in a path's finding.
const MAX_LISTED: usize = 20;

fn has_command(steps: &[Step]) -> bool {
    steps.iter().any(|step| matches!(step, Step::Run(_)))
}

/// Gives each path's finding the steps that undo the changes which can have moved the path.
pub(super) fn add_steps_of_causes(drift: &Drift, moved: &[Move], by_finding: &mut [Vec<Step>]) {
    let shared = SharedSubnets::new(Pair::new(drift.accepted, drift.present));
    let causes = drift.changes().filter(|_| !moved.is_empty());
    let causes: Vec<(FindingIndex, AffectedPaths)> = causes
        .map(|(finding, change)| (finding, AffectedPaths::by_change(change, &shared)))
        .collect();
    for (finding, key) in drift.findings.iter().copied().map(Finding::path).enumerate() {
        if let Some(path_move) = key.and_then(|key| moved.iter().find(|moved| moved.key == key)) {
            let causes = causes.iter().filter(|(_, affected)| affected.may_explain(path_move));
            let steps = causes.flat_map(|(other, _)| by_finding[*other].iter().cloned());
            let steps: Vec<Step> = steps.take(MAX_LISTED).collect();
            by_finding[finding].extend(steps);
        }
    }
}

/// Writes the warning that heads a script whose commands move a path. Any other script has none.
pub(super) fn warning(drift: &Drift, moved: &[Move], by_finding: &[Vec<Step>]) -> Vec<String> {
    let undone = drift.changes().filter(|(finding, _)| has_command(&by_finding[*finding]));
    let undone: Vec<Change> = undone.map(|(_, change)| change).collect();
    let affected = AffectedPaths::by_changes(&undone, Pair::new(drift.accepted, drift.present));
    let reordered = drift.findings.iter().zip(by_finding).filter(|(_, steps)| has_command(steps));
    let reordered: Vec<PathKey> = reordered.filter_map(|(finding, _)| finding.path()).collect();
    let is_undone = |moved: &&Move| affected.may_explain(moved) || reordered.contains(&moved.key);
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

/// Adds a comment for each path that the script may not bring back.
pub(super) fn leave_paths(plan: &mut Plan, moved: &[Move]) {
    let by_path = plan.drift.findings_by_path();
    let has_run = plan.steps.iter().find(|(_, step)| matches!(step, Step::Run(_)));
    let other = by_path.values().min().copied().or(has_run.map(|(finding, _)| *finding));
    let mut said: HashSet<String> = HashSet::new();
    for (key, why) in uncertain_paths(plan, moved) {
        match (by_path.get(&key), other) {
            (Some(finding), _) => plan.leave(*finding, why),
            (None, Some(finding)) if said.insert(why.clone()) => {
                plan.leave(finding, format!("the path to {key} may differ then; {why}"))
            }
            _ => {}
        }
    }
}

/// Lists the paths that may not be the baseline's after the script, each with the reason.
fn uncertain_paths(plan: &Plan, moved: &[Move]) -> Vec<(PathKey, String)> {
    let taken = uncovered_additions(plan);
    let mut left: Vec<(PathKey, String)> = Vec::new();
    for moved in moved {
        let why = why_taken(&taken, moved.old, moved.new.probe);
        left.extend(why.or_else(|| why_not_led_back(plan, moved)).map(|why| (moved.key, why)));
    }
    let now: HashMap<PathKey, &Move> = moved.iter().map(|moved| (moved.key, moved)).collect();
    let ipv4_may_differ = may_lend_another(plan, false);
    let ipv6_may_differ = may_lend_another(plan, true);
    let rules: Vec<&Rule> =
        SharedSet::differences(Pair::new(&plan.work.rules, &plan.drift.present.rules))
            .flatten()
            .flatten()
            .collect();
    // Where a fact is left, its own comment says why a path differs.
    if plan.steps.iter().all(|(_, step)| matches!(step, Step::Run(_))) {
        let (may_move_paths, differences) = (plan.may_move_paths(), plan.routing_differences());
        let others = plan.drift.accepted.paths.answers.iter().filter(|_| may_move_paths);
        let others = others.map(|(key, path)| (*key, path, path.probe));
        let mut seen: HashSet<PathKey> = left.iter().map(|(key, _)| *key).collect();
        let all = moved.iter().map(|moved| (moved.key, moved.old, moved.new.probe)).chain(others);
        for (key, old, to) in all.filter(|(key, ..)| seen.insert(*key)) {
            // The paths to peers and a routing daemon's paths change by themselves.
            let has_role = |role| old.route.as_ref().is_some_and(|route| route.role == role);
            if has_role(RouteRole::Own) || has_role(RouteRole::Workload) {
                // A path that went with its route comes back with it, perhaps on another link.
                let is_gone = !plan.drift.present.paths.answers.contains_key(&key);
                let packet = Packet::for_path(key, to, plan.drift.accepted);
                let has_moved = is_gone || now.contains_key(&key);
                if has_moved || differences.concern(packet) {
                    left.extend(why_led_elsewhere(plan, packet, has_moved).map(|why| (key, why)));
                }
            }
        }
    }
    for (key, path) in &plan.drift.accepted.paths.answers {
        // A path that has not moved can move when the script changes its route or a rule.
        if path.route.as_ref().is_some_and(|resolved| {
            plan.restored_routes.contains_key(&(resolved.slot.table, resolved.slot.destination))
        }) || rules.iter().any(|rule| rule.may_match(path.probe.into(), key.from))
        {
            left.extend(why_taken(&taken, path, path.probe).map(|why| (*key, why)));
        }
        let new = now.get(key).and_then(|moved| moved.new.route.as_ref()?.source);
        if let Some(source) = borrowed_source(plan.drift.accepted, path)
            && ((if source.is_ipv6() { ipv6_may_differ } else { ipv4_may_differ })
                || new.is_some_and(|ip| ip != source && plan.work.address(ip).is_some()))
        {
            let why = "its link has no source address, and the kernel may pick any other link's";
            left.push((*key, why.into()));
        }
    }
    left
}

/// Says how a path will differ from the baseline's, if it has moved or the
/// script moves it. The cause can be something that is no fact, such as an address's metric.
fn why_led_elsewhere(plan: &Plan, packet: Packet, has_moved: bool) -> Option<String> {
    let exits = |network: &Network| {
        let route = Lookup { network, packet, link: None }.route();
        let exit = |hop: Hop| {
            let link = network.links.get(&hop.link).filter(|link| link.up && link.carrier)?;
            Some((link.name.clone(), hop.gateway))
        };
        let hops = route.into_iter().flat_map(|route| network.hops_of(route));
        hops.filter_map(exit).collect::<BTreeSet<(Name, Option<IpAddr>)>>()
    };
    let after = exits(&plan.work);
    let differs =
        after != exits(plan.drift.accepted) && (has_moved || after != exits(plan.drift.present));
    differs.then(|| match after.first() {
        Some((link, _)) => format!("it will leave by {link}, for a reason that no command undoes"),
        None => "it will have no route through a link with carrier".into(),
    })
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

/// Maps each prefix that a workload's link or loopback has gained to that link. The script leaves
/// these, because they are not covered.
fn uncovered_additions(plan: &Plan) -> HashMap<IpNet, Name> {
    let (accepted, work) = (plan.drift.accepted, &plan.work);
    let routes = work.all_routes().filter_map(|route| {
        let hop = route.hops.iter().find(|hop| !is_covered(plan, hop.link))?;
        let key = Some(route_key(work, route)?);
        let mut known = routes_to(accepted, (route.slot.table, route.slot.destination));
        let is_new = known.all(|known| route_key(accepted, known) != key);
        is_new.then(|| (route.slot.destination, plan.name(hop.link)))
    });
    let addresses = new_addresses(plan).filter(|address| !is_covered(plan, address.id.link));
    let addresses =
        addresses.map(|address| (work.made_local_by(address), plan.name(address.id.link)));
    routes.chain(addresses).collect()
}

fn new_addresses<'a>(plan: &'a Plan) -> impl Iterator<Item = &'a Address> {
    let accepted = plan.drift.accepted;
    let known: HashSet<Key> =
        accepted.addresses.values().filter_map(|address| address_key(accepted, address)).collect();
    let all = plan.work.addresses.values();
    all.filter(move |address| {
        address_key(&plan.work, address).is_some_and(|key| !known.contains(&key))
    })
}

fn why_taken(taken: &HashMap<IpNet, Name>, old: &Path, probe: IpAddr) -> Option<String> {
    let is_other = |link: &&Name| {
        old.route.iter().flat_map(ResolvedRoute::devices).all(|device| device != *link)
    };
    let link = prefixes_around(probe).find_map(|prefix| taken.get(&prefix).filter(is_other))?;
    Some(format!("what can lead it to {link} is not covered, and stays"))
}

fn why_not_led_back(plan: &Plan, moved: &Move) -> Option<String> {
    let resolved =
        moved.old.route.as_ref().filter(|resolved| resolved.role != RouteRole::Moving)?;
    let is_foreign = |name: &&Name| !plan.drift.is_in_baseline(name);
    let link = resolved
        .devices()
        .find(is_foreign)
        .filter(|_| !has_matching_route(&plan.work, resolved))?;
    Some(format!("what led it to {link} is not covered, and does not come back"))
}

/// Returns the path's source address if it belongs to another link. The kernel borrows one when the
/// path's link has no address that fits, and the route names no source.
fn borrowed_source(network: &Network, path: &Path) -> Option<IpAddr> {
    let resolved = path.route.as_ref()?;
    let source = resolved.source?;
    let links = resolved.devices().filter_map(|name| network.link_named(name));
    let is_on_link =
        links.flat_map(|link| network.addresses_on(link.id)).any(|address| address.ip() == source);
    let mut routes = network.routes.get(&resolved.slot)?.iter();
    (!is_on_link && routes.all(|route| route.source != Some(source))).then_some(source)
}

/// Whether the kernel has several addresses to borrow from, and after the script they or their
/// order differ from the baseline's.
fn may_lend_another(plan: &Plan, ipv6: bool) -> bool {
    let is_choice = |address: &&Address| {
        address.ip().is_ipv6() == ipv6 && address.scope == AddressScope::Global
    };
    let choices: Vec<&Address> = plan.work.addresses.values().filter(is_choice).collect();
    choices.len() > 1
        && (choices.iter().any(|address| plan.has_added(address))
            || new_addresses(plan).any(|address| is_choice(&address)))
}
