//! The connection that a walk follows.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::host::{Host, RouteQuery, Transport};
use crate::model::network::Address;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::paths::destinations::far_address;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub transport: Transport,
    /// The source address. `None` leaves it to the kernel, as most programs do.
    pub from: Option<IpAddr>,
    pub to: SocketAddr,
    pub origin: Origin,
    pub needs: Needs,
}

/// Where the first packet comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A program on this node sends it, as this user.
    Node { user: u32 },
    /// It arrives on a link. If that is a bridge, the port may be known too.
    Link { link: Name, port: Option<Name> },
    /// A bridge passes it from one port to another, and the node does not route it.
    Bridged { bridge: Name, port: Option<Name> },
}

/// What is known about the far end. The node alone cannot tell that a packet went to the wrong place,
/// or that its reply will not find the way back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// The destination is another machine, and neither this node nor one of its workloads.
    pub leaves_node: bool,
    /// The destination is an address of this node.
    pub ends_here: bool,
    /// NAT must not hand it to another machine either.
    pub stays_here: bool,
    /// The addresses of workloads, each with the link that it is behind.
    pub exits: Vec<(IpAddr, Name)>,
    /// The VLAN or tunnel through which a guest's bridge reaches other nodes.
    pub trunk: Option<Name>,
    /// The far end has no route to the source, so the source has to be translated.
    pub source_nat: bool,
    /// Nothing answers at the destination itself, so NAT has to hand the connection on.
    pub destination_nat: bool,
    /// A program has to listen, if the destination is this node. Otherwise one is taken to.
    pub listener: bool,
}

impl Connection {
    pub fn from_node(transport: Transport, to: SocketAddr) -> Self {
        Self {
            transport,
            from: None,
            to,
            origin: Origin::Node { user: 0 },
            needs: Needs::default(),
        }
    }
}

impl Origin {
    /// Where a packet from another machine or a workload arrives. It is `None` if no link leads to either end.
    pub fn of_packet(from: IpAddr, to: IpAddr, host: &dyn Host) -> Option<Self> {
        Some(Self::Link { link: link_of_arrival(from, to, host)?, port: None })
    }
}

/// Finds the link on which a packet between these addresses would arrive. A neighbour sends on the link
/// that it shares with the node, and a router on the link that has the destination's address. Subnets
/// come before routes, since the route back may be the very thing that is broken.
fn link_of_arrival(from: IpAddr, to: IpAddr, host: &dyn Host) -> Option<Name> {
    let exit_to = |to: IpAddr| {
        let hop = *host.route(RouteQuery::to(to)).ok()?.hops.first()?;
        Some((host.link(hop.link).filter(|link| !link.is_loopback())?, hop.gateway))
    };
    let addresses = host.addresses(None);
    let link_with = |is_meant: &dyn Fn(&Address) -> bool| {
        let links = addresses.iter().filter(|address| is_meant(address));
        let mut links = links.filter_map(|address| host.link(address.id.link));
        links.find(|link| !link.is_loopback() && link.kind != LinkKind::Dummy)
    };
    let is_near = |address: &Address| address.subnet().is_some_and(|net| net.contains(&from));
    let back = exit_to(from);
    let is_uplink = |link: &_| !host.is_for_workloads(link);
    link_with(&|address| is_near(address) && address.ip() == to)
        .or_else(|| {
            link_with(&|address| {
                is_near(address) && host.link(address.id.link).is_some_and(|link| is_uplink(&link))
            })
        })
        .or_else(|| {
            let (link, gateway) = back.clone()?;
            (gateway.is_none() || link.kind.is_tunnel()).then_some(link)
        })
        .or_else(|| link_with(&is_near))
        .or_else(|| link_with(&|address| address.ip() == to).filter(|link| is_uplink(link)))
        .or_else(|| Some(back.or_else(|| exit_to(to)).or_else(|| exit_to(far_address(to)))?.0))
        .map(|link| link.name.clone())
}
