//! The last read, with every message since applied to it.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::affected::Affected;
use super::index::Index;
use super::replay::{self, Applied};
use crate::model::event::{Item, Message};
use crate::model::network::route::{Route, Slot};
use crate::model::network::{Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::reads::unexplained_loss::{UnexplainedLoss, lost_routes};
use crate::model::subset::Subset;

/// The network that the next read should find, if every event arrived and was understood.
#[derive(Default)]
pub struct Expected {
    read: Arc<Network>,
    /// The copy is made when the first message arrives, so that a read does not wait for it.
    edited: Option<Edited>,
    whole: OnceLock<Network>,
}

/// A copy of the read. Routes can be most of a network, so they are copied only when needed.
struct Edited {
    network: Network,
    copied_slots: BTreeSet<Slot>,
    index: Index,
    /// Whether the index also covers the slots that were not copied. That is put off, since a
    /// message about a route does not need it.
    has_indexed_routes: bool,
}

impl Edited {
    fn new(read: &Network) -> Self {
        Self {
            network: read.without_routes(),
            copied_slots: BTreeSet::new(),
            index: Index::new(read),
            has_indexed_routes: false,
        }
    }

    fn index_routes(&mut self, read: &Network) {
        if !std::mem::replace(&mut self.has_indexed_routes, true) {
            let others = read.routes.iter().filter(|(slot, _)| !self.copied_slots.contains(slot));
            self.index
                .set_routes(others.flat_map(|(_, routes)| routes).chain(self.network.all_routes()));
        }
    }

    fn copy(&mut self, slot: Slot, read: &Network) {
        if self.copied_slots.insert(slot) {
            self.network.routes.extend(read.routes.get(&slot).map(|routes| (slot, routes.clone())));
        }
    }
}

impl Expected {
    pub fn new(read: Arc<Network>) -> Self {
        Self { read, ..Self::default() }
    }

    /// The expected network, with no cost. Of the routes, it may hold only the slots that a message
    /// was prepared for or applied to.
    pub fn partial(&self) -> &Network {
        self.edited.as_ref().map_or(&self.read, |edited| &edited.network)
    }

    /// The expected network with all its routes, which costs a copy of them.
    pub fn whole(&self) -> &Network {
        let Some(Edited { network, copied_slots, .. }) = &self.edited else {
            return &self.read;
        };
        self.whole.get_or_init(|| {
            let others = self.read.routes.iter().filter(|(slot, _)| !copied_slots.contains(slot));
            let mut whole = network.clone();
            whole.routes.extend(others.map(|(slot, routes)| (*slot, routes.clone())));
            whole
        })
    }

    pub fn routes_in(&self, slot: Slot) -> &[Route] {
        let edited = self.edited.as_ref().filter(|edited| edited.copied_slots.contains(&slot));
        let network = edited.map_or(&*self.read, |edited| &edited.network);
        network.routes_in(&slot)
    }

    pub fn ports_of(&self, master: LinkId) -> impl Iterator<Item = &Link> {
        self.edited.iter().flat_map(move |Edited { network, index, .. }| {
            index.ports_of.get(master).filter_map(|id| network.links.get(&id))
        })
    }

    pub fn slots_through(&mut self, link: LinkId) -> impl Iterator<Item = Slot> {
        let edited = self.edited.get_or_insert_with(|| Edited::new(&self.read));
        edited.index_routes(&self.read);
        let index = &edited.index;
        index.ipv4_routes_through.get(link).chain(index.ipv6_routes_through.get(link))
    }

    /// Finds the expected objects that a later read lacks. That read asked the kernel only for
    /// `read_slots`, and took its other routes from the last read.
    pub fn missing_from(&self, later: &Network, read_slots: &Subset<Slot>) -> UnexplainedLoss {
        let Some(Edited { network, copied_slots, .. }) = &self.edited else {
            return UnexplainedLoss::among(&self.read, later, read_slots);
        };
        let mut routes = lost_routes(Pair::new(&self.read, later), read_slots);
        routes.retain(|route| !copied_slots.contains(&route.slot));
        routes.extend(network.all_routes().filter(|route| !later.has_route(route)).cloned());
        UnexplainedLoss { routes, ..UnexplainedLoss::among(network, later, &Subset::default()) }
    }

    /// Copies the route slot that the message is about, so that `partial` holds it.
    pub fn prepare_for(&mut self, message: &Message) {
        if let (Some(edited), Item::Route(route)) = (&mut self.edited, &message.item) {
            edited.copy(route.slot, &self.read);
        }
    }

    pub fn apply(&mut self, message: &Message) -> Applied {
        self.whole.take();
        let edited = self.edited.get_or_insert_with(|| Edited::new(&self.read));
        if !matches!(message.item, Item::Route(_)) {
            edited.index_routes(&self.read);
        }
        let affected = Affected::by(message, &edited.network, &edited.index);
        affected.slots.iter().for_each(|slot| edited.copy(*slot, &self.read));
        replay::apply(message, affected, &mut edited.network, &mut edited.index)
    }
}
