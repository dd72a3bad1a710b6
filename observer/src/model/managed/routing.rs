//! Recognises the routes that a daemon or a router chooses, and the tables that come and go with a
//! peer or a pod.

use std::collections::HashMap;

use super::handover::{is_marked_route, is_marked_rule};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::extract::route_key;
use crate::model::facts::key::{Key, RouteKey};
use crate::model::facts::scope::{Scope, any_contains};
use crate::model::network::Network;
use crate::model::network::route::{DEFAULT_TABLE, LOCAL_TABLE, Protocol, Route, RouteKind, Slot};
use crate::model::network::rule::{Rule, RuleAction, is_single};
use crate::model::owners::program_of_table;
use crate::model::pair::Pair;
use crate::model::paths::path::{Destination, Path, PathKey, RouteRole};

/// Whether this difference in a route or a rule is normal life. `tables` keeps the verdict on each
/// table that came or went, since one table can have thousands of routes.
pub(super) fn is_routine(
    change: &Change,
    networks: Pair<&Network>,
    coverage: &Coverage,
    scope: &Scope,
    tables: &mut HashMap<u32, bool>,
) -> bool {
    let is_removal = change.action == Action::Removed;
    let (with, without) =
        if is_removal { (networks.old, networks.new) } else { (networks.new, networks.old) };
    let mut came_or_went = |table: u32| {
        is_empty(without, table)
            && *tables
                .entry(table)
                .or_insert_with(|| is_for_others(table, Pair::new(without, with), coverage))
    };
    match &change.key {
        Key::Route(key) | Key::RouteOptions(key) => {
            let Slot { table, destination, .. } = key.slot;
            if scope.watched_tables.contains(&table)
                || any_contains(&scope.watched_routes, &destination)
            {
                return false;
            }
            let is_chosen = |route: &Route| match (route.protocol, &change.key) {
                (Protocol::Daemon, _) if route.kind == RouteKind::Local => {
                    !scope.learnt.floating.iter().any(|known| destination == known.address.into())
                }
                // What a router says of a route that stays, such as its MTU, is compared.
                // A router for a destination that had none is news too.
                (Protocol::Advertised, Key::Route(_)) => {
                    let mut earlier = networks.old.routes_at_any_metric(key.slot);
                    earlier.any(|known| known.protocol == Protocol::Advertised)
                        && is_still_reached(route, is_removal, networks)
                }
                (Protocol::Daemon, _) => is_still_reached(route, is_removal, networks),
                _ => false,
            };
            let route = find(key, with);
            // The baseline follows keepalived's default routes, so a missing one was taken away.
            let is_taken_away =
                is_removal && key.slot.is_default() && route.is_some_and(is_marked_route);
            !is_taken_away
                && (program_of_table(table).is_some()
                    || came_or_went(table)
                    || route.is_some_and(is_chosen))
        }
        Key::Rule(rule) => {
            let table = match rule.action {
                RuleAction::Lookup(table) if scope.watched_tables.contains(&table) => return false,
                RuleAction::Lookup(table) => Some(table),
                _ => None,
            };
            // A rule that is lost while its table is in use takes that table's traffic with it.
            let goes_with = |table: u32| match program_of_table(table) {
                Some(_) => !is_removal || is_empty(without, table),
                None => came_or_went(table),
            };
            match with.rules.get(rule).is_some_and(is_marked_rule) {
                true => !is_removal,
                false => table.is_some_and(goes_with),
            }
        }
        _ => false,
    }
}

fn find<'a>(key: &RouteKey, network: &'a Network) -> Option<&'a Route> {
    let mut routes = network.routes_in(&key.slot).iter();
    routes.find(|route| route_key(network, route).as_ref() == Some(key))
}

fn is_empty(network: &Network, table: u32) -> bool {
    network.routes_in_table(table).next().is_none()
}

/// Whether the table, which only the `new` network has, holds only routes to peers and workloads, or
/// is used only by pods. A host route through an uplink counts only if the table's rules came with it.
fn is_for_others(table: u32, Pair { old, new }: Pair<&Network>, coverage: &Coverage) -> bool {
    let uses_it = |rule: &&Rule| rule.action == RuleAction::Lookup(table);
    let is_others = |route: &Route| {
        route_key(new, route).is_some_and(|key| coverage.role_of(&key) != RouteRole::Own)
    };
    let is_to_one_host =
        |route: &Route| is_single(&route.slot.destination) && !route.hops.is_empty();
    let came_with_its_rules = || {
        let mut rules = new.rules.iter().filter(uses_it).peekable();
        rules.peek().is_some()
            && !old.rules.iter().any(|rule| uses_it(&rule))
            && (rules.all(|rule| coverage.is_for_a_pod(rule))
                || new.routes_in_table(table).all(is_to_one_host))
    };
    !(DEFAULT_TABLE..=LOCAL_TABLE).contains(&table)
        && !is_empty(new, table)
        && (new.routes_in_table(table).all(is_others) || came_with_its_rules())
}

/// Whether the destination of a chosen route that came or went is reached as before. If it is not,
/// the change is reported as the cause.
fn is_still_reached(route: &Route, is_removal: bool, Pair { old, new }: Pair<&Network>) -> bool {
    let slot = route.slot;
    let took_it = |path: &Path| path.route.as_ref().is_some_and(|taken| taken.slot == slot);
    let is_concerned = |(key, path): &(&PathKey, &Path)| match key.destination {
        Destination::Internet(half) if slot.is_default() => half.addr().is_ipv6() == slot.is_ipv6(),
        _ => took_it(path),
    };
    let paths: Vec<(&PathKey, &Path)> = old
        .paths
        .answers
        .iter()
        .filter(is_concerned)
        .filter(|(_, path)| path.is_reachable())
        .collect();
    let is_lost = |key: &PathKey| new.paths.get(key).is_some_and(|now| !now.is_reachable());
    // Where no path shows what became of the traffic, as in a VRF, another route has to be left.
    let has_successor = || {
        paths.iter().any(|(_, path)| took_it(path))
            || new.routes_at_any_metric(slot).any(|other| other.kind == route.kind)
    };
    !paths.iter().any(|(key, _)| is_lost(key)) && (!is_removal || has_successor())
}
