//! Records the events that can move a path, covered or not, and finds the one that moved it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::Timestamp;

use super::decision::Decisions;
use super::packet::Packet;
use super::path::{PathHop, ResolvedRoute};
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::event::{SysctlTarget, SysctlWrite};
use crate::model::facts::extract::{address_key, route_key};
use crate::model::facts::key::{Key, NamedHop, Property, RouteKey};
use crate::model::network::name::Name;
use crate::model::network::prefixes::prefixes_around;
use crate::model::network::route::{LOCAL_TABLE, RouteKind, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::{Link, Network};
use crate::model::pair::Pair;
use crate::model::paths::moves::{Move, has_matching_route};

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
    /// The routes by their destination. `None` sorts first, so a search uses it to find where those begin.
    routes: BTreeMap<(IpNet, Option<Arc<RouteKey>>), LastSteps>,
    rules: HashMap<Rule, LastSteps>,
    /// The prefixes that addresses made local to the node. They are recorded apart because no read
    /// holds the kernel's `local` routes for them.
    local: HashMap<IpNet, LastSteps>,
    /// Who last wrote `ignore_routes_with_linkdown` for each link without carrier, and whether that
    /// was for IPv6.
    linkdown_writes: HashMap<(Name, bool), Cause>,
}

impl RoutingSteps {
    pub fn record(&mut self, key: &Key, added: bool, cause: Cause) {
        let steps = match key {
            Key::Route(route) => {
                self.routes.entry((route.slot.destination, Some(route.clone()))).or_default()
            }
            Key::Rule(rule) => self.rules.entry(Rule::clone(rule)).or_default(),
            _ => return,
        };
        steps.set(added, cause);
    }

    pub fn record_local(&mut self, prefix: IpNet, added: bool, cause: Cause) {
        self.local.entry(prefix).or_default().set(added, cause);
    }

    /// Records a write to `ignore_routes_with_linkdown`, which switches the routes of links without
    /// carrier on or off with no message. Returns whether the write reaches such a link.
    pub fn record_linkdown_write(
        &mut self,
        write: &SysctlWrite,
        network: &Network,
        cause: Option<Cause>,
    ) -> bool {
        let is_ipv6 = write.family == "ipv6";
        let links: Vec<&Link> = match write.target {
            SysctlTarget::Link(id) => network.links.get(&id).into_iter().collect(),
            // Only IPv4 passes a default on to the links that exist.
            SysctlTarget::Default if is_ipv6 => Vec::new(),
            SysctlTarget::All | SysctlTarget::Default => network.links.values().collect(),
        };
        let mut reached = links.into_iter().filter(|link| link.up && !link.carrier).peekable();
        let reaches_any = reached.peek().is_some();
        let step = |link: &Link| Some(((link.name.clone(), is_ipv6), cause.clone()?));
        self.linkdown_writes.extend(reached.filter_map(step));
        reaches_any
    }

    /// Names the actor of a route's step at `cause.time`, whose message named nobody.
    pub fn correct(&mut self, route: &RouteKey, cause: &Cause) {
        let steps = self.routes.get_mut(&(route.slot.destination, Some(route.clone().into())));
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
        later.linkdown_writes.retain(|_, cause| cause.time > time);
        later.routes.retain(|_, steps| keep(steps));
        later
    }

    fn routes_to(&self, destination: IpNet) -> impl Iterator<Item = (&RouteKey, &LastSteps)> {
        let from_there = self.routes.range((destination, None)..);
        from_there.map_while(move |((to, route), steps)| {
            Some((route.as_deref().filter(|_| *to == destination)?, steps))
        })
    }

    pub fn has_step_for(&self, destination: IpNet) -> bool {
        self.routes_to(destination).next().is_some()
            || self.rules.keys().any(|rule| rule.to == Some(destination))
    }

