//! Keeps a dump that skipped an entry without saying so from looking like a removal.

use crate::model::network::route::Route;
use crate::model::network::rule::Rule;
use crate::model::network::{Address, Network};

/// What a read lacks, though no event accounts for that.
///
/// These dumps resume by position, and can skip an entry without saying so when others come and
/// go meanwhile. So such a loss is believed only when a second read shows it too.
#[derive(Debug, Default)]
pub struct UnexplainedLoss {
    addresses: Vec<Address>,
    routes: Vec<Route>,
    rules: Vec<Rule>,
}

impl UnexplainedLoss {
    pub fn find(settled: &Network, expected: &Network, read: &Network) -> Self {
        let addresses = settled.addresses.values().filter(|address| {
            !address.is_link_local()
                && !read.addresses.contains_key(&address.id)
                && expected.addresses.contains_key(&address.id)
        });
        let routes = settled
            .all_routes()
            .filter(|route| expected.has_route(route) && !read.has_route(route));
        let rules = settled
            .rules
            .iter()
            .filter(|rule| expected.rules.contains(rule) && !read.rules.contains(rule));
        Self {
            addresses: addresses.copied().collect(),
            routes: routes.cloned().collect(),
            rules: rules.cloned().collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty() && self.routes.is_empty() && self.rules.is_empty()
    }

    /// Puts back what the read before this one still had, and returns whether there was any.
    pub fn restore_unconfirmed(mut self, earlier: &Network, read: &mut Network) -> bool {
        self.addresses.retain(|address| earlier.addresses.contains_key(&address.id));
        self.routes.retain(|route| earlier.has_route(route));
        self.rules.retain(|rule| earlier.rules.contains(rule));
        let restored = !self.is_empty();
        read.addresses.extend(self.addresses.into_iter().map(|address| (address.id, address)));
        self.routes.into_iter().for_each(|route| read.add_route(route));
        read.rules.extend(self.rules);
        restored
    }
}
