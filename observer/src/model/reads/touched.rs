//! Tracks what events can have changed since a read. Of a large table, only that part is read
//! again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::event::{Item, Message, Verb};
use crate::model::network::route::{Route, Slot};
use crate::model::network::{Link, LinkId, Network};
use crate::model::subset::Subset;

#[derive(Clone, Debug, Default)]
pub struct Touched {
    /// The links to read again, with their addresses.
    pub links: Subset<LinkId>,
    pub slots: Subset<Slot>,
    /// The links whose routes may have been removed, or have changed flags or options, without a
    /// message.
    pub exits: Subset<LinkId>,
    pub rules_or_nexthops: bool,
    /// Whether a covered link's queues, filters, offloads or permanent neighbours were touched.
    pub below_routes: bool,
}

impl Touched {
    /// Notes what a message touches. `network` is the state before the message.
    pub fn note(&mut self, message: &Message, network: &Network) {
        match &message.item {
            Item::Link(link) => {
                let known = network.links.get(&link.id);
                // Masters and peers are read again too. For example, a veth gets no message when
                // its other end leaves the namespace.
                let related =
                    known.into_iter().chain([link]).flat_map(|link| [link.master, link.peer]);
                self.links.add(related.flatten().chain([link.id]));
                let state = |link: &Link| (link.up, link.carrier, link.mtu, link.master);
                self.exits
                    .add(known.filter(|known| state(known) != state(link)).map(|known| known.id));
                self.rules_or_nexthops = true;
            }
            Item::Address(address) => {
                let link = address.id.link;
                self.links.add([link]);
                // When IPv6 is switched off on a link, the removal of its addresses is the only
                // sign that its routes are gone.
                let mut ipv6 =
                    network.addresses_on(link).rev().take_while(|other| other.ip().is_ipv6());
                let is_last = address.ip().is_ipv6() && ipv6.all(|other| other.id == address.id);
                self.exits.add((message.verb == Verb::Delete && is_last).then_some(link));
            }
            Item::Route(route) => self.slots.add([route.slot]),
            Item::Nexthop(..) | Item::Rule(_) => self.rules_or_nexthops = true,
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.links.merge(other.links);
        self.slots.merge(other.slots);
        self.exits.merge(other.exits);
        self.rules_or_nexthops |= other.rules_or_nexthops;
        self.below_routes |= other.below_routes;
    }
}

/// What a read needs in order to fetch only the touched part of a large table.
pub struct Reread {
    /// The last read that settled.
    pub last: Arc<Network>,
    /// The links to ask for, with their addresses. `None` means all links.
    pub links: Option<BTreeSet<LinkId>>,
    /// The touched slots, each with the routes that it should have after the events. `None` means
    /// all slots.
    pub slots: Option<BTreeMap<Slot, Vec<Route>>>,
    pub rules_or_nexthops: bool,
    pub below_routes: bool,
}
