//! One attempt at a dump, and how far it is believed.

use std::io;

use anyhow::Result;

use super::full_dumps::Cost;
use super::table::{Table, link_request};
use crate::kernel::clock::thread_time;
use crate::kernel::netlink;
use crate::kernel::netlink::socket::{Connection, LARGEST_MESSAGE};
use crate::kernel::netlink::{GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE, RTM_NEWRULE};
use crate::model::event::Item;
use crate::model::facts::scope::Scope;
use crate::model::limits::Limit;
use crate::model::network::route::HeldRoutes;
use crate::model::reads::pieces::Pieces;

pub(super) const LARGEST_PIECE: usize = 32 * 1024;
const LOOPBACK: u32 = 1;

/// How far a read trusts a long dump of addresses or routes that the kernel calls whole. Both can
/// skip entries without saying so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    /// The caller knows what to expect, and asks again if something is missing.
    Quick,
    /// Such a dump is made again, and the results are merged.
    Thorough,
}

/// Whatever a read showed before this call has been announced after it, so its event is queued.
pub fn wait_for_announcements() -> Result<()> {
    Ok(wait_for_writers(&mut Connection::open(LARGEST_PIECE)?)?)
}

#[derive(Default)]
pub(super) struct Attempt {
    pub(super) pieces: Pieces,
    pub(super) undecodable: u64,
    pub(super) cost: Cost,
    /// It ended well inside its first piece, so it has no cut.
    is_short: bool,
    /// The kernel noticed a change while it ran.
    pub(super) interrupted: bool,
}

impl Attempt {
    pub(super) fn make(
        table: Table,
        request: &[u8],
        (scope, held): (&Scope, &mut HeldRoutes),
        first_piece: usize,
    ) -> Result<Self> {
        let (kind, began) = (table.kind, thread_time());
        let mut connection = Connection::open(first_piece)?;
        wait_for_writers(&mut connection)?;
        connection.widen(if kind == RTM_NEWLINK { LARGEST_MESSAGE } else { LARGEST_PIECE });
        let (mut attempt, mut count, mut optional): (Self, usize, usize) = Default::default();
        let consistent = connection.dump_in_pieces(kind + GET, request, |piece, bytes| {
            attempt.cost.bytes += bytes.len();
            attempt.cost.messages += 1;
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
            Ok(table.limit().check(count)?)
        })?;
        attempt.cost.processor_time = thread_time().saturating_sub(began);
        let is_short = attempt.pieces.len() <= 1 && attempt.cost.bytes <= first_piece / 2;
        Ok(Self { is_short, interrupted: !consistent, ..attempt })
    }

    /// Returns how many optional routes are left.
    fn keep_held(&mut self, scope: &Scope, held: HeldRoutes) -> usize {
        self.pieces.iter_mut().for_each(|piece| piece.retain(|item| is_held(item, scope, held)));
        self.pieces.iter().flatten().filter(|item| is_optional(item, scope)).count()
    }

    pub(super) fn is_whole_alone(&self, kind: u16, effort: Effort) -> bool {
        let reports_skips = match kind {
            RTM_NEWADDR | RTM_NEWROUTE => effort == Effort::Quick,
            _ => kind != RTM_NEWRULE,
        };
        self.is_short || (reports_skips && !self.interrupted)
    }
}

/// A route of the `routes` section, or to a subnet. Too many of those fail no read.
fn is_optional(item: &Item, scope: &Scope) -> bool {
    matches!(item, Item::Route(route) if !scope.always_holds(&route.slot, route.kind))
}

fn is_held(item: &Item, scope: &Scope, held: HeldRoutes) -> bool {
    !matches!(item, Item::Route(route) if !scope.holds(route, held))
}

/// Dumps take no lock and can show half of a change, such as the routes of a deleted address.
/// Asking for one link waits for the lock that writers hold.
pub(super) fn wait_for_writers(connection: &mut Connection) -> io::Result<()> {
    connection.ask(RTM_NEWLINK + GET, &link_request(LOOPBACK)).map(drop)
}
