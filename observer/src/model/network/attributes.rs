//! What it takes to bring an object back, beyond its facts.
//!
//! Attributes serve only the undo. They are in no key and no fingerprint, so a change to one is not
//! drift. An object from an older baseline has none, and the undo then leaves it alone. Baselines
//! store these types as they are, so a field may be added but never renamed.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::name::{Name, unescape};
use super::protocols::RTPROT_BOOT;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Argument {
    Word(Name),
    /// Another link, given by its ifindex. A baseline holds that link's name instead.
    Link(u32),
    /// Something that the object has, and for which netdrift knows no words.
    Unwritable {
        unwritable: Name,
    },
}

/// The arguments that make `ip` set some attributes. Those with their default value are left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Arguments(pub Box<[Argument]>);

impl Arguments {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, word: &str) -> bool {
        self.0.iter().any(|other| matches!(other, Argument::Word(other) if other.as_str() == word))
    }
}

impl FromIterator<Argument> for Arguments {
    fn from_iter<I: IntoIterator<Item = Argument>>(arguments: I) -> Self {
        Self(arguments.into_iter().collect())
    }
}

/// A link's attributes. Only `mac` and `port` are filled in for a kind that the undo cannot make.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkAttributes {
    #[serde(skip_serializing_if = "is_default")]
    pub mac: Option<[u8; 6]>,
    /// The arguments of `ip link add` that come before `type`.
    #[serde(skip_serializing_if = "is_default")]
    pub general: Arguments,
    /// The options of the link's kind, other than its settings.
    #[serde(skip_serializing_if = "is_default")]
    pub options: Arguments,
    /// The arguments that only `ip link set` takes.
    #[serde(skip_serializing_if = "is_default")]
    pub later: Arguments,
    /// The link's options as a port of its master.
    #[serde(skip_serializing_if = "is_default")]
    pub port: Arguments,
    /// Whether this is a bridge that filters by VLAN. No link's message lists a port's VLANs.
    #[serde(skip_serializing_if = "is_default")]
    pub filters_vlans: bool,
}

/// The label of an IPv4 address, which is as long as a link's name at most.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Name", into = "Name")]
pub struct Label([u8; Label::MAX_BYTES]);

impl Label {
    pub const MAX_BYTES: usize = 15;

    pub fn from_bytes(text: &[u8]) -> Self {
        Self(std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)))
    }
}

impl From<Name> for Label {
    fn from(name: Name) -> Self {
        Self::from_bytes(&unescape(&name))
    }
}

impl From<Label> for Name {
    fn from(label: Label) -> Self {
        Self::from_c_bytes(&label.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AddressAttributes {
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<Label>,
    #[serde(skip_serializing_if = "is_default")]
    pub broadcast: Option<Ipv4Addr>,
    /// The metric of the route to the address's subnet, or 0 for the family's default.
    #[serde(skip_serializing_if = "is_default")]
    pub metric: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub scope: u8,
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: u8,
    /// The kernel's bits for those of `FLAGS` that are set.
    #[serde(skip_serializing_if = "is_default")]
    pub flags: u32,
    /// The seconds for which the address was still preferred, or `None` for no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub preferred_for: Option<u32>,
    /// The number of a netlink attribute that the address has, and that netdrift does not know.
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: Option<u16>,
}

impl AddressAttributes {
    pub const NO_DAD: u32 = 0x02;
    pub const NO_PREFIX_ROUTE: u32 = 0x200;
    /// The flags that `ip` can set and that last. `optimistic` ends when the address is ready.
    pub const FLAGS: [(u32, &str); 5] = [
        (Self::NO_DAD, "nodad"),
        (0x10, "home"),
        (0x100, "mngtmpaddr"),
        (Self::NO_PREFIX_ROUTE, "noprefixroute"),
        (0x400, "autojoin"),
    ];

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RouteAttributes {
    #[serde(skip_serializing_if = "is_boot")]
    pub protocol: u8,
    #[serde(skip_serializing_if = "is_default")]
    pub scope: u8,
    #[serde(skip_serializing_if = "is_default")]
    pub onlink: bool,
    /// What few routes have. It is boxed, since a node can have many routes.
    #[serde(skip_serializing_if = "is_default")]
    pub rare: Option<Box<RareRouteAttributes>>,
}

fn is_boot(protocol: &u8) -> bool {
    *protocol == RTPROT_BOOT
}

impl Default for RouteAttributes {
    fn default() -> Self {
        Self { protocol: RTPROT_BOOT, scope: 0, onlink: false, rare: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RareRouteAttributes {
    /// The arguments of the whole route, which include those of its hop if it has only one.
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Arguments,
    /// The arguments of each hop of a multipath route, in the order of the hops.
    #[serde(skip_serializing_if = "is_default")]
    pub hops: Vec<Arguments>,
    /// Whether the route has a lifetime.
    #[serde(skip_serializing_if = "is_default")]
    pub expires: bool,
    /// The nexthop object of a route whose hops have been resolved, as they are in a baseline.
    #[serde(skip_serializing_if = "is_default")]
    pub nexthop: Option<NexthopObject>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NexthopAttributes {
    pub ipv6: bool,
    pub protocol: u8,
    pub arguments: Arguments,
}

/// A nexthop object without its link and gateway, which the route that uses it has as its hops.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NexthopObject {
    pub id: u32,
    pub attributes: NexthopAttributes,
    /// The members of a group, each with its weight.
    pub members: Vec<(NexthopObject, u16)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleAttributes {
    /// How many rules of the same priority come before this one.
    #[serde(skip_serializing_if = "is_default")]
    pub rank: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: u8,
    /// The table of a rule whose action is not to look one up.
    #[serde(skip_serializing_if = "is_default")]
    pub table: u32,
    /// Whether a rule whose action is not to look a table up applies only within VRFs.
    #[serde(skip_serializing_if = "is_default")]
    pub l3mdev: bool,
    /// The masks that belong to the rule's options, under the words of those options.
    #[serde(skip_serializing_if = "is_default")]
    pub masks: Box<[(Name, u32)]>,
    /// The number of a netlink attribute that the rule has, and that netdrift does not know.
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: Option<u16>,
}

/// A field that takes no part in comparing, ordering or hashing the value that holds it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Unkeyed<T>(pub T);

impl<T> PartialEq for Unkeyed<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Unkeyed<T> {}

impl<T> PartialOrd for Unkeyed<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Unkeyed<T> {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl<T> Hash for Unkeyed<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
