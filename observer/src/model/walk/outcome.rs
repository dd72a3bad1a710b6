//! The result of a walk: its verdict, and each step on the way.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::host::{Hurdle, Refusal, Transport};
use super::rules::IndexedChain;
use crate::model::firewall::subject::Subject;
use crate::model::network::LinkId;
use crate::model::network::control::Control;
use crate::model::network::name::Name;
use crate::model::network::route::{MAIN_TABLE, Slot, table_name};
use crate::model::words::words;

words! {
    Verdict { Passes = "passes", Blocked = "blocked", Unknown = "unknown" }
}

words! {
    StepResult { Ok = "ok", Blocked = "blocked", Unknown = "unknown" }
}

words! {
    Layer {
        Route = "route",
        Link = "link",
        TrafficControl = "tc",
        Xdp = "xdp",
        Neighbour = "neighbour",
        Gateway = "gateway",
        ReversePath = "rp_filter",
        Forwarding = "forwarding",
        Firewall = "firewall",
        Nat = "nat",
        Listener = "listener",
    }
}

/// Which of a connection's packets a step is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    First,
    Reply,
    /// TCP's acknowledgement of the reply.
    Acknowledgement,
    /// The data with which the far end answers.
    Answer,
    /// ARP or IPv6's neighbour discovery, without which no packet leaves.
    Discovery,
}

#[derive(Clone, Debug)]
pub struct Walk {
    pub verdict: Verdict,
    /// The steps of one branch, which is a blocked one if there is any.
    pub steps: Vec<Step>,
    /// The source address of the first packet, if it got one.
    pub source: Option<IpAddr>,
    pub has_source_nat: bool,
    pub has_destination_nat: bool,
    /// Whether the destination is another machine.
    pub leaves_node: bool,
    /// The chains and sets that any branch has met.
    pub met: Vec<Subject>,
}

impl Walk {
    /// The step that blocks the connection.
    pub fn obstacle(&self) -> Option<&Step> {
        self.steps.last().filter(|_| self.verdict == Verdict::Blocked)
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub turn: Turn,
    pub result: StepResult,
    pub reason: Reason,
}

/// The route that a packet last took in these steps, if it took one and the kernel has named it.
pub fn last_route(steps: &[Step]) -> Option<Option<Slot>> {
    steps.iter().rev().find_map(|step| match step.reason {
        Reason::Routed { slot, .. } => Some(slot),
        _ => None,
    })
}

/// A rule of a chain, or with no index the chain's policy.
#[derive(Clone, Debug)]
pub struct Place {
    pub chain: Arc<IndexedChain>,
    pub index: Option<usize>,
}

/// What happened to a packet at one step.
#[derive(Clone, Debug)]
pub enum Reason {
    Routed {
        to: IpAddr,
        slot: Option<Slot>,
        link: Name,
        gateway: Option<IpAddr>,
    },
    Local(IpAddr),
    Refused {
        to: IpAddr,
        refusal: Refusal,
    },
    NoSource {
        to: IpAddr,
    },
    /// The route leads to a link that the destination is not behind.
    Misrouted {
        to: IpAddr,
        slot: Option<Slot>,
        link: Name,
    },
    /// Another machine's address has become the node's own, on this link if it is known.
    Captured {
        address: IpAddr,
        link: Option<Name>,
    },
    NotHeld(IpAddr),
    NoLink(Name),
    LinkDown(Name),
    NoCarrier(Name),
    Port {
        link: Name,
        master: Name,
    },
    /// A guest's port, or a trunk, is no longer on its bridge.
    Detached {
        port: Name,
        bridge: Name,
    },
    Hurdle(Hurdle),
    Gateway {
        address: IpAddr,
        state: GatewayState,
    },
    ReversePath {
        from: IpAddr,
        link: Name,
    },
    Forwarding {
        link: Name,
        is_on: bool,
    },
    /// A rule or a policy gives the verdict, or might.
    Rule(Place),
    Translated {
        place: Place,
        is_source: bool,
        address: IpAddr,
        port: Option<u16>,
    },
    NoSourceNat {
        from: IpAddr,
        link: Name,
    },
    NoDestinationNat(SocketAddr),
    /// The source was translated to an address that is not the node's.
    ForeignSource(IpAddr),
    Listener {
        transport: Transport,
        address: SocketAddr,
        cgroup: Option<u64>,
    },
    NoListener(Transport, SocketAddr),
    /// The listener is bound to another link, or to the ifindex of one that has gone.
    OtherDevice {
        transport: Transport,
        address: SocketAddr,
        device: Result<Name, LinkId>,
    },
    /// Something that netdrift cannot follow.
    Opaque(Layer, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GatewayState {
    Answers,
    Silent,
    /// Nothing has shown lately whether it answers.
    Idle,
    NeverAsked,
}

impl Step {
    pub fn is_below_routes(&self) -> bool {
        matches!(self.reason, Reason::Hurdle(_) | Reason::Gateway { .. })
    }

    pub fn layer(&self) -> Layer {
        use Reason::*;
        match &self.reason {
            _ if self.turn == Turn::Discovery => Layer::Neighbour,
            Routed { .. } | Local(_) | Refused { .. } | NoSource { .. } => Layer::Route,
            Misrouted { .. } | Captured { .. } | NotHeld(_) => Layer::Route,
            NoLink(_) | LinkDown(_) | NoCarrier(_) | Port { .. } | Detached { .. } => Layer::Link,
            Hurdle(hurdle) => match hurdle.control {
                Control::Xdp => Layer::Xdp,
                Control::Qdisc | Control::Filters => Layer::TrafficControl,
                _ => Layer::Link,
            },
            Gateway { .. } => Layer::Gateway,
            ReversePath { .. } => Layer::ReversePath,
            Forwarding { .. } => Layer::Forwarding,
            Rule(_) => Layer::Firewall,
            Translated { .. } | NoSourceNat { .. } | NoDestinationNat(_) | ForeignSource(_) => {
                Layer::Nat
            }
            Listener { .. } | NoListener(..) | OtherDevice { .. } => Layer::Listener,
            Opaque(layer, _) => *layer,
        }
    }

    pub fn lacks_destination_nat(&self) -> bool {
        matches!(self.reason, Reason::NoDestinationNat(_))
    }

    /// The rule or the policy that this step is about.
    pub fn place(&self) -> Option<&Place> {
        match &self.reason {
            Reason::Rule(place) | Reason::Translated { place, .. } => Some(place),
            _ => None,
        }
    }
}

/// Says what happened. It quotes no rule, so anyone may read it.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let turn = match self.turn {
            Turn::First => "",
            Turn::Reply => "reply: ",
            Turn::Acknowledgement => "later packets: ",
            Turn::Answer => "later replies: ",
            Turn::Discovery => "finding the next hop's MAC: ",
        };
        write!(f, "{turn}{}", self.reason)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let drops = self.chain.chain.hook.as_ref().is_some_and(|hook| hook.drops);
        match self.index {
            Some(index) => write!(f, "{}, rule {}", self.chain.subject(), index + 1),
            None => write!(
                f,
                "{}, policy {}",
                self.chain.subject(),
                if drops { "drop" } else { "accept" }
            ),
        }
    }
}

