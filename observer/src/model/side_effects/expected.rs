//! The last read, with every message since applied to it.

use std::sync::OnceLock;

use super::affected::Affected;
use super::index::Index;
use super::replay::{self, Applied};
use crate::model::event::Message;
use crate::model::network::route::Slot;
use crate::model::network::{Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::paths::path::RouteRole;

/// The network that the next read should find, if every event arrived and was understood.
#[derive(Default)]
pub struct Expected {
    network: Network,
    index: Index,
    /// The last read and its index. An index that a burst of messages has edited lies scattered among what
    /// that burst has freed, and would keep all those pages resident, so each read starts from this one.
    read: (Network, Index),
    has_moving_route: OnceLock<bool>,
}

impl Expected {
    pub fn start_from(&mut self, read: &Network) {
        let (last, index) = &mut self.read;
        index.follow(Pair::new(last, read));
        *last = read.clone();
        (self.network, self.index) = self.read.clone();
        self.has_moving_route.take();
    }

    /// Whether any path takes a routing daemon's route. No message edits the paths, so one search serves all.
    pub fn has_moving_route(&self) -> bool {
        *self.has_moving_route.get_or_init(|| {
            let mut routes = self.network.paths.iter().filter_map(|(_, path)| path.route.as_ref());
            routes.any(|route| route.role == RouteRole::Moving)
        })
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn ports_of(&self, master: LinkId) -> impl Iterator<Item = &Link> {
        self.index.ports_of.get(master).filter_map(|id| self.network.links.get(&id))
    }

    pub fn slots_through(&self, link: LinkId) -> impl Iterator<Item = Slot> {
        self.index.ipv4_routes_through.get(link).chain(self.index.ipv6_routes_through.get(link))
    }

    pub fn apply(&mut self, message: &Message) -> Applied {
        let affected = Affected::by(message, &self.network, &self.index);
        replay::apply(message, affected, &mut self.network, &mut self.index)
    }
}
