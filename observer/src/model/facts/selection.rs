//! The facts of a network that a coverage selects.

use super::coverage::Coverage;
use super::extract;
use super::key::{Fact, Facts, Key};
use super::scope::Scope;
use crate::model::network::Network;
use crate::model::network::route::Route;
use crate::model::network::section::Section;

impl Coverage {
    /// With only the routes of the `v1:` fingerprint.
    pub fn facts(&self, network: &Network, scope: &Scope) -> Facts {
        self.all_facts(network, scope, false)
    }

    pub(crate) fn all_facts(&self, network: &Network, scope: &Scope, static_routes: bool) -> Facts {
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
        for route in network.all_routes().filter(is_fact) {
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

    /// As `facts`, without those from places where `other` did not look.
    pub(crate) fn facts_beside(&self, network: &Network, other: &Network, scope: &Scope) -> Facts {
        where_both_looked(self.facts(network, scope), network, other)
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
