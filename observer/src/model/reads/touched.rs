//! What events can have altered since a read. Of a large table, only that is read again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::event::{Item, Message, Verb};
use crate::model::network::route::{Route, Slot};
use crate::model::network::{Link, LinkId, Network};
use crate::model::subset::Subset;

#[derive(Clone, Debug, Default)]
pub struct Touched {
    /// With their addresses.
    pub links: Subset<LinkId>,
    pub slots: Subset<Slot>,
    /// The routes through these can have gone, or have other flags or options, with no message.
    pub exits: Subset<LinkId>,
    pub rules_or_nexthops: bool,
}

impl Touched {
    /// `network` is as before the message.
    pub fn note(&mut self, message: &Message, network: &Network) {
        match &message.item {
            Item::Link(link) => {
                let known = network.links.get(&link.id);
                // A veth is not told that its other end has left the namespace.
                let related =
                    known.into_iter().chain([link]).flat_map(|own| [own.master, own.peer]);
                self.links.add(related.flatten().chain([link.id]));
                let state = |own: &Link| (own.up, own.carrier, own.mtu, own.master);
                self.exits.add(known.filter(|own| state(own) != state(link)).map(|own| own.id));
                self.rules_or_nexthops = true;
            }
            Item::Address(address) => {
                let link = address.id.link;
                self.links.add([link]);
                // Switching IPv6 off announces nothing else.
                let mut ipv6 =
                    network.addresses_on(link).rev().take_while(|own| own.ip().is_ipv6());
                let is_last = address.ip().is_ipv6() && ipv6.all(|own| own.id == address.id);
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
    }
}

/// What a read needs in order to leave the rest of a large table alone.
pub struct Reread {
    /// The last read that settled.
    pub last: Arc<Network>,
    /// To be asked for, with their addresses. `None` is all.
    pub links: Option<BTreeSet<LinkId>>,
    /// The touched slots, with the routes that the events leave there. `None` is all.
    pub slots: Option<BTreeMap<Slot, Vec<Route>>>,
    pub rules_or_nexthops: bool,
}
