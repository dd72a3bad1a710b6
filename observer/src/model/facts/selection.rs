//! The facts of a network that a coverage selects.

use std::collections::BTreeSet;

use super::coverage::Coverage;
use super::extract;
use super::fingerprint::{fingerprint, fingerprint_with_routes};
use super::key::{Fact, Facts, Key};
use super::scope::Scope;
use super::v1_routes::v1_routes;
use crate::model::network::Network;
use crate::model::network::route::{Route, Slot};
use crate::model::network::section::Section;

impl Coverage {
    /// With only the routes of the `v1:` fingerprint.
    pub fn facts(&self, network: &Network, scope: &Scope) -> Facts {
        self.all_facts(network, scope, false)
    }

    pub(crate) fn all_facts(&self, network: &Network, scope: &Scope, static_routes: bool) -> Facts {
        self.facts_with(network.all_routes(), network, scope, static_routes)
    }

    /// As `all_facts`, with no other routes than these.
    pub(super) fn facts_with<'a>(
        &self,
        routes: impl Iterator<Item = &'a Route>,
        network: &Network,
        scope: &Scope,
        static_routes: bool,
    ) -> Facts {
        let mut facts: Vec<Fact> = Vec::new();
        for link in self.links(network) {
            facts.extend(extract::of_link(network, link));
            facts.extend(extract::of_settings(network, link));
            let addresses = network.addresses_on(link.id);
            facts.extend(addresses.filter_map(|address| extract::of_address(network, address)));
        }
        let is_fact = |route: &&Route| {
            scope.always_holds(&route.slot, route.kind)
                || (static_routes && route.protocol.is_static())
        };
        for route in routes.filter(is_fact) {
            facts.extend(extract::of_route(network, route));
            facts.extend(extract::of_route_options(network, route).filter(|_| static_routes));
        }
        if static_routes {
            facts.extend(extract::of_subnet_routes(network, self.addresses(network, scope)));
        }
        facts.extend(network.rules.iter().map(extract::of_rule));
        facts.extend(extract::of_sections(network));
        facts.retain(|(key, _)| self.includes(key, scope));
        facts.into_iter().collect()
    }

    /// The facts of two networks, to be compared.
    pub(crate) fn comparable_facts(&self, [old, new]: [&Network; 2], scope: &Scope) -> [Facts; 2] {
        let static_routes = old.has_static_routes() && new.has_static_routes();
        [(old, new), (new, old)].map(|(network, other)| {
            where_both_looked(self.all_facts(network, scope, static_routes), network, other)
        })
    }

    /// As `comparable_facts`, with only the routes in `slots`.
    pub(crate) fn facts_in(
        &self,
        slots: &BTreeSet<Slot>,
        networks: [&Network; 2],
        scope: &Scope,
    ) -> [Facts; 2] {
        let static_routes = networks.iter().all(|network| network.has_static_routes());
        [0, 1].map(|own: usize| {
            let routes = slots.iter().flat_map(|slot| networks[own].routes_in(slot));
            let facts = self.facts_with(routes, networks[own], scope, static_routes);
            where_both_looked(facts, networks[own], networks[1 - own])
        })
    }

    /// As `facts`, without those from places where `other` did not look.
    pub(crate) fn facts_beside(&self, network: &Network, other: &Network, scope: &Scope) -> Facts {
        where_both_looked(self.facts(network, scope), network, other)
    }

    /// Their fingerprint.
    pub(crate) fn fingerprint_beside(
        &self,
        network: &Network,
        other: &Network,
        scope: &Scope,
    ) -> String {
        let facts = self.facts_with(std::iter::empty(), network, scope, false);
        let facts = where_both_looked(facts, network, other);
        fingerprint_with_routes(&facts, v1_routes(network, self, scope).iter())
            .unwrap_or_else(|| fingerprint(&self.facts_beside(network, other, scope)))
    }
}

fn where_both_looked(mut facts: Facts, network: &Network, other: &Network) -> Facts {
    let unread = Section::default();
    for (title, section) in network.sections.iter().filter(|_| !other.sections.is_empty()) {
        let counterpart = other.sections.get(title).unwrap_or(&unread);
        for name in section.facts.keys().filter(|name| !section.can_compare(counterpart, name)) {
            facts.remove(&Key::in_section(title, name));
        }
    }
    facts
}
