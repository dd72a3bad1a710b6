//! Notices a dump that may have skipped an entry without saying so.

use std::collections::HashSet;

use crate::model::event::{Item, Message};
use crate::model::network::route::{Route, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressId, Network};
use crate::model::pair::Pair;
use crate::model::shared::{SharedMap, SharedSet};

/// What a read lacks, though no event removed it. If there is any, only a thorough read is trusted.
#[derive(Debug, Default)]
pub struct UnexplainedLoss {
    pub addresses: Vec<Address>,
    pub routes: Vec<Route>,
    pub rules: Vec<Rule>,
}

impl UnexplainedLoss {
    /// Finds what the old network, which is the expected one, has and the read lacks.
    pub fn between(networks: Pair<&Network>) -> Self {
        let addresses = SharedMap::differences(networks.map(|network| &network.addresses));
        let addresses =
            addresses.filter_map(|(_, found)| found.old.filter(|_| found.new.is_none()));
        let routes = SharedMap::differences(networks.map(|network| &network.routes));
        let routes = routes.filter_map(|(_, found)| found.old).flatten();
        let rules = SharedSet::differences(networks.map(|network| &network.rules));
        Self {
            addresses: addresses.filter(|address| !address.is_link_local()).copied().collect(),
            routes: routes.filter(|route| !networks.new.has_route(route)).cloned().collect(),
            rules: rules.filter_map(|found| found.old).cloned().collect(),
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
