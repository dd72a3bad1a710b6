//! Paths, which are the kernel's answers to "how would traffic to this destination leave?".

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::network::name::Name;
use crate::model::network::route::Slot;
use crate::model::shared::SharedMap;
use crate::model::words::words;

/// The paths of one read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Paths {
    pub answers: SharedMap<PathKey, Path>,
    /// The paths to the baseline's destinations whose route or address has gone. They only show
    /// whether such a destination is lost, so no snapshot and no stored network has them.
    pub former: SharedMap<PathKey, Path>,
    /// Why some paths are missing.
    pub error: Option<String>,
    /// Whether there were too many destinations to look them all up.
    pub is_past_limit: bool,
    /// Whether the network changed during the read. Paths are looked up last, so they may then show
    /// a change that the read's links and routes lack.
    pub may_be_ahead: bool,
}

impl Paths {
    /// Returns the path to a present or a former destination.
    pub fn get(&self, key: &PathKey) -> Option<&Path> {
        self.answers.get(key).or_else(|| self.former.get(key))
    }

    /// The paths to the present and the former destinations.
    pub fn iter(&self) -> impl Iterator<Item = (&PathKey, &Path)> {
        self.answers.iter().chain(&self.former)
    }
}

/// What a path leads to. The variants are in order of importance to an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// One half of the address space. The halves are apart because a VPN can take either.
    Internet(IpNet),
    Address(IpAddr),
    Prefix(IpNet),
}

impl Destination {
    pub fn prefix(self) -> IpNet {
        match self {
            Self::Internet(prefix) | Self::Prefix(prefix) => prefix,
            Self::Address(address) => address.into(),
        }
    }
}

/// The identity of a path: its destination, and the source address that it is looked up from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PathKey {
    pub destination: Destination,
    /// An address of this node that a policy rule names. `None` leaves the source to the kernel.
    pub from: Option<IpAddr>,
}

impl PathKey {
    pub fn to(destination: Destination) -> Self {
        Self { destination, from: None }
    }
}

words! {
    /// Why a destination is looked up. If there are several reasons, the first in this list counts.
    Purpose {
        Internet = "internet",
        Watched = "watched",
        NameServer = "name_server",
        Gateway = "gateway",
        Subnet = "subnet",
        Route = "route",
        /// A prefix in `watch.routes`. Its path moves only when a workload's network takes it.
        WatchedRoutes = "watched_routes",
        /// A part that a rule, or a route that is not covered, takes out of one of the above.
        Part = "part",
    }
}

words! {
    /// The protocol and port on which a destination is tried.
    Service {
        /// TCP port 443.
        Https = "https",
        /// UDP port 53.
        Dns = "dns",
    }
}

/// The result of looking one destination up.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    pub purpose: Purpose,
    /// The address that was looked up.
    pub probe: IpAddr,
    /// The protocol and port that were tried. This is `None` in a stored path that does not say.
    pub service: Option<Service>,
    /// The route that the kernel chose, or `None` if there is no route.
    pub route: Option<ResolvedRoute>,
}

impl Path {
    pub fn is_reachable(&self) -> bool {
        self.route.as_ref().is_some_and(|route| route.usable)
    }
}

words! {
    /// Whom a route serves. A route with several hops has the first role that any hop has.
    RouteRole {
        /// The route carries the node's own traffic.
        Own = "own",
        /// The route leads into a network of containers or guests, or into one behind a mesh VPN.
        Workload = "workload",
        /// The route leads to one workload, or to a peer of an overlay or a mesh.
        Peer = "peer",
        /// The route changes by itself: a routing daemon made it, or it comes and goes with a
        /// floating address.
        Moving = "moving",
    }
}

/// The route that a look-up matched, with its links by name and without what varies by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedRoute {
    pub slot: Slot,
    pub role: RouteRole,
    /// The next hops, sorted so that they can be compared.
    pub hops: Arc<[PathHop]>,
    /// Whether the hops are equal routers, of which the kernel uses whichever answers.
    pub any_hop: bool,
    /// The source address, or `None` if it varies by itself.
    pub source: Option<IpAddr>,
    /// Whether the link of at least one hop is up and has carrier.
    pub usable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PathHop {
    pub device: Name,
    pub gateway: Option<IpAddr>,
}

impl ResolvedRoute {
    /// Whether both routes have the same next hops. With equal routers, one shared hop is enough.
    pub fn has_hops_of(&self, other: &Self) -> bool {
        if self.any_hop || other.any_hop {
            self.hops.iter().any(|hop| other.hops.contains(hop))
        } else {
            self.hops == other.hops
        }
    }

    pub fn devices(&self) -> impl Iterator<Item = &Name> {
        self.hops.iter().map(|hop| &hop.device)
    }
}

impl fmt::Display for PathKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.destination {
            Destination::Internet(IpNet::V4(_)) => f.write_str("internet ipv4")?,
            Destination::Internet(IpNet::V6(_)) => f.write_str("internet ipv6")?,
            Destination::Address(address) => write!(f, "{address}")?,
            Destination::Prefix(prefix) => write!(f, "{prefix}")?,
        }
        self.from.map_or(Ok(()), |from| write!(f, " from {from}"))
    }
}

/// Writes the route much as `ip route get` does.
impl fmt::Display for ResolvedRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hops = self.hops.iter().map(|PathHop { device, gateway }| match gateway {
            Some(gateway) => format!("via {gateway} dev {device}"),
            None => format!("dev {device}"),
        });
        f.write_str(&hops.collect::<Vec<String>>().join(if self.any_hop {
            " or "
        } else {
            " and "
        }))?;
        match self.source {
            Some(source) if source.is_unspecified() => f.write_str(" with no source address")?,
            Some(source) => write!(f, " src {source}")?,
            None => {}
        }
        if self.usable { Ok(()) } else { f.write_str(" (no usable link)") }
    }
}

pub fn describe_route(route: Option<&ResolvedRoute>) -> String {
    route.map_or("no route".into(), ResolvedRoute::to_string)
}
