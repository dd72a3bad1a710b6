//! Removes from a snapshot what is particular to one node.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::route_text::{RouteOrder, RouteText};
use crate::model::facts::snapshot::{LinkSummary, Snapshot};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::rule::is_single;
use crate::model::network::section::{ROUTES, SectionValue};
use crate::model::requirements::declarations::Declared;
use crate::sections::describe;

/// The word that replaces each of the node's own addresses.
const OWN_ADDRESS: &str = "self";

/// Returns the snapshot without what is particular to the node. Addresses become their subnets, and
/// metrics become ranks. MAC addresses, paths and source addresses are removed. So are floating
/// addresses, with every link, route and rule that exists only for them.
pub fn without_node_specifics(snapshot: &Snapshot, declared: &Declared) -> Snapshot {
    let specifics = NodeSpecifics::new(snapshot, declared);
    let static_routes = snapshot.sections.get(&ROUTES.into()).into_iter();
    let static_routes = static_routes.flat_map(|section| section.facts.keys().map(Name::as_str));
    let routes =
        snapshot.routes.iter().map(String::as_str).chain(static_routes).map(RouteText::parse);
    let order = RouteOrder::new(
        routes.filter(|route| specifics.keeps(route) && !specifics.has_floating_source(route)),
    );

    let mut sections = snapshot.sections.clone();
    for (title, section) in &mut sections {
        // Nodes agree on a list if they use the same entries of it.
        let in_use = std::mem::take(&mut section.in_use);
        section.facts.extend(in_use.iter().map(|(name, value)| (name.clone(), value.clone())));
        for (name, listing) in std::mem::take(&mut section.listings) {
            let lines = listing
                .lines
                .iter()
                .map(|line| Name::from_escaped(specifics.mask_own_addresses(line)));
            let common =
                describe(title).common_part(&name, &Listing { lines: lines.collect(), ..listing });
            section.facts.remove(&name);
            if let Some(SectionValue { text, listing, .. }) = common {
                section.facts.insert(name.clone(), text);
                section.listings.extend(listing.map(|listing| (name, listing)));
            }
        }
        let fact = |(name, value): (&Name, &Name)| match title.as_str() {
            ROUTES => Some((Name::from_escaped(specifics.route(name, &order)?), value.clone())),
            _ if specifics.is_for_floating(describe(title).link_of(name).as_deref()) => None,
            _ => Some((name.clone(), Name::from_escaped(specifics.mask_own_addresses(value)))),
        };
        section.facts = section.facts.iter().filter_map(fact).collect();
    }
    let links = snapshot.links.iter().filter(|link| !specifics.is_for_floating(Some(&link.name)));
    let rules = snapshot.rules.iter().filter(|rule| !specifics.names_floating(rule));
    Snapshot {
        links: links.map(|link| specifics.link(link)).collect(),
        routes: snapshot.routes.iter().filter_map(|text| specifics.route(text, &order)).collect(),
        rules: rules.map(|rule| specifics.mask_own_addresses(rule)).collect(),

        sections,
        ..Snapshot::default()
    }
}

fn link_cidrs(link: &LinkSummary) -> impl Iterator<Item = IpNet> {
    link.addresses.iter().filter_map(|address| address.parse().ok())
}

fn single_address(word: &str) -> Option<IpAddr> {
    word.parse().ok().or_else(|| word.parse().ok().filter(is_single).map(|cidr| cidr.addr()))
}

/// What is needed to tell which parts of a snapshot are particular to its node.
struct NodeSpecifics<'a> {
    addresses: HashSet<IpAddr>,
    declared: &'a Declared,
    /// The links that hold a floating address or wait for one, and have no other address.
    links_for_floating: HashSet<&'a str>,
    /// The links that are the master of some link in the snapshot.
    masters: HashSet<&'a Name>,
}

impl<'a> NodeSpecifics<'a> {
    fn new(Snapshot { links, .. }: &'a Snapshot, declared: &'a Declared) -> Self {
        let is_for_floating = |link: &&LinkSummary| {
            !declared.floating.is_empty()
                && link.kind.may_carry_floating()
                && link_cidrs(link).all(|cidr| declared.is_floating(cidr.addr()))
        };
        Self {
            addresses: links.iter().flat_map(link_cidrs).map(|cidr| cidr.addr()).collect(),
            declared,
            links_for_floating: links
                .iter()
                .filter(is_for_floating)
                .map(|link| &*link.name)
                .collect(),
            masters: links.iter().filter_map(|link| link.master.as_ref()).collect(),
        }
    }

    fn is_for_floating(&self, link: Option<&str>) -> bool {
        link.is_some_and(|link| self.links_for_floating.contains(link))
    }

    fn link(&self, link: &LinkSummary) -> LinkSummary {
        // A bridge with no port in the snapshot serves workloads. Its MTU follows its containers,
        // and its subnet is often assigned to this node alone.
        let is_for_workloads = link.kind == LinkKind::Bridge && !self.masters.contains(&link.name);
        let subnets: BTreeSet<String> = link_cidrs(link)
            .filter(|cidr| !is_single(cidr) && !self.declared.is_floating(cidr.addr()))
            .map(|cidr| match is_for_workloads {
                true => format!("/{}", cidr.prefix_len()),
                false => cidr.trunc().to_string(),
            })
            .collect();
        LinkSummary {
            mtu: if is_for_workloads { 0 } else { link.mtu },
            mac: None,
            addresses: subnets.into_iter().collect(),
            ..link.clone()
        }
    }

    /// The text of a route in the shape, or `None` if the route is left out.
    fn route(&self, text: &str, order: &RouteOrder) -> Option<String> {
        let route = RouteText::parse(text);
        let rank = order.rank(&route);
        // A node that holds a floating address may use it as the source of its only default route.
        // That route stays, since the other nodes have it without the source.
        let is_only_default = route.is_default() && rank.is_none();
        if !self.keeps(&route) || (self.has_floating_source(&route) && !is_only_default) {
            return None;
        }
        let body = self.mask_own_addresses(route.body);
        Some(match rank {
            Some(rank @ 2..) => format!("{body} (choice {rank})"),
            _ => body,
        })
    }

    /// Whether a route can be common to the group. A route through a link for floating addresses
    /// cannot, nor can a `local` route for a single address or around a floating address.
    fn keeps(&self, route: &RouteText) -> bool {
        let is_own = |prefix: IpNet| {
            let mut floating = self.declared.floating.iter();
            is_single(&prefix) || floating.any(|floating| prefix.contains(&floating.address))
        };
        !route.local_prefix().is_some_and(is_own)
            && !route.words_after("dev").any(|link| self.is_for_floating(Some(link)))
    }

    fn has_floating_source(&self, route: &RouteText) -> bool {
        route.source.is_some_and(|ip| self.declared.is_floating(ip))
    }

    fn names_floating(&self, text: &str) -> bool {
        text.split(' ').filter_map(single_address).any(|ip| self.declared.is_floating(ip))
    }

    fn mask_own_addresses(&self, text: &str) -> String {
        // An address in a rule can have a comma or a port after it.
        let mask = |word: &str| {
            let ends = [
                word,
                word.trim_end_matches(','),
                word.rsplit_once(':').map_or(word, |(address, _)| address),
            ];
            let own = ends
                .into_iter()
                .find(|start| single_address(start).is_some_and(|ip| self.addresses.contains(&ip)));
            own.map_or(word.to_owned(), |own| format!("{OWN_ADDRESS}{}", &word[own.len()..]))
        };
        text.split(' ').map(mask).collect::<Vec<String>>().join(" ")
    }
}
