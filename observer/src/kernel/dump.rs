//! Reads every link, address, route and rule from the kernel.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, anyhow};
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
use crate::model::reads::pieces::{self, Pieces};

/// The size of the first piece in each attempt at a dump, which makes each cut elsewhere.
const FIRST_PIECES: [usize; 6] = [LARGEST_PIECE, 20_000, 9_000, 26_000, 14_000, 29_000];
const LARGEST_PIECE: usize = 32 * 1024;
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

/// How far a read trusts a long dump of addresses or routes that the kernel calls whole. Both can
/// skip entries without saying so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effort {
    /// The caller knows what to expect, and asks again if something is missing.
    Quick,
    /// Such a dump is made again, and the results are merged.
    Thorough,
}

pub(crate) fn read(scope: &Scope, effort: Effort) -> Result<Reading> {
    let mut reading = Reading::default();
    let mut is_whole = |kind: u16, request: &[u8]| {
        let dumped = reading.dump(kind, request, &scope.watched_routes, effort);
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

/// One attempt at a dump.
#[derive(Default)]
struct Attempt {
    pieces: Pieces,
    undecodable: u64,
    /// It ended well inside its first piece, so it has no cut.
    is_short: bool,
    /// The kernel noticed a change while it ran.
    interrupted: bool,
}

impl Attempt {
    fn make(kind: u16, request: &[u8], watched: &[IpNet], first_piece: usize) -> Result<Self> {
        let mut connection = Connection::open(first_piece)?;
        wait_for_writers(&mut connection)?;
        connection.widen(if kind == RTM_NEWLINK { LARGEST_MESSAGE } else { LARGEST_PIECE });
        let (mut attempt, mut count, mut size): (Self, usize, usize) = Default::default();
        let consistent = connection.dump_in_pieces(kind + GET, request, |piece, bytes| {
            size += bytes.len();
            attempt.pieces.resize_with(piece + 1, Vec::new);
            match netlink::decode(bytes, watched) {
                Ok(Some(message)) => {
                    count += 1;
                    attempt.pieces[piece].push(message.item);
                }
                Ok(None) => {}
                Err(_) => attempt.undecodable += 1,
            }
            Ok(limit_of(kind).check(count)?)
        })?;
        let is_short = attempt.pieces.len() <= 1 && size <= first_piece / 2;
        Ok(Self { is_short, interrupted: !consistent, ..attempt })
    }

    fn is_whole_alone(&self, kind: u16, effort: Effort) -> bool {
        let reports_skips = match kind {
            RTM_NEWADDR | RTM_NEWROUTE => effort == Effort::Quick,
            _ => kind != RTM_NEWRULE,
        };
        self.is_short || (reports_skips && !self.interrupted)
    }
}

impl Reading {
    /// Fails for a read that may lack something.
    pub(crate) fn into_whole(self) -> Result<Network> {
        if !self.incomplete.any() {
            return Ok(self.network);
        }
        let cause = match self.undecodable {
            0 => "they changed too fast, in every attempt",
            _ => "the kernel sent a message that cannot be decoded",
        };
        Err(anyhow!(cause).context(self.incomplete))
    }

    /// Adds one dump to the network, and returns whether it is known to be complete.
    fn dump(
        &mut self,
        kind: u16,
        request: &[u8],
        watched: &[IpNet],
        effort: Effort,
    ) -> Result<bool> {
        let (mut dumps, mut is_whole, undecodable): (Vec<Pieces>, bool, u64) =
            (Vec::new(), false, self.undecodable);
        for first_piece in FIRST_PIECES {
            let attempt = match Attempt::make(kind, request, watched, first_piece) {
                Err(error) if kind != RTM_NEWLINK && is_unsupported(&error) => return Ok(true),
                attempt => attempt?,
            };
            self.undecodable += attempt.undecodable;
            self.retries += u64::from(attempt.interrupted);
            is_whole = attempt.is_whole_alone(kind, effort);
            if is_whole {
                dumps.clear();
            }
            dumps.push(attempt.pieces);
            // Too few of a table's routes are kept to show how its pieces overlap.
            is_whole |=
                if kind == RTM_NEWROUTE { dumps.len() > 1 } else { pieces::skip_nothing(&dumps) };
            if is_whole {
                break;
            }
        }
        self.add(kind, dumps.into_iter().flatten().flatten())?;
        Ok(is_whole && self.undecodable == undecodable)
    }

    fn add(&mut self, kind: u16, items: impl Iterator<Item = Item>) -> Result<()> {
        let network = &mut self.network;
        for (item, position) in items.zip(0..) {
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
