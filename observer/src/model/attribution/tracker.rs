//! Follows events between reads, then tells what each read changed and who did it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::actor::{Actor, ActorKind};
use super::cause::Cause;
use super::detached_ports::DetachedPorts;
use super::event::{Content, Event, Item, Message, SysctlWrite, Verb};
use super::explanation::{SettledChanges, explain};
use super::path_filter::PathFilter;
use super::relevance::{self, Relevance};
use super::replay::{Applied, FactChange, Origin, Replay};
use super::resolver::ActorResolver;
use super::routing_steps::RoutingSteps;
use super::timeline::{Step, Timeline};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::extract;
use crate::model::facts::key::{Key, Property, RouteKey};
use crate::model::facts::plumbing::is_guest_bridge;
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::route::{Protocol, Route, Slot};
use crate::model::network::section::SYSCTL;
use crate::model::network::{Link, Network};
use crate::model::reads::unexplained_loss::UnexplainedLoss;

/// Workload churn alone starts no read, so past this many steps one is asked for to clear them.
const STEPS_BEFORE_READ: usize = 10_000;
/// Past this many steps, touched objects, or messages during one read, events are no longer
/// followed until the next. That bounds the memory and the time that they take.
const MOST_STEPS: usize = 100_000;

pub struct ChangeTracker {
    scope: Arc<Scope>,
    settled: Arc<Network>,
    expected: Replay,
    coverage: Coverage,
    /// The links that only an event has added to `coverage`.
    new_links: HashSet<Name>,
    path_filter: PathFilter,
    /// Since the last read, and up to it.
    routing: RoutingSteps,
    settled_routing: RoutingSteps,
    pub(crate) detached_ports: DetachedPorts,
    resolver: ActorResolver,
    timelines: HashMap<Key, Timeline>,
    steps: usize,
    /// Since the last read, by messages about something else.
    touched: usize,
    reads_begun: u64,
    /// Messages since the read in progress began, which it may not show.
    unread: Option<Vec<Message>>,
    /// The time of the last event, and of the last one before the read in progress.
    last_event: Timestamp,
    read_began_after: Timestamp,
    /// The value of `reads_begun` when events were last lost. A later read clears it.
    lost_events_at: Option<u64>,
    overwhelmed: bool,
    /// Whether events say which task caused them, as they do with eBPF.
    sees_tasks: bool,
}

impl ChangeTracker {
    pub fn new(scope: Arc<Scope>, sees_tasks: bool) -> Self {
        Self {
            scope,
            settled: Arc::default(),
            expected: Replay::default(),
            coverage: Coverage::default(),
            new_links: HashSet::new(),
            path_filter: PathFilter::default(),
            routing: RoutingSteps::default(),
            settled_routing: RoutingSteps::default(),
            detached_ports: DetachedPorts::default(),
            resolver: ActorResolver::default(),
            timelines: HashMap::new(),
            steps: 0,
            touched: 0,
            reads_begun: 0,
            unread: None,
            last_event: Timestamp::MIN,
            read_began_after: Timestamp::MIN,
            lost_events_at: Some(0),
            overwhelmed: false,
            sees_tasks,
        }
    }

    /// The last read that settled.
    pub fn settled(&self) -> &Arc<Network> {
        &self.settled
    }

    /// That read, with every message since applied to it.
    pub fn expected(&self) -> &Network {
        self.expected.network()
    }

    /// Whether `expected` lacks events, and so says nothing about the kernel.
    pub(crate) fn is_stale(&self) -> bool {
        self.lost_events_at.is_some()
    }

    /// Whether the read in progress has all that the last one and the events since lead to.
    pub(crate) fn confirms(&self, read: &Network) -> bool {
        let during_read = self.unread.as_deref().unwrap_or_default();
        !self.is_stale()
            && UnexplainedLoss::of(self.expected(), read).without(during_read).is_empty()
    }

    pub fn attribution(&self) -> &ActorResolver {
        &self.resolver
    }

    /// What led up to the read that has just settled.
    pub(crate) fn take_routing_steps(&mut self) -> RoutingSteps {
        std::mem::take(&mut self.settled_routing)
    }

