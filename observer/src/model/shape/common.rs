//! Takes out of a snapshot what is the node's own.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::route_text::{RouteOrder, RouteText};
use crate::model::facts::snapshot::{LinkSummary, Snapshot};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::rule::is_single;
use crate::model::network::section::ROUTES;
use crate::model::requirements::declarations::Declared;
use crate::sections::describe;

/// Stands for any of the node's addresses.
const OWN_ADDRESS: &str = "self";

/// Addresses become their subnets, and metrics an order. MACs, paths and source addresses go, and
/// floating addresses with all that exists only for them.
pub fn without_own(snapshot: &Snapshot, declared: &Declared) -> Snapshot {
    let own = Own::new(snapshot, declared);
    let static_routes = snapshot.sections.get(&ROUTES.into()).into_iter();
    let static_routes = static_routes.flat_map(|section| section.facts.keys().map(Name::as_str));
    let routes =
        snapshot.routes.iter().map(String::as_str).chain(static_routes).map(RouteText::parse);
    let order =
        RouteOrder::new(routes.filter(|route| own.keeps(route) && !own.has_floating_source(route)));

    let mut sections = snapshot.sections.clone();
    for (title, section) in &mut sections {
        let fact = |(name, value): (&Name, &Name)| match title.as_str() {
            ROUTES => Some((Name::from_escaped(own.route(name, &order)?), value.clone())),
            _ if own.is_for_floating(describe(title).link_of(name).as_deref()) => None,
            _ => Some((name.clone(), Name::from_escaped(own.replaced_in(value)))),
        };
        section.facts = section.facts.iter().filter_map(fact).collect();
    }
    let links = snapshot.links.iter().filter(|link| !own.is_for_floating(Some(&link.name)));
    let rules = snapshot.rules.iter().filter(|rule| !own.names_floating(rule));
    Snapshot {
        links: links.map(|link| own.link(link)).collect(),
        routes: snapshot.routes.iter().filter_map(|text| own.route(text, &order)).collect(),
        rules: rules.map(|rule| own.replaced_in(rule)).collect(),

        sections,
        ..Snapshot::default()
    }
}

fn cidrs_of(link: &LinkSummary) -> impl Iterator<Item = IpNet> {
    link.addresses.iter().filter_map(|address| address.parse().ok())
}

fn single_address(word: &str) -> Option<IpAddr> {
    word.parse().ok().or_else(|| word.parse().ok().filter(is_single).map(|cidr| cidr.addr()))
}

struct Own<'a> {
    addresses: HashSet<IpAddr>,
    declared: &'a Declared,
    /// They hold a floating address or wait for one, and have no other.
    links_for_floating: HashSet<&'a str>,
    masters: HashSet<&'a Name>,
}

impl<'a> Own<'a> {
    fn new(Snapshot { links, .. }: &'a Snapshot, declared: &'a Declared) -> Self {
        let is_for_floating = |link: &&LinkSummary| {
            !declared.floating.is_empty()
                && link.kind.may_carry_floating()
                && cidrs_of(link).all(|cidr| declared.is_floating(cidr.addr()))
        };
        Self {
            addresses: links.iter().flat_map(cidrs_of).map(|cidr| cidr.addr()).collect(),
            declared,
            links_for_floating: links
                .iter()
                .filter(is_for_floating)
                .map(|own| &*own.name)
                .collect(),
            masters: links.iter().filter_map(|link| link.master.as_ref()).collect(),
        }
    }

    fn is_for_floating(&self, link: Option<&str>) -> bool {
        link.is_some_and(|link| self.links_for_floating.contains(link))
    }

    fn link(&self, link: &LinkSummary) -> LinkSummary {
        // Its MTU follows its containers, and its subnet is often dealt out to this node alone.
        let is_for_workloads = link.kind == LinkKind::Bridge && !self.masters.contains(&link.name);
        let subnets: BTreeSet<String> = cidrs_of(link)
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

    fn route(&self, text: &str, order: &RouteOrder) -> Option<String> {
        let route = RouteText::parse(text);
        let place = order.place(&route);
        // A holder may give its only default route the floating address as its source.
        let stands_in = route.is_default() && place.is_none();
        if !self.keeps(&route) || (self.has_floating_source(&route) && !stands_in) {
            return None;
        }
        let way = self.replaced_in(route.way);
        Some(match place {
            Some(place @ 2..) => format!("{way} (choice {place})"),
            _ => way,
        })
    }

    fn keeps(&self, route: &RouteText) -> bool {
        let is_own = |prefix: IpNet| {
            let mut floating = self.declared.floating.iter();
            is_single(&prefix) || floating.any(|own| prefix.contains(&own.address))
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

    fn replaced_in(&self, text: &str) -> String {
        let is_own =
            |word: &str| single_address(word).is_some_and(|ip| self.addresses.contains(&ip));
        let words = text.split(' ').map(|word| if is_own(word) { OWN_ADDRESS } else { word });
        words.collect::<Vec<&str>>().join(" ")
    }
}
