//! A network as it is stored.
//!
//! These types are separate from the model's, so that a change to the model changes no file. A new
//! field here needs a default that means "not looked at", or a new format.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Serialize, Serializer};

use super::paths::StoredPath;
use crate::model::firewall::context::FirewallContext;
use crate::model::network::attributes::{
    AddressAttributes, LinkAttributes, RouteAttributes, RuleAttributes, Unkeyed, is_default,
};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::list_reading::ListReading;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Protocol, Route, RouteKind, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::section::{Section, SectionFact, SectionValue};
use crate::model::network::setting::{Setting, SettingValue};
use crate::model::network::{
    Address, AddressId, AddressScope, AddressState, Link, LinkId, Network,
};

#[derive(Serialize, Deserialize)]
pub(super) struct StoredNetwork<Routes = Vec<StoredRoute>> {
    links: Vec<StoredLink>,
    addresses: Vec<StoredAddress>,
    routes: Routes,
    rules: Vec<StoredRule>,
    #[serde(default)]
    sections: BTreeMap<Name, StoredSection>,
    #[serde(default)]
    paths: Vec<StoredPath>,
    #[serde(default, skip_serializing_if = "is_default")]
    runs_vrrp: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    firewall: Arc<FirewallContext>,
}

#[derive(Serialize, Deserialize)]
struct StoredLink {
    id: LinkId,
    name: Name,
    altnames: Vec<Name>,
    kind: LinkKind,
    up: bool,
    carrier: bool,
    mtu: u32,
    master: Option<LinkId>,
    permanent_mac: Option<String>,
    virtual_router: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    has_local_peer: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    settings: Vec<(Setting, Name)>,
    #[serde(default, skip_serializing_if = "is_default")]
    attributes: Option<Arc<LinkAttributes>>,
}

#[derive(Serialize, Deserialize)]
struct StoredAddress {
    link: LinkId,
    cidr: IpNet,
    peer: Option<IpAddr>,
    scope: AddressScope,
    state: AddressState,
    temporary: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    deprecated: bool,
    /// This field and `advertised` are false in a file that did not record them, until the address
    /// is seen again.
    #[serde(default, skip_serializing_if = "is_default")]
    leased: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    advertised: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    position: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    attributes: Option<AddressAttributes>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredRoute {
    table: u32,
    destination: IpNet,
    from: Option<IpNet>,
    tos: u8,
    metric: u32,
    kind: RouteKind,
    source: Option<IpAddr>,
    hops: Vec<StoredHop>,
    #[serde(default, skip_serializing_if = "is_default")]
    protocol: Protocol,
    #[serde(default, skip_serializing_if = "is_default")]
    options: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    attributes: Option<RouteAttributes>,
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
    #[serde(default, skip_serializing_if = "is_default")]
    attributes: Box<[RuleAttributes]>,
}

#[derive(Serialize, Deserialize)]
struct StoredSection {
    #[serde(rename = "places")]
    locations: Vec<String>,
    facts: BTreeMap<Name, StoredFact>,
}

#[derive(Serialize, Deserialize)]
struct StoredFact {
    value: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<Name>,
    /// The entries in use, if the fact is a list and they were looked at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    in_use: Option<Vec<Name>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    listing: Option<Listing>,
    #[serde(rename = "places")]
    locations: Arc<[String]>,
}

/// Serializes a network's routes. They can be most of a network, so they are converted one at a
/// time as they are written.
pub(super) struct StreamedRoutes<'a>(&'a Network);

impl Serialize for StreamedRoutes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let hop = |Hop { link, gateway, weight, .. }: Hop| StoredHop { link, gateway, weight };
        let route = |route: &Route| {
            let Slot { table, destination, from, tos, metric } = route.slot;
            let Route { kind, source, protocol, options, attributes, hops, .. } =
                self.0.resolved(route);
            let hops = hops.into_iter().map(hop).collect();
            StoredRoute {
                table,
                destination,
                from,
                tos,
                metric,
                kind,
                source,
                hops,
                protocol,
                options,
                attributes,
            }
        };
        serializer.collect_seq(self.0.all_routes().map(route))
    }
}

