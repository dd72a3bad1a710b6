//! The events that can move a path, covered or not, and which of them moved one.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;

use super::path::{PathHop, ResolvedRoute};
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::facts::extract::address_key;
use crate::model::facts::key::{Key, NamedHop, Property, RouteKey};
use crate::model::network::Network;
use crate::model::network::prefixes::prefixes_around;
use crate::model::network::route::{LOCAL_TABLE, RouteKind, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::pair::Pair;
use crate::model::paths::moves::{Move, Outcome, has_route_of};

/// The last addition and the last removal.
#[derive(Clone, Default)]
struct LastSteps {
    added: Option<Cause>,
    removed: Option<Cause>,
}

impl LastSteps {
    fn get(&self, added: bool) -> Option<&Cause> {
        if added { &self.added } else { &self.removed }.as_ref()
    }

    fn set(&mut self, added: bool, cause: Cause) {
        *(if added { &mut self.added } else { &mut self.removed }) = Some(cause);
    }
}

/// Since the last read.
#[derive(Clone, Default)]
pub struct RoutingSteps {
    routes: HashMap<IpNet, HashMap<RouteKey, LastSteps>>,
    rules: HashMap<Rule, LastSteps>,
    /// What an address makes the node's own. The kernel's route for it is never held.
    local: HashMap<IpNet, LastSteps>,
}

impl RoutingSteps {
    pub fn record(&mut self, key: &Key, added: bool, cause: Cause) {
        let steps = match key {
            Key::Route(route) => {
                let routes = self.routes.entry(route.slot.destination).or_default();
                routes.entry(RouteKey::clone(route)).or_default()
            }
            Key::Rule(rule) => self.rules.entry(Rule::clone(rule)).or_default(),
            _ => return,
        };
        steps.set(added, cause);
    }

    pub fn record_local(&mut self, prefix: IpNet, added: bool, cause: Cause) {
        self.local.entry(prefix).or_default().set(added, cause);
    }

    /// For a route whose message named nobody.
    pub fn correct(&mut self, route: &RouteKey, cause: &Cause) {
        let steps = self.routes.get_mut(&route.slot.destination).and_then(|all| all.get_mut(route));
        let causes = steps.into_iter().flat_map(|steps| [&mut steps.added, &mut steps.removed]);
        causes.flatten().filter(|own| own.time == cause.time).for_each(|own| *own = cause.clone());
    }

    pub fn since(&self, time: Timestamp) -> Self {
        let mut later = self.clone();
        let keep = |steps: &mut LastSteps| {
            for cause in [&mut steps.added, &mut steps.removed] {
                cause.take_if(|cause| cause.time <= time);
            }
            steps.added.is_some() || steps.removed.is_some()
        };
        later.rules.retain(|_, steps| keep(steps));
        later.local.retain(|_, steps| keep(steps));
        later.routes.retain(|_, routes| {
            routes.retain(|_, steps| keep(steps));
            !routes.is_empty()
        });
        later
    }

    pub fn has_step_for(&self, destination: IpNet) -> bool {
        self.routes.contains_key(&destination)
            || self.rules.keys().any(|rule| rule.to == Some(destination))
    }

    /// The last step of this kind among the routes to `destination` that `is_meant` picks.
    pub fn of_routes(
        &self,
        destination: IpNet,
        added: bool,
        is_meant: impl Fn(&RouteKey) -> bool,
    ) -> Option<&Cause> {
        let routes = self.routes.get(&destination)?.iter().filter(|(route, _)| is_meant(route));
        latest(routes.map(|(_, steps)| steps.get(added)))
    }

    fn of_way(&self, way: &ResolvedRoute, added: bool) -> Option<&Cause> {
        let of_route = self.of_routes(way.slot.destination, added, |route| {
            let has = |hop: &_| route.hops.iter().any(|own| is_hop(own, hop));
            route.slot == way.slot && way.hops.iter().any(has)
        });
        let local = self.local.get(&way.slot.destination).filter(|_| way.slot.table == LOCAL_TABLE);
        of_route.or_else(|| local?.get(added))
    }

    /// `causes` are those of the facts that changed between the two networks.
    pub fn cause_of<'a>(
        &'a self,
        moved: &Move,
        networks: Pair<&Network>,
        causes: &'a Causes,
    ) -> Option<&'a Cause> {
        let (old, new) = (moved.old.route.as_ref(), moved.new.route.as_ref());
        let is_same_slot = old.zip(new).is_some_and(|(old, new)| old.slot == new.slot);
        // A route that went and came back moved nothing, unless it lost its place in the order.
        let step = |way: Option<&ResolvedRoute>, added: bool, other: &Network| {
            self.of_way(way.filter(|way| is_same_slot || !has_route_of(other, way))?, added)
        };
        let (removal, addition) = (step(old, false, networks.new), step(new, true, networks.old));
        let of_links = || cause_of_carrier(old.into_iter().chain(new), causes);
        match (old, new) {
            (Some(old), Some(new)) if is_same_slot && old.has_hops_of(new) => {
                if old.usable != new.usable {
                    return of_links();
                }
                self.of_source(Pair::new(old, new), networks, causes)
                    .or(latest([removal, addition]))
            }
            (Some(old), Some(new)) if old.slot.table == new.slot.table => {
                let of_routes = addition.filter(|_| beats(new.slot, old.slot));
                of_routes
                    .or(latest([removal, addition]))
                    .or_else(|| self.of_others(moved, networks))
            }
            _ => latest([removal, addition, self.of_others(moved, networks)]),
        }
        .or_else(of_links)
    }

    /// The old source went, or else the new one came.
    fn of_source<'a>(
        &'a self,
        ways: Pair<&ResolvedRoute>,
        networks: Pair<&Network>,
        causes: &'a Causes,
    ) -> Option<&'a Cause> {
        let of = |source: Option<IpAddr>, network: &Network, added: bool| {
            let address = network.address(source?)?;
            let of_fact = causes.get(&address_key(network, address)?);
            of_fact.or_else(|| self.local.get(&address.ip().into())?.get(added))
        };
        of(ways.old.source, networks.old, false).or(of(ways.new.source, networks.new, true))
    }

    /// The rules that lead to another table, and the routes that refuse traffic or were its last resort.
    fn of_others(&self, moved: &Move, Pair { old, new }: Pair<&Network>) -> Option<&Cause> {
        let probe = IpNet::from(moved.new.probe);
        let table = |way: &Option<ResolvedRoute>| way.as_ref().map(|way| way.slot.table);
        let (old_table, new_table) = (table(&moved.old.route), table(&moved.new.route));
        let rules = self.rules.iter().filter_map(|(rule, steps)| {
            let added = new.rules.contains(rule);
            let own_table = if added { new_table } else { old_table };
            let has_effect = match rule.action {
                RuleAction::Lookup(table) => own_table == Some(table),
                RuleAction::Goto(_) => true,
                RuleAction::Nop | RuleAction::LookupVrf => false,
                _ => own_table.is_none(),
            };
            let matches = rule.may_match(probe, moved.key.from);
            (has_effect && matches && added != old.rules.contains(rule)).then(|| steps.get(added))
        });
        let is_lost = moved.outcome == Outcome::Lost;
        let routes = prefixes_around(moved.new.probe).flat_map(|destination| {
            let refuses = |route: &RouteKey| {
                (route.hops.is_empty() && (old_table.is_none() || new_table.is_none()))
                    || route.kind == RouteKind::Throw
            };
            let is_only_in = |route: &RouteKey, with: &Network, without: &Network| {
                with.routes.contains_key(&route.slot) && !without.routes.contains_key(&route.slot)
            };
            let was_last_resort = |route: &RouteKey| is_lost && Some(route.slot.table) == old_table;
            [
                self.of_routes(destination, true, |route| {
                    refuses(route) && is_only_in(route, new, old)
                }),
                self.of_routes(destination, false, |route| {
                    (refuses(route) || was_last_resort(route)) && is_only_in(route, old, new)
                }),
            ]
        });
        latest(rules.chain(routes))
    }
}

fn is_hop(own: &NamedHop, hop: &PathHop) -> bool {
    (&own.device, own.gateway) == (&hop.device, hop.gateway)
}

fn latest<'a>(causes: impl IntoIterator<Item = Option<&'a Cause>>) -> Option<&'a Cause> {
    causes.into_iter().flatten().max_by_key(|cause| cause.time)
}

/// Within one table.
fn beats(one: Slot, other: Slot) -> bool {
    let rank = |slot: Slot| (slot.destination.prefix_len(), std::cmp::Reverse(slot.metric));
    rank(one) > rank(other)
}

fn cause_of_carrier<'a, 'w>(
    ways: impl Iterator<Item = &'w ResolvedRoute>,
    causes: &'a Causes,
) -> Option<&'a Cause> {
    latest(ways.flat_map(ResolvedRoute::devices).map(|device| {
        let of = |property: Property| causes.get(&Key::Property(device.clone(), property));
        of(Property::State).or(of(Property::Carrier))
    }))
}
