//! Reads only the routes that events touched, for a family with too many routes to dump after each
//! change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rtnetlink::packet_core::NLMSG_DONE;

use super::attempt::wait_for_writers;
use super::pass::{Pass, has_code};
use super::table::Table;
use crate::kernel::netlink::lookup::{KernelLookup, MAX_ANSWER_BYTES};
use crate::kernel::netlink::socket::Connection;
use crate::kernel::netlink::{self, GET, RTM_NEWROUTE};
use crate::model::event::Item;
use crate::model::network::Network;
use crate::model::network::route::{MAIN_TABLE, Route, Slot};
use crate::model::reads::slot_check::{self, Verdict};

/// Untouched slots are looked up too if there are at most this many. A routing daemon's messages
/// are dropped, so its route can replace another with no event.
const MAX_UNTOUCHED: usize = 256;

type Slots = BTreeMap<Slot, Vec<Route>>;

impl Pass<'_> {
    /// Reads one family's routes in part. `touched` holds the routes that the events leave in each
    /// slot. Returns whether the result is complete, or `None` if a full dump is needed.
    pub(super) fn reread_routes(
        &mut self,
        table: Table,
        touched: &Slots,
        last: &Network,
    ) -> Result<Option<bool>> {
        let is_in_family = |slot: &Slot| slot.is_ipv6() == table.is_ipv6();
        let leading = if table.is_ipv6() { Some(Vec::new()) } else { self.leading_routes(table)? };
        let Some((leading, confirmed)) = leading.zip(look_up_main(table, touched, last)?) else {
            return Ok(None);
        };
        let others = touched.keys().filter(|slot| is_in_family(slot) && slot.table != MAIN_TABLE);
        let dumped: BTreeSet<u32> = others.map(|slot| slot.table).collect();
        let network = &mut self.reading.network;
        network.kept_routes = network.kept_routes.max(last.kept_routes);
        self.add(leading.into_iter().chain(confirmed).map(Item::Route));
        let mut is_whole = true;
        for routing_table in dumped.iter().copied() {
            match self.dump(table, &table.request_for_routes_in(routing_table)) {
                Err(error) if has_code(&error, &[libc::ENOENT]) => {}
                dumped => is_whole &= dumped?.0,
            }
        }
        let is_read = |slot: &Slot| match slot.table {
            MAIN_TABLE => leads_main_dump(slot) || touched.contains_key(slot),
            other => dumped.contains(&other),
        };
        self.renew(table, |_| false, is_read)?;
        Ok(Some(is_whole))
    }

    /// Reads the routes that lead a dump of IPv4's main table, from the dump's first piece alone.
    /// Returns `None` if that piece may not hold them all.
    fn leading_routes(&self, table: Table) -> Result<Option<Vec<Route>>> {
        let mut connection = Connection::open(MAX_ANSWER_BYTES)?;
        wait_for_writers(&mut connection)?;
        let piece =
            connection.first_piece(RTM_NEWROUTE + GET, &table.request_for_routes_in(MAIN_TABLE))?;
        let mut routes: Vec<Route> = Vec::new();
        for message in netlink::messages(piece).map_while(Result::ok) {
            if message.message_type() == NLMSG_DONE {
                return Ok(Some(routes));
            }
            let (payload, watched) = (message.payload(), &self.scope.watched_routes);
            match netlink::decode_match(payload) {
                Ok(Some(route))
                    if route.slot.table == MAIN_TABLE && !leads_main_dump(&route.slot) =>
                {
                    return Ok(Some(routes));
                }
                Ok(Some(route)) if route.slot.table == MAIN_TABLE => {
                    let wanted = netlink::decode(message.into_inner(), watched);
                    routes.extend(matches!(wanted, Ok(Some(_))).then_some(route));
                }
                Ok(_) => {}
                Err(_) => break,
            }
        }
        Ok(None)
    }
}

/// Whether a dump of IPv4's main table begins with this slot. That holds for every prefix of
/// 0.0.0.0, and so for the default routes.
fn leads_main_dump(slot: &Slot) -> bool {
    slot.table == MAIN_TABLE && !slot.is_ipv6() && slot.destination.addr().is_unspecified()
}

/// Confirms the main table's touched slots by route look-ups, and returns their routes. Returns
/// `None` if only a full dump can tell what the table holds.
fn look_up_main(table: Table, touched: &Slots, last: &Network) -> Result<Option<Vec<Route>>> {
    let needs_lookup = |(slot, _): &(&Slot, &Vec<Route>)| {
        slot.table == MAIN_TABLE && slot.is_ipv6() == table.is_ipv6() && !leads_main_dump(slot)
    };
    let (mut lookup, mut confirmed) = (KernelLookup::open()?, Vec::new());
    for (slot, expected) in touched.iter().filter(needs_lookup) {
        let has_twin = last.twin_routes.iter().any(|twin| twin.slot == *slot);
        match slot_check::check(*slot, expected, &mut lookup) {
            Verdict::Agrees(route) if !has_twin => confirmed.extend(route),
            _ => return Ok(None),
        }
    }
    let untouched =
        || last.routes.iter().filter(needs_lookup).filter(|(slot, _)| !touched.contains_key(slot));
    let are_few = untouched().nth(MAX_UNTOUCHED).is_none();
    for (slot, known) in untouched().take_while(|_| are_few) {
        if slot_check::check(*slot, known, &mut lookup) == Verdict::Differs {
            return Ok(None);
        }
    }
    Ok(Some(confirmed))
}
