//! Routes, their next hops, and how they are written.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::attributes::{NexthopObject, RareRouteAttributes, RouteAttributes};
use super::link::LinkId;
use super::name::Name;
use super::protocols::{RTPROT_BOOT, RTPROT_DHCP, RTPROT_KERNEL, RTPROT_RA, RTPROT_STATIC};
use crate::model::words::words;

pub const DEFAULT_TABLE: u32 = 253;
pub const MAIN_TABLE: u32 = 254;
pub const LOCAL_TABLE: u32 = 255;

/// The fields by which `ip route replace` finds the route to replace. A slot holds several routes
/// after `ip route append`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot {
    pub table: u32,
    pub destination: IpNet,
    /// The source prefix of a source-specific IPv6 route.
    pub from: Option<IpNet>,
    pub tos: u8,
    pub metric: u32,
}

impl Slot {
    /// Whether the destination is a /0 or a /1. VPNs override the default route with its two
    /// halves.
    pub fn is_default(&self) -> bool {
        self.destination.prefix_len() <= 1
    }

    pub fn is_ipv6(&self) -> bool {
        self.destination.addr().is_ipv6()
    }
}

words! {
    RouteKind {
        Unicast = "unicast",
        Local = "local",
        Blackhole = "blackhole",
        Unreachable = "unreachable",
        Prohibit = "prohibit",
        Throw = "throw",
    }
}

words! {
    /// The origin that a route claims in its protocol field.
    #[derive(Default)]
    Protocol {
        /// The route is from a baseline of format 1, which has neither protocols nor options.
        #[default]
        Unknown = "unknown",
        Kernel = "kernel",
        /// The protocol is `boot`, `static` or `dhcp`.
        Configured = "configured",
        Advertised = "advertised",
        Daemon = "daemon",
    }
}

impl Protocol {
    /// Classifies the number that the kernel has for a protocol.
    pub fn from_number(number: u8) -> Self {
        match number {
            RTPROT_KERNEL => Self::Kernel,
            RTPROT_BOOT | RTPROT_STATIC | RTPROT_DHCP => Self::Configured,
            RTPROT_RA => Self::Advertised,
            _ => Self::Daemon,
        }
    }

    /// Whether routes with this protocol belong to the `routes` section.
    pub fn is_static(self) -> bool {
        matches!(self, Self::Configured | Self::Advertised)
    }

    pub fn is_kernel(self) -> bool {
        self == Self::Kernel
    }
}

/// Which routes a read keeps besides the default, `local` and watched ones. When a read would be
/// past the limit on static routes, it falls back to the next variant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeptRoutes {
    /// Static routes, and the kernel's routes to subnets.
    #[default]
    All,
    /// The same as `All`, without the static routes that the config ignores.
    NotIgnored,
    /// Only the kernel's routes to subnets.
    Subnets,
    None,
}

