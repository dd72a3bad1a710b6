//! What a snapshot and the paths are derived from, and what has changed in that since an earlier read.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::coverage::Coverage;
use super::delta::Delta;
use super::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::rule::Rule;
use crate::model::network::{LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

/// A network, with the rules about what counts in it. The default is the empty network, from which a first
/// read differs in everything.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    pub network: Network,
    pub coverage: Arc<Coverage>,
    pub scope: Scope,
}

impl Basis {
    pub fn new(network: &Network, scope: &Scope) -> Self {
        let coverage = Arc::new(Coverage::new(network, scope));
        Self { network: network.clone(), coverage, scope: scope.clone() }
    }

    /// Whether the same rules hold for both. If not, nothing that was derived from one is good for the other.
    /// Apart from the floating addresses, what was learnt acts through the coverage, which `delta` compares.
    pub fn has_rules_of(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|Self { network, scope, .. }| {
            let floating: BTreeSet<_> = scope.floating().collect();
            (Scope { learnt: Arc::default(), ..scope.clone() }, floating, network.kept_routes)
        });
        ours == theirs
    }

    /// The links that differ in themselves, in their addresses, in their default routes or in their coverage.
    pub fn changed_links(bases: Pair<&Self>) -> HashSet<Name> {
        let networks = bases.map(|basis| &basis.network);
        let links =
            SharedMap::differences(networks.map(|network| &network.links)).map(|(id, _)| *id);
        let addresses = Network::changed_addresses(networks);
        let exits = networks.map(|network| -> HashSet<LinkId> {
            network
                .default_routes()
                .flat_map(|route| network.hops_of(route))
                .map(|hop| hop.link)
                .collect()
        });
        let ids = links.chain(addresses.map(|(id, _)| id.link)).chain(&exits.old ^ &exits.new);
        let mut names = Coverage::shift(bases.map(|basis| &*basis.coverage)).links;
        names.extend(
            ids.flat_map(|id| networks.map(|network| network.name_of(id))).flatten().cloned(),
        );
        names
    }

    /// The objects that differ, and those that the two coverages treat differently.
    pub fn delta(bases: Pair<&Self>) -> Delta {
        let networks = bases.map(|basis| &basis.network);
        let (mut delta, shift) =
            (Delta::between(networks), Coverage::shift(bases.map(|basis| &*basis.coverage)));
        for network in networks {
            let links = network.links.values().take_while(|_| !shift.links.is_empty());
            let mut ids: BTreeSet<LinkId> = BTreeSet::new();
            for link in links.filter(|link| shift.links.contains(&link.name)) {
                let addresses =
                    network.addresses_on(link.id).map(|address| (address.id.cidr, address.id.peer));
                delta.add_link(&link.name).extend(addresses);
                ids.insert(link.id);
            }
            delta.slots.extend(network.slots_through(&ids));
            delta.slots.extend(network.routes_to(shift.subnets.clone()).map(|route| route.slot));
            delta.slots.extend(network.routes.keys().take_while(|_| shift.has_new_roles).copied());
        }
        // What only one network has is already in the delta, so the rest needs a look at one of them.
        let names_one =
            |rule: &&Rule| rule.single_addresses().any(|ip| shift.addresses.contains(&ip));
        let rules = networks.old.rules.iter().take_while(|_| !shift.addresses.is_empty());
        delta.rules.extend(rules.filter(names_one).cloned());
        delta.add_section_facts(networks.old, &shift.links);
        delta
    }
}
