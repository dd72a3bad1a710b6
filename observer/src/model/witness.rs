//! Follows events between reads, then tells what each read changed and who did it.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::actor::{Actor, ActorKind};
use super::attribution::Attribution;
use super::change::{self, Action, Change, Object};
use super::coverage::Coverage;
use super::entry::{Cause, Entry};
use super::event::{Content, Event, Item, Message, Verb};
use super::fact::{self, Facts, Key, Property};
use super::mirror::{self, Effect, Origin};
use super::name::Name;
use super::network::Network;
use super::relevance::{self, Relevance};
use super::route::Route;
use super::scope::Scope;
use super::story::{Step, Story};

/// Workload churn alone starts no read, so past this many steps one is asked for to clear them.
const STEPS_BEFORE_READ: usize = 10_000;
/// Past this many steps, or messages during one read, attribution is given up until the next.
const MOST_STEPS: usize = 100_000;

pub type Causes = HashMap<Key, Cause>;

#[derive(Debug, Default)]
pub struct Settlement {
    /// Settled and transient changes, oldest first.
    pub entries: Vec<Entry>,
    pub causes: Causes,
    pub blips: HashMap<Object, u64>,
    /// There were too many events to follow, so the changes have no actor.
    pub overwhelmed: bool,
}

pub struct Witness {
    scope: Arc<Scope>,
    settled: Arc<Network>,
    mirror: Network,
    coverage: Coverage,
    attribution: Attribution,
    stories: HashMap<Key, Story>,
    steps: usize,
    reads_begun: u64,
    /// Messages since the read in progress began, which it may not show.
    unread: Option<Vec<Message>>,
    /// The value of `reads_begun` when events were last missed, until a later read settles.
    blind_since: Option<u64>,
    overwhelmed: bool,
    /// Events come with their task.
    sees_tasks: bool,
}

impl Witness {
    pub fn new(scope: Arc<Scope>, sees_tasks: bool) -> Self {
        Self {
            scope,
            settled: Arc::default(),
            mirror: Network::default(),
            coverage: Coverage::default(),
            attribution: Attribution::default(),
            stories: HashMap::new(),
            steps: 0,
            reads_begun: 0,
            unread: None,
            blind_since: Some(0),
            overwhelmed: false,
            sees_tasks,
        }
    }

    /// The last read that settled.
    pub fn settled(&self) -> &Arc<Network> {
        &self.settled
    }

    /// That read with every message since played onto it.
    pub fn expected(&self) -> &Network {
        &self.mirror
    }

    pub fn attribution(&self) -> &Attribution {
        &self.attribution
    }

    /// A missed event may have been the last word on any fact, so no story can be trusted.
    pub fn lose_events(&mut self) {
        self.blind_since = Some(self.reads_begun);
        self.stories = HashMap::new();
        self.steps = 0;
        self.attribution = Attribution::default();
    }

