//! Follows events between reads, then tells what each read changed and who did it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::actor::{Actor, ActorKind};
use super::cause::{Cause, Causes, cause_of};
use super::event::{Content, Event, Item, Message, Verb};
use super::relevance::{self, Relevance};
use super::replay::{FactChange, Origin, Replay};
use super::resolver::ActorResolver;
use super::timeline::{Step, Timeline};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Action, Change, diff, join_replacements};
use crate::model::facts::extract;
use crate::model::facts::key::{Facts, Key, Object, Property};
use crate::model::facts::scope::Scope;
use crate::model::history::Entry;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::route::Slot;
use crate::model::reads::unexplained_loss::UnexplainedLoss;

/// Workload churn alone starts no read, so past this many steps one is asked for to clear them.
const STEPS_BEFORE_READ: usize = 10_000;
/// Past this many steps, touched objects, or messages during one read, events are no longer
/// followed until the next. That bounds the memory and the time that they take.
const MOST_STEPS: usize = 100_000;

#[derive(Debug, Default)]
pub struct SettledChanges {
    /// Settled and transient changes, oldest first.
    pub entries: Vec<Entry>,
    pub causes: Causes,
    pub blips: HashMap<Object, u64>,
    /// There were too many events to follow, so the changes have no actor.
    pub overwhelmed: bool,
}

pub struct ChangeTracker {
    scope: Arc<Scope>,
    settled: Arc<Network>,
    expected: Replay,
    coverage: Coverage,
    resolver: ActorResolver,
    timelines: HashMap<Key, Timeline>,
    steps: usize,
    /// Since the last read, by messages about something else.
    touched: usize,
    reads_begun: u64,
    /// Messages since the read in progress began, which it may not show.
    unread: Option<Vec<Message>>,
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
            resolver: ActorResolver::default(),
            timelines: HashMap::new(),
            steps: 0,
            touched: 0,
            reads_begun: 0,
            unread: None,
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

    /// A lost event may have changed any fact after the steps recorded for it, so all steps are
    /// dropped and nobody is named until a later read has settled.
    pub fn lose_events(&mut self) {
        self.lost_events_at = Some(self.reads_begun);
        self.timelines = HashMap::new();
        self.steps = 0;
        self.resolver = ActorResolver::default();
    }

    pub fn observe(&mut self, event: &Event) -> Relevance {
        if let Some((route, time)) = self.resolver.earlier_prefix_route(event)
            && let Some(step) =
                self.last_step(&Item::Route(route)).filter(|step| step.cause.time == time)
        {
            step.cause.actor = event.task.clone();
        }
        match &event.content {
            Content::Message(message) => self.observe_message(event, message),
            Content::Notifier { unannounced: Some(ip) } => {
                self.resolver.remember(None, (*ip).into(), event);
                Relevance::None
            }
            Content::ForwardingOn => {
                self.resolver.note_forwarding_on(event);
                Relevance::None
            }
            Content::Notifier { unannounced: None } | Content::Unrelated => Relevance::None,
            Content::Unreadable => {
                self.lose_events();
                Relevance::Change
            }
        }
    }

