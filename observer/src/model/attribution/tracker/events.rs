//! Applies each event to the expected network, and records its steps.

use std::collections::{BTreeSet, HashSet};

use super::ChangeTracker;
use crate::model::attribution::actor::{Actor, ActorKind, Cause};
use crate::model::attribution::relevance;
use crate::model::attribution::relevance::Relevance;
use crate::model::attribution::timeline::{Step, Timeline};
use crate::model::event::{Content, Event, Item, Message, SysctlWrite, Verb};
use crate::model::facts::extract;
use crate::model::facts::guest_bridge::is_guest_bridge;
use crate::model::facts::key::{Key, RouteKey};
use crate::model::facts::value::Value;
use crate::model::network::Link;
use crate::model::network::name::Name;
use crate::model::network::route::{Protocol, Route, Slot};
use crate::model::network::section::{PATHS, SYSCTL};
use crate::model::network::sysctl::{LINK_SYSCTLS, Sysctl};
use crate::model::pair::Pair;
use crate::model::side_effects::replay::{Applied, FactChange, Origin};
use crate::model::subset::Subset;

/// Workload churn alone starts no read, so past this many steps a read is requested to clear them.
const STEPS_BEFORE_READ: usize = 10_000;
/// Past this many steps, touched objects, or messages during one read, events are not followed
/// until the next read. That bounds the memory and the time that they take.
const MAX_STEPS: usize = 100_000;

impl ChangeTracker {
    /// Follows one event, and returns how urgently it calls for a read.
    pub fn observe(&mut self, event: &Event) -> Relevance {
        self.last_event = event.time;
        if let Some((route, time)) = self.resolver.earlier_prefix_route(event) {
            self.correct_prefix_route(route, Cause { time, actor: event.task.clone() });
        }
        match &event.content {
            Content::Message(message) => self.observe_message(event, message),
            Content::Notifier { unannounced: Some(ip) } => {
                self.resolver.remember_adder(None, (*ip).into(), event);
                Relevance::None
            }
            Content::Sysctl(write) => self.observe_sysctl(event, write),
            Content::AnySysctl { name, value } => {
                self.observe_sysctl_value(event, name, value.clone())
            }
            Content::Controls(link, controls) => self.observe_controls(event, *link, controls),
            Content::Neighbour { link, address, permanent_mac } => {
                self.observe_neighbour(event, *link, *address, *permanent_mac)
            }
            Content::Notifier { unannounced: None } | Content::Unrelated => Relevance::None,
            Content::Firewall(_) | Content::Claim { .. } => Relevance::None,
            Content::Unreadable => {
                self.lose_events();
                Relevance::Change
            }
        }
    }

    fn observe_sysctl(&mut self, event: &Event, write: &SysctlWrite) -> Relevance {
        if write.switches_ipv6_forwarding_on() {
            self.resolver.note_forwarding_on(event);
        }
        let mut relevance = Relevance::None;
        if write.word == "ignore_routes_with_linkdown" {
            self.touched.exits = Subset::ANY;
            let cause =
                (!self.is_stale()).then(|| Cause { time: event.time, actor: event.task.clone() });
            if self.routing.record_linkdown_write(write, self.expected.network(), cause) {
                relevance = Relevance::Change;
            }
        }
        for name in write.names(self.expected.network()) {
            let value = Name::from_escaped(write.value.to_string());
            relevance = relevance.max(self.observe_sysctl_value(event, &name, value));
        }
        relevance
    }

    /// Runtimes write the same values again for each container, which starts no read.
    fn observe_sysctl_value(&mut self, event: &Event, name: &Name, value: Name) -> Relevance {
        let key = Key::in_section(&SYSCTL.into(), name);
        // A link that is newer than the last read has the values of its own message.
        let first = || {
            let link = self.expected.network().link_named(key.device()?)?;
            let mut values = LINK_SYSCTLS.into_iter().zip(link.sysctls.values);
            let (_, value) = values
                .find(|((family, word), _)| Sysctl::name_for(family, &link.name, word) == *name)?;
            Some(Value::Text(Name::from_escaped(value?.to_string())))
        };
        if !self.coverage.includes(&key, &self.scope) {
            return Relevance::None;
        }
        let Some(old) = self.latest_value(&key).or_else(first) else {
            return Relevance::None;
        };
        let values = Pair::new(old, Value::text(value));
        if values.old != values.new {
            // A write to a key of the whole node can set that of every link.
            let links = self.coverage.links(self.expected.network());
            let links = links.filter(|link| key.device().is_none_or(|name| *name == link.name));
            self.touched.links.add(links.map(|link| link.id));
        }
        self.observe_value(event, key, values.map(Some))
    }

    /// The value that a section's fact has after the events so far.
    pub(super) fn latest_value(&self, key: &Key) -> Option<Value> {
        match (self.timelines.get(key).and_then(|timeline| timeline.steps.last()), key) {
            (Some(step), _) => step.value.clone(),
            (None, Key::Section(fact)) => {
                self.settled.section_value(&fact.section, &fact.name).cloned().map(Value::text)
            }
            (None, _) => None,
        }
    }

