//! Explains each read by the steps that led up to it, and starts again from it.

use std::sync::Arc;

use jiff::Timestamp;

use crate::model::attribution::actor::Actor;
use crate::model::attribution::cause::Cause;
use crate::model::attribution::explanation::{SettledChanges, explain};
use crate::model::attribution::path_filter::PathFilter;
use crate::model::attribution::replay::Replay;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property, RouteKey};
use crate::model::facts::scope::Scope;
use crate::model::network::Network;

use super::ChangeTracker;

impl ChangeTracker {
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
        self.path_filter = PathFilter::of(&network);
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
