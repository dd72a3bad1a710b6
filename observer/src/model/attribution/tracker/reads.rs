//! Explains each read by the steps that led up to it, and starts again from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::ChangeTracker;
use crate::model::attribution::actor::{Actor, Cause};
use crate::model::attribution::explanation::{SettledChanges, explain};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::differing_slots::differing_slots;
use crate::model::facts::key::{Key, Property, RouteKey};
use crate::model::facts::scope::Scope;
use crate::model::network::Network;
use crate::model::network::route::{HeldRoutes, Slot};
use crate::model::pair::Pair;
use crate::model::paths::filter::PathFilter;
use crate::model::reads::touched::{Reread, Touched};
use crate::model::side_effects::expected::Expected;
use crate::model::subset::Subset;

impl ChangeTracker {
    pub fn begin_read(&mut self) {
        // Or the read's copy would be a third one.
        self.free_outdated();
        self.reads_begun += 1;
        self.read_began_after = self.last_event;
        self.unread = Some(Vec::new());
        self.touched_earlier.merge(std::mem::take(&mut self.touched));
    }

    /// A notifier chain ran, and no message says for which link.
    pub fn doubt_all_links(&mut self) {
        self.touched.links = Subset::ANY;
    }

    /// What the read that has just begun has to ask for.
    pub fn reread(&mut self) -> Reread {
        let Touched { mut links, mut slots, exits, rules_or_nexthops } =
            self.touched_earlier.clone();
        // Past the limit, only a walk shows whether enough routes have gone.
        match exits.get().filter(|_| self.settled.held_routes < HeldRoutes::Subnets) {
            Some(exits) => {
                exits.iter().for_each(|link| slots.add(self.expected.slots_through(*link)))
            }
            None => slots = Subset::ANY,
        }
        // Settings, sysctls and the time left of a lease change with no message.
        let network = self.expected.in_part();
        links.add(self.coverage.links(network).map(|link| link.id));
        let leased = network.addresses.values().filter(|address| address.valid_for.is_some());
        links.add(leased.map(|address| address.id.link));
        let with_routes = |slot: &Slot| (*slot, self.expected.routes_in(*slot).to_vec());
        Reread {
            last: self.settled.clone(),
            links: links.get().cloned(),
            slots: slots.get().map(|slots| slots.iter().map(with_routes).collect()),
            rules_or_nexthops,
        }
    }

    pub fn abandon_read(&mut self) {
        self.unread = None;
    }

    /// Before the first `settle`, which then finds no change in it.
    pub fn start_from(&mut self, network: Arc<Network>) {
        self.settled = network;
    }

    /// Freeing a large network takes milliseconds, which `settle` leaves for after it is published.
    pub fn free_outdated(&mut self) {
        self.outdated = None;
    }

    /// Takes a read as the truth. `coverage` is that of `network` alone.
    pub fn settle(
        &mut self,
        network: Arc<Network>,
        coverage: &Coverage,
        now: Timestamp,
    ) -> SettledChanges {
        let changed = differing_slots(Pair::new(&self.settled, &network), &Subset::ANY);
        self.settle_with(network, coverage, changed, now)
    }

    /// The same, for a caller that knows the `slots` whose routes differ from the last read's.
    pub fn settle_with(
        &mut self,
        network: Arc<Network>,
        coverage: &Coverage,
        mut slots: BTreeSet<Slot>,
        now: Timestamp,
    ) -> SettledChanges {
        self.coverage.merge(coverage);
        slots.extend(self.timelines.keys().filter_map(Key::slot));
        let networks = Pair::new(&*self.settled, &network);
        let Pair { old, new } = self.coverage.facts_in(&slots, networks, &self.scope);
        self.detached_ports.settle(
            Pair::new(&self.settled, &network),
            &self.coverage,
            &self.scope,
            now,
        );
        let mut timelines = std::mem::take(&mut self.timelines);
        timelines.retain(|key, _| self.coverage.includes(key, &self.scope));
        let cause = |change: &Change| self.cause_without_steps(change, &network, now);
        let mut settled =
            explain(&mut timelines, Pair::new(&old, &new), self.reads_begun, cause, now);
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
        self.coverage = Coverage::new(&self.settled, &scope);
        self.coverage.merge(&Coverage::new(self.expected.whole(), &scope));
        self.scope = scope;
    }

    /// For a read that has fewer routes. `scope` differs from the present one in nothing else.
    pub fn limit_routes(&mut self, scope: Arc<Scope>) {
        self.scope = scope;
    }

    fn restart_from(&mut self, network: Arc<Network>, coverage: &Coverage, now: Timestamp) {
        self.outdated = Some(std::mem::replace(&mut self.expected, Expected::new(network.clone())));
        self.side_effects = 0;
        self.touched_earlier = Touched::default();
        self.path_filter = PathFilter::new(&network);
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
        self.resolver.prune(self.expected.in_part(), now);
    }

    /// A read can show two things before their message comes: carrier, which is the kernel's doing,
    /// and an IPv6 address whose adder is already known. A subnet's route has no steps of its own,
    /// and for a section's fact the collector may know who changed it.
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
            Key::Section(fact) => network
                .sections
                .get(&fact.section)
                .and_then(|section| section.causes.get(&fact.name))
                .cloned(),
            _ => None,
        };
        known.unwrap_or(Cause::unknown(now))
    }
}