    /// A lost event may have changed any fact after the steps recorded for it, so all steps are
    /// dropped and nobody is named until a later read has settled.
    pub fn lose_events(&mut self) {
        self.lost_events_at = Some(self.reads_begun);
        self.timelines = HashMap::new();
        self.routing = RoutingSteps::default();
        self.steps = 0;
        self.resolver = ActorResolver::default();
    }

    pub fn observe(&mut self, event: &Event) -> Relevance {
        self.last_event = event.time;
        if let Some((route, time)) = self.resolver.earlier_prefix_route(event) {
            self.correct_prefix_route(route, Cause { time, actor: event.task.clone() });
        }
        match &event.content {
            Content::Message(message) => self.observe_message(event, message),
            Content::Notifier { unannounced: Some(ip) } => {
                self.resolver.remember(None, (*ip).into(), event);
                Relevance::None
            }
            Content::Sysctl(write) => self.observe_sysctl(event, write),
            Content::Notifier { unannounced: None } | Content::Unrelated => Relevance::None,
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
        for name in write.names(self.expected()) {
            let (key, new) =
                (Key::in_section(&SYSCTL.into(), &name), Some(write.value.to_string()));
            let last_step = self.timelines.get(&key).and_then(|timeline| timeline.steps.last());
            let settled = self.settled.section_value(SYSCTL, &name).map(Name::to_string);
            let old = last_step.map_or(settled, |step| step.value.clone());
            if old.is_some() && self.coverage.includes(&key, &self.scope) {
                relevance = Relevance::Change;
                if old != new && self.keeps_up() {
                    let cause = Cause { time: event.time, actor: event.task.clone() };
                    self.record(FactChange { key, old, new, origin: Origin::Stated }, true, cause);
                }
            }
        }
        relevance
    }

    fn observe_message(&mut self, event: &Event, message: &Message) -> Relevance {
        if let Item::Route(route) = &message.item
            && !self.scope.holds(route, self.settled.held_routes)
        {
            return match (route.protocol, message.verb) {
                // A config that is about to take effect watches it.
                (Protocol::Daemon, _) => Relevance::Change,
                // Enough of them may have gone for the rest to be held again.
                (_, Verb::Delete) => Relevance::Detail,
                _ => Relevance::None,
            };
        }
        if let Some(unread) = &mut self.unread {
            unread.push(message.clone());
            if unread.len() > MOST_STEPS {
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
            relevance::beyond_facts(message, network, &self.coverage, &self.scope.declared);
        let cause = Cause { time: event.time, actor };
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
            let by_kernel =
                effect.origin == Origin::Carrier && event.task.kind != ActorKind::Unknown;
            let actor = if by_kernel { Actor::kernel() } else { cause.actor.clone() };
            if self.follow(effect, &kernel_routes, Cause { time: event.time, actor }) {
                relevance = Relevance::Change;
            }
        }
        let wants_read = self.steps.max(self.touched) > STEPS_BEFORE_READ;
        if wants_read { relevance.max(Relevance::Detail) } else { relevance }
    }

    fn observe_port(&mut self, message: &Message, cause: &Cause) -> bool {
        let (Item::Link(link), network) = (&message.item, self.expected.network()) else {
            return false;
        };
        network.links.get(&link.id).is_some_and(|known| {
            let step = (known, (message.verb != Verb::Delete).then_some(link));
            self.detached_ports.observe(step, network, &self.coverage, || cause.clone())
        })
    }

    /// An address of any scope, on any link, keeps the traffic for it on this node.
    fn observe_local(&mut self, message: &Message, cause: &Cause) -> bool {
        let (Item::Address(address), network) = (&message.item, self.expected.network()) else {
            return false;
        };
        let (local, added) = (network.made_local_by(address), message.verb != Verb::Delete);
        let is_renewal = added
            && network.addresses.get(&address.id).is_some_and(|known| known.state == address.state);
        let matters = !is_renewal && self.path_filter.has_destination_in(local);
        if matters && !self.is_stale() {
            self.routing.record_local(local, added, cause.clone());
        }
        matters
    }

    /// Returns whether the effect is worth a read.
    fn follow(
        &mut self,
        effect: FactChange,
        kernel_routes: &HashSet<RouteKey>,
        cause: Cause,
    ) -> bool {
        let (is_fact, is_subnets) = match &effect.key {
            Key::Route(route) | Key::RouteOptions(route) => {
                let is_static = self.settled.has_static_routes() && !kernel_routes.contains(route);
                let is_v1 = self.scope.always_holds(&route.slot, route.kind);
                (is_v1 || is_static, self.coverage.leads_to_own_subnet(route))
            }
            _ => (true, false),
        };
        let covered = is_fact && self.coverage.includes(&effect.key, &self.scope);
        let matters =
            covered || is_subnets || self.path_filter.may_move_a_path(&effect.key, &self.coverage);
        if matters && !self.is_stale() {
            self.routing.record(&effect.key, effect.new.is_some(), cause.clone());
            self.touched += usize::from(!covered);
        }
        if is_fact {
            self.record(effect, covered, cause);
        }
        matters
    }

    fn keeps_up(&mut self) -> bool {
        if !self.overwhelmed && self.steps.max(self.touched) >= MOST_STEPS {
            self.give_up();
        }
        !self.overwhelmed
    }

    fn give_up(&mut self) {
        self.overwhelmed = true;
        self.lose_events();
    }

    /// Also returns whether the message made a link covered, or showed one to be a workload's.
    fn replay(&mut self, message: &Message) -> (Applied, bool) {
        let applied = self.expected.apply(message);
        // While stale no steps are kept, and a missed removal leaves its object here.
        self.touched += applied.touched + usize::from(self.is_stale());
        let coverage_moved =
            message.verb != Verb::Delete && self.admit(&message.item, &applied.slots);
        (applied, coverage_moved)
    }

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

    /// A bridge is made empty, and shows its role when its ports join.
    fn exclude_guest_bridge_of(&mut self, port: &Link) -> bool {
        let network = self.expected.network();
        let Some(bridge) = port.master.and_then(|id| network.links.get(&id)) else {
            return false;
        };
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

    fn count_steps(&mut self) {
        self.steps = self.timelines.values().map(|timeline| timeline.steps.len()).sum();
    }

    /// A process deleted a route or rule that the replay had already removed: as a side effect that
    /// did not happen, or as one of two that look the same. So this process is the cause.
    fn correct_removal(&mut self, message: &Message, cause: &Cause) {
        if message.verb == Verb::Delete
            && let Some(step) = self.last_step(&message.item).filter(|step| step.value.is_none())
        {
            step.cause = cause.clone();
        }
    }

    fn correct_prefix_route(&mut self, route: Route, cause: Cause) {
        if let Some(key) = extract::route_key(self.expected(), &route) {
            self.routing.correct(&key, &cause);
        }
        let step = self.last_step(&Item::Route(route));
        if let Some(step) = step.filter(|step| step.cause.time == cause.time) {
            step.cause = cause;
        }
    }

    fn last_step(&mut self, item: &Item) -> Option<&mut Step> {
        let (key, _) = match item {
            Item::Route(route) => extract::of_route(self.expected(), route)?,
            Item::Rule(rule) => extract::of_rule(rule),
            _ => return None,
        };
        self.timelines.get_mut(&key)?.steps.last_mut()
    }

    fn record(&mut self, effect: FactChange, covered: bool, cause: Cause) {
        let FactChange { key, old, new, origin } = effect;
        if self.is_stale() {
            return;
        }
        // Plumbing is followed in case it turns out to be an uplink, and forgotten when it goes.
        if !covered && new.is_none() {
            self.steps -= self.timelines.remove(&key).map_or(0, |timeline| timeline.steps.len());
            return;
        }
        if !covered && old.is_none() && key.is_dependent() {
            return;
        }
        let step = Step {
            value: new,
            cause,
            inferred: origin != Origin::Stated,
            reads_begun: self.reads_begun,
        };
        self.timelines
            .entry(key)
            .or_insert_with(|| Timeline { start: old, steps: Vec::with_capacity(1) })
            .steps
            .push(step);
        self.steps += 1;
    }

    pub fn begin_read(&mut self) {
        self.reads_begun += 1;
        self.read_began_after = self.last_event;
        self.unread = Some(Vec::new());
    }

    pub fn abandon_read(&mut self) {
        self.unread = None;
    }

    /// Takes a read as the truth. `coverage` is that of `network` alone.
    pub fn settle(
        &mut self,
        network: Arc<Network>,
        coverage: &Coverage,
        now: Timestamp,
    ) -> SettledChanges {
        self.coverage.merge(coverage);
        let [old, new] = self.coverage.comparable_facts([&self.settled, &network], &self.scope);
        self.detached_ports.settle([&self.settled, &network], &self.coverage, &self.scope, now);
        let mut timelines = std::mem::take(&mut self.timelines);
        timelines.retain(|key, _| self.coverage.includes(key, &self.scope));
        let cause = |change: &Change| self.cause_without_steps(change, &network, now);
        let mut settled = explain(&mut timelines, [&old, &new], self.reads_begun, cause, now);
        self.timelines = timelines;
        self.count_steps();
        settled.overwhelmed = std::mem::take(&mut self.overwhelmed);
        self.restart_from(network, coverage, now);
        settled
    }

    /// Until the next read, follows the baseline's links too: a veth that has lost its address is
    /// out of the fingerprint, and can still drift further.
    pub fn follow_links_of(&mut self, baseline: &Coverage) {
        self.coverage.merge_devices(baseline);
    }

    /// Switches to a new config's rules, without reporting what they newly cover or leave out.
    pub fn rescope(&mut self, scope: Arc<Scope>) {
        self.coverage = Coverage::of(&self.settled, &scope);
        self.coverage.merge(&Coverage::of(self.expected.network(), &scope));
        self.scope = scope;
    }

    /// For a read that has fewer routes. `scope` differs from the present one in nothing else.
    pub(crate) fn limit_routes(&mut self, scope: Arc<Scope>) {
        self.scope = scope;
    }

    fn restart_from(&mut self, network: Arc<Network>, coverage: &Coverage, now: Timestamp) {
        (self.expected, self.touched) = (Replay::new(Network::clone(&network)), 0);
        self.path_filter = PathFilter::of(&network.paths);
        self.settled = network;
        self.coverage = coverage.clone();
        self.new_links.clear();
        self.settled_routing = std::mem::take(&mut self.routing);
        // The read may have missed some, which then explain the next one.
        if self.unread.as_ref().is_some_and(|unread| !unread.is_empty()) {
            self.routing = self.settled_routing.since(self.read_began_after);
        }
        self.lost_events_at = self.lost_events_at.filter(|since| *since == self.reads_begun);
        for message in self.unread.take().unwrap_or_default() {
            if self.keeps_up() {
                self.replay(&message);
            }
        }
        self.resolver.prune(self.expected.network(), now);
    }

    /// A read can show two things before their message comes: carrier, which is the kernel's doing,
    /// and an IPv6 address whose adder is already known. A subnet's route has no steps of its own.
    fn cause_without_steps(&self, change: &Change, network: &Network, now: Timestamp) -> Cause {
        let known = match &change.key {
            Key::Property(_, Property::Carrier) if self.sees_tasks => {
                Some(Cause { time: now, actor: Actor::kernel() })
            }
            Key::Address(device, cidr, _)
                if cidr.addr().is_ipv6() && change.action == Action::Added && !self.is_stale() =>
            {
                network
                    .link_named(device)
                    .and_then(|link| self.resolver.adder(link.id, cidr.addr(), now))
                    .cloned()
            }
            Key::SubnetRoute(device, subnet) => {
                let is_it = |route: &RouteKey| route.direct_link() == Some(device);
                self.routing.of_routes(*subnet, change.action == Action::Added, is_it).cloned()
            }
            _ => None,
        };
        known.unwrap_or(Cause::unknown(now))
    }
}