fn route_text(to: IpAddr, slot: Option<Slot>) -> String {
    match slot.map(|slot| slot.destination) {
        Some(prefix) if prefix.prefix_len() == 0 => "default".into(),
        Some(prefix) => prefix.to_string(),
        None => to.to_string(),
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Routed { to, slot, link, gateway } => {
                let via = gateway.map(|gateway| format!(" via {gateway}")).unwrap_or_default();
                write!(f, "{}{via} dev {link}", route_text(*to, *slot))?;
                let other_table = slot.map(|slot| slot.table).filter(|table| *table != MAIN_TABLE);
                other_table.map_or(Ok(()), |table| write!(f, " table {}", table_name(table)))
            }
            Self::Local(address) => write!(f, "{address} is this node"),
            Self::Refused { to, refusal } => match refusal {
                Refusal::NoRoute => write!(f, "there is no route to {to}"),
                Refusal::Unreachable => write!(f, "a route or a rule makes {to} unreachable"),
                Refusal::Prohibited => write!(f, "a route or a rule prohibits {to}"),
                Refusal::Discarded => write!(f, "a route or a rule discards packets to {to}"),
                Refusal::Failed => write!(f, "the kernel does not say how it routes {to}"),
            },
            Self::NoSource { to } => write!(f, "the node has no address that {to} could answer"),
            Self::Misrouted { to, slot, link } => {
                write!(
                    f,
                    "the route {} leads to {link}, and {to} is not there",
                    route_text(*to, *slot)
                )
            }
            Self::Captured { address, link } => {
                write!(f, "{address} has become an address of this node")?;
                link.iter().try_for_each(|link| write!(f, ", on {link}"))
            }
            Self::NotHeld(address) => write!(f, "the node does not have the address {address}"),
            Self::NoLink(link) => write!(f, "there is no link {link}"),
            Self::LinkDown(link) => write!(f, "{link} is down"),
            Self::NoCarrier(link) => write!(f, "{link} has no carrier"),
            Self::Port { link, master } => {
                write!(f, "{link} is a port of {master}, which takes all that arrives on it")
            }
            Self::Detached { port, bridge } => write!(f, "{port} is not on its bridge {bridge}"),
            Self::Hurdle(Hurdle { link, what, drops_all, .. }) => {
                let effect = if *drops_all { "drops everything" } else { "netdrift cannot judge" };
                write!(f, "{link} has {what}, which {effect}")
            }
            Self::Gateway { address, state } => match state {
                GatewayState::Answers => write!(f, "{address} answers"),
                GatewayState::Silent => write!(f, "{address} does not answer"),
                GatewayState::Idle => {
                    write!(f, "no recent traffic shows whether {address} answers")
                }
                GatewayState::NeverAsked => {
                    write!(f, "{address} has a fixed MAC, so nothing shows whether it answers")
                }
            },
            Self::ReversePath { from, link } => write!(f, "{link} refuses packets from {from}"),
            Self::Forwarding { link, is_on } => {
                write!(f, "forwarding is {} for {link}", if *is_on { "on" } else { "off" })
            }
            Self::Rule(place) => write!(f, "{place}"),
            Self::Translated { place, is_source, address, port } => {
                let side = if *is_source { "source" } else { "destination" };
                match port {
                    Some(port) => {
                        write!(f, "{side} {} by {place}", SocketAddr::new(*address, *port))
                    }
                    None => write!(f, "{side} {address} by {place}"),
                }
            }
            Self::NoSourceNat { from, link } => {
                write!(f, "{from} leaves by {link} without the NAT that it needs")
            }
            Self::NoDestinationNat(to) => write!(f, "{to} does not get the NAT that it needs"),
            Self::ForeignSource(address) => {
                write!(f, "the new source {address} is not an address of this node")
            }
            Self::Listener { transport, address, .. } => write!(f, "{transport} {address}"),
            Self::NoListener(transport, address) => {
                write!(f, "nothing listens on {transport} {address}")
            }
            Self::OtherDevice { transport, address, device } => {
                let device = device.as_deref().unwrap_or("a link that has gone");
                write!(f, "the socket on {transport} {address} is bound to {device}")
            }
            Self::Opaque(_, what) => f.write_str(what),
        }
    }
}
