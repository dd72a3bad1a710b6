//! The kernel's answers to "how would traffic to there leave?".

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::network::name::Name;
use crate::model::network::route::Slot;
use crate::model::words::words;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Paths {
    pub answers: BTreeMap<PathKey, Path>,
    /// Why some are missing.
    pub error: Option<String>,
    pub is_past_limit: bool,
    /// A change ran into the read, so these may show what its links and routes do not yet.
    pub may_be_ahead: bool,
}

/// The most telling kind comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// One half of it, since a VPN can take either.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PathKey {
    pub destination: Destination,
    /// An address of this node that a rule names.
    pub from: Option<IpAddr>,
}

impl PathKey {
    pub fn to(destination: Destination) -> Self {
        Self { destination, from: None }
    }
}

words! {
    /// Why a destination is looked up. Of several reasons the first counts.
    Purpose {
        Internet = "internet",
        Watched = "watched",
        NameServer = "name_server",
        Gateway = "gateway",
        Subnet = "subnet",
        Route = "route",
        /// A prefix of `watch.routes`. It only shows a workload's network taking it.
        WatchedRoutes = "watched_routes",
        /// What a route that is not covered, or a rule, takes out of one of the above.
        Part = "part",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    pub purpose: Purpose,
    /// The address that was looked up.
    pub probe: IpAddr,
    /// `None` if there is no route.
    pub route: Option<ResolvedRoute>,
}

impl Path {
    pub fn is_reachable(&self) -> bool {
        self.route.as_ref().is_some_and(|way| way.usable)
    }
}

words! {
    /// Whose a route is. Of a route with several hops, the first of these that any has.
    RouteRole {
        Own = "own",
        /// It leads into a network of containers or guests.
        Workload = "workload",
        /// It leads to one workload, or to a peer of an overlay or a mesh.
        Peer = "peer",
        /// A routing daemon's, or one that is there only with a floating address.
        Moving = "moving",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedRoute {
    /// Of the route that matched.
    pub slot: Slot,
    pub role: RouteRole,
    /// Sorted.
    pub hops: Vec<PathHop>,
    /// The hops are equal routers, of which the kernel uses whichever answers.
    pub any_hop: bool,
    /// `None` where it varies by itself.
    pub source: Option<IpAddr>,
    /// A link of it is up, with carrier.
    pub usable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PathHop {
    pub device: Name,
    pub gateway: Option<IpAddr>,
}

impl ResolvedRoute {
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

/// Much as `ip route get` writes it.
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

pub fn describe_route(way: Option<&ResolvedRoute>) -> String {
    way.map_or("no route".into(), ResolvedRoute::to_string)
}