    pub fn observe(&mut self, event: &Event) -> Relevance {
        if let Some(route) = self.attribution.claim_prefix_route(event)
            && let Some(step) = self.last_step(&route)
        {
            step.cause.actor = event.task.clone();
        }
        match &event.content {
            Content::Message(message) => self.observe_message(event, message),
            Content::Notifier { unannounced: Some(ip) } => {
                self.attribution.remember(None, (*ip).into(), event);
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
        if self.steps.max(self.unread.as_ref().map_or(0, Vec::len)) >= MOST_STEPS {
            self.overwhelmed = true;
            self.unread.iter_mut().for_each(Vec::clear);
            self.lose_events();
        }
        self.unread.iter_mut().for_each(|unread| unread.push(message.clone()));
        let actor = self.attribution.actor_of(event, message, &self.mirror);
        let mut relevance =
            relevance::beyond_facts(message, &self.mirror, &self.coverage, &self.scope.declared);
        let effects = mirror::apply(&mut self.mirror, message);
        if self.admit(message) || self.blind_since.is_some() {
            relevance = Relevance::Change;
        }
        if effects.is_empty() && actor.is_process() {
            self.correct_inference(message, Cause { time: event.time, actor: actor.clone() });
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
        if self.steps > STEPS_BEFORE_READ { relevance.max(Relevance::Detail) } else { relevance }
    }

    /// Grows the coverage by what a message brought, and returns whether that was a link.
    fn admit(&mut self, message: &Message) -> bool {
        let (coverage, network, scope) = (&mut self.coverage, &self.mirror, &self.scope);
        match &message.item {
            _ if message.verb == Verb::Delete => {}
            Item::Link(link) => return coverage.admit_link(link, scope),
            Item::Address(address) => coverage.admit_address(network, address, scope),
            Item::Route(route) => coverage.admit_route(network, route, scope),
            Item::Nexthop(..) => {
                for route in network.all_routes().filter(|route| route.nexthop.is_some()) {
                    coverage.admit_route(network, route, scope);
                }
            }
            Item::Rule(_) => {}
        }
        false
    }

    /// A process deleted a route that was thought gone already: it was not, and this is who did it.
    fn correct_inference(&mut self, message: &Message, cause: Cause) {
        if let (Item::Route(route), Verb::Delete) = (&message.item, message.verb)
            && let Some(step) = self.last_step(route).filter(|step| step.inferred)
        {
            step.cause = cause;
        }
    }

    fn last_step(&mut self, route: &Route) -> Option<&mut Step> {
        let (key, _) = fact::of_route(&self.mirror, route)?;
        self.stories.get_mut(&key)?.steps.last_mut()
    }

    fn record(&mut self, effect: Effect, covered: bool, cause: Cause) {
        let Effect { key, old, new, origin } = effect;
        if self.blind_since.is_some() {
            return;
        }
        // Plumbing is followed in case it turns out to be an uplink, and forgotten when it goes.
        if !covered && new.is_none() {
            self.steps -= self.stories.remove(&key).map_or(0, |story| story.steps.len());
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
        self.stories
            .entry(key)
            .or_insert_with(|| Story { start: old, steps: Vec::with_capacity(1) })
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
    ) -> Settlement {
        self.coverage.merge(coverage);
        let old = self.coverage.facts(&self.settled, &self.scope);
        let new = self.coverage.facts(&network, &self.scope);
        let mut settlement = self.explain(change::diff(&old, &new), (&old, &new), &network, now);
        settlement.overwhelmed = std::mem::take(&mut self.overwhelmed);
        self.restart_from(network, coverage, now);
        settlement
    }

    /// Until the next read, follows the baseline's links too: a veth that has lost its address is
    /// out of the fingerprint, and can still drift further.
    pub fn follow_links_of(&mut self, baseline: &Coverage) {
        self.coverage.merge_devices(baseline);
    }

    /// New rules cover other things, which is no change to the network.
    pub fn rescope(&mut self, scope: Arc<Scope>) {
        self.coverage = Coverage::of(&self.settled, &scope);
        self.coverage.merge(&Coverage::of(&self.mirror, &scope));
        self.scope = scope;
    }

    fn restart_from(&mut self, network: Arc<Network>, coverage: &Coverage, now: Timestamp) {
        self.mirror = Network::clone(&network);
        self.settled = network;
        self.coverage = coverage.clone();
        self.blind_since = self.blind_since.filter(|since| *since == self.reads_begun);
        for message in self.unread.take().unwrap_or_default() {
            mirror::apply(&mut self.mirror, &message);
            self.admit(&message);
        }
        self.attribution.prune(&self.mirror, now);
    }

    fn explain(
        &mut self,
        changes: Vec<Change>,
        (old, new): (&Facts, &Facts),
        network: &Network,
        now: Timestamp,
    ) -> Settlement {
        let mut settlement = Settlement::default();
        for (key, mut story) in std::mem::take(&mut self.stories) {
            if !self.coverage.includes(&key, &self.scope) {
                continue;
            }
            let Some(mut told) = story.take_until(new.get(&key), self.reads_begun) else {
                continue;
            };
            if old.get(&key) != new.get(&key)
                && let Some(last) = told.steps.pop()
            {
                settlement.causes.insert(key.clone(), last.cause);
            }
            // Setting up or tearing down a link is part of its coming or going.
            if !matches!(&key, Key::Property(name, _) if !link_is_in_both(old, new, name)) {
                *settlement.blips.entry(key.object()).or_default() +=
                    told.into_transients(&key, &mut settlement.entries);
            }
            if !story.steps.is_empty() {
                self.stories.insert(key, story);
            }
        }
        self.steps = self.stories.values().map(|story| story.steps.len()).sum();
        for change in &changes {
            if !settlement.causes.contains_key(&change.key) {
                settlement
                    .causes
                    .insert(change.key.clone(), self.cause_without_story(change, network, now));
            }
        }
        for change in change::join_replacements(changes) {
            let cause = settlement.causes[&change.key].clone();
            settlement.entries.push(Entry::of_change(change, cause, false));
        }
        settlement.entries.sort_by_key(|entry| entry.time);
        settlement
    }

    /// Two things can be read before they are announced.
    fn cause_without_story(&self, change: &Change, network: &Network, now: Timestamp) -> Cause {
        let known = match &change.key {
            Key::Property(_, Property::Carrier) if self.sees_tasks => {
                Some(Cause { time: now, actor: Actor::kernel() })
            }
            Key::Address(device, cidr, _)
                if cidr.addr().is_ipv6()
                    && change.action == Action::Added
                    && self.blind_since.is_none() =>
            {
                network
                    .link_named(device)
                    .and_then(|link| self.attribution.adder(link.id, cidr.addr(), now))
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
