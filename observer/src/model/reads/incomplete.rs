//! Keeps an interrupted dump from looking like a removal.

use crate::model::network::Network;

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
