//! Reads the touched routes of a family whose tables are too large to walk for each change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rtnetlink::packet_core::NLMSG_DONE;

use super::attempt::wait_for_writers;
use super::pass::{Pass, has_code};
use super::table::Table;
use crate::kernel::netlink::lookup::{KernelLookup, LARGEST_ANSWER};
use crate::kernel::netlink::socket::Connection;
use crate::kernel::netlink::{self, GET, RTM_NEWROUTE};
use crate::model::event::Item;
use crate::model::network::Network;
use crate::model::network::route::{MAIN_TABLE, Route, Slot};
use crate::model::reads::slot_check::{self, Verdict};

/// A routing daemon's route can replace another with no event, since its messages are dropped. So
/// if there are no more than these, the untouched slots are looked up too.
const MAX_UNTOUCHED: usize = 256;

type Slots = BTreeMap<Slot, Vec<Route>>;

impl Pass<'_> {
    /// As `reread`. `touched` has what the events leave in each slot.
    pub(super) fn routes(
        &mut self,
        table: Table,
        touched: &Slots,
        last: &Network,
    ) -> Result<Option<bool>> {
        let is_own = |slot: &Slot| slot.is_ipv6() == table.is_ipv6();
        let first = if table.is_ipv6() { Some(Vec::new()) } else { self.first_routes(table)? };
        let Some((first, confirmed)) = first.zip(look_up_main(table, touched, last)?) else {
            return Ok(None);
        };
        let others = touched.keys().filter(|slot| is_own(slot) && slot.table != MAIN_TABLE);
        let dumped: BTreeSet<u32> = others.map(|slot| slot.table).collect();
        let stays = |slot: &Slot| is_own(slot) && !is_first(slot) && !dumped.contains(&slot.table);
        // A copy of the whole map compares no keys, and is several times faster than building one.
        let mut kept = last.routes.clone();
        let replaced = kept.extract_if(.., |slot, _| !stays(slot)).map(|(slot, _)| slot);
        let replaced: Vec<Slot> = replaced.chain(touched.keys().copied()).filter(is_own).collect();
        self.read_slots.add(replaced);
        touched.keys().for_each(|slot| drop(kept.remove(slot)));
        let network = &mut self.reading.network;
        // The smaller goes into the larger.
        if kept.len() > network.routes.len() {
            std::mem::swap(&mut kept, &mut network.routes);
        }
        network.routes.extend(kept);
        // A touched slot has none here: it would have taken a walk.
        network.twin_routes.extend(last.twin_routes.iter().filter(|own| stays(&own.slot)).cloned());
        network.held_routes = network.held_routes.max(last.held_routes);
        self.add(table, first.into_iter().chain(confirmed).map(Item::Route))?;
        let mut is_whole = true;
        for routing_table in dumped {
            match self.dump(table, &table.request_for_routes_in(routing_table)) {
                Err(error) if has_code(&error, &[libc::ENOENT]) => {}
                dumped => is_whole &= dumped?.0,
            }
        }
        Ok(Some(is_whole))
    }

    /// The routes for which `is_first` holds, or `None` if a dump's first piece may not have all.
    fn first_routes(&self, table: Table) -> Result<Option<Vec<Route>>> {
        let mut connection = Connection::open(LARGEST_ANSWER)?;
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
                Ok(Some(route)) if route.slot.table == MAIN_TABLE && !is_first(&route.slot) => {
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

/// A dump of IPv4's main table begins with these, the default routes among them.
fn is_first(slot: &Slot) -> bool {
    slot.table == MAIN_TABLE && !slot.is_ipv6() && slot.destination.addr().is_unspecified()
}

/// The routes in the main table's touched slots, or `None` if only a walk can tell.
fn look_up_main(table: Table, touched: &Slots, last: &Network) -> Result<Option<Vec<Route>>> {
    let is_meant = |(slot, _): &(&Slot, &Vec<Route>)| {
        slot.table == MAIN_TABLE && slot.is_ipv6() == table.is_ipv6() && !is_first(slot)
    };
    let (mut lookup, mut confirmed) = (KernelLookup::open()?, Vec::new());
    for (slot, expected) in touched.iter().filter(is_meant) {
        let has_twin = last.twin_routes.iter().any(|twin| twin.slot == *slot);
        match slot_check::check(*slot, expected, &mut lookup)? {
            Verdict::Agrees(route) if !has_twin => confirmed.extend(route),
            _ => return Ok(None),
        }
    }
    let untouched =
        || last.routes.iter().filter(is_meant).filter(|(slot, _)| !touched.contains_key(slot));
    let are_few = untouched().nth(MAX_UNTOUCHED).is_none();
    for (slot, known) in untouched().take_while(|_| are_few) {
        if slot_check::check(*slot, known, &mut lookup)? == Verdict::Differs {
            return Ok(None);
        }
    }
    Ok(Some(confirmed))
}
