//! A read in progress, which replaces one table after another with what the kernel answers.

use std::io;

use anyhow::Result;

use super::attempt::{Attempt, Effort, MAX_PIECE_BYTES};
use super::full_dumps::{Cost, RouteCount};
use super::reading::Reading;
use super::table::Table;
use crate::kernel::netlink::{RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE, RTM_NEWRULE};
use crate::model::event::Item;
use crate::model::facts::scope::Scope;
use crate::model::limits::Limit;
use crate::model::network::route::{KeptRoutes, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::reads::pieces;
use crate::model::reads::pieces::Pieces;
use crate::model::shared::SharedMap;

/// The size of the first piece in each attempt at a dump. The sizes differ so that each attempt is
/// cut at different entries.
const FIRST_PIECE_BYTES: [usize; 6] = [MAX_PIECE_BYTES, 20_000, 9_000, 26_000, 14_000, 29_000];
/// The errors of a kernel that was built without IPv6, policy routing or nexthop objects.
const UNSUPPORTED: [i32; 2] = [libc::EOPNOTSUPP, libc::EAFNOSUPPORT];

pub(super) struct Pass<'a> {
    /// The network here starts as the last read's, and `renew` replaces one part after another.
    pub(super) reading: Reading,
    /// What the kernel has answered since the last `renew`.
    fresh: Network,
    pub(super) scope: &'a Scope,
    pub(super) effort: Effort,
    pub(super) large_dumps: u64,
}

impl<'a> Pass<'a> {
    pub(super) fn new(last: &Network, scope: &'a Scope, effort: Effort) -> Self {
        let Network {
            links,
            addresses,
            routes,
            twin_routes,
            nexthops,
            nexthop_attributes,
            rules,
            ..
        } = last.clone();
        let network = Network {
            links,
            addresses,
            routes,
            twin_routes,
            nexthops,
            nexthop_attributes,
            rules,
            ..Network::default()
        };
        Self {
            reading: Reading { network, ..Reading::default() },
            fresh: Network::default(),
            scope,
            effort,
            large_dumps: 0,
        }
    }

    /// Dumps a table until the result can be trusted or the attempts run out, and keeps it for
    /// `renew`. Returns whether the result is known to be complete, and what one attempt cost.
    pub(super) fn dump(&mut self, table: Table, request: &[u8]) -> Result<(bool, Cost)> {
        let (kind, undecodable) = (table.kind, self.reading.undecodable);
        let (mut dumps, mut is_whole, mut cost): (Vec<Pieces>, bool, Cost) = Default::default();
        for first_piece_bytes in FIRST_PIECE_BYTES {
            let reading = &mut self.reading;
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
            if kind == RTM_NEWROUTE {
                // Too few routes are kept to show how the pieces overlap, so any two route dumps count as
                // complete together. Neither has to be held until the other is made.
                is_whole |= dumps.len() > 1;
                self.add(dumps.iter_mut().flat_map(std::mem::take).flatten());
            }
            is_whole = is_whole || (kind != RTM_NEWROUTE && pieces::skip_nothing(&dumps));
            if is_whole {
                break;
            }
        }
        dumps.into_iter().for_each(|pieces| self.add(pieces.into_iter().flatten()));
        Ok((is_whole && self.reading.undecodable == undecodable, cost))
    }

    pub(super) fn add(&mut self, items: impl Iterator<Item = Item>) {
        // A dump lists the addresses of one link together, and so it does the rules of one priority.
        let mut last: Option<(u32, u32)> = None;
        let mut place_among = |group: u32| {
            let place = last.filter(|(known, _)| *known == group).map_or(0, |(_, place)| place + 1);
            last.insert((group, place)).1
        };
        let fresh = &mut self.fresh;
        for item in items {
            match item {
                Item::Link(link) => drop(fresh.links.insert(link.id, link)),
                Item::Address(address) => {
                    fresh.addresses.insert(
                        address.id,
                        Address { position: place_among(address.id.link), ..address },
                    );
                }
                Item::Nexthop(id, nexthop, attributes) => {
                    fresh.nexthops.insert(id, nexthop);
                    fresh.nexthop_attributes.insert(id, attributes);
                }
                Item::Route(route) if !self.scope.keeps_route(&route, KeptRoutes::All) => {}
                Item::Route(route) => fresh.add_dumped_route(route),
                Item::Rule(mut rule) => {
                    let rank = place_among(rule.priority);
                    rule.attributes.0.iter_mut().for_each(|attributes| attributes.rank = rank);
                    fresh.add_dumped_rule(rule);
                }
            }
        }
    }

    /// Replaces a part of `table` with what the kernel has answered. For links and addresses that is the part
    /// of the links that `has_link` picks, and for routes that of the slots that `has_slot` picks.
    pub(super) fn renew(
        &mut self,
        table: Table,
        has_link: impl Fn(LinkId) -> bool,
        has_slot: impl Fn(&Slot) -> bool,
    ) -> Result<()> {
        let (fresh, network) = (std::mem::take(&mut self.fresh), &mut self.reading.network);
        match table.kind {
            RTM_NEWLINK => network.links.renew(fresh.links, |id| has_link(*id)),
            RTM_NEWADDR => network.addresses.renew(fresh.addresses, |id| {
                table.has_family_of(id.cidr.addr()) && has_link(id.link)
            }),
            RTM_NEWROUTE => {
                let is_in_part = |slot: &Slot| slot.is_ipv6() == table.is_ipv6() && has_slot(slot);
                network.routes.renew(fresh.routes, is_in_part);
                network.twin_routes.retain(|twin| !is_in_part(&twin.slot));
                network.twin_routes.extend(fresh.twin_routes);
            }
            RTM_NEWRULE => network.rules.renew(
                fresh.rules,
                |rule| rule.ipv6 == table.is_ipv6(),
                Rule::has_attributes_of,
            ),
            _ => {
                network.nexthops.renew(fresh.nexthops, |_| true);
                network.nexthop_attributes.renew(fresh.nexthop_attributes, |_| true);
            }
        }
        Ok(Limit::Links.check(network.links.len())?)
    }
}

/// Drops optional routes until those of both families together fit their limit. Fails if the other routes
/// exceed theirs. `counted` is an earlier network under the same scope, with its count.
pub(super) fn keep_routes_within_limit(
    network: &mut Network,
    counted: Option<(&Network, RouteCount)>,
    scope: &Scope,
) -> Result<RouteCount> {
    let (known, known_count) =
        counted.map(|(network, count)| (network.routes.clone(), count)).unwrap_or_default();
    loop {
        let (held, mut count) = (network.kept_routes, known_count);
        if held != KeptRoutes::All {
            network.retain_routes(|route| scope.keeps_route(route, held));
        }
        for (slot, routes) in SharedMap::differences(Pair::new(&known, &network.routes)) {
            for (routes, step) in routes.into_iter().zip([-1, 1]) {
                for route in routes.into_iter().flatten() {
                    let is_optional = !scope.always_keeps_route(slot, route.kind);
                    let number =
                        if is_optional { &mut count.optional } else { &mut count.always_kept };
                    *number = number.saturating_add_signed(step);
                }
            }
        }
        if Limit::StaticRoutes.check(count.optional).is_ok() || held == KeptRoutes::None {
            Limit::Routes.check(count.always_kept)?;
            return Ok(count);
        }
        network.kept_routes = held.fewer();
    }
}

pub(super) fn has_code(error: &anyhow::Error, codes: &[i32]) -> bool {
    let code = error.downcast_ref().and_then(io::Error::raw_os_error);
    code.is_some_and(|code| codes.contains(&code))
}
