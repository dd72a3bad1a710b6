//! Notices a dump that may have skipped an entry without saying so.

use std::collections::HashSet;

use crate::model::event::{Item, Message};
use crate::model::network::route::{Route, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressId, Network};
use crate::model::pair::Pair;
use crate::model::subset::Subset;

/// What a read lacks, though no event removed it. If there is any, only a thorough read is trusted.
#[derive(Debug, Default)]
pub struct UnexplainedLoss {
    pub addresses: Vec<Address>,
    pub routes: Vec<Route>,
    pub rules: Vec<Rule>,
}

impl UnexplainedLoss {
    /// Finds what `expected` has and `read` lacks. Routes are compared only in `slots`.
    pub fn among(expected: &Network, read: &Network, slots: &Subset<Slot>) -> Self {
        let addresses = expected.addresses.values().filter(|address| {
            !address.is_link_local() && !read.addresses.contains_key(&address.id)
        });
        Self {
            addresses: addresses.copied().collect(),
            routes: lost_routes(Pair::new(expected, read), slots),
            rules: expected.rules.difference(&read.rules).cloned().collect(),
        }
    }

    /// Leaves out whatever was announced during the read, since it may have come too late to be in
    /// the dump.
    pub fn without(mut self, during_read: &[Message]) -> Self {
        let (mut addresses, mut slots, mut rules): (
            HashSet<AddressId>,
            HashSet<Slot>,
            HashSet<&Rule>,
        ) = Default::default();
        for message in during_read {
            match &message.item {
                Item::Address(address) => drop(addresses.insert(address.id)),
                Item::Route(route) => drop(slots.insert(route.slot)),
                Item::Rule(rule) => drop(rules.insert(rule)),
                Item::Link(_) | Item::Nexthop(..) => {}
            }
        }
        self.addresses.retain(|address| !addresses.contains(&address.id));
        self.routes.retain(|route| !slots.contains(&route.slot));
        self.rules.retain(|rule| !rules.contains(rule));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty() && self.routes.is_empty() && self.rules.is_empty()
    }
}

/// The expected routes in the slots `among` that the read lacks.
pub fn lost_routes(expected_and_read: Pair<&Network>, among: &Subset<Slot>) -> Vec<Route> {
    let lost = Network::slots_among(expected_and_read, among).flat_map(
        |(_, Pair { old: expected, new: found })| {
            expected.iter().filter(|route| !found.iter().any(|candidate| candidate.is_same(route)))
        },
    );
    lost.cloned().collect()
}