    /// Returns who last added, or last removed, a route to `destination` that `is_meant` accepts.
    pub fn last_route_step(
        &self,
        destination: IpNet,
        added: bool,
        is_meant: impl Fn(&RouteKey) -> bool,
    ) -> Option<&Cause> {
        let routes = self.routes_to(destination).filter(|(route, _)| is_meant(route));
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
        let link_cause = || {
            let routes = || old.into_iter().chain(new);
            let write = |device: &Name| {
                self.linkdown_writes.get(&(device.clone(), moved.new.probe.is_ipv6()))
            };
            cause_of_carrier(routes(), causes)
                .or_else(|| latest(routes().flat_map(ResolvedRoute::devices).map(write)))
        };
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
                    .or_else(|| self.cause_on_walk(moved, networks, None))
            }
            _ => latest([removal, self.cause_on_walk(moved, networks, addition)]),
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

    /// Returns the last step on the kernel's walk through the rules and their tables that moved the
    /// path. `addition` is that of the path's new route, which counts only if it took the path.
    fn cause_on_walk<'a>(
        &'a self,
        moved: &Move,
        networks: Pair<&Network>,
        addition: Option<&'a Cause>,
    ) -> Option<&'a Cause> {
        let packet = Packet::for_path(moved.key, moved.new.probe, networks.new);
        let routes = Pair::new(moved.old, moved.new).map(|path| path.route.as_ref());
        // A link that goes down can move thousands of paths, and none of them needs the walk.
        let walk = LazyCell::new(|| Decisions::new(packet, routes, networks));
        let rules = self.rules.iter().filter(|(rule, _)| packet.matches(rule));
        let rules =
            rules.map(|(rule, steps)| match networks.map(|network| network.rules.contains(rule)) {
                Pair { old: false, new: true } if walk.turn_on_adding(rule) => steps.get(true),
                Pair { old: true, new: false } if walk.turn_on_removing(rule) => steps.get(false),
                _ => None,
            });
        let Pair { old: old_slot, new: new_slot } = routes.map(|route| Some(route?.slot));
        let turns_on_adding = |route: &RouteKey| match route.kind {
            RouteKind::Throw => hides(route.slot, old_slot.or_else(|| walk.refusals().old)),
            _ => {
                route.hops.is_empty()
                    && walk.refusals().new == Some(route.slot)
                    && (hides(route.slot, old_slot) || walk.new_one_took_over())
            }
        };
        let turns_on_removing = |route: &RouteKey| match route.kind {
            RouteKind::Throw => {
                hides(route.slot, new_slot.or(walk.refusals().new)) && walk.new_one_took_over()
            }
            _ if route.hops.is_empty() => walk.refusals().old == Some(route.slot),
            // The traffic would have fallen back on this route.
            _ => {
                new_slot.is_none()
                    && walk.now_asks(route.slot.table)
                    && !walk.refusals().new.is_some_and(|refusal| hides(refusal, Some(route.slot)))
            }
        };
        let is_for_packet = |slot: Slot| {
            let has_source = |from: IpNet| packet.from.is_some_and(|ip| from.contains(&ip));
            slot.tos == 0 && slot.from.is_none_or(has_source)
        };
        let around = prefixes_around(packet.to).flat_map(|prefix| self.routes_to(prefix));
        let around = around.filter(|(route, _)| is_for_packet(route.slot));
        let other_routes =
            around.map(|(route, steps)| match networks.map(|network| has_route(network, route)) {
                Pair { old: false, new: true } if turns_on_adding(route) => steps.get(true),
                Pair { old: true, new: false } if turns_on_removing(route) => steps.get(false),
                _ => None,
            });
        // The table `local` comes first even in a kernel that has no rules.
        let is_local = new_slot.is_some_and(|slot| slot.table == LOCAL_TABLE);
        let addition = addition.filter(|_| is_local || walk.new_one_took_over());
        latest(rules.chain(other_routes).chain([addition]))
    }
}

fn has_route(network: &Network, key: &RouteKey) -> bool {
    network.routes_in(&key.slot).iter().any(|route| route_key(network, route).as_ref() == Some(key))
}

/// Whether a route in slot `one` can come before a route in slot `other`.
fn hides(one: Slot, other: Option<Slot>) -> bool {
    other.is_some_and(|other| one.table == other.table && !beats(other, one))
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
