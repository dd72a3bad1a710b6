//! The facts of a network that a coverage selects.

use std::collections::BTreeSet;

use super::coverage::Coverage;
use super::extract;
use super::fingerprint::{fingerprint, fingerprint_with_routes};
use super::key::Key;
use super::scope::Scope;
use super::v1_routes::v1_routes;
use super::value::{Fact, Facts};
use crate::model::network::Network;
use crate::model::network::route::{Route, Slot};
use crate::model::network::section::Section;
use crate::model::pair::Pair;

impl Coverage {
    /// The covered facts of a network, with only those routes that are in the `v1:` fingerprint.
    pub fn facts(&self, network: &Network, scope: &Scope) -> Facts {
        self.all_facts(network, scope, false)
    }

    /// The covered facts of a network. `static_routes` adds the facts of the `routes` section.
    fn all_facts(&self, network: &Network, scope: &Scope, static_routes: bool) -> Facts {
        self.facts_with(network.all_routes(), network, scope, static_routes)
    }

    /// Like `all_facts`, but considers only the given routes.
    pub(super) fn facts_with<'a>(
        &self,
        routes: impl Iterator<Item = &'a Route>,
        network: &Network,
        scope: &Scope,
        static_routes: bool,
    ) -> Facts {
        let mut facts: Vec<Fact> = Vec::new();
        for link in self.links(network) {
            facts.extend(extract::link_facts(network, link));
            facts.extend(extract::setting_facts(network, link));
            let addresses = network.addresses_on(link.id);
            facts.extend(addresses.filter_map(|address| extract::address_fact(network, address)));
        }
        let is_fact = |route: &&Route| {
            scope.always_keeps_route(&route.slot, route.kind)
                || (static_routes && route.protocol.is_static())
        };
        for route in routes.filter(is_fact) {
            facts.extend(extract::route_fact(network, route));
            facts.extend(extract::route_options_fact(network, route).filter(|_| static_routes));
        }
        if static_routes {
            facts.extend(extract::subnet_route_facts(network, self.addresses(network, scope)));
        }
        facts.extend(network.rules.iter().map(extract::rule_fact));
        facts.extend(extract::section_facts(network));
        facts.retain(|(key, _)| self.includes(key, scope));
        facts.into_iter().collect()
    }

    /// The covered facts of two networks, limited to what both reads looked at.
    pub fn comparable_facts(&self, networks: Pair<&Network>, scope: &Scope) -> Pair<Facts> {
        let static_routes = networks.into_iter().all(Network::has_static_routes);
        comparable(networks, |network| self.all_facts(network, scope, static_routes))
    }

    /// Like `comparable_facts`, but considers only the routes in `slots`.
    pub fn facts_in(
        &self,
        slots: &BTreeSet<Slot>,
        networks: Pair<&Network>,
        scope: &Scope,
    ) -> Pair<Facts> {
        let static_routes = networks.into_iter().all(|network| network.has_static_routes());
        comparable(networks, |network| {
            let routes = slots.iter().flat_map(|slot| network.routes_in(slot));
            self.facts_with(routes, network, scope, static_routes)
        })
    }

    /// Like `facts`, but leaves out the facts from locations that `other` did not read.
    pub fn facts_beside(&self, network: &Network, other: &Network, scope: &Scope) -> Facts {
        where_both_looked(self.facts(network, scope), network, other)
    }

    /// The fingerprint of what `facts_beside` returns.
    pub fn fingerprint_beside(&self, network: &Network, other: &Network, scope: &Scope) -> String {
        let facts = self.facts_with(std::iter::empty(), network, scope, false);
        let facts = where_both_looked(facts, network, other);
        fingerprint_with_routes(&facts, v1_routes(network, self, scope).iter())
            .unwrap_or_else(|| fingerprint(&self.facts_beside(network, other, scope)))
    }
}

/// The facts of each network, without those from locations that the other network did not read.
fn comparable(
    Pair { old, new }: Pair<&Network>,
    facts_of: impl Fn(&Network) -> Facts,
) -> Pair<Facts> {
    Pair::new(
        where_both_looked(facts_of(old), old, new),
        where_both_looked(facts_of(new), new, old),
    )
}

fn where_both_looked(mut facts: Facts, network: &Network, other: &Network) -> Facts {
    let unread = Section::default();
    for (title, section) in &network.sections {
        let counterpart = other.sections.get(title).unwrap_or(&unread);
        for name in section.facts.keys().filter(|name| !section.can_compare(counterpart, name)) {
            facts.remove(&Key::in_section(title, name));
        }
    }
    facts
}
