//! Follows events between reads, then tells what each read changed and who did it.
//!
//! This file has the tracker's state. `events` and `below_routes` apply each event to that state, and `reads`
//! explains each read and starts again from it.

mod below_routes;
mod events;
mod reads;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::actor::Cause;
use super::resolver::ActorResolver;
use super::timeline::Timeline;
use crate::model::event::Message;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::harm::plumbing::Plumbing;
use crate::model::managed::learning::Act;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::pair::Pair;
use crate::model::paths::detached_ports::DetachedPorts;
use crate::model::paths::evidence::PathEvidence;
use crate::model::paths::filter::PathFilter;
use crate::model::paths::routing_steps::RoutingSteps;
use crate::model::reads::touched::Touched;
use crate::model::reads::unexplained_loss::UnexplainedLoss;
use crate::model::side_effects::expected::Expected;

/// Keeps what the events since the last read say has happened, and who did it.
pub struct ChangeTracker {
    scope: Arc<Scope>,
    settled: Arc<Network>,
    expected: Expected,
    coverage: Coverage,
    /// The links that only an event has added to `coverage`.
    new_links: HashSet<Name>,
    path_filter: PathFilter,
    /// The steps since the last read that can move a path.
    routing: RoutingSteps,
    /// The steps that led up to the last read, until `take_path_evidence` takes them.
    settled_routing: RoutingSteps,
    pub detached_ports: DetachedPorts,
    pub plumbing: Plumbing,
    resolver: ActorResolver,
    timelines: HashMap<Key, Timeline>,
    /// Who has touched each control of a covered link, and how many reads had begun by then. Those events do
    /// not give the new value.
    writers: HashMap<Key, (Cause, u64)>,
    /// The number of steps in all timelines.
    steps: usize,
    /// How many objects were touched since the last read by messages about something else.
    side_effects: usize,
    /// What events have touched since the latest read began.
    touched: Touched,
    /// What events touched before that, back to the start of the last read that settled.
    touched_earlier: Touched,
    reads_begun: u64,
    /// The messages since the read in progress began, which that read may not show.
    unread: Option<Vec<Message>>,
    last_event: Timestamp,
    /// The time of the last event before the latest read began.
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
            expected: Expected::default(),
            coverage: Coverage::default(),
            new_links: HashSet::new(),
            path_filter: PathFilter::default(),
            routing: RoutingSteps::default(),
            settled_routing: RoutingSteps::default(),
            detached_ports: DetachedPorts::default(),
            plumbing: Plumbing::default(),
            resolver: ActorResolver::default(),
            timelines: HashMap::new(),
            writers: HashMap::new(),
            steps: 0,
            side_effects: 0,
            touched: Touched::default(),
            touched_earlier: Touched::default(),
            reads_begun: 0,
            unread: None,
            last_event: Timestamp::MIN,
            read_began_after: Timestamp::MIN,
            lost_events_at: Some(0),
            overwhelmed: false,
            sees_tasks,
        }
    }

    /// Returns the last read that settled.
    pub fn settled(&self) -> &Arc<Network> {
        &self.settled
    }

    /// Returns the last read that settled, with every later message applied to it.
    pub fn expected(&self) -> &Network {
        self.expected.network()
    }

    /// Whether `expected` lacks events, and so says nothing about the kernel.
    pub fn is_stale(&self) -> bool {
        self.lost_events_at.is_some()
    }

    /// Whether the read in progress has everything that the last read and the events since then
    /// lead to. If not, one of its dumps may have skipped entries.
    pub fn confirms(&self, read: &Network) -> bool {
        let during_read = self.unread.as_deref().unwrap_or_default();
        !self.is_stale()
            && UnexplainedLoss::between(Pair::new(self.expected(), read))
                .without(during_read)
                .is_empty()
    }

    /// Returns who recently added this address. An address that failed duplicate detection is no
    /// fact, so it has no timeline that names its actor.
    pub fn adder_of(&self, key: &Key, now: Timestamp) -> Option<&Cause> {
        let Key::Address(device, cidr, _) = key else {
            return None;
        };
        self.resolver.adder(self.settled.link_named(device)?.id, cidr.addr(), now)
    }

    /// The steps that no read has explained yet. Those of one fact are in order.
    pub fn acts(&self) -> impl Iterator<Item = Act<'_>> {
        self.timelines.iter().flat_map(|(key, timeline)| {
            let steps = timeline.steps.iter();
            steps.map(move |step| Act {
                key,
                is_present: step.value.is_some(),
                actor: &step.cause.actor,
                time: step.cause.time,
            })
        })
    }

    /// Returns the evidence of who moved the paths of the read that has just settled.
    pub fn take_path_evidence(&mut self) -> PathEvidence<'_> {
        let last_steps = self.timelines.iter().filter_map(|(key, timeline)| {
            Some((key.clone(), timeline.steps.last()?.cause.clone()))
        });
        PathEvidence {
            late_causes: last_steps.collect(),
            steps: std::mem::take(&mut self.settled_routing),
            expected: self.expected.network(),
        }
    }

    /// Notes that events were lost. A lost event may have changed any fact after its recorded
    /// steps, so all steps are dropped and nobody is named until a later read has settled.
    pub fn lose_events(&mut self) {
        self.lost_events_at = Some(self.reads_begun);
        self.timelines = HashMap::new();
        self.writers = HashMap::new();
        self.routing = RoutingSteps::default();
        self.steps = 0;
        self.resolver = ActorResolver::default();
    }
}
