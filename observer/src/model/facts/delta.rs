//! Finds the objects whose facts may differ between two networks.
//!
//! Making a fact costs far more than comparing two objects, and objects that the networks share are not even
//! compared. So every comparison starts here, and makes only the facts of these objects.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::key::Key;
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Route, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressId, Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shared::{SharedMap, SharedSet};
use crate::sections::describe;

/// Names objects as keys do, without an ifindex. It may name some whose facts are equal.
#[derive(Default)]
pub struct Delta {
    /// Each link stands for its properties, its settings and the routes to its subnets. Of its addresses,
    /// only the listed ones count.
    pub links: BTreeMap<Name, BTreeSet<(IpNet, Option<IpAddr>)>>,
    pub slots: SharedSet<Slot>,
    pub rules: SharedSet<Rule>,
    /// The facts of collectors, each with the name of its section.
    pub in_sections: SharedSet<(Name, Name)>,
}

impl Delta {
    pub fn between(networks: Pair<&Network>) -> Self {
        let mut delta = Self::default();
        delta.compare(networks);
        delta
    }

    /// Every object of these networks.
    pub fn of_all<'a>(networks: impl IntoIterator<Item = &'a Network>) -> Self {
        let (mut delta, empty) = (Self::default(), Network::default());
        networks.into_iter().for_each(|network| delta.compare(Pair::new(&empty, network)));
        delta
    }

    fn compare(&mut self, networks: Pair<&Network>) {
        let mut reassigned: BTreeSet<LinkId> = BTreeSet::new();
        for (id, links) in SharedMap::differences(networks.map(|network| &network.links)) {
            let names = links.map(|link| link.map(|link| &link.name));
            reassigned.extend((names.old != names.new).then_some(*id));
        }
        self.compare_links_and_addresses(networks, &reassigned);
        self.compare_routes(networks, &reassigned);
        let rules = SharedSet::differences(networks.map(|network| &network.rules));
        self.rules.extend(rules.flatten().flatten().cloned());
        self.compare_sections(networks);
    }

    /// Adds the object behind a fact, with the facts that are needed to judge that one.
    pub fn add(&mut self, key: &Key) {
        match key {
            Key::Address(name, cidr, peer) => drop(self.add_link(name).insert((*cidr, *peer))),
            Key::Link(name)
            | Key::Property(name, _)
            | Key::Setting(name, _)
            | Key::SubnetRoute(name, _) => {
                self.add_link(name);
            }
            Key::Route(route) | Key::RouteOptions(route) => drop(self.slots.insert(route.slot)),
            Key::Rule(rule) => drop(self.rules.insert(Rule::clone(rule))),
            Key::Section(fact) => {
                fact.link.iter().for_each(|name| _ = self.add_link(name));
                let names =
                    fact.description().leaders(&fact.name).into_iter().chain([fact.name.clone()]);
                self.in_sections.extend(names.map(|name| (fact.section.clone(), name)));
            }
            Key::Path(_) => {}
        }
    }

    /// Adds the facts that the network's sections have about these links.
    pub fn add_section_facts(&mut self, network: &Network, links: &HashSet<Name>) {
        for (title, section) in network.sections.iter().take_while(|_| !links.is_empty()) {
            let description = describe(title);
            let is_of_one =
                |name: &&Name| description.link_of(name).is_some_and(|link| links.contains(&link));
            section
                .facts
                .keys()
                .filter(is_of_one)
                .for_each(|name| self.add(&Key::in_section(title, name)));
        }
    }

    pub(super) fn add_link(&mut self, name: &Name) -> &mut BTreeSet<(IpNet, Option<IpAddr>)> {
        self.links.entry(name.clone()).or_default()
    }

    /// `reassigned` are the ids that do not stand for a link of the same name in both networks. An object
    /// that refers to one of them can give other facts though it is equal.
    fn compare_links_and_addresses(
        &mut self,
        networks: Pair<&Network>,
        reassigned: &BTreeSet<LinkId>,
    ) {
        let links = networks.map(|network| &network.links);
        let candidates: Vec<Pair<Option<&Link>>> = match reassigned.is_empty() {
            true => SharedMap::differences(links).map(|(_, links)| links).collect(),
            false => SharedMap::pairs(links).map(|(_, links)| links).collect(),
        };
        let addresses = SharedMap::differences(networks.map(|network| &network.addresses));
        let addresses: Vec<Pair<Option<&Address>>> =
            addresses.map(|(_, addresses)| addresses).collect();
        for is_old in [true, false] {
            let (own, other) = (*networks.side(is_old), *networks.side(!is_old));
            let by_name = LazyCell::new(|| -> HashMap<&Name, &Link> {
                let others = reassigned.iter().filter_map(|id| other.links.get(id));
                others.map(|link| (&link.name, link)).collect()
            });
            let counterpart = |link: &Link| match reassigned.contains(&link.id) {
                true => by_name.get(&link.name).copied(),
                false => other.links.get(&link.id),
            };
            for links in &candidates {
                let Some(link) = links.side(is_old) else {
                    continue;
                };
                let same_id = links.side(!is_old).filter(|twin| twin.name == link.name);
                // A link that has kept its id and its name is compared in the first round.
                let is_same = (same_id.is_some() && !is_old)
                    || same_id.or_else(|| counterpart(link)).is_some_and(|twin| {
                        links_give_same_facts(Pair::new(link, twin), Pair::new(own, other))
                    });
                if !is_same {
                    self.add_link(&link.name);
                }
            }
            let moved = reassigned.iter().flat_map(|id| own.addresses_on(*id));
            let differing = addresses.iter().filter_map(|addresses| *addresses.side(is_old));
            for address in differing.chain(moved).filter(|address| address.is_fact()) {
                let Some(link) = own.links.get(&address.id.link) else {
                    continue;
                };
                let twin = counterpart(link).map(|twin| AddressId { link: twin.id, ..address.id });
                if !twin.and_then(|id| other.addresses.get(&id)).is_some_and(Address::is_fact) {
                    self.add_link(&link.name).insert((address.id.cidr, address.id.peer));
                }
            }
        }
    }

    fn compare_routes(&mut self, networks: Pair<&Network>, reassigned: &BTreeSet<LinkId>) {
        let maps = networks.map(|network| &network.routes);
        let has_same_nexthops = networks.old.nexthops == networks.new.nexthops;
        let is_reassigned = |route: &Route| {
            route.nexthop.is_some() || route.hops.iter().any(|hop| reassigned.contains(&hop.link))
        };
        let may_differ = |(_, routes): &(&Slot, Pair<Option<&Vec<Route>>>)| match *routes {
            Pair { old: Some(old), new: Some(new) } if std::ptr::eq(old, new) => {
                new.iter().any(is_reassigned)
            }
            _ => true,
        };
        let candidates: Box<dyn Iterator<Item = _>> =
            match reassigned.is_empty() && has_same_nexthops {
                true => Box::new(SharedMap::differences(maps)),
                false => Box::new(SharedMap::pairs(maps).filter(may_differ)),
            };
        let (mut same_link, mut direct): (Option<Pair<LinkId>>, BTreeSet<&Name>) =
            Default::default();
        for (slot, routes) in candidates {
            let routes = routes.map(|routes| routes.map_or(&[][..], Vec::as_slice));
            if routes_give_same_facts(routes, networks, &mut same_link) {
                continue;
            }
            self.slots.insert(*slot);
            // A route with no gateway can be the one to its link's subnet.
            for (routes, network) in routes.into_iter().zip(networks) {
                for route in routes {
                    let hops = network.borrow_hops(route);
                    let hops = hops.iter().filter(|hop| hop.gateway.is_none());
                    direct.extend(hops.filter_map(|hop| network.name_of(hop.link)));
                }
            }
        }
        direct.into_iter().for_each(|name| _ = self.add_link(name));
    }

    fn compare_sections(&mut self, networks: Pair<&Network>) {
        let titles: BTreeSet<&Name> =
            networks.into_iter().flat_map(|network| network.sections.keys()).collect();
        let none = SharedMap::default();
        for title in titles {
            let facts =
                networks.map(|network| network.sections.get(title).map_or(&none, |own| &own.facts));
            for (name, facts) in SharedMap::differences(facts) {
                let texts = facts.map(|fact| fact.map(|fact| &fact.value.text));
                if texts.old != texts.new {
                    self.add(&Key::in_section(title, name));
                }
            }
        }
    }
}

