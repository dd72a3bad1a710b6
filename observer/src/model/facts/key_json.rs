//! How a key is written in JSON: in the history, the stored findings and the commands' output.
//!
//! Stored keys must stay readable, so a new field here needs a default.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::key::{Key, NamedHop, Property, RouteKey, SectionKey};
use crate::model::network::name::Name;
use crate::model::network::route::{RouteKind, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::setting::Setting;
use crate::model::paths::path::PathKey;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum KeyJson {
    Link { device: Name },
    Property { device: Name, property: Property },
    Address { device: Name, cidr: IpNet, peer: Option<IpAddr> },
    Route(RouteJson),
    Rule(Box<Rule>),
    Section { section: Name, name: Name },
    RouteOptions(RouteJson),
    SubnetRoute { device: Name, subnet: IpNet },
    Setting { device: Name, setting: Setting },
    Path(PathKey),
}

#[derive(Serialize, Deserialize)]
struct RouteJson {
    #[serde(flatten)]
    slot: Slot,
    kind: RouteKind,
    source: Option<IpAddr>,
    hops: Vec<NamedHop>,
}

impl RouteJson {
    fn new(RouteKey { slot, kind, source, hops, .. }: RouteKey) -> Self {
        Self { slot, kind, source, hops }
    }

    fn into_key(self) -> Arc<RouteKey> {
        Arc::new(RouteKey::new(self.slot, self.kind, self.source, self.hops))
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = match self.clone() {
            Self::Link(device) => KeyJson::Link { device },
            Self::Property(device, property) => KeyJson::Property { device, property },
            Self::Address(device, cidr, peer) => KeyJson::Address { device, cidr, peer },
            Self::Route(route) => KeyJson::Route(RouteJson::new(Arc::unwrap_or_clone(route))),
            Self::Rule(rule) => KeyJson::Rule(rule),
            Self::Section(SectionKey { section, name, .. }) => KeyJson::Section { section, name },
            Self::RouteOptions(route) => {
                KeyJson::RouteOptions(RouteJson::new(Arc::unwrap_or_clone(route)))
            }
            Self::SubnetRoute(device, subnet) => KeyJson::SubnetRoute { device, subnet },
            Self::Setting(device, setting) => KeyJson::Setting { device, setting },
            Self::Path(path) => KeyJson::Path(path),
        };
        json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match KeyJson::deserialize(deserializer)? {
            KeyJson::Link { device } => Self::Link(device),
            KeyJson::Property { device, property } => Self::Property(device, property),
            KeyJson::Address { device, cidr, peer } => Self::Address(device, cidr, peer),
            KeyJson::Route(route) => Self::Route(route.into_key()),
            KeyJson::Rule(rule) => Self::Rule(rule),
            KeyJson::Section { section, name } => Self::in_section(&section, &name),
            KeyJson::RouteOptions(route) => Self::RouteOptions(route.into_key()),
            KeyJson::SubnetRoute { device, subnet } => Self::SubnetRoute(device, subnet),
            KeyJson::Setting { device, setting } => Self::Setting(device, setting),
            KeyJson::Path(path) => Self::Path(path),
        })
    }
}
