//! Explains each read by the steps that led up to it, and makes it the new starting point.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::ChangeTracker;
use crate::model::attribution::actor::{Actor, Cause};
use crate::model::attribution::explanation::{SettledChanges, explain, follow_new_links};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::delta::Delta;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property, RouteKey};
use crate::model::facts::scope::Scope;
use crate::model::facts::value::Facts;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::route::{KeptRoutes, Protocol, Route, Slot};
use crate::model::pair::Pair;
use crate::model::reads::touched::{Reread, Touched};
use crate::model::shared::SharedMap;
use crate::model::subset::Subset;

impl ChangeTracker {
    pub fn begin_read(&mut self) {
        self.reads_begun += 1;
        self.read_began_after = self.last_event;
        self.unread = Some(Vec::new());
        self.touched_earlier.merge(std::mem::take(&mut self.touched));
    }

    /// Makes the next read ask for all links. This is for when a notifier chain ran and no message
    /// says for which link.
    pub fn reread_all_links(&mut self) {
        (self.touched.links, self.touched.addresses) = (Subset::ANY, Subset::ANY);
    }

    /// Returns what the read that has just begun has to ask the kernel for.
    pub fn reread(&self, is_poll: bool, dumps_all: bool) -> Reread {
        let (mut touched, network) = (self.touched_earlier.clone(), self.expected.network());
        let Touched { links, addresses, slots, exits, mtus, .. } = &mut touched;
        // Past the limit on routes, only a full dump shows whether enough of them have gone.
        match exits.get().filter(|_| self.settled.kept_routes < KeptRoutes::Subnets) {
            Some(exits) => {
                exits.iter().for_each(|link| slots.add(self.expected.slots_through(*link)))
            }
            None => *slots = Subset::ANY,
        }
        let may_have_mtu =
            |route: &Route| !route.options.is_empty() || route.protocol == Protocol::Advertised;
        let ipv6 = network.routes.iter().take_while(|_| *mtus).filter(|(slot, _)| slot.is_ipv6());
        slots
            .add(ipv6.filter(|(_, routes)| routes.iter().any(may_have_mtu)).map(|(slot, _)| *slot));
        // Settings, sysctls and the remaining time of a lease change with no message.
        if is_poll {
            links.add(self.coverage.links(network).map(|link| link.id));
            addresses.add(self.coverage.links(network).map(|link| link.id));
        }
        let leased = network.addresses.values().filter(|address| address.valid_for.is_some());
        addresses.add(leased.map(|address| address.id.link));
        let with_routes = |slot: &Slot| (*slot, network.routes_in(slot).to_vec());
        let slots = slots.get().map(|slots| slots.iter().map(with_routes).collect());
        Reread { last: self.settled.clone(), touched, slots, is_poll, dumps_all }
    }

    pub fn abandon_read(&mut self) {
        self.unread = None;
    }

    /// Sets the network that the first read is compared with. Call this before the first `settle`.
    pub fn start_from(&mut self, network: Arc<Network>) {
        self.settled = network;
    }

    /// Takes a read as the truth, and returns what changed since the last one. `coverage` is that
    /// of `network` alone.
    pub fn settle(
        &mut self,
        network: Arc<Network>,
        coverage: &Coverage,
        now: Timestamp,
    ) -> SettledChanges {
        self.coverage.merge(coverage);
        let networks = Pair::new(&*self.settled, &network);
        let mut delta = Delta::between(networks);
        self.timelines.keys().chain(self.writers.keys()).for_each(|key| delta.add(key));
        let (mut new_links, mut renamed): (HashSet<Name>, Vec<Pair<Name>>) = Default::default();
        for (_, links) in SharedMap::differences(networks.map(|network| &network.links)) {
            match (links.old, links.new.filter(|link| coverage.has_device(&link.name))) {
                (None, Some(link)) => drop(new_links.insert(link.name.clone())),
                (Some(old), Some(new)) if old.name != new.name => {
                    renamed.push(Pair::new(old, new).map(|link| link.name.clone()))
                }
                _ => {}
            }
        }
        // A link that is made anew can have the values of the last one, and has still got them afresh.
        let known = self
            .settled
            .links
            .values()
            .map(|link| &link.name)
            .take_while(|_| !new_links.is_empty());
        delta.add_section_facts(
            &self.settled,
            &known.filter(|name| new_links.contains(name)).cloned().collect(),
        );
        let facts = self.coverage.facts_in(&delta, networks, &self.scope);
        // A route's key is large, so the copy that its steps have is used from here on.
        let shared =
            |key: Key| self.timelines.get_key_value(&key).map_or(key, |(known, _)| known.clone());
        let Pair { old, new } = facts.map(|facts| {
            Facts::from_iter(facts.into_iter().map(|(key, value)| (shared(key), value)))
        });
        self.detached_ports.settle(
            Pair::new(&self.settled, &network),
            &self.coverage,
            &self.scope,
            now,
        );
        let mut timelines = std::mem::take(&mut self.timelines);
        timelines.extend(self.take_writers(Pair::new(&old, &new)));
        timelines.retain(|key, _| self.coverage.includes(key, &self.scope));
        let cause = |change: &Change| self.cause_without_steps(change, &network, now);
        let mut settled =
            explain(&mut timelines, Pair::new(&old, &new), self.reads_begun, cause, now);
        settled.renamed = renamed;
        follow_new_links(&mut settled, &new_links, Pair::new(&old, &new), now);
        self.timelines = timelines;
        self.count_steps();
        settled.overwhelmed = std::mem::take(&mut self.overwhelmed);
        self.restart_from(network, coverage, now);
        settled
    }

    /// Follows the baseline's links too, until the next read. A veth that has lost its address is
    /// out of the fingerprint, but can still drift further.
    pub fn follow_links_of(&mut self, baseline: &Coverage) {
        self.coverage.merge_devices(baseline);
    }

    /// Switches to a new config's rules, without reporting what they newly cover or leave out.
    pub fn rescope(&mut self, scope: Arc<Scope>) {
        self.coverage = Coverage::new(&self.settled, &scope);
        self.coverage.merge(&Coverage::new(self.expected.network(), &scope));
        self.scope = scope;
    }

    /// Switches to the scope of a read that holds fewer routes. `scope` must differ from the
    /// present scope in nothing else.
    pub fn limit_routes(&mut self, scope: Arc<Scope>) {
        self.scope = scope;
    }

    fn restart_from(&mut self, network: Arc<Network>, coverage: &Coverage, now: Timestamp) {
        self.expected.start_from(&network);
        self.side_effects = 0;
        self.touched_earlier = Touched::default();
        self.path_filter.follow(&network);
        self.settled = network;
        self.coverage = coverage.clone();
        self.new_links.clear();
        self.settled_routing = std::mem::take(&mut self.routing);
        // The read may have missed the steps made during it, which then explain the next read.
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

    /// Returns the cause of a change that has no timeline.
    ///
    /// A read can show two things before their message comes: carrier, which is the kernel's doing,
    /// and an IPv6 address whose adder is already known. A subnet's route has no steps of its own.
    /// For a section's fact, the collector may know who changed it.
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
                let is_on_device = |route: &RouteKey| route.direct_link() == Some(device);
                self.routing
                    .last_route_step(*subnet, change.action == Action::Added, is_on_device)
                    .cloned()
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
