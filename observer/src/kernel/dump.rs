//! Reads every link, address, route and rule from the kernel.

use std::io;

use anyhow::{Context, Result, anyhow};
use rtnetlink::packet_route::link::{LinkAttribute, LinkExtentMask, LinkMessage};

use super::netlink::socket::{Connection, LARGEST_MESSAGE, emit};
use super::netlink::{
    self, AF_INET, AF_INET6, AF_UNSPEC, GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWNEXTHOP,
    RTM_NEWROUTE, RTM_NEWRULE,
};
use crate::model::attribution::event::Item;
use crate::model::facts::scope::Scope;
use crate::model::limits::Limit;
use crate::model::network::route::{HeldRoutes, Route};
use crate::model::network::{Address, Network};
use crate::model::reads::incomplete::Incomplete;
use crate::model::reads::pieces::{self, Pieces};

/// The size of the first piece in each attempt at a dump, which makes each cut elsewhere.
const FIRST_PIECES: [usize; 6] = [LARGEST_PIECE, 20_000, 9_000, 26_000, 14_000, 29_000];
const LARGEST_PIECE: usize = 32 * 1024;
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
        let dumped = reading.dump(kind, request, scope, effort);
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
    Ok(reading)
}

/// Whatever a read showed before this call has been announced after it, so its event is queued.
pub(crate) fn wait_for_announcements() -> Result<()> {
    Ok(wait_for_writers(&mut Connection::open(LARGEST_PIECE)?)?)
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
    fn make(
        kind: u16,
        request: &[u8],
        (scope, held): (&Scope, &mut HeldRoutes),
        first_piece: usize,
    ) -> Result<Self> {
        let mut connection = Connection::open(first_piece)?;
        wait_for_writers(&mut connection)?;
        connection.widen(if kind == RTM_NEWLINK { LARGEST_MESSAGE } else { LARGEST_PIECE });
        let (mut attempt, mut count, mut optional, mut size): (Self, usize, usize, usize) =
            Default::default();
        let consistent = connection.dump_in_pieces(kind + GET, request, |piece, bytes| {
            size += bytes.len();
            attempt.pieces.resize_with(piece + 1, Vec::new);
            match netlink::decode(bytes, &scope.watched_routes).map(|message| Some(message?.item)) {
                Ok(Some(item)) if !is_optional(&item, scope) => {
                    count += 1;
                    attempt.pieces[piece].push(item);
                }
                Ok(Some(item)) if is_held(&item, scope, *held) => {
                    optional += 1;
                    attempt.pieces[piece].push(item);
                    while Limit::StaticRoutes.check(optional).is_err() {
                        *held = held.fewer();
                        optional = attempt.keep_held(scope, *held);
                    }
                }
                Ok(_) => {}
                Err(_) => attempt.undecodable += 1,
            }
            Ok(limit_of(kind).check(count)?)
        })?;
        let is_short = attempt.pieces.len() <= 1 && size <= first_piece / 2;
        Ok(Self { is_short, interrupted: !consistent, ..attempt })
    }

    /// Returns how many optional routes are left.
    fn keep_held(&mut self, scope: &Scope, held: HeldRoutes) -> usize {
        self.pieces.iter_mut().for_each(|piece| piece.retain(|item| is_held(item, scope, held)));
        self.pieces.iter().flatten().filter(|item| is_optional(item, scope)).count()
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
    fn dump(&mut self, kind: u16, request: &[u8], scope: &Scope, effort: Effort) -> Result<bool> {
        let (mut dumps, mut is_whole, undecodable): (Vec<Pieces>, bool, u64) =
            (Vec::new(), false, self.undecodable);
        for first_piece in FIRST_PIECES {
            let held = (scope, &mut self.network.held_routes);
            let attempt = match Attempt::make(kind, request, held, first_piece) {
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
        self.add(kind, dumps.into_iter().flatten().flatten(), scope)?;
        Ok(is_whole && self.undecodable == undecodable)
    }

    fn add(&mut self, kind: u16, items: impl Iterator<Item = Item>, scope: &Scope) -> Result<()> {
        let network = &mut self.network;
        for (item, position) in items.zip(0..) {
            match item {
                Item::Link(link) => drop(network.links.insert(link.id, link)),
                Item::Address(address) => {
                    network.addresses.insert(address.id, Address { position, ..address });
                }
                Item::Nexthop(id, nexthop) => drop(network.nexthops.insert(id, nexthop)),
                Item::Route(route) => network.add_dumped_route(route),
                Item::Rule(rule) => drop(network.rules.insert(rule)),
            }
        }
        // The two families count together.
        let count = match kind {
            RTM_NEWADDR => network.addresses.len(),
            RTM_NEWROUTE => keep_routes_within_limit(network, scope),
            RTM_NEWRULE => network.rules.len(),
            _ => 0,
        };
        Ok(limit_of(kind).check(count)?)
    }
}

/// A route of the `routes` section, or to a subnet. Too many of those fail no read.
fn is_optional(item: &Item, scope: &Scope) -> bool {
    matches!(item, Item::Route(route) if !scope.always_holds(&route.slot, route.kind))
}

fn is_held(item: &Item, scope: &Scope, held: HeldRoutes) -> bool {
    !matches!(item, Item::Route(route) if !scope.holds(route, held))
}

/// Returns how many routes there are that are not optional.
fn keep_routes_within_limit(network: &mut Network, scope: &Scope) -> usize {
    loop {
        let held = network.held_routes;
        network.retain_routes(|route| scope.holds(route, held));
        let is_optional = |route: &&Route| !scope.always_holds(&route.slot, route.kind);
        let optional = network.all_routes().filter(is_optional).count();
        if Limit::StaticRoutes.check(optional).is_ok() {
            return network.all_routes().count() - optional;
        }
        network.held_routes = held.fewer();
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

fn header<const N: usize>(family: u8) -> [u8; N] {
    std::array::from_fn(|at| if at == 0 { family } else { 0 })
}