    fn observe_message(&mut self, event: &Event, message: &Message) -> Relevance {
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
        let (effects, admitted) = self.replay(message);
        if admitted || self.is_stale() {
            relevance = Relevance::Change;
        }
        if effects.is_empty() && actor.is_process() {
            self.correct_removal(message, Cause { time: event.time, actor: actor.clone() });
        }
        for effect in effects {
            let covered = self.coverage.includes(&effect.key, &self.scope);
            if covered {
                relevance = Relevance::Change;
            }
            let by_kernel =
                effect.origin == Origin::Carrier && event.task.kind != ActorKind::Unknown;
            let actor = if by_kernel { Actor::kernel() } else { actor.clone() };
            self.record(effect, covered, Cause { time: event.time, actor });
        }
        let wants_read = self.steps.max(self.touched) > STEPS_BEFORE_READ;
        if wants_read { relevance.max(Relevance::Detail) } else { relevance }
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

    /// Also returns whether the message added a link that was not covered before.
    fn replay(&mut self, message: &Message) -> (Vec<FactChange>, bool) {
        let applied = self.expected.apply(message);
        // While stale no steps are kept, and a missed removal leaves its object here.
        self.touched += applied.touched + usize::from(self.is_stale());
        (applied.changes, message.verb != Verb::Delete && self.admit(&message.item, &applied.slots))
    }

    fn admit(&mut self, item: &Item, slots: &BTreeSet<Slot>) -> bool {
        let (coverage, network, scope) = (&mut self.coverage, self.expected.network(), &self.scope);
        match item {
            Item::Link(link) => return coverage.admit_link(link, scope),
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

    /// A process deleted a route or rule that the replay had already removed: as a side effect that
    /// did not happen, or as one of two that look the same. So this process is the cause.
    fn correct_removal(&mut self, message: &Message, cause: Cause) {
        if message.verb == Verb::Delete
            && let Some(step) = self.last_step(&message.item).filter(|step| step.value.is_none())
        {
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
        if !covered && old.is_none() && matches!(key, Key::Property(..)) {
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
        let mut settled = self.explain(diff(&old, &new), (&old, &new), &network, now);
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
        self.settled = network;
        self.coverage = coverage.clone();
        self.lost_events_at = self.lost_events_at.filter(|since| *since == self.reads_begun);
        for message in self.unread.take().unwrap_or_default() {
            if self.keeps_up() {
                self.replay(&message);
            }
        }
        self.resolver.prune(self.expected.network(), now);
    }

    fn explain(
        &mut self,
        changes: Vec<Change>,
        (old, new): (&Facts, &Facts),
        network: &Network,
        now: Timestamp,
    ) -> SettledChanges {
        let (mut settled, mut disputed): (SettledChanges, Vec<Key>) = Default::default();
        for (key, mut timeline) in std::mem::take(&mut self.timelines) {
            if !self.coverage.includes(&key, &self.scope) {
                continue;
            }
            let Some(mut seen) = timeline.take_until(new.get(&key), self.reads_begun) else {
                if old.get(&key) != new.get(&key) {
                    disputed.push(key);
                }
                continue;
            };
            if old.get(&key) != new.get(&key)
                && let Some(last) = seen.steps.pop()
            {
                settled.causes.insert(key.clone(), last.cause);
            }
            // Setting up or tearing down a link is part of its coming or going.
            if !matches!(&key, Key::Property(name, _) if !link_is_in_both(old, new, name)) {
                *settled.blips.entry(key.object()).or_default() +=
                    seen.into_transients(&key, &mut settled.entries);
            }
            if !timeline.steps.is_empty() {
                self.timelines.insert(key, timeline);
            }
        }
        self.steps = self.timelines.values().map(|timeline| timeline.steps.len()).sum();
        for change in &changes {
            if !settled.causes.contains_key(&change.key) {
                settled
                    .causes
                    .insert(change.key.clone(), self.cause_without_event(change, network, now));
            }
        }
        // Or the property of a new link would be taken for its maker's doing.
        for key in disputed {
            settled.causes.entry(key).or_insert(Cause::unknown(now));
        }
        for change in join_replacements(changes) {
            let cause = cause_of(&change, &settled.causes).cloned().unwrap_or(Cause::unknown(now));
            settled.entries.push(Entry::of_change(change, cause, false));
        }
        settled.entries.sort_by_key(|entry| entry.time);
        settled
    }

    /// A read can show two things before their message comes: carrier, which is the kernel's doing,
    /// and an IPv6 address whose adder is already known.
    fn cause_without_event(&self, change: &Change, network: &Network, now: Timestamp) -> Cause {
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
            _ => None,
        };
        known.unwrap_or(Cause::unknown(now))
    }
}

fn link_is_in_both(old: &Facts, new: &Facts, name: &Name) -> bool {
    let link = Key::Link(name.clone());
    old.contains_key(&link) && new.contains_key(&link)
}