impl<'a> From<&'a Network> for StoredNetwork<StreamedRoutes<'a>> {
    fn from(network: &'a Network) -> Self {
        let link = |link: &Link| StoredLink {
            id: link.id,
            name: link.name.clone(),
            altnames: link.altnames.clone(),
            kind: link.kind.clone(),
            up: link.up,
            carrier: link.carrier,
            mtu: link.mtu,
            master: link.master,
            permanent_mac: link.permanent_mac.clone(),
            virtual_router: link.virtual_router,
            has_local_peer: link.has_local_peer,
            settings: network.settings_of(link).collect(),
            attributes: link.attributes.clone(),
        };
        let address = |address: &Address| StoredAddress {
            link: address.id.link,
            cidr: address.id.cidr,
            peer: address.id.peer,
            scope: address.scope,
            state: address.state,
            temporary: address.temporary,
            deprecated: address.deprecated,
            leased: address.valid_for.is_some(),
            advertised: address.autoconfigured,
            position: address.position,
            attributes: address.attributes,
        };
        let rule = |rule: &Rule| {
            let Rule { ipv6, priority, inverted, from, to, input, output, options, action, .. } =
                rule.clone();
            let attributes = rule.attributes.0.clone();
            StoredRule {
                ipv6,
                priority,
                inverted,
                from,
                to,
                input,
                output,
                options,
                action,
                attributes,
            }
        };
        let fact = |(name, fact): (&Name, &SectionFact)| {
            let (name, SectionFact { value, locations }) = (name.clone(), fact.clone());
            let in_use = value.reading.map(|reading| reading.in_use);
            (
                name,
                StoredFact {
                    value: value.text,
                    detail: value.detail,
                    in_use,
                    listing: value.listing,
                    locations,
                },
            )
        };
        let section = |(name, Section { locations, facts, .. }): (Name, Section)| {
            (name, StoredSection { locations, facts: facts.iter().map(fact).collect() })
        };
        Self {
            links: network.links.values().map(link).collect(),
            addresses: network.addresses.values().map(address).collect(),
            routes: StreamedRoutes(network),
            rules: network.rules.iter().map(rule).collect(),
            sections: network.sections.clone().into_iter().map(section).collect(),
            paths: network.paths.answers.iter().map(StoredPath::new).collect(),
            runs_vrrp: network.runs_vrrp,
            firewall: network.firewall.clone(),
        }
    }
}

impl From<StoredNetwork> for Network {
    fn from(stored: StoredNetwork) -> Self {
        let mut network =
            Self { runs_vrrp: stored.runs_vrrp, firewall: stored.firewall, ..Self::default() };
        for link in stored.links {
            let settings = link.settings.into_iter();
            let link = Link {
                id: link.id,
                name: link.name,
                altnames: link.altnames,
                kind: link.kind,
                up: link.up,
                carrier: link.carrier,
                mtu: link.mtu,
                master: link.master,
                permanent_mac: link.permanent_mac,
                virtual_router: link.virtual_router,
                has_local_peer: link.has_local_peer,
                settings: settings
                    .map(|(setting, text)| (setting, SettingValue::Text(text)))
                    .collect(),
                attributes: link.attributes,
                ..Link::default()
            };
            network.links.insert(link.id, link);
        }
        for address in stored.addresses {
            let StoredAddress { link, cidr, peer, scope, state, temporary, deprecated, .. } =
                address;
            let id = AddressId { link, cidr, peer };
            // A lease's remaining time is not stored, so `Some(0)` only marks the address as
            // leased.
            let (autoconfigured, valid_for, position) =
                (address.advertised, address.leased.then_some(0), address.position);
            let address = Address {
                id,
                scope,
                state,
                temporary,
                autoconfigured,
                deprecated,
                valid_for,
                position,
                attributes: address.attributes,
            };
            network.addresses.insert(id, address);
        }
        let hop = |StoredHop { link, gateway, weight }: StoredHop| Hop {
            link,
            gateway,
            weight,
            dead: false,
        };
        for route in stored.routes {
            let StoredRoute {
                table,
                destination,
                from,
                tos,
                metric,
                kind,
                source,
                hops,
                protocol,
                options,
                attributes,
            } = route;
            let slot = Slot { table, destination, from, tos, metric };
            let hops = hops.into_iter().map(hop).collect();
            network.add_route(Route {
                hops,
                protocol,
                options,
                attributes,
                ..Route::new(slot, kind, source)
            });
        }
        network.paths.answers = stored.paths.into_iter().map(StoredPath::into_path).collect();
        for rule in stored.rules {
            let StoredRule {
                ipv6,
                priority,
                inverted,
                from,
                to,
                input,
                output,
                options,
                action,
                ..
            } = rule;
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
                attributes: Unkeyed(rule.attributes),
            });
        }
        let fact = |(name, StoredFact { value, detail, in_use, listing, locations }): (
            Name,
            StoredFact,
        )| {
            let reading = in_use.map(|entries| Box::new(ListReading::using(entries)));
            (
                name,
                SectionFact {
                    value: SectionValue { text: value, detail, reading, listing },
                    locations,
                },
            )
        };
        let section = |(name, StoredSection { locations, facts }): (Name, StoredSection)| {
            (
                name,
                Section {
                    locations,
                    facts: facts.into_iter().map(fact).collect(),
                    ..Section::default()
                },
            )
        };
        network.sections = stored.sections.into_iter().map(section).collect();
        network
    }
}
