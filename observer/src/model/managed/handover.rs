//! Recognises the default routes and the rules that a node has only while it holds a floating address.
//!
//! The baseline follows them as it follows the address. A standby then lacks nothing, and a holder that
//! loses one to another program has ordinary drift.

use std::collections::HashSet;

use crate::model::facts::extract::{route_key, rule_fact};
use crate::model::facts::key::Key;
use crate::model::facts::scope::{Scope, any_contains};
use crate::model::facts::value::Facts;
use crate::model::network::protocols::RTPROT_KEEPALIVED;
use crate::model::network::route::{MAIN_TABLE, Route, RouteKind};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::{Network, subnet_of};
use crate::model::owners::learnt::RouteOrRule;
use crate::model::paths::path::ResolvedRoute;

pub fn is_marked_rule(rule: &Rule) -> bool {
    rule.attributes.0.iter().any(|known| known.protocol == RTPROT_KEEPALIVED)
}

pub(super) fn is_marked_route(route: &Route) -> bool {
    route.attributes.as_ref().is_some_and(|known| known.protocol == RTPROT_KEEPALIVED)
}

/// Returns the rules and default routes with keepalived's mark, and the default routes whose source
/// is a floating address. Those that the config watches are left out.
pub fn holders_routing(network: &Network, scope: &Scope) -> HashSet<Key> {
    let routes = network.default_routes().filter(|route| {
        (is_marked_route(route) || route.source.is_some_and(|source| scope.is_floating(source)))
            && !scope.watched_tables.contains(&route.slot.table)
            && !any_contains(&scope.watched_routes, &route.slot.destination)
    });
    let routes = routes.filter_map(|route| Some(Key::Route(route_key(network, route)?.into())));
    let rules = network.rules.iter().filter(|rule| {
        is_marked_rule(rule)
            && !scope.watched_tables.iter().any(|table| rule.action == RuleAction::Lookup(*table))
    });
    routes.chain(rules.map(|rule| Key::Rule(rule.clone().into()))).collect()
}

pub(super) fn route_or_rule(key: &Key) -> Option<RouteOrRule> {
    match key {
        Key::Route(route) => Some(RouteOrRule::Route(route.slot)),
        Key::Rule(rule) => Some(RouteOrRule::Rule(Rule::clone(rule))),
        _ => None,
    }
}

/// Whether another program has removed this route or rule from a node that still needs it.
pub fn is_taken_away(key: &Key, scope: &Scope) -> bool {
    route_or_rule(key).is_some_and(|known| scope.learnt.taken_away.contains(&known))
}

/// Returns the facts of keepalived's rules for a floating address. The comparison would take those for
/// a pod's, since it leaves the address out.
pub(super) fn rules_for_floating(network: &Network, scope: &Scope) -> Facts {
    let rules = network.rules.iter().filter(|rule| {
        is_marked_rule(rule)
            && rule.single_addresses().any(|ip| scope.is_floating(ip))
            && !scope.ignored_tables.iter().any(|table| rule.action == RuleAction::Lookup(*table))
    });
    rules.map(rule_fact).collect()
}

/// Drops the baseline's paths that a handover has ended. `moved` are the facts that the baseline has
/// just followed. If the baseline still has a default route, the standby should reach every
/// destination through that route, and the paths stay.
pub fn forget_paths(moved: &[Key], present: &Network, accepted: &mut Network) {
    let went = |route: &ResolvedRoute| {
        moved.iter().any(|key| match key {
            Key::Route(gone) => gone.slot == route.slot,
            Key::Address(_, cidr, peer) => subnet_of(*cidr, *peer) == Some(route.slot.destination),
            _ => false,
        })
    };
    let defaults = accepted.default_routes().filter(|route| route.kind == RouteKind::Unicast);
    let defaults: Vec<(u32, bool)> =
        defaults.map(|route| (route.slot.table, route.slot.is_ipv6())).collect();
    let has_fallback = |route: &ResolvedRoute| {
        let tables = [route.slot.table, MAIN_TABLE];
        tables.iter().any(|table| defaults.contains(&(*table, route.slot.is_ipv6())))
    };
    accepted.paths.answers.retain(|key, path| {
        present.paths.get(key).is_some_and(|now| now.is_reachable())
            || path.route.as_ref().is_none_or(|route| !went(route) || has_fallback(route))
    });
}