    /// Records a step of a covered fact whose new value the event states.
    pub(super) fn observe_value(
        &mut self,
        event: &Event,
        key: Key,
        Pair { old, new }: Pair<Option<Value>>,
    ) -> Relevance {
        let is_change = old != new;
        if is_change && self.keeps_up() {
            let cause = Cause { time: event.time, actor: event.task.clone() };
            self.record(FactChange { key, old, new, origin: Origin::Stated }, true, cause);
        }
        Relevance::from_flags(is_change || self.is_stale(), false)
    }

    fn observe_message(&mut self, event: &Event, message: &Message) -> Relevance {
        if let Item::Route(route) = &message.item
            && !self.scope.keeps_route(route, self.settled.kept_routes)
        {
            return match (route.protocol, message.verb) {
                // A daemon's route passes the filter only if a config that is about to take effect
                // watches it.
                (Protocol::Daemon, _) => Relevance::Change,
                // Enough routes may have gone for the rest to be within the limit again.
                (_, Verb::Delete) => Relevance::Detail,
                _ => Relevance::None,
            };
        }
        if let Some(unread) = &mut self.unread {
            unread.push(message.clone());
            if unread.len() > MAX_STEPS {
                unread.clear();
                self.give_up();
            }
        }
        if !self.keeps_up() {
            return Relevance::Change;
        }
        let network = self.expected.network();
        let actor = self.resolver.actor_of(event, message, network);
        let mut relevance =
            relevance::beyond_facts(message, &self.expected, &self.coverage, &self.scope);
        let cause = Cause { time: event.time, actor };
        relevance = relevance.max(self.observe_controls_in(event, message));
        let moves_traffic =
            self.observe_port(message, &cause) || self.observe_local(message, &cause);
        let (Applied { changes, kernel_routes, .. }, coverage_moved) = self.replay(message);
        if coverage_moved || moves_traffic || self.is_stale() {
            relevance = Relevance::Change;
        }
        if changes.is_empty() && cause.actor.is_process() {
            self.correct_removal(message, &cause);
        }
        for effect in changes {
            let actor = match effect.origin {
                Origin::Carrier if event.task.kind != ActorKind::Unknown => Actor::kernel(),
                Origin::Unannounced => Actor::unknown(),
                _ => cause.actor.clone(),
            };
            relevance = relevance.max(self.follow(
                effect,
                &kernel_routes,
                Cause { time: event.time, actor },
            ));
        }
        let wants_read = self.steps.max(self.side_effects) > STEPS_BEFORE_READ;
        if wants_read { relevance.max(Relevance::Detail) } else { relevance }
    }

    /// Follows a port that leaves or joins a bridge. Returns whether a detached port has rejoined
    /// or gone.
    fn observe_port(&mut self, message: &Message, cause: &Cause) -> bool {
        let (Item::Link(link), network) = (&message.item, self.expected.network()) else {
            return false;
        };
        network.links.get(&link.id).is_some_and(|known| {
            let step = (known, (message.verb != Verb::Delete).then_some(link));
            self.detached_ports.observe(step, network, &self.coverage, || cause.clone())
        })
    }

    /// Returns whether an address message can move a path, and records the step if so. An address
    /// of any scope, on any link, keeps the traffic for it on this node, and can be a path's
    /// source.
    fn observe_local(&mut self, message: &Message, cause: &Cause) -> bool {
        let (Item::Address(address), network) = (&message.item, self.expected.network()) else {
            return false;
        };
        let (local, added) = (network.made_local_by(address), message.verb != Verb::Delete);
        let is_renewal = added
            && network.addresses.get(&address.id).is_some_and(|known| known.state == address.state);
        let matters = !is_renewal
            && (self.path_filter.has_destination_in(local)
                || self.path_filter.may_be_borrowed(address.ip()));
        if matters && !self.is_stale() {
            self.routing.record_local(local, added, cause.clone());
        }
        matters
    }

    /// Records one effect of a message, and returns how urgently the effect needs a read.
    fn follow(
        &mut self,
        effect: FactChange,
        kernel_routes: &HashSet<RouteKey>,
        cause: Cause,
    ) -> Relevance {
        let (is_fact, is_subnet_route) = match &effect.key {
            Key::Route(route) | Key::RouteOptions(route) => {
                let is_static = self.settled.has_static_routes() && !kernel_routes.contains(route);
                let is_v1 = self.scope.always_keeps_route(&route.slot, route.kind);
                (is_v1 || is_static, self.coverage.leads_to_own_subnet(route))
            }
            _ => (true, false),
        };
        let covered = is_fact && self.coverage.includes(&effect.key, &self.scope);
        let matters = covered
            || is_subnet_route
            || self.path_filter.may_move_a_path(&effect.key, &self.coverage);
        if matters && !self.is_stale() {
            self.routing.record(&effect.key, effect.new.is_some(), cause.clone());
            self.side_effects += usize::from(!covered);
        }
        let may_do_harm = !covered
            && !is_subnet_route
            && !self.scope.ignores_section(PATHS)
            && self.plumbing.observe(&effect, &cause, &self.coverage);
        if is_fact {
            self.record(effect, covered, cause);
        }
        Relevance::from_flags(matters, may_do_harm)
    }

