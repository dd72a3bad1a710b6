//! The value of a fact.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::key::{Key, Property};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;

/// What a fact says. Its text is stored, printed and hashed into `v1:`, so it must never change.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// The fact exists, and there is no more to say. Addresses, routes and rules have this value.
    Present,
    /// The route to a link's own subnet does not exist.
    Missing,
    Kind(LinkKind),
    Up(bool),
    Carrier(bool),
    Mtu(u32),
    Master(Option<Name>),
    Mac(Option<String>),
    /// A value that netdrift only compares and prints, such as a route's options. The text is never
    /// empty.
    Text(Name),
}

const NONE: &str = "none";

impl Value {
    pub fn text(text: Name) -> Self {
        if text.is_empty() { Self::Present } else { Self::Text(text) }
    }

    /// The text of a section's fact or of a link's setting. It is empty for any other value.
    pub fn as_text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            _ => "",
        }
    }

    /// The link that a master or a parent setting names.
    pub fn named_link(&self) -> Option<&Name> {
        match self {
            Self::Master(master) => master.as_ref(),
            Self::Text(parent) => Some(parent),
            _ => None,
        }
    }

    /// Gives a value that was read from JSON the type that goes with its key. JSON has only the
    /// text.
    pub(super) fn restore_type(&mut self, key: &Key) {
        let Self::Text(text) = &*self else {
            return;
        };
        let unless_none = Some(text).filter(|text| text.as_str() != NONE);
        *self = match key {
            Key::Link(_) => Self::Kind(text.as_str().into()),
            Key::Property(_, Property::State) => Self::Up(text.as_str() == "up"),
            Key::Property(_, Property::Carrier) => Self::Carrier(text.as_str() == "on"),
            Key::Property(_, Property::Mtu) => text.parse().map_or(self.clone(), Self::Mtu),
            Key::Property(_, Property::Master) => Self::Master(unless_none.cloned()),
            Key::Property(_, Property::Mac) => Self::Mac(unless_none.map(Name::to_string)),
            Key::SubnetRoute(..) => Self::Missing,
            _ => return,
        };
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Present => "",
            Self::Missing => "missing",
            Self::Kind(kind) => kind.as_str(),
            Self::Up(true) => "up",
            Self::Up(false) => "down",
            Self::Carrier(true) => "on",
            Self::Carrier(false) => "off",
            Self::Mtu(mtu) => return write!(f, "{mtu}"),
            Self::Master(master) => master.as_deref().unwrap_or(NONE),
            Self::Mac(mac) => mac.as_deref().unwrap_or(NONE),
            Self::Text(text) => text,
        })
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The result is untyped until `restore_type` is called.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Name::deserialize(deserializer).map(Self::text)
    }
}

pub type Fact = (Key, Value);
pub type Facts = std::collections::BTreeMap<Key, Value>;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::facts::extract;
    use crate::model::fixture::{WAN, link, node};
    use crate::model::network::Link;

    #[test]
    fn every_value_reads_back_from_json_with_its_type() {
        let mac = Some("02:00:00:00:00:01".into());
        let port = Link { master: Some(WAN), permanent_mac: mac, ..link(3, "port", "newkind") };
        let down = Link { up: false, ..link(4, "down", "veth") };
        let unplugged = Link { carrier: false, ..link(5, "unplugged", "device") };
        let network = node(&[port, down, unplugged], &[]);
        let link_facts =
            network.links.values().flat_map(|link| extract::link_facts(&network, link));
        let subnet = Key::SubnetRoute("wan0".into(), "192.0.2.0/24".parse().unwrap());
        let subnet_facts = [Value::Present, Value::Missing].map(|value| (subnet.clone(), value));
        for (key, value) in link_facts.chain(subnet_facts) {
            let mut read: Value = serde_json::from_value(value.to_string().into()).unwrap();
            read.restore_type(&key);
            assert_eq!(read, value, "{key:?}");
        }
    }
}
