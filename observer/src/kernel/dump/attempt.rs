//! One attempt at a dump, and whether its result can be trusted.

use std::io;

use anyhow::Result;

use super::full_dumps::Cost;
use super::table::{Table, link_request};
use crate::kernel::clock::thread_time;
use crate::kernel::netlink;
use crate::kernel::netlink::socket::{Connection, MAX_MESSAGE_BYTES};
use crate::kernel::netlink::{GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE, RTM_NEWRULE};
use crate::model::event::Item;
use crate::model::facts::scope::Scope;
use crate::model::limits::Limit;
use crate::model::network::route::KeptRoutes;
use crate::model::reads::pieces::Pieces;

/// The kernel sends a dump in pieces of at most this size, unless one link needs more.
pub(super) const MAX_PIECE_BYTES: usize = 32 * 1024;
const LOOPBACK_IFINDEX: u32 = 1;

/// How far a read trusts a long dump of addresses, routes or rules that the kernel did not mark as
/// interrupted. Each of those can skip entries without that mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    /// Such a dump is trusted. The caller knows what to expect, and reads again if something is
    /// missing.
    Quick,
    /// Such a dump is made again, and the results are merged.
    Thorough,
}

/// Waits for any change in progress. After this call, every change that an earlier read showed has
/// been announced, so its event is queued.
pub fn wait_for_announcements() -> Result<()> {
    Ok(wait_for_writers(&mut Connection::open(MAX_PIECE_BYTES)?)?)
}

/// The result of dumping one table once.
#[derive(Default)]
pub(super) struct Attempt {
    pub(super) pieces: Pieces,
    pub(super) undecodable: u64,
    pub(super) cost: Cost,
    /// The dump ended well inside its first piece, so it has no cut at which to skip entries.
    is_short: bool,
    /// The kernel noticed a change while the dump ran.
    pub(super) interrupted: bool,
}

impl Attempt {
    /// Dumps `table` once. `first_piece_bytes` decides where the dump is cut into pieces. If there
    /// are too many optional routes, `held` is narrowed until the rest fit the limit.
    pub(super) fn make(
        table: Table,
        request: &[u8],
        (scope, held): (&Scope, &mut KeptRoutes),
        first_piece_bytes: usize,
    ) -> Result<Self> {
        let (kind, began) = (table.kind, thread_time());
        let mut connection = Connection::open(first_piece_bytes)?;
        wait_for_writers(&mut connection)?;
        connection.set_piece_bytes(if kind == RTM_NEWLINK {
            MAX_MESSAGE_BYTES
        } else {
            MAX_PIECE_BYTES
        });
        let (mut attempt, mut count, mut optional): (Self, usize, usize) = Default::default();
        let consistent = connection.dump(kind + GET, request, |piece, bytes| {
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
        let is_short = attempt.pieces.len() <= 1 && attempt.cost.bytes <= first_piece_bytes / 2;
        Ok(Self { is_short, interrupted: !consistent, ..attempt })
    }

    /// Drops the routes that `held` excludes, and returns how many optional routes are left.
    fn keep_held(&mut self, scope: &Scope, held: KeptRoutes) -> usize {
        self.pieces.iter_mut().for_each(|piece| piece.retain(|item| is_held(item, scope, held)));
        self.pieces.iter().flatten().filter(|item| is_optional(item, scope)).count()
    }

    /// Whether this attempt can be trusted without comparing it with another.
    pub(super) fn is_whole_alone(&self, kind: u16, effort: Effort) -> bool {
        let trusts_interrupt_flag = match kind {
            RTM_NEWADDR | RTM_NEWROUTE | RTM_NEWRULE => effort == Effort::Quick,
            _ => true,
        };
        self.is_short || (trusts_interrupt_flag && !self.interrupted)
    }
}

/// Whether `item` is a route of the `routes` section or a route to a subnet. If there are too many
/// such routes, they are dropped and the read still succeeds.
fn is_optional(item: &Item, scope: &Scope) -> bool {
    matches!(item, Item::Route(route) if !scope.always_keeps_route(&route.slot, route.kind))
}

fn is_held(item: &Item, scope: &Scope, held: KeptRoutes) -> bool {
    !matches!(item, Item::Route(route) if !scope.keeps_route(route, held))
}

/// Waits until no change is in progress. Dumps take no lock and can show half of a change, such as
/// the routes of a deleted address. A request for one link waits for the lock that writers hold.
pub(super) fn wait_for_writers(connection: &mut Connection) -> io::Result<()> {
    connection.ask(RTM_NEWLINK + GET, &link_request(LOOPBACK_IFINDEX)).map(drop)
}
