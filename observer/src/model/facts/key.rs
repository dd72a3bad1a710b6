//! A network as a flat set of facts that hold no ifindex, so that two can be compared.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::network::name::Name;
use crate::model::network::path::PathKey;
use crate::model::network::route::{Hop, Route, RouteKind, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::section::{BRIDGE, CNI, SYSCTL};
use crate::model::network::setting::Setting;
use crate::model::network::sysctl::Sysctl;
use crate::model::words::words;

words! {
    Property { State = "state", Carrier = "carrier", Mtu = "mtu", Master = "master", Mac = "mac" }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// Its value is the link's kind.
    Link(Name),
    Property(Name, Property),
    Address(Name, IpNet, Option<IpAddr>),
    Route(Box<RouteKey>),
    Rule(Box<Rule>),
    Bridge,
    CniPlugin(Name),
    /// A section's name and a fact's. This and all below are outside the `v1:` fingerprint.
    Section(Name, Name),
    /// There only while the route has any.
    RouteOptions(Box<RouteKey>),
    /// There while a link is up with an address in this subnet. Its value is empty, or `MISSING`.
    SubnetRoute(Name, IpNet),
    Setting(Name, Setting),
    Sysctl(Sysctl),
    /// Only in findings and the history: paths are not compared as text.
    Path(PathKey),
}

pub(crate) const MISSING: &str = "missing";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RouteKey {
    pub slot: Slot,
    pub text: String,
    pub kind: RouteKind,
    pub source: Option<IpAddr>,
    pub devices: Vec<Name>,
    /// Sorted. `text` and `devices` are made from these and the fields above.
    pub hops: Vec<NamedHop>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NamedHop {
    pub(crate) device: Name,
    pub(crate) gateway: Option<IpAddr>,
    pub(crate) weight: u16,
}

impl RouteKey {
    pub(crate) fn new(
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
        let devices = hops.iter().map(|hop| hop.device.clone()).collect();
        Self { slot, text, kind, source, devices, hops }
    }

    /// The link that it puts its destination on, with no gateway.
    pub(crate) fn direct_link(&self) -> Option<&Name> {
        match &self.hops[..] {
            [NamedHop { device, gateway: None, .. }] if self.kind == RouteKind::Unicast => {
                Some(device)
            }
            _ => None,
        }
    }
}

/// The value is empty where being there is all there is to say.
pub type Fact = (Key, String);
pub type Facts = BTreeMap<Key, String>;

words! {
    /// What a change or a history entry is about.
    Object {
        Link = "link",
        Address = "address",
        Route = "route",
        Rule = "rule",
        Bridge = "bridge",
        Cni = "cni",
        /// Only in the history: a time in which changes may have been missed.
        Gap = "gap",
        /// Only in the history: a baseline was accepted.
        Baseline = "baseline",
        /// Only in the history: an attempt to repair a scheduler's view.
        Repair = "repair",
        /// A collector's fact. It is printed as its section's name; see `Key::object_name`.
        Section = "section",
        Setting = "setting",
        Sysctl = "sysctl",
        Path = "path",
    }
}

impl Object {
    pub const OF_NETWORK: [Self; 6] =
        [Self::Link, Self::Address, Self::Route, Self::Rule, Self::Bridge, Self::Cni];
}

impl Key {
    /// That of a route, or of its options.
    pub(crate) fn slot(&self) -> Option<Slot> {
        match self {
            Self::Route(route) | Self::RouteOptions(route) => Some(route.slot),
            _ => None,
        }
    }

    /// Keys of their own keep the first two inside `v1:`, and tie a sysctl to its link.
    pub(crate) fn in_section(section: &Name, name: &Name) -> Self {
        match section.as_str() {
            BRIDGE => Self::Bridge,
            CNI => Self::CniPlugin(name.clone()),
            SYSCTL => Self::Sysctl(Sysctl::named(name.clone())),
            _ => Self::Section(section.clone(), name.clone()),
        }
    }

    pub fn device(&self) -> Option<&Name> {
        self.devices().first()
    }

    pub(crate) fn devices(&self) -> &[Name] {
        match self {
            Self::Link(name)
            | Self::Property(name, _)
            | Self::Address(name, ..)
            | Self::SubnetRoute(name, _)
            | Self::Setting(name, _) => std::slice::from_ref(name),
            Self::Route(route) | Self::RouteOptions(route) => &route.devices,
            Self::Sysctl(sysctl) => sysctl.link.as_slice(),
            Self::Rule(_)
            | Self::Bridge
            | Self::CniPlugin(_)
            | Self::Section(..)
            | Self::Path(_) => &[],
        }
    }

    /// It comes and goes with its link or address, and only a change of its value is one.
    pub(crate) fn is_dependent(&self) -> bool {
        match self {
            Self::Property(..) | Self::SubnetRoute(..) | Self::Setting(..) => true,
            Self::Sysctl(sysctl) => sysctl.link.is_some(),
            _ => false,
        }
    }

    /// The kernel sends no event for it, or not for every change.
    pub(crate) fn may_be_only_polled(&self) -> bool {
        matches!(self, Self::Bridge | Self::CniPlugin(_) | Self::Section(..) | Self::Sysctl(_))
    }

    pub(crate) fn is_history_only(&self) -> bool {
        matches!(self, Self::Setting(_, setting) if setting.is_history_only())
    }

    pub fn object(&self) -> Object {
        match self {
            Self::Link(_) | Self::Property(..) => Object::Link,
            Self::Address(..) => Object::Address,
            Self::Route(_) | Self::RouteOptions(_) | Self::SubnetRoute(..) => Object::Route,
            Self::Rule(_) => Object::Rule,
            Self::Bridge => Object::Bridge,
            Self::CniPlugin(_) => Object::Cni,
            Self::Section(..) => Object::Section,
            Self::Setting(..) => Object::Setting,
            Self::Sysctl(_) => Object::Sysctl,
            Self::Path(_) => Object::Path,
        }
    }

    /// The word for it in finding kinds, the history and metrics.
    pub(crate) fn object_name(&self) -> &str {
        match self {
            Self::Section(section, _) => section,
            _ => self.object().as_str(),
        }
    }
}
