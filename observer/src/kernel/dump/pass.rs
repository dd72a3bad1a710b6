//! A read in progress, which adds dump after dump to its network.

use std::io;

use anyhow::Result;

use super::attempt::{Attempt, Effort, MAX_PIECE_BYTES};
use super::full_dumps::Cost;
use super::reading::Reading;
use super::table::Table;
use crate::kernel::netlink::{RTM_NEWADDR, RTM_NEWROUTE, RTM_NEWRULE};
use crate::model::event::Item;
use crate::model::facts::scope::Scope;
use crate::model::limits::Limit;
use crate::model::network::route::{KeptRoutes, RouteKind, Slot};
use crate::model::network::{Address, Network};
use crate::model::reads::pieces;
use crate::model::reads::pieces::Pieces;
use crate::model::subset::Subset;

/// The size of the first piece in each attempt at a dump. The sizes differ so that each attempt is
/// cut at different entries.
const FIRST_PIECE_BYTES: [usize; 6] = [MAX_PIECE_BYTES, 20_000, 9_000, 26_000, 14_000, 29_000];
/// The errors of a kernel that was built without IPv6, policy routing or nexthop objects.
const UNSUPPORTED: [i32; 2] = [libc::EOPNOTSUPP, libc::EAFNOSUPPORT];

pub(super) struct Pass<'a> {
    pub(super) reading: Reading,
    pub(super) scope: &'a Scope,
    pub(super) effort: Effort,
    /// This field and `read_slots` become the fields of the same names in `ReadOutcome`.
    pub(super) large_dumps: u64,
    pub(super) read_slots: Subset<Slot>,
}

impl Pass<'_> {
    /// Dumps a table until the result can be trusted or the attempts run out, and adds it to the
    /// network. Returns whether the result is known to be complete, and what one attempt cost.
    pub(super) fn dump(&mut self, table: Table, request: &[u8]) -> Result<(bool, Cost)> {
        let (kind, reading) = (table.kind, &mut self.reading);
        let undecodable = reading.undecodable;
        let (mut dumps, mut is_whole, mut cost): (Vec<Pieces>, bool, Cost) = Default::default();
        for first_piece_bytes in FIRST_PIECE_BYTES {
            let held = (self.scope, &mut reading.network.kept_routes);
            let attempt = match Attempt::make(table, request, held, first_piece_bytes) {
                Err(error) if table != Table::LINKS && has_code(&error, &UNSUPPORTED) => {
                    return Ok((true, cost));
                }
                attempt => attempt?,
            };
            reading.undecodable += attempt.undecodable;
            reading.retries += u64::from(attempt.interrupted);
            (is_whole, cost) = (attempt.is_whole_alone(kind, self.effort), attempt.cost);
            if is_whole {
                dumps.clear();
            }
            dumps.push(attempt.pieces);
            // Too few routes are kept to show how the pieces overlap, so any two route dumps count
            // as complete together.
            is_whole |=
                if kind == RTM_NEWROUTE { dumps.len() > 1 } else { pieces::skip_nothing(&dumps) };
            if is_whole {
                break;
            }
        }
        self.add(table, dumps.into_iter().flatten().flatten())?;
        Ok((is_whole && self.reading.undecodable == undecodable, cost))
    }

    pub(super) fn add(&mut self, table: Table, items: impl Iterator<Item = Item>) -> Result<()> {
        let network = &mut self.reading.network;
        let mut first_of_priority: Option<(u32, u32)> = None;
        for (item, position) in items.zip(0..) {
            match item {
                Item::Link(link) => drop(network.links.insert(link.id, link)),
                Item::Address(address) => {
                    network.addresses.insert(address.id, Address { position, ..address });
                }
                Item::Nexthop(id, nexthop, attributes) => {
                    network.nexthops.insert(id, nexthop);
                    network.nexthop_attributes.insert(id, attributes);
                }
                Item::Route(route) => {
                    self.read_slots.add([route.slot]);
                    network.add_dumped_route(route);
                }
                Item::Rule(mut rule) => {
                    if first_of_priority.is_none_or(|(priority, _)| priority != rule.priority) {
                        first_of_priority = Some((rule.priority, position));
                    }
                    let rank = first_of_priority.map_or(0, |(_, first)| position - first);
                    rule.attributes.0.iter_mut().for_each(|attributes| attributes.rank = rank);
                    network.add_dumped_rule(rule);
                }
            }
        }
        // A limit applies to both families together.
        let count = match table.kind {
            RTM_NEWADDR => network.addresses.len(),
            RTM_NEWRULE => network.rules.len(),
            _ => 0,
        };
        Ok(table.limit().check(count)?)
    }
}

/// Drops optional routes until those of both families together fit their limit. Fails if the other
/// routes exceed theirs.
pub(super) fn keep_routes_within_limit(network: &mut Network, scope: &Scope) -> Result<()> {
    loop {
        let (held, mut all, mut optional): (KeptRoutes, usize, usize) = (network.kept_routes, 0, 0);
        network.routes.retain(|slot, routes| {
            // In a large table the slot alone mostly decides, which spares a look at its routes.
            if !scope.always_keeps_route(slot, RouteKind::Unicast) {
                routes.retain(|route| scope.keeps_route(route, held));
                optional += routes
                    .iter()
                    .filter(|route| !scope.always_keeps_route(slot, route.kind))
                    .count();
            }
            all += routes.len();
            !routes.is_empty()
        });
        if Limit::StaticRoutes.check(optional).is_ok() {
            return Ok(Limit::Routes.check(all - optional)?);
        }
        network.kept_routes = held.fewer();
    }
}

pub(super) fn has_code(error: &anyhow::Error, codes: &[i32]) -> bool {
    let code = error.downcast_ref().and_then(io::Error::raw_os_error);
    code.is_some_and(|code| codes.contains(&code))
}
