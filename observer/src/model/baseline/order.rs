//! A metric or a rule's priority matters only by the order that it gives.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::model::facts::diff::{Action, Change};
use crate::model::facts::extract::route_key;
use crate::model::facts::key::{Key, RouteKey};
use crate::model::facts::value::Facts;
use crate::model::network::Network;
use crate::model::network::route::{Protocol, Route, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::pair::Pair;

/// Drops each removal and addition that only give an entry another number in the same order.
pub(super) fn drop_harmless(
    changes: &mut Vec<Change>,
    networks: Pair<&Network>,
    facts: Pair<&Facts>,
) {
    let routes = renumbered(changes, |key| match key {
        Key::Route(route) => Some((
            &**route,
            (Slot { metric: 0, ..route.slot }, route.kind, route.source, route.hops.clone()),
        )),
        _ => None,
    });
    let rules = renumbered(changes, |key| match key {
        Key::Rule(rule) => Some((&**rule, Rule { priority: 0, ..Rule::clone(rule) })),
        _ => None,
    });
    let mut harmless: HashSet<Key> = HashSet::new();
    for (old, new) in routes.iter().filter(|(old, _)| route_keeps_its_place(old, &routes, networks))
    {
        harmless.extend([old, new].map(|route| Key::Route(Box::new(RouteKey::clone(route)))));
    }
    for (old, new) in rules.iter().filter(|(old, _)| rule_keeps_its_place(old, &rules, facts)) {
        harmless.extend([old, new].map(|rule| Key::Rule(Box::new(Rule::clone(rule)))));
    }
    changes.retain(|change| !harmless.contains(&change.key));
}

/// From each removed entry to the added one that differs from it in its number alone.
fn renumbered<'a, T: Eq + Hash, U: Eq + Hash>(
    changes: &'a [Change],
    without_number: impl Fn(&'a Key) -> Option<(&'a T, U)>,
) -> HashMap<&'a T, &'a T> {
    let mut alike: HashMap<U, [Vec<&T>; 2]> = HashMap::new();
    for change in changes {
        if let Some((entry, rest)) = without_number(&change.key) {
            alike.entry(rest).or_default()[usize::from(change.action == Action::Added)].push(entry);
        }
    }
    alike.into_values().flat_map(|[removed, added]| removed.into_iter().zip(added)).collect()
}

/// Only routes to one prefix in one table are ordered by metric.
fn route_keeps_its_place(
    route: &RouteKey,
    renumbered: &HashMap<&RouteKey, &RouteKey>,
    networks: Pair<&Network>,
) -> bool {
    let Pair { old, new } = networks.map(|network| -> HashMap<RouteKey, (usize, &Route)> {
        let like = network.routes_like(route.slot).enumerate();
        like.filter_map(|(at, own)| Some((route_key(network, own)?, (at, own)))).collect()
    });
    let in_both =
        |key: &RouteKey| old.get(key).zip(new.get(renumbered.get(key).copied().unwrap_or(key)));
    // IPv6 treats the routes of one metric as equals, and IPv4 takes the first.
    let compare = |one: &(usize, &Route), other: &(usize, &Route)| match route.slot.is_ipv6() {
        true => one.1.slot.metric.cmp(&other.1.slot.metric),
        false => one.0.cmp(&other.0),
    };
    in_both(route).is_some_and(|(before, now)| {
        let mut others = old.keys().filter_map(in_both);
        (before.1.options == now.1.options || before.1.protocol == Protocol::Unknown)
            && others.all(|(was, is)| compare(before, was) == compare(now, is))
    })
}

fn rule_keeps_its_place(
    rule: &Rule,
    renumbered: &HashMap<&Rule, &Rule>,
    Pair { old, new }: Pair<&Facts>,
) -> bool {
    let priority = renumbered[rule].priority;
    let is_same_order = |was: u32, is: u32| rule.priority.cmp(&was) == priority.cmp(&is);
    let mut others = old.keys().filter_map(|key| match key {
        Key::Rule(other) => {
            let now = renumbered.get(&**other).copied();
            Some((&**other, now.or(new.contains_key(key).then_some(other))?))
        }
        _ => None,
    });
    others.all(|(was, is)| {
        // A `goto` finds its rule by the number, and skips those before it.
        let keeps_jump = match was.action {
            RuleAction::Goto(target) => was.ipv6 != rule.ipv6 || is_same_order(target, target),
            _ => true,
        };
        keeps_jump && (!rule.may_share_packets(was) || is_same_order(was.priority, is.priority))
    })
}
