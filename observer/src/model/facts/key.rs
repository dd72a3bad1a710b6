//! The keys that name facts. A key holds no ifindex, so the keys of two reads can be compared.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::scope::Scope;
use crate::model::network::listing::bounded_diff;
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Route, RouteKind, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::section::{ROUTES, SETTINGS, SectionValue, V1_SECTIONS};
use crate::model::network::setting::Setting;
use crate::model::pair::Pair;
use crate::model::paths::path::PathKey;
use crate::model::words::{open_words, words};
use crate::sections::{Description, describe};

words! {
    Property { State = "state", Carrier = "carrier", Mtu = "mtu", Master = "master", Mac = "mac" }
}

/// The name of one fact.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// A link. The fact's value is the link's kind.
    Link(Name),
    Property(Name, Property),
    /// An address on a link, with its peer if it is point-to-point.
    Address(Name, IpNet, Option<IpAddr>),
    Route(Arc<RouteKey>),
    Rule(Box<Rule>),
    /// A route's options, such as `mtu`. The fact exists only while the route has options.
    RouteOptions(Arc<RouteKey>),
    /// Whether a link's subnet has its route. The fact exists while the link is up and has an
    /// address in the subnet.
    SubnetRoute(Name, IpNet),
    Setting(Name, Setting),
    Section(SectionKey),
    /// A path. This key appears only in findings and the history, since `model::paths` compares
    /// paths in its own way.
    Path(PathKey),
}

/// Names a fact that a collector reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SectionKey {
    pub section: Name,
    pub name: Name,
    /// The link that the fact belongs to, and comes and goes with.
    pub link: Option<Name>,
}

impl SectionKey {
    pub fn new(section: &Name, name: &Name) -> Self {
        Self { section: section.clone(), name: name.clone(), link: describe(section).link_of(name) }
    }

    pub fn description(&self) -> &'static dyn Description {
        describe(&self.section)
    }

    /// The lines that differ between two values of the fact, if it has a listing.
    pub fn diff(&self, values: Pair<Option<&SectionValue>>) -> Vec<String> {
        let absent = self.description().when_absent(&self.name);
        bounded_diff(values.map(|value| value.or(absent.as_ref())?.listing.as_ref()))
    }
}

/// Identifies a route by its slot, kind, source and hops, with links given by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RouteKey {
    pub slot: Slot,
    /// The route in `ip route` notation.
    pub text: String,
    pub kind: RouteKind,
    pub source: Option<IpAddr>,
    pub devices: Vec<Name>,
    /// The hops in sorted order. `text` and `devices` are derived from the other fields.
    pub hops: Vec<NamedHop>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NamedHop {
    pub device: Name,
    pub gateway: Option<IpAddr>,
    pub weight: u16,
}

impl RouteKey {
    pub fn new(
        slot: Slot,
        kind: RouteKind,
        source: Option<IpAddr>,
        mut hops: Vec<NamedHop>,
    ) -> Self {
        // The weight of a lone hop means nothing, and messages leave it out.
        if let [only] = &mut hops[..] {
            only.weight = 1;
        }
        hops.sort();
        let route = Route::new(slot, kind, source);
        let described = hops.iter().map(|NamedHop { device, gateway, weight }| {
            (device.clone(), Hop { link: 0, gateway: *gateway, weight: *weight, dead: false })
        });
        let text = route.describe(&described.collect::<Vec<_>>());
        hops.shrink_to_fit();
        let devices = hops.iter().map(|hop| hop.device.clone()).collect();
        Self { slot, text, kind, source, devices, hops }
    }

    /// The route's link, if the route reaches its destination directly on one link with no gateway.
    pub fn direct_link(&self) -> Option<&Name> {
        match &self.hops[..] {
            [NamedHop { device, gateway: None, .. }] if self.kind == RouteKind::Unicast => {
                Some(device)
            }
            _ => None,
        }
    }
}

open_words! {
    /// What a change or a history entry is about. Finding kinds and metrics use the same words.
    Object {
        Link = "link",
        Address = "address",
        Route = "route",
        Rule = "rule",
        Setting = "setting",
        Path = "path",
        /// A note in the history about a time in which changes may have been missed.
        Gap = "gap",
        /// A note in the history that a baseline was accepted.
        Baseline = "baseline",
        /// A note in the history about an attempt to repair a scheduler's view.
        Repair = "repair",
    } else
    /// A fact of the section with this name.
    Section
}

