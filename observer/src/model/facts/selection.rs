//! The facts of a network that a coverage selects.

use super::coverage::{Coverage, is_the_nodes};
use super::delta::Delta;
use super::extract;
use super::key::Key;
use super::scope::Scope;
use super::value::{Fact, Facts};
use crate::model::network::route::Route;
use crate::model::network::section::Section;
use crate::model::network::{Address, AddressId, Link, Network};
use crate::model::pair::Pair;

impl Coverage {
    /// The covered facts of the objects in `delta`. Of its routes, only those that are `wanted` count.
    /// `static_routes` adds the facts of the `routes` section.
    pub(super) fn facts_of(
        &self,
        delta: &Delta,
        (network, scope): (&Network, &Scope),
        static_routes: bool,
        wanted: impl Fn(&Route) -> bool,
    ) -> Facts {
        let (mut facts, mut links): (Vec<Fact>, Vec<&Link>) = Default::default();
        for link in network.links.values().take_while(|_| !delta.links.is_empty()) {
            let Some(addresses) =
                delta.links.get(&link.name).filter(|_| self.has_device(&link.name))
            else {
                continue;
            };
            links.push(link);
            facts.extend(extract::link_facts(network, link));
            facts.extend(extract::setting_facts(network, link));
            let ids = addresses.iter().map(|(cidr, peer)| AddressId {
                link: link.id,
                cidr: *cidr,
                peer: *peer,
            });
            facts.extend(
                ids.filter_map(|id| extract::address_fact(network, network.addresses.get(&id)?)),
            );
        }
        let is_fact = |route: &&Route| {
            scope.always_keeps_route(&route.slot, route.kind)
                || (static_routes && route.protocol.is_static())
        };
        let routes = delta.slots.iter().flat_map(|slot| network.routes_in(slot));
        for route in routes.filter(|route| wanted(route)).filter(is_fact) {
            facts.extend(extract::route_fact(network, route));
            facts.extend(extract::route_options_fact(network, route).filter(|_| static_routes));
        }
        if static_routes {
            let addresses = links.iter().flat_map(|link| network.addresses_on(link.id));
            let addresses = addresses.filter(|address: &&Address| is_the_nodes(address, scope));
            facts.extend(extract::subnet_route_facts(network, addresses));
        }
        facts.extend(
            delta.rules.iter().filter_map(|rule| network.rules.get(rule)).map(extract::rule_fact),
        );
        facts.extend(
            delta
                .in_sections
                .iter()
                .filter_map(|(title, name)| extract::section_fact(network, title, name)),
        );
        facts.retain(|(key, _)| self.includes(key, scope));
        facts.into_iter().collect()
    }

    /// The covered facts of the objects in `delta` in two networks, limited to what both reads looked at.
    pub fn facts_in(&self, delta: &Delta, networks: Pair<&Network>, scope: &Scope) -> Pair<Facts> {
        let static_routes = networks.into_iter().all(Network::has_static_routes);
        let unread = Section::default();
        let is_comparable = |key: &Key| {
            let Key::Section(fact) = key else {
                return true;
            };
            let sections =
                networks.map(|network| network.sections.get(&fact.section).unwrap_or(&unread));
            sections.old.can_compare(sections.new, &fact.name)
        };
        networks.map(|network| {
            let mut facts = self.facts_of(delta, (network, scope), static_routes, |_| true);
            facts.retain(|key, _| is_comparable(key));
            facts
        })
    }
}
