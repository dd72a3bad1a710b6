//! A network as a flat set of facts that hold no ifindex, so that two can be compared.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::network::name::Name;
use crate::model::network::route::{RouteKind, Slot};
use crate::model::network::rule::Rule;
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
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RouteKey {
    pub slot: Slot,
    pub text: String,
    pub kind: RouteKind,
    pub source: Option<IpAddr>,
    pub devices: Vec<Name>,
}

/// The value is empty where being there is all there is to say.
pub type Fact = (Key, String);
pub type Facts = BTreeMap<Key, String>;

impl Key {
    pub fn device(&self) -> Option<&Name> {
        match self {
            Self::Link(name) | Self::Property(name, _) | Self::Address(name, ..) => Some(name),
            Self::Route(route) => route.devices.first(),
            Self::Rule(_) | Self::Bridge | Self::CniPlugin(_) => None,
        }
    }
}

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
    }
}

impl Object {
    pub const OF_NETWORK: [Self; 6] =
        [Self::Link, Self::Address, Self::Route, Self::Rule, Self::Bridge, Self::Cni];
}

impl Key {
    pub fn object(&self) -> Object {
        match self {
            Self::Link(_) | Self::Property(..) => Object::Link,
            Self::Address(..) => Object::Address,
            Self::Route(_) => Object::Route,
            Self::Rule(_) => Object::Rule,
            Self::Bridge => Object::Bridge,
            Self::CniPlugin(_) => Object::Cni,
        }
    }
}
