//! Records the events that can move a path, covered or not, and finds the one that moved it.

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
use crate::model::paths::moves::{Move, Outcome, has_matching_route};

/// Who last added one route, rule or local prefix, and who last removed it.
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

/// The additions and removals since the last read that can have moved a path.
#[derive(Clone, Default)]
pub struct RoutingSteps {
    routes: HashMap<IpNet, HashMap<RouteKey, LastSteps>>,
    rules: HashMap<Rule, LastSteps>,
    /// The prefixes that addresses made local to the node. They are recorded apart because no read
    /// holds the kernel's `local` routes for them.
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

    /// Names the actor of a route's step at `cause.time`, whose message named nobody.
    pub fn correct(&mut self, route: &RouteKey, cause: &Cause) {
        let steps = self.routes.get_mut(&route.slot.destination).and_then(|all| all.get_mut(route));
        let causes = steps.into_iter().flat_map(|steps| [&mut steps.added, &mut steps.removed]);
        causes
            .flatten()
            .filter(|step| step.time == cause.time)
            .for_each(|step| *step = cause.clone());
    }

    /// Returns only the steps that came after `time`.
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

    /// Returns who last added, or last removed, a route to `destination` that `is_meant` accepts.
    pub fn last_route_step(
        &self,
        destination: IpNet,
        added: bool,
        is_meant: impl Fn(&RouteKey) -> bool,
    ) -> Option<&Cause> {
        let routes = self.routes.get(&destination)?.iter().filter(|(route, _)| is_meant(route));
        latest(routes.map(|(_, steps)| steps.get(added)))
    }

    /// Returns who last added, or last removed, the route that a path takes.
    fn last_step_of_path(&self, resolved: &ResolvedRoute, added: bool) -> Option<&Cause> {
        let route_step = self.last_route_step(resolved.slot.destination, added, |route| {
            let has = |hop: &_| route.hops.iter().any(|named| is_hop(named, hop));
            route.slot == resolved.slot && resolved.hops.iter().any(has)
        });
        let local = self
            .local
            .get(&resolved.slot.destination)
            .filter(|_| resolved.slot.table == LOCAL_TABLE);
        route_step.or_else(|| local?.get(added))
    }

    /// Returns who moved a path. `causes` has the facts that changed between the two networks.
    pub fn cause_of<'a>(
        &'a self,
        moved: &Move,
        networks: Pair<&Network>,
        causes: &'a Causes,
    ) -> Option<&'a Cause> {
        let (old, new) = (moved.old.route.as_ref(), moved.new.route.as_ref());
        let is_same_slot = old.zip(new).is_some_and(|(old, new)| old.slot == new.slot);
        // A route that went and came back moved nothing, unless it lost its position in its slot.
        let step = |resolved: Option<&ResolvedRoute>, added: bool, other: &Network| {
            self.last_step_of_path(
                resolved.filter(|resolved| is_same_slot || !has_matching_route(other, resolved))?,
                added,
            )
        };
        let (removal, addition) = (step(old, false, networks.new), step(new, true, networks.old));
        let link_cause = || cause_of_carrier(old.into_iter().chain(new), causes);
        match (old, new) {
            (Some(old), Some(new)) if is_same_slot && old.has_hops_of(new) => {
                if old.usable != new.usable {
                    return link_cause();
                }
                self.cause_of_source(Pair::new(old, new), networks, causes)
                    .or(latest([removal, addition]))
            }
            (Some(old), Some(new)) if old.slot.table == new.slot.table => {
                let winning_addition = addition.filter(|_| beats(new.slot, old.slot));
                winning_addition
                    .or(latest([removal, addition]))
                    .or_else(|| self.indirect_cause(moved, networks))
            }
            _ => latest([removal, addition, self.indirect_cause(moved, networks)]),
        }
        .or_else(link_cause)
    }

    /// Returns who removed the old source address, or else who added the new one.
    fn cause_of_source<'a>(
        &'a self,
        routes: Pair<&ResolvedRoute>,
        networks: Pair<&Network>,
        causes: &'a Causes,
    ) -> Option<&'a Cause> {
        let cause_for = |source: Option<IpAddr>, network: &Network, added: bool| {
            let address = network.address(source?)?;
            let fact_cause = causes.get(&address_key(network, address)?);
            fact_cause.or_else(|| self.local.get(&address.ip().into())?.get(added))
        };
        cause_for(routes.old.source, networks.old, false).or(cause_for(
            routes.new.source,
            networks.new,
            true,
        ))
    }

    /// Returns the last cause that is in neither route of the move: a rule that leads to another
    /// table, a route that refuses the traffic, or the removal of its last fallback route.
    fn indirect_cause(&self, moved: &Move, Pair { old, new }: Pair<&Network>) -> Option<&Cause> {
        let probe = IpNet::from(moved.new.probe);
        let table = |resolved: &Option<ResolvedRoute>| {
            resolved.as_ref().map(|resolved| resolved.slot.table)
        };
        let (old_table, new_table) = (table(&moved.old.route), table(&moved.new.route));
        let rules = self.rules.iter().filter_map(|(rule, steps)| {
            let added = new.rules.contains(rule);
            let selected_table = if added { new_table } else { old_table };
            let has_effect = match rule.action {
                RuleAction::Lookup(table) => selected_table == Some(table),
                RuleAction::Goto(_) => true,
                RuleAction::Nop | RuleAction::LookupVrf => false,
                _ => selected_table.is_none(),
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
                self.last_route_step(destination, true, |route| {
                    refuses(route) && is_only_in(route, new, old)
                }),
                self.last_route_step(destination, false, |route| {
                    (refuses(route) || was_last_resort(route)) && is_only_in(route, old, new)
                }),
            ]
        });
        latest(rules.chain(routes))
    }
}

fn is_hop(named: &NamedHop, hop: &PathHop) -> bool {
    (&named.device, named.gateway) == (&hop.device, hop.gateway)
}

fn latest<'a>(causes: impl IntoIterator<Item = Option<&'a Cause>>) -> Option<&'a Cause> {
    causes.into_iter().flatten().max_by_key(|cause| cause.time)
}

/// Whether the kernel prefers slot `one` to slot `other` of the same table.
fn beats(one: Slot, other: Slot) -> bool {
    let rank = |slot: Slot| (slot.destination.prefix_len(), std::cmp::Reverse(slot.metric));
    rank(one) > rank(other)
}

/// Returns who last changed the state or carrier of a link that these routes use.
fn cause_of_carrier<'a, 'w>(
    routes: impl Iterator<Item = &'w ResolvedRoute>,
    causes: &'a Causes,
) -> Option<&'a Cause> {
    latest(routes.flat_map(ResolvedRoute::devices).map(|device| {
        let cause_for = |property: Property| causes.get(&Key::Property(device.clone(), property));
        cause_for(Property::State).or(cause_for(Property::Carrier))
    }))
}
