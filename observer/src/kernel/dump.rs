//! Reads every link, address, route and rule from the kernel.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result};
use ipnet::IpNet;
use rtnetlink::RouteMessageBuilder;
use rtnetlink::packet_core::Emitable;
use rtnetlink::packet_route::link::{LinkAttribute, LinkExtentMask, LinkMessage};
use rtnetlink::packet_route::route::RouteMessage;

use super::netlink::socket::{Connection, LARGEST_MESSAGE};
use super::netlink::{
    self, AF_INET, AF_INET6, AF_UNSPEC, GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWNEXTHOP,
    RTM_NEWROUTE, RTM_NEWRULE,
};
use crate::model::attribution::event::Item;
use crate::model::facts::scope::Scope;
use crate::model::limits::Limit;
use crate::model::network::{Address, Egress, Exit, Network};
use crate::model::reads::incomplete::Incomplete;

const ATTEMPTS: usize = 3;
const LARGEST_PIECE: usize = 32 * 1024;
const PIECE_SIZES: usize = 7;
const PIECE_STEP: usize = 1009;
/// A root name server's addresses stand for the Internet. They are looked up, and sent nothing.
const FAR_IPV4: Ipv4Addr = Ipv4Addr::new(198, 41, 0, 4);
const FAR_IPV6: Ipv6Addr = Ipv6Addr::new(0x2001, 0x503, 0xba3e, 0, 0, 0, 2, 0x30);
const LOOPBACK: u32 = 1;

#[derive(Debug, Default)]
pub struct Reading {
    pub network: Network,
    pub incomplete: Incomplete,
    pub retries: u64,
    pub undecodable: u64,
}

#[derive(Default)]
pub(crate) struct Dumper {
    reads: usize,
}

impl Dumper {
    pub(crate) fn read(&mut self, scope: &Scope) -> Result<Reading> {
        let mut reading = Reading::default();
        let number = self.reads;
        self.reads += 1;
        let mut is_whole = |kind: u16, request: &[u8]| {
            let dumped = reading.dump(kind, request, &scope.watched_routes, number);
            dumped.with_context(|| format!("cannot read the {}", limit_of(kind)))
        };
        let mut incomplete = Incomplete {
            links: !is_whole(RTM_NEWLINK, &link_request(0))?,
            routes: !is_whole(RTM_NEWNEXTHOP, &header::<8>(AF_UNSPEC))?,
            ..Incomplete::default()
        };
        for family in [AF_INET, AF_INET6] {
            incomplete.addresses |= !is_whole(RTM_NEWADDR, &header::<8>(family))?;
            incomplete.routes |= !is_whole(RTM_NEWROUTE, &header::<12>(family))?;
            incomplete.rules |= !is_whole(RTM_NEWRULE, &header::<12>(family))?;
        }
        reading.incomplete = incomplete;
        anyhow::ensure!(
            !reading.network.links.is_empty(),
            "the kernel listed no links, not even loopback"
        );
        let network = &mut reading.network;
        let mut connection = Connection::open(LARGEST_PIECE)?;
        let mut exit = |lookup: RouteMessage| {
            let (link, source) =
                netlink::decode_exit(connection.ask(RTM_NEWROUTE + GET, &emit(&lookup)).ok()?)?;
            Some(Exit { device: network.name_of(link)?.clone(), source })
        };
        network.egress = Egress {
            ipv4: exit(route_lookup(FAR_IPV4.into())?),
            ipv6: exit(route_lookup(FAR_IPV6.into())?),
        };
        // Whatever the dumps showed has been announced after this, so its event is queued.
        wait_for_writers(&mut connection)?;
        Ok(reading)
    }
}