impl Object {
    pub fn of_section(section: &Name) -> Self {
        describe(section).object().unwrap_or_else(|| Self::Section(section.clone()))
    }
}

impl Key {
    /// The slot of the route that this key is about, if it is about a route or its options.
    pub fn slot(&self) -> Option<Slot> {
        match self {
            Self::Route(route) | Self::RouteOptions(route) => Some(route.slot),
            _ => None,
        }
    }

    pub fn in_section(section: &Name, name: &Name) -> Self {
        Self::Section(SectionKey::new(section, name))
    }

    /// The section that this fact belongs to. A route gives `None`, since its key alone does not
    /// say whether it is in the `routes` section.
    pub fn section(&self) -> Option<&str> {
        match self {
            Self::RouteOptions(_) | Self::SubnetRoute(..) => Some(ROUTES),
            Self::Setting(..) => Some(SETTINGS),
            Self::Section(fact) => Some(&fact.section),
            _ => None,
        }
    }

    /// The facts whose value this fact can inherit, the most general first. For example, a link's
    /// `forwarding` sysctl follows the one for `all`.
    pub fn leaders(&self) -> Vec<Self> {
        let Self::Section(fact) = self else {
            return Vec::new();
        };
        let names = fact.description().leaders(&fact.name);
        names.iter().map(|name| Self::in_section(&fact.section, name)).collect()
    }

    pub fn has_leaders(&self) -> bool {
        !self.leaders().is_empty()
    }

    /// The link or route of which this fact is a detail that someone can set. What depends on the
    /// cable, or changes in normal operation, is no such detail.
    pub fn whole(&self) -> Option<Self> {
        match self {
            Self::Property(_, Property::Carrier) => None,
            Self::Setting(_, setting) if setting.is_negotiated() => None,
            Self::Setting(..) | Self::Section(_)
                if self.is_history_only() || !self.is_dependent() =>
            {
                None
            }
            Self::Property(..) | Self::Setting(..) | Self::Section(_) => {
                self.device().cloned().map(Self::Link)
            }
            Self::RouteOptions(route) => Some(Self::Route(route.clone())),
            _ => None,
        }
    }

    /// Whether this fact is part of the `v1:` fingerprint, provided that it is covered.
    pub fn is_in_v1(&self, scope: &Scope) -> bool {
        match self {
            Self::Link(_) | Self::Property(..) | Self::Address(..) | Self::Rule(_) => true,
            Self::Route(route) => scope.always_keeps_route(&route.slot, route.kind),
            Self::Section(fact) => V1_SECTIONS.contains(&fact.section.as_str()),
            Self::RouteOptions(_) | Self::SubnetRoute(..) | Self::Setting(..) | Self::Path(_) => {
                false
            }
        }
    }

    pub fn device(&self) -> Option<&Name> {
        self.devices().first()
    }

    pub fn devices(&self) -> &[Name] {
        match self {
            Self::Link(name)
            | Self::Property(name, _)
            | Self::Address(name, ..)
            | Self::SubnetRoute(name, _)
            | Self::Setting(name, _) => std::slice::from_ref(name),
            Self::Route(route) | Self::RouteOptions(route) => &route.devices,
            Self::Section(fact) => fact.link.as_slice(),
            Self::Rule(_) | Self::Path(_) => &[],
        }
    }

    /// Whether the fact comes and goes with its link or address, so that only a change of its value
    /// counts as a difference.
    pub fn is_dependent(&self) -> bool {
        match self {
            Self::Property(..) | Self::SubnetRoute(..) | Self::Setting(..) => true,
            Self::Section(fact) => {
                fact.link.is_some() && fact.description().comes_with_link(&fact.name)
            }
            _ => false,
        }
    }

    pub fn is_history_only(&self) -> bool {
        match self {
            Self::Setting(_, setting) => setting.is_history_only(),
            Self::Section(fact) => fact.description().is_history_only(&fact.name),
            _ => false,
        }
    }

    pub fn object(&self) -> Object {
        match self {
            Self::Link(_) | Self::Property(..) => Object::Link,
            Self::Address(..) => Object::Address,
            Self::Route(_) | Self::RouteOptions(_) | Self::SubnetRoute(..) => Object::Route,
            Self::Rule(_) => Object::Rule,
            Self::Setting(..) => Object::Setting,
            Self::Section(fact) => Object::of_section(&fact.section),
            Self::Path(_) => Object::Path,
        }
    }
}
