//! Tracks what events can have changed since a read. Of a large table, only that part is read
//! again.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::event::{Item, Message, Verb};
use crate::model::network::route::{Route, Slot};
use crate::model::network::{Link, LinkId, Network};
use crate::model::subset::Subset;

#[derive(Clone, Debug, Default)]
pub struct Touched {
    pub links: Subset<LinkId>,
    /// The links whose addresses to read again.
    pub addresses: Subset<LinkId>,
    pub slots: Subset<Slot>,
    /// The links whose routes may have been removed, or have changed flags, without a message.
    pub exits: Subset<LinkId>,
    /// Whether a link has a new MTU, which changes the MTU of IPv6 routes without a message.
    pub mtus: bool,
    pub rules: bool,
    pub nexthops: bool,
    /// The covered links whose queues, filters, offloads or permanent neighbours were touched.
    pub below_routes: Subset<LinkId>,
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
                let state = |link: &Link| (link.up, link.carrier, link.master);
                let has_new_state = known.is_some_and(|known| state(known) != state(link));
                self.exits.add(has_new_state.then_some(link.id));
                self.mtus |= known.is_some_and(|known| known.mtu != link.mtu);
                if has_new_state || known.is_none() || message.verb == Verb::Delete {
                    self.addresses.add([link.id]);
                    self.nexthops = true;
                }
            }
            Item::Address(address) => {
                let link = address.id.link;
                self.links.add([link]);
                self.addresses.add([link]);
                // When IPv6 is switched off on a link, the removal of its addresses is the only
                // sign that its routes are gone.
                let mut ipv6 =
                    network.addresses_on(link).rev().take_while(|other| other.ip().is_ipv6());
                let is_last = address.ip().is_ipv6() && ipv6.all(|other| other.id == address.id);
                self.exits.add((message.verb == Verb::Delete && is_last).then_some(link));
            }
            Item::Route(route) => self.slots.add([route.slot]),
            Item::Nexthop(..) => self.nexthops = true,
            Item::Rule(_) => self.rules = true,
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.links.merge(other.links);
        self.addresses.merge(other.addresses);
        self.slots.merge(other.slots);
        self.exits.merge(other.exits);
        self.below_routes.merge(other.below_routes);
        self.mtus |= other.mtus;
        self.rules |= other.rules;
        self.nexthops |= other.nexthops;
    }
}

/// What a read needs in order to fetch only the touched part of a large table.
pub struct Reread {
    /// The last read that settled.
    pub last: Arc<Network>,
    pub touched: Touched,
    /// The touched slots, each with the routes that it should have after the events. `None` means all slots.
    pub slots: Option<BTreeMap<Slot, Vec<Route>>>,
    /// Whether the read also looks for what changes with no event: the settings of all covered links, and
    /// every path.
    pub is_poll: bool,
    /// Whether the periodic full dumps of the large tables are due.
    pub dumps_all: bool,
}