impl Reading {
    /// Adds one dump to the network, and returns whether it is known to be complete.
    ///
    /// A dump that a change runs into skips entries where one piece ends, and does not always say
    /// so. Each attempt and each read therefore cuts its pieces elsewhere.
    fn dump(&mut self, kind: u16, request: &[u8], watched: &[IpNet], read: usize) -> Result<bool> {
        let mut earlier: Vec<Item> = Vec::new();
        for attempt in 0..ATTEMPTS {
            let piece = match kind {
                RTM_NEWLINK => LARGEST_MESSAGE,
                _ => LARGEST_PIECE - (read * ATTEMPTS + attempt) % PIECE_SIZES * PIECE_STEP,
            };
            let mut connection = Connection::open(piece)?;
            wait_for_writers(&mut connection)?;
            let (mut items, mut undecodable, mut size): (Vec<Item>, u64, usize) =
                (Vec::new(), 0, 0);
            let dumped = connection.dump(kind + GET, request, |bytes| {
                size += bytes.len();
                match netlink::decode(bytes, watched) {
                    Ok(message) => items.extend(message.map(|message| message.item)),
                    Err(_) => undecodable += 1,
                }
                Ok(limit_of(kind).check(items.len())?)
            });
            self.undecodable += undecodable;
            // Later reads are compared with the one before. The first has none, so a dump that took
            // several pieces is made twice and the results are merged.
            let unchecked = read == 0 && kind != RTM_NEWLINK && size > piece / 2;
            match dumped {
                Ok(true) if unchecked && attempt == 0 => {}
                Ok(true) => {
                    if unchecked {
                        self.add(kind, earlier)?;
                    }
                    return self.add(kind, items).map(|()| undecodable == 0);
                }
                Ok(false) => self.retries += 1,
                Err(error) if kind != RTM_NEWLINK && is_unsupported(&error) => return Ok(true),
                Err(error) => return Err(error),
            }
            earlier.append(&mut items);
        }
        self.add(kind, earlier).map(|()| false)
    }

    fn add(&mut self, kind: u16, items: Vec<Item>) -> Result<()> {
        let network = &mut self.network;
        for (item, position) in items.into_iter().zip(0..) {
            match item {
                Item::Link(link) => drop(network.links.insert(link.id, link)),
                Item::Address(address) => {
                    network.addresses.insert(address.id, Address { position, ..address });
                }
                Item::Nexthop(id, nexthop) => drop(network.nexthops.insert(id, nexthop)),
                Item::Route(route) => network.add_route(route),
                Item::Rule(rule) => drop(network.rules.insert(rule)),
            }
        }
        // The two families count together.
        let count = match kind {
            RTM_NEWADDR => network.addresses.len(),
            RTM_NEWROUTE => network.all_routes().count(),
            RTM_NEWRULE => network.rules.len(),
            _ => 0,
        };
        Ok(limit_of(kind).check(count)?)
    }
}

fn limit_of(kind: u16) -> Limit {
    match kind {
        RTM_NEWLINK => Limit::Links,
        RTM_NEWADDR => Limit::Addresses,
        RTM_NEWROUTE => Limit::Routes,
        RTM_NEWRULE => Limit::Rules,
        _ => Limit::Nexthops,
    }
}

/// A kernel may be built without IPv6, policy routing or nexthop objects.
fn is_unsupported(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref().and_then(io::Error::raw_os_error),
        Some(libc::EOPNOTSUPP | libc::EAFNOSUPPORT)
    )
}

/// Dumps take no lock and can show half of a change, such as the routes of a deleted address.
/// Asking for one link waits for the lock that writers hold.
fn wait_for_writers(connection: &mut Connection) -> io::Result<()> {
    connection.ask(RTM_NEWLINK + GET, &link_request(LOOPBACK)).map(drop)
}

fn link_request(index: u32) -> Vec<u8> {
    let mut message = LinkMessage::default();
    message.header.index = index;
    // Without a mask, a dump ends at the first link too large for its buffer, and reports success.
    message.attributes.push(LinkAttribute::ExtMask(vec![LinkExtentMask::SkipStats]));
    emit(&message)
}

fn route_lookup(address: IpAddr) -> Result<RouteMessage> {
    let length = IpNet::from(address).prefix_len();
    let mut message =
        RouteMessageBuilder::<IpAddr>::new().destination_prefix(address, length)?.build();
    // Strict checking refuses the table, protocol and type that the builder fills in.
    message.header = rtnetlink::packet_route::route::RouteHeader {
        address_family: message.header.address_family,
        destination_prefix_length: length,
        ..Default::default()
    };
    Ok(message)
}

fn header<const N: usize>(family: u8) -> [u8; N] {
    std::array::from_fn(|at| if at == 0 { family } else { 0 })
}

fn emit(message: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; message.buffer_len()];
    message.emit(&mut bytes);
    bytes
}