impl KeptRoutes {
    pub fn fewer(self) -> Self {
        match self {
            Self::All => Self::NotIgnored,
            Self::NotIgnored => Self::Subnets,
            Self::Subnets | Self::None => Self::None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    #[serde(flatten)]
    pub slot: Slot,
    pub kind: RouteKind,
    pub source: Option<IpAddr>,
    /// The route's hops. This is empty when `nexthop` is set, so use `Network::hops_of`.
    pub hops: Vec<Hop>,
    /// The id of the nexthop object that the route uses.
    #[serde(skip)]
    pub nexthop: Option<u32>,
    /// Whether the kernel learnt the route from a router, or will expire it.
    #[serde(skip)]
    pub kernel_managed: bool,
    #[serde(skip)]
    pub protocol: Protocol,
    /// Whether the route's protocol is `dhcp`. This field is not stored.
    #[serde(skip)]
    pub leased: bool,
    /// This is `None` for a route from an older baseline.
    #[serde(skip)]
    pub attributes: Option<RouteAttributes>,
    /// Options such as `mtu`, under the words that `ip route` uses.
    #[serde(skip)]
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hop {
    pub link: LinkId,
    pub gateway: Option<IpAddr>,
    pub weight: u16,
    /// Whether the kernel has marked the hop as dead. This changes without a message, so it is in
    /// no fingerprint.
    #[serde(skip)]
    pub dead: bool,
}

impl Hop {
    pub fn is_same(&self, other: &Self) -> bool {
        (self.link, self.gateway) == (other.link, other.gateway)
    }
}

/// A nexthop object, which routes refer to by its id.
#[derive(Clone, Debug, PartialEq)]
pub enum Nexthop {
    Single(Hop),
    Blackhole,
    /// A group, with the id and the weight of each member.
    Group(Vec<(u32, u16)>),
}

impl Route {
    /// Makes a route that has no hops and no options yet.
    pub fn new(slot: Slot, kind: RouteKind, source: Option<IpAddr>) -> Self {
        Self {
            slot,
            kind,
            source,
            hops: Vec::new(),
            nexthop: None,
            kernel_managed: false,
            protocol: Protocol::Unknown,
            leased: false,
            attributes: None,
            options: BTreeMap::new(),
        }
    }

    /// Whether the two routes have the same slot, kind, source and hops, whatever their flags.
    pub fn is_same(&self, other: &Self) -> bool {
        (self.slot, self.kind, self.source, self.nexthop)
            == (other.slot, other.kind, other.source, other.nexthop)
            && self.hops.len() == other.hops.len()
            && self.hops.iter().zip(&other.hops).all(|(a, b)| a.is_same(b) && a.weight == b.weight)
    }

    pub fn rare_attributes(&self) -> Option<&RareRouteAttributes> {
        self.attributes.as_ref()?.rare.as_deref()
    }

    /// Whether the hop at this position of a baseline's route has the flag `onlink`.
    pub fn is_onlink(&self, at: usize) -> bool {
        let of_hop = match self.nexthop_object() {
            Some(object) => {
                let member = object.members.get(at).map(|(member, _)| member);
                Some(&member.unwrap_or(object).attributes.arguments)
            }
            None => self.rare_attributes().and_then(|rare| rare.hops.get(at)),
        };
        of_hop.is_some_and(|arguments| arguments.has("onlink"))
            || self.attributes.as_ref().is_some_and(|attributes| attributes.onlink)
    }

    /// The nexthop object of a route in a baseline.
    pub fn nexthop_object(&self) -> Option<&NexthopObject> {
        self.rare_attributes()?.nexthop.as_ref()
    }

    /// Whether this is a `local` route that makes its addresses this node's. A transparent proxy's
    /// catch-all route does not, since only marked packets reach it.
    pub fn makes_addresses_local(&self) -> bool {
        self.kind == RouteKind::Local && (!self.slot.is_default() || self.slot.table == LOCAL_TABLE)
    }

    /// Writes the route much as `ip route` does, given its resolved hops and their devices.
    /// This notation is hashed into `v1:` fingerprints, so it cannot change.
    pub fn describe(&self, hops: &[(Name, Hop)]) -> String {
        let mut text = String::new();
        let Slot { table, destination, from, tos, metric } = self.slot;
        let kind = match self.kind {
            RouteKind::Unicast if hops.is_empty() => RouteKind::Blackhole,
            kind => kind,
        };
        if kind != RouteKind::Unicast {
            let _ = write!(text, "{kind} ");
        }
        // Without a gateway, nothing else would tell an IPv6 default from an IPv4 one.
        let family_is_clear =
            !self.slot.is_ipv6() || hops.iter().any(|(_, hop)| hop.gateway.is_some());
        let _ = match destination.prefix_len() {
            0 if family_is_clear => write!(text, "default"),
            _ => write!(text, "{destination}"),
        };
        if let Some(from) = from {
            let _ = write!(text, " from {from}");
        }
        if tos != 0 {
            let _ = write!(text, " tos {tos:#04x}");
        }
        text.push_str(&self.describe_hops(hops));
        if table != MAIN_TABLE && (kind, table) != (RouteKind::Local, LOCAL_TABLE) {
            let _ = write!(text, " table {}", table_name(table));
        }
        if let Some(source) = self.source {
            let _ = write!(text, " src {source}");
        }
        if metric != 0 {
            let _ = write!(text, " metric {metric}");
        }
        text.shrink_to_fit();
        text
    }

    fn describe_hops(&self, hops: &[(Name, Hop)]) -> String {
        let mut texts: Vec<String> = hops
            .iter()
            .map(|(device, hop)| self.describe_hop(device, hop, hops.len() > 1))
            .collect();
        texts.sort();
        texts.concat()
    }

    fn describe_hop(&self, device: &Name, hop: &Hop, multipath: bool) -> String {
        let via = match hop.gateway {
            Some(gateway) if gateway.is_ipv6() && !self.slot.is_ipv6() => {
                format!(" via inet6 {gateway}")
            }
            Some(gateway) => format!(" via {gateway}"),
            None => String::new(),
        };
        if multipath {
            format!(" nexthop{via} dev {device} weight {}", hop.weight)
        } else {
            format!("{via} dev {device}")
        }
    }
}

pub fn table_name(table: u32) -> String {
    match table {
        DEFAULT_TABLE => "default".into(),
        MAIN_TABLE => "main".into(),
        LOCAL_TABLE => "local".into(),
        number => number.to_string(),
    }
}
