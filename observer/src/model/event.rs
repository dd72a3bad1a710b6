//! Events: what the kernel announces between two reads.
//!
//! An event is only a hint. It starts a read and says who acted, but only a difference between two
//! reads counts as a change.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use jiff::{SignedDuration, Timestamp};

use super::attribution::actor::Actor;
use super::firewall::writers::Write;
use crate::model::network::attributes::NexthopAttributes;
use crate::model::network::control::Control;
use crate::model::network::link::Mac;
use crate::model::network::name::Name;
use crate::model::network::route::{Nexthop, Route};
use crate::model::network::rule::Rule;
use crate::model::network::sysctl::{IP_FORWARD, Sysctl};
use crate::model::network::{Address, Link, LinkId, Network};
use crate::model::words::words;

/// One announcement by the kernel, with the task that was running at the time.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: Timestamp,
    /// The task that was running. It need not be the one that caused the event.
    pub task: Actor,
    /// An id of the task's process that is unique across PID namespaces, or 0 if it is not known.
    pub process: u32,
    pub content: Content,
}

impl Event {
    /// Whether the event is less than `span` before or after `time`. Both directions count, since
    /// the clock may have been set back.
    pub fn is_within(&self, span: SignedDuration, time: Timestamp) -> bool {
        self.time.duration_since(time).abs() < span
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Message(Message),
    /// One of the kernel's notifier chains ran. `unannounced` is an address that a kernel worker
    /// will announce later.
    Notifier {
        unannounced: Option<Ipv6Addr>,
    },
    /// A message about something that netdrift does not follow.
    Unrelated,
    /// A message that could not be decoded, so anything may have happened.
    Unreadable,
    Sysctl(SysctlWrite),
    /// A process is writing this value to the sysctl of this name.
    AnySysctl {
        name: Name,
        value: Name,
    },
    /// A write to the firewall has ended.
    Firewall(Write),
    /// These controls of a link may have got other values.
    Controls(LinkId, &'static [Control]),
    /// An entry of the neighbour table was set, or with no MAC is not permanent or has gone.
    Neighbour {
        link: LinkId,
        address: IpAddr,
        permanent_mac: Option<Mac>,
    },
    /// Another machine's ARP names one of the node's addresses as its own.
    Claim {
        link: LinkId,
        address: Ipv4Addr,
        mac: Mac,
    },
}

/// A new value for one of the few sysctls that the kernel announces.
#[derive(Clone, Debug, PartialEq)]
pub struct SysctlWrite {
    pub family: &'static str,
    pub target: SysctlTarget,
    /// The last word of the sysctl's name, such as `forwarding`.
    pub word: &'static str,
    pub value: i32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SysctlTarget {
    All,
    /// The `default` entry, which holds the values that new links start with.
    Default,
    Link(LinkId),
}

impl SysctlWrite {
    /// Whether this write turns IPv6 forwarding on, which makes the kernel drop the routes that
    /// routers advertised.
    pub fn switches_ipv6_forwarding_on(&self) -> bool {
        (self.family, self.word) == ("ipv6", "forwarding")
            && self.target != SysctlTarget::Default
            && self.value != 0
    }

    /// The full names of the sysctl that was written. `net.ipv4.conf.all.forwarding` has the second
    /// name `net.ipv4.ip_forward`.
    pub fn names(&self, network: &Network) -> Vec<Name> {
        let link = match self.target {
            SysctlTarget::All => Some("all"),
            SysctlTarget::Default => Some("default"),
            SysctlTarget::Link(id) => network.name_of(id).map(Name::as_str),
        };
        let has_alias =
            (self.family, self.target, self.word) == ("ipv4", SysctlTarget::All, "forwarding");
        let name = link.map(|link| Sysctl::name_for(self.family, link, self.word));
        name.into_iter().chain(has_alias.then(|| IP_FORWARD.into())).collect()
    }
}

/// A decoded rtnetlink message.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub item: Item,
    pub verb: Verb,
    /// Whether the kernel sent the message in answer to a netlink request.
    pub requested: bool,
    /// Whether a part of the message was not captured.
    pub truncated: bool,
}

/// The object that a message describes.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Link(Link),
    Address(Address),
    Route(Route),
    Nexthop(u32, Nexthop, NexthopAttributes),
    Rule(Rule),
}

/// What happened to a message's object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    New,
    /// The route replaces the first route in its slot. The kernel does not announce that removal.
    Replace,
    /// The route is added last in its slot, instead of first.
    Append,
    Delete,
}

words! {
    EventKind {
        Link = "link",
        Address = "address",
        Route = "route",
        Rule = "rule",
        Nexthop = "nexthop",
        Notifier = "notifier",
        Sysctl = "sysctl",
        Firewall = "firewall",
        Setting = "setting",
        Neighbour = "neighbour",
    }
}

impl Content {
    pub fn kind(&self) -> Option<EventKind> {
        match self {
            Self::Message(message) => Some(match message.item {
                Item::Link(_) => EventKind::Link,
                Item::Address(_) => EventKind::Address,
                Item::Route(_) => EventKind::Route,
                Item::Nexthop(..) => EventKind::Nexthop,
                Item::Rule(_) => EventKind::Rule,
            }),
            Self::Notifier { .. } => Some(EventKind::Notifier),
            Self::Controls(..) => Some(EventKind::Setting),
            Self::Neighbour { .. } | Self::Claim { .. } => Some(EventKind::Neighbour),
            Self::Sysctl(_) | Self::AnySysctl { .. } => Some(EventKind::Sysctl),
            Self::Firewall(_) => Some(EventKind::Firewall),
            Self::Unrelated | Self::Unreadable => None,
        }
    }
}