    /// Returns whether events are still followed, and gives up if they have become too many.
    pub(super) fn keeps_up(&mut self) -> bool {
        if !self.overwhelmed && self.steps.max(self.side_effects) >= MAX_STEPS {
            self.give_up();
        }
        !self.overwhelmed
    }

    fn give_up(&mut self) {
        self.overwhelmed = true;
        self.lose_events();
    }

    /// Applies a message to the expected network. Also returns whether the message made a link
    /// covered, or showed a link to be a workload's.
    pub(super) fn replay(&mut self, message: &Message) -> (Applied, bool) {
        self.touched.note(message, self.expected.network());
        let applied = self.expected.apply(message);
        self.touched.slots.add(applied.slots.iter().copied());
        // While the tracker is stale, no steps are counted, and an object whose removal was missed
        // stays in the expected network. So each message counts towards the limit here.
        self.side_effects += applied.touched + usize::from(self.is_stale());
        let coverage_moved =
            message.verb != Verb::Delete && self.admit(&message.item, &applied.slots);
        (applied, coverage_moved)
    }

    /// Extends the coverage to a new or changed object. Returns whether a link message changed
    /// which links are covered.
    fn admit(&mut self, item: &Item, slots: &BTreeSet<Slot>) -> bool {
        let (coverage, network, scope) = (&mut self.coverage, self.expected.network(), &self.scope);
        match item {
            Item::Link(link) => {
                let admitted = coverage.admit_link(link, scope);
                self.new_links.extend(admitted.then(|| link.name.clone()));
                return self.exclude_guest_bridge_of(link) || admitted;
            }
            Item::Address(address) => coverage.admit_address(network, address, scope),
            Item::Route(route) => coverage.admit_route(network, route, scope),
            Item::Nexthop(..) => {
                for route in slots.iter().filter_map(|slot| network.routes.get(slot)).flatten() {
                    coverage.admit_route(network, route, scope);
                }
            }
            Item::Rule(_) => {}
        }
        false
    }

    /// Takes the port's bridge out of the coverage if the bridge is new and turns out to serve one
    /// guest. A bridge is created empty, and shows its role only when its ports join. Returns
    /// whether a covered bridge turned out so.
    fn exclude_guest_bridge_of(&mut self, port: &Link) -> bool {
        let network = self.expected.network();
        let Some(bridge) = port.master.and_then(|id| network.links.get(&id)) else {
            return false;
        };
        // A guest bridge has two ports, so a third is enough to rule it out.
        let ports: Vec<&Link> = self.expected.ports_of(bridge.id).take(3).collect();
        let was_mistaken = self.coverage.has_device(&bridge.name)
            && is_guest_bridge(network, bridge, &ports)
            && !self.scope.names_link(bridge);
        if was_mistaken && self.new_links.remove(&bridge.name) {
            self.coverage.exclude_guest_bridge(&bridge.name);
            self.timelines.retain(|key, _| key.device() != Some(&bridge.name));
            self.count_steps();
        }
        was_mistaken
    }

    pub(super) fn count_steps(&mut self) {
        self.steps = self.timelines.values().map(|timeline| timeline.steps.len()).sum();
    }

    /// Blames this process for deleting a route or rule that the replay had already removed. The
    /// replay had then assumed a side effect that did not happen, or there were two that look the
    /// same.
    fn correct_removal(&mut self, message: &Message, cause: &Cause) {
        if message.verb == Verb::Delete
            && let Some(step) = self.last_step(&message.item).filter(|step| step.value.is_none())
        {
            step.cause = cause.clone();
        }
    }

    fn correct_prefix_route(&mut self, route: Route, cause: Cause) {
        if let Some(key) = extract::route_key(self.expected.network(), &route) {
            self.routing.correct(&key, &cause);
        }
        let step = self.last_step(&Item::Route(route));
        if let Some(step) = step.filter(|step| step.cause.time == cause.time) {
            step.cause = cause;
        }
    }

    fn last_step(&mut self, item: &Item) -> Option<&mut Step> {
        let (key, _) = match item {
            Item::Route(route) => extract::route_fact(self.expected.network(), route)?,
            Item::Rule(rule) => extract::rule_fact(rule),
            _ => return None,
        };
        self.timelines.get_mut(&key)?.steps.last_mut()
    }

    pub(super) fn record(&mut self, effect: FactChange, covered: bool, cause: Cause) {
        let FactChange { key, old, new, .. } = effect;
        if self.is_stale() {
            return;
        }
        // A workload's link is followed in case it turns out to be an uplink, and is forgotten when
        // it goes.
        if !covered && new.is_none() {
            self.steps -= self.timelines.remove(&key).map_or(0, |timeline| timeline.steps.len());
            return;
        }
        if !covered && old.is_none() && key.is_dependent() {
            return;
        }
        let step = Step { value: new, cause, reads_begun: self.reads_begun };
        self.timelines
            .entry(key)
            .or_insert_with(|| Timeline { start: old, steps: Vec::with_capacity(1) })
            .steps
            .push(step);
        self.steps += 1;
    }
}
