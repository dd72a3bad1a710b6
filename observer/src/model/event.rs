//! What the kernel announces.

use std::net::Ipv6Addr;

use jiff::{SignedDuration, Timestamp};

use super::attribution::actor::Actor;
use crate::model::network::name::Name;
use crate::model::network::route::{Nexthop, Route};
use crate::model::network::rule::Rule;
use crate::model::network::sysctl::{IP_FORWARD, Sysctl};
use crate::model::network::{Address, Link, LinkId, Network};
use crate::model::words::words;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: Timestamp,
    /// The task that was running, which need not be the one to blame.
    pub task: Actor,
    /// Tells tasks' processes apart across PID namespaces; 0 when not known.
    pub process: u32,
    pub content: Content,
}

impl Event {
    /// In either direction, since the clock may have been set back meanwhile.
    pub fn is_within(&self, span: SignedDuration, of: Timestamp) -> bool {
        self.time.duration_since(of).abs() < span
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Message(Message),
    /// A notifier chain ran. `unannounced` is an address that a kernel worker will announce.
    Notifier {
        unannounced: Option<Ipv6Addr>,
    },
    /// A message about something that netdrift does not follow.
    Unrelated,
    /// A message that could not be decoded, so anything may have happened.
    Unreadable,
    Sysctl(SysctlWrite),
}

/// One of the few sysctls that the kernel announces got a new value.
#[derive(Clone, Debug, PartialEq)]
pub struct SysctlWrite {
    pub family: &'static str,
    pub target: SysctlTarget,
    /// The last word of its name.
    pub word: &'static str,
    pub value: i32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SysctlTarget {
    All,
    /// What new links start with.
    Default,
    Link(LinkId),
}

impl SysctlWrite {
    /// The kernel then drops what routers advertised.
    pub fn switches_ipv6_forwarding_on(&self) -> bool {
        (self.family, self.word) == ("ipv6", "forwarding")
            && self.target != SysctlTarget::Default
            && self.value != 0
    }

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

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub item: Item,
    pub verb: Verb,
    /// The kernel sent it in answer to a netlink request.
    pub requested: bool,
    /// Part of the message was not captured.
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Link(Link),
    Address(Address),
    Route(Route),
    Nexthop(u32, Nexthop),
    Rule(Rule),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    New,
    /// A route takes the place of the first in its slot, whose end is not announced.
    Replace,
    /// A route goes last in its slot, not first.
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
            Self::Sysctl(_) => Some(EventKind::Sysctl),
            Self::Unrelated | Self::Unreadable => None,
        }
    }
}
