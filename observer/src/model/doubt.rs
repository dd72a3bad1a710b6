//! Keeps a flawed read from looking like a removal.

use super::network::{Address, Network};
use super::route::Route;
use super::rule::Rule;

/// The parts of a read that were interrupted, or held something that could not be decoded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Incomplete {
    pub links: bool,
    pub addresses: bool,
    pub routes: bool,
    pub rules: bool,
}

impl Incomplete {
    pub fn any(self) -> bool {
        self != Self::default()
    }

    /// Adds what the read may have skipped. `expected` already lacks what events said was removed.
    pub fn fill(self, read: &mut Network, expected: &Network) {
        if self.links {
            for (id, link) in &expected.links {
                read.links.entry(*id).or_insert_with(|| link.clone());
            }
        }
        if self.addresses {
            for (id, address) in &expected.addresses {
                read.addresses.entry(*id).or_insert(*address);
            }
        }
        if self.routes {
            for (id, nexthop) in &expected.nexthops {
                read.nexthops.entry(*id).or_insert_with(|| nexthop.clone());
            }
            for (slot, routes) in &expected.routes {
                read.routes.entry(*slot).or_insert_with(|| routes.clone());
            }
        }
        if self.rules {
            read.rules.extend(expected.rules.iter().cloned());
        }
    }
}

/// What a read lacks, though no event accounts for that.
///
/// These dumps resume by position, and can skip an entry without saying so when others come and
/// go meanwhile. So such a loss is believed only when a second read shows it too.
#[derive(Debug, Default)]
pub struct Unexplained {
    addresses: Vec<Address>,
    routes: Vec<Route>,
    rules: Vec<Rule>,
}

impl Unexplained {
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