fn links_give_same_facts(Pair { old, new }: Pair<&Link>, networks: Pair<&Network>) -> bool {
    let master = |link: &Link, network| link.master.and_then(|id| Network::name_of(network, id));
    (&old.kind, old.up, old.carrier, old.mtu, &old.permanent_mac, master(old, networks.old))
        == (&new.kind, new.up, new.carrier, new.mtu, &new.permanent_mac, master(new, networks.new))
        && networks.old.settings_of(old).eq(networks.new.settings_of(new))
}

/// Whether two lists of routes give the same facts, and have the same hops alive. `same_link` caches the last
/// pair of link ids that turned out to have the same name.
fn routes_give_same_facts(
    Pair { old, new }: Pair<&[Route]>,
    Pair { old: old_network, new: new_network }: Pair<&Network>,
    same_link: &mut Option<Pair<LinkId>>,
) -> bool {
    let mut is_same_hop = |(a, b): (&Hop, &Hop)| {
        let links = Some(Pair::new(a.link, b.link));
        if *same_link != links {
            *same_link =
                links.filter(|_| old_network.name_of(a.link) == new_network.name_of(b.link));
        }
        same_link.is_some() && (a.gateway, a.weight, a.dead) == (b.gateway, b.weight, b.dead)
    };
    let is_same = |(a, b): (&Route, &Route)| {
        let (old_hops, new_hops) = (old_network.borrow_hops(a), new_network.borrow_hops(b));
        (a.kind, a.source, a.protocol, old_hops.len())
            == (b.kind, b.source, b.protocol, new_hops.len())
            && (a.options.len() + b.options.len() == 0 || a.options == b.options)
            && old_hops.iter().zip(new_hops.iter()).all(&mut is_same_hop)
    };
    old.len() == new.len() && old.iter().zip(new).all(is_same)
}
