//! A network as it is stored.
//!
//! These types are apart from the model's, so that changing those changes no file. A new field here
//! needs a default that says "not looked at", or a new format.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Route, RouteKind, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::section::{Section, SectionFact, Value};
use crate::model::network::{
    Address, AddressId, AddressScope, AddressState, Link, LinkId, Network,
};

#[derive(Serialize, Deserialize)]
pub(super) struct StoredNetwork {
    links: Vec<StoredLink>,
    addresses: Vec<StoredAddress>,
    routes: Vec<StoredRoute>,
    rules: Vec<StoredRule>,
    #[serde(default)]
    sections: BTreeMap<Name, StoredSection>,
}

#[derive(Serialize, Deserialize)]
struct StoredLink {
    id: LinkId,
    name: Name,
    altnames: Vec<Name>,
    kind: Name,
    up: bool,
    carrier: bool,
    mtu: u32,
    master: Option<LinkId>,
    permanent_mac: Option<String>,
    virtual_router: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredAddress {
    link: LinkId,
    cidr: IpNet,
    peer: Option<IpAddr>,
    scope: AddressScope,
    state: AddressState,
    temporary: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredRoute {
    table: u32,
    destination: IpNet,
    from: Option<IpNet>,
    tos: u8,
    metric: u32,
    kind: RouteKind,
    source: Option<IpAddr>,
    hops: Vec<StoredHop>,
}

#[derive(Serialize, Deserialize)]
struct StoredHop {
    link: LinkId,
    gateway: Option<IpAddr>,
    weight: u16,
}

#[derive(Serialize, Deserialize)]
struct StoredRule {
    ipv6: bool,
    priority: u32,
    inverted: bool,
    from: Option<IpNet>,
    to: Option<IpNet>,
    input: Option<Name>,
    output: Option<Name>,
    options: BTreeMap<String, String>,
    action: RuleAction,
}

#[derive(Serialize, Deserialize)]
struct StoredSection {
    places: Vec<String>,
    facts: BTreeMap<Name, StoredFact>,
}

#[derive(Serialize, Deserialize)]
struct StoredFact {
    value: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<Name>,
    places: Vec<String>,
}

impl From<&Network> for StoredNetwork {
    fn from(network: &Network) -> Self {
        let link = |link: &Link| {
            let Link {
                id,
                name,
                altnames,
                kind,
                up,
                carrier,
                mtu,
                master,
                permanent_mac,
                virtual_router,
                ..
            } = link.clone();
            StoredLink {
                id,
                name,
                altnames,
                kind,
                up,
                carrier,
                mtu,
                master,
                permanent_mac,
                virtual_router,
            }
        };
        let address = |&Address { id, scope, state, temporary, .. }: &Address| StoredAddress {
            link: id.link,
            cidr: id.cidr,
            peer: id.peer,
            scope,
            state,
            temporary,
        };
        let hop = |Hop { link, gateway, weight, .. }: Hop| StoredHop { link, gateway, weight };
        let route = |route: &Route| {
            let Slot { table, destination, from, tos, metric } = route.slot;
            let (kind, source) = (route.kind, route.source);
            let hops = network.hops_of(route).into_iter().map(hop).collect();
            StoredRoute { table, destination, from, tos, metric, kind, source, hops }
        };
        let rule = |rule: &Rule| {
            let Rule { ipv6, priority, inverted, from, to, input, output, options, action } =
                rule.clone();
            StoredRule { ipv6, priority, inverted, from, to, input, output, options, action }
        };
        let fact = |(name, SectionFact { value, places }): (Name, SectionFact)| {
            (name, StoredFact { value: value.text, detail: value.detail, places })
        };
        let section = |(name, Section { places, facts, .. }): (Name, Section)| {
            (name, StoredSection { places, facts: facts.into_iter().map(fact).collect() })
        };
        Self {
            links: network.links.values().map(link).collect(),
            addresses: network.addresses.values().map(address).collect(),
            routes: network.all_routes().map(route).collect(),
            rules: network.rules.iter().map(rule).collect(),
            sections: network.sections.clone().into_iter().map(section).collect(),
        }
    }
}

impl From<StoredNetwork> for Network {
    fn from(stored: StoredNetwork) -> Self {
        let mut network = Self::default();
        for link in stored.links {
            let StoredLink {
                id,
                name,
                altnames,
                kind,
                up,
                carrier,
                mtu,
                master,
                permanent_mac,
                virtual_router,
            } = link;
            let link = Link {
                id,
                name,
                altnames,
                kind,
                up,
                carrier,
                mtu,
                master,
                permanent_mac,
                virtual_router,
                ..Link::default()
            };
            network.links.insert(id, link);
        }
        for StoredAddress { link, cidr, peer, scope, state, temporary } in stored.addresses {
            let id = AddressId { link, cidr, peer };
            let (autoconfigured, valid_for, position) = (false, None, 0);
            let address =
                Address { id, scope, state, temporary, autoconfigured, valid_for, position };
            network.addresses.insert(id, address);
        }
        let hop = |StoredHop { link, gateway, weight }: StoredHop| Hop {
            link,
            gateway,
            weight,
            dead: false,
        };
        for route in stored.routes {
            let StoredRoute { table, destination, from, tos, metric, kind, source, hops } = route;
            let slot = Slot { table, destination, from, tos, metric };
            let hops = hops.into_iter().map(hop).collect();
            network.add_route(Route {
                slot,
                kind,
                source,
                hops,
                nexthop: None,
                kernel_managed: false,
            });
        }
        for rule in stored.rules {
            let StoredRule { ipv6, priority, inverted, from, to, input, output, options, action } =
                rule;
            network.rules.insert(Rule {
                ipv6,
                priority,
                inverted,
                from,
                to,
                input,
                output,
                options,
                action,
            });
        }
        let fact = |(name, StoredFact { value, detail, places }): (Name, StoredFact)| {
            (name, SectionFact { value: Value { text: value, detail }, places })
        };
        let section = |(name, StoredSection { places, facts }): (Name, StoredSection)| {
            (name, Section { places, facts: facts.into_iter().map(fact).collect(), error: None })
        };
        network.set_sections(stored.sections.into_iter().map(section).collect());
        network
    }
}
