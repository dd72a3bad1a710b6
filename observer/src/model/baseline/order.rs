//! Recognises a new route metric or rule priority that leaves the order as it was. These numbers
//! matter only through the order that they give, so such a change is not drift.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::model::facts::diff::{Action, Change};
use crate::model::facts::extract::route_key;
use crate::model::facts::key::{Key, RouteKey};
use crate::model::network::Network;
use crate::model::network::route::{Protocol, Route, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::pair::Pair;

/// Drops each pair of a removal and an addition that only renumbers a route or a rule, and leaves
/// it in the same position.
pub(super) fn drop_harmless(
    changes: &mut Vec<Change>,
    networks: Pair<&Network>,
    is_compared: impl Fn(&Rule) -> bool,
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
    for (old, new) in
        routes.iter().filter(|(old, _)| route_keeps_its_position(old, &routes, networks))
    {
        harmless.extend([old, new].map(|route| Key::Route(RouteKey::clone(route).into())));
    }
    // Each compared rule that is still there, as it was and as it is.
    let lasting = networks
        .old
        .rules
        .iter()
        .take_while(|_| !rules.is_empty())
        .filter(|rule| is_compared(rule));
    let lasting = lasting.filter_map(|rule| {
        Some((rule, rules.get(rule).copied().or(networks.new.rules.get(rule))?))
    });
    let lasting: Vec<(&Rule, &Rule)> = lasting.collect();
    for (old, new) in
        rules.iter().filter(|(old, new)| rule_keeps_its_position(old, new.priority, &lasting))
    {
        harmless.extend([old, new].map(|rule| Key::Rule(Box::new(Rule::clone(rule)))));
    }
    changes.retain(|change| !harmless.contains(&change.key));
}

/// Maps each removed entry to the added entry that differs from it only in its number.
fn renumbered<'a, T: Eq + Hash, U: Eq + Hash>(
    changes: &'a [Change],
    without_number: impl Fn(&'a Key) -> Option<(&'a T, U)>,
) -> HashMap<&'a T, &'a T> {
    let mut alike: HashMap<U, Pair<Vec<&T>>> = HashMap::new();
    if [Action::Added, Action::Removed]
        .iter()
        .any(|action| changes.iter().all(|change| change.action != *action))
    {
        return HashMap::new();
    }
    for change in changes {
        if let Some((entry, rest)) = without_number(&change.key) {
            let Pair { old: removed, new: added } = alike.entry(rest).or_default();
            if change.action == Action::Added { added.push(entry) } else { removed.push(entry) }
        }
    }
    alike.into_values().flat_map(|Pair { old, new }| old.into_iter().zip(new)).collect()
}

/// A route, and its position in the kernel's order among the routes to its prefix.
struct RankedRoute<'a> {
    position: usize,
    route: &'a Route,
}

/// Whether a renumbered route keeps its options, and its order among the routes to the same prefix
/// in the same table. Those are the only routes that its metric ranks it against.
fn route_keeps_its_position(
    route: &RouteKey,
    renumbered: &HashMap<&RouteKey, &RouteKey>,
    networks: Pair<&Network>,
) -> bool {
    let Pair { old, new } = networks.map(|network| -> HashMap<RouteKey, RankedRoute> {
        let rivals = network.routes_at_any_metric(route.slot).enumerate();
        rivals
            .filter_map(|(position, route)| {
                Some((route_key(network, route)?, RankedRoute { position, route }))
            })
            .collect()
    });
    let in_both =
        |key: &RouteKey| old.get(key).zip(new.get(renumbered.get(key).copied().unwrap_or(key)));
    // IPv6 treats the routes of one metric as equals, and IPv4 takes the first.
    let compare = |one: &RankedRoute, other: &RankedRoute| match route.slot.is_ipv6() {
        true => one.route.slot.metric.cmp(&other.route.slot.metric),
        false => one.position.cmp(&other.position),
    };
    in_both(route).is_some_and(|(before, now)| {
        let mut others = old.keys().filter_map(in_both);
        (before.route.options == now.route.options || before.route.protocol == Protocol::Unknown)
            && others.all(|(was, is)| compare(before, was) == compare(now, is))
    })
}

/// Whether a renumbered rule keeps its order relative to every rule that may match the same
/// packets, and to the target of every `goto`.
fn rule_keeps_its_position(rule: &Rule, priority: u32, others: &[(&Rule, &Rule)]) -> bool {
    let is_same_order = |was: u32, is: u32| rule.priority.cmp(&was) == priority.cmp(&is);
    others.iter().all(|(was, is)| {
        // A `goto` finds its target by priority, and skips the rules before the target.
        let keeps_jump = match was.action {
            RuleAction::Goto(target) => was.ipv6 != rule.ipv6 || is_same_order(target, target),
            _ => true,
        };
        keeps_jump && (!rule.may_share_packets(was) || is_same_order(was.priority, is.priority))
    })
}
