//! What was in `model::doubt`. The daemon itself fills nothing into a read.

use crate::model::network::Network;
pub use crate::model::reads::incomplete::Incomplete;
pub use crate::model::reads::unexplained_loss::UnexplainedLoss as Unexplained;

#[doc(hidden)]
impl Incomplete {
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

#[doc(hidden)]
impl Unexplained {
    pub fn find(settled: &Network, expected: &Network, read: &Network) -> Self {
        Self::of(settled, read).also_in(expected)
    }

    /// Puts back what the read before this one still had, and returns whether there was any.
    pub fn restore_unconfirmed(self, earlier: &Network, read: &mut Network) -> bool {
        let lost = self.also_in(earlier);
        let restored = !lost.is_empty();
        read.addresses.extend(lost.addresses.into_iter().map(|address| (address.id, address)));
        lost.routes.into_iter().for_each(|route| read.add_route(route));
        read.rules.extend(lost.rules);
        restored
    }

    fn also_in(mut self, network: &Network) -> Self {
        self.addresses.retain(|address| network.addresses.contains_key(&address.id));
        self.routes.retain(|route| network.has_route(route));
        self.rules.retain(|rule| network.rules.contains(rule));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::{WAN, address, node};

    #[test]
    fn a_flawed_read_removes_nothing() {
        let whole = node(&[], &[address(WAN, "192.0.2.100/32")]);
        let mut skipped = Network { routes: Default::default(), ..node(&[], &[]) };
        Incomplete { addresses: true, ..Incomplete::default() }.fill(&mut skipped, &whole);
        assert!(
            Unexplained::find(&whole, &whole, &skipped).restore_unconfirmed(&whole, &mut skipped)
        );
        assert_eq!(skipped, whole);
    }
}
