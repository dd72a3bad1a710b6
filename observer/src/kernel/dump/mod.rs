//! Reads the links, addresses, routes, rules and nexthops from the kernel.
//!
//! `read` goes through each `Table` in turn, and collects the results in a `Pass`. A dump can skip
//! entries while the table changes, so the pass makes an `Attempt` at it again until the result can
//! be trusted. `FullDumps` remembers which tables are large. For those, `partial` and
//! `partial_routes` fetch only what events may have changed.

mod attempt;
pub mod full_dumps;
mod partial;
mod partial_routes;
mod pass;
mod reading;
mod table;

use std::time::Instant;

use anyhow::{Context, Result};

pub use self::attempt::{Effort, wait_for_announcements};
pub use self::full_dumps::FullDumps;
use self::pass::{Pass, keep_routes_within_limit};
pub use self::reading::{ReadOutcome, Reading};
use self::table::Table;
use super::netlink::{AF_INET, AF_INET6, RTM_NEWADDR, RTM_NEWROUTE, RTM_NEWRULE};
use crate::model::facts::scope::Scope;
use crate::model::reads::incomplete::Incomplete;
use crate::model::reads::touched::Reread;
use crate::model::subset::Subset;

/// Reads every table. If `reread` is given, a table that `full_dumps` knows to be large is read
/// only in part where that is enough.
pub fn read(
    scope: &Scope,
    effort: Effort,
    reread: Option<&Reread>,
    mut full_dumps: FullDumps,
) -> ReadOutcome {
    if reread.is_none() {
        full_dumps.note_dump_of_all(Instant::now());
    }
    let read_slots = reread.map_or(Subset::ANY, |_| Subset::default());
    let mut pass = Pass { reading: Reading::default(), scope, effort, large_dumps: 0, read_slots };
    let incomplete = read_tables(&mut pass, reread, &mut full_dumps);
    let Pass { reading, large_dumps, read_slots, .. } = pass;
    let holds_same_routes =
        |reread: &Reread| reread.last.kept_routes == reading.network.kept_routes;
    ReadOutcome {
        read_slots: if reread.is_some_and(holds_same_routes) { read_slots } else { Subset::ANY },
        reading: incomplete.map(|incomplete| Reading { incomplete, ..reading }),
        full_dumps,
        large_dumps,
    }
}

fn read_tables(
    pass: &mut Pass,
    reread: Option<&Reread>,
    full_dumps: &mut FullDumps,
) -> Result<Incomplete> {
    let mut read = |table: Table| -> Result<bool> {
        if let Some((size, reread)) = full_dumps.entries_if_large(table).zip(reread)
            && let Some(is_whole) = pass.reread(table, size, reread)?
        {
            return Ok(is_whole);
        }
        let (is_whole, cost) = pass.dump(table, &table.request_for_all())?;
        pass.large_dumps += u64::from(full_dumps.note(table, cost));
        if let Some(reread) = reread.filter(|_| table.kind == RTM_NEWROUTE) {
            let earlier =
                reread.last.routes.keys().filter(|slot| slot.is_ipv6() == table.is_ipv6());
            pass.read_slots.add(earlier.copied());
        }
        Ok(is_whole)
    };
    let mut is_whole =
        |table: Table| read(table).with_context(|| format!("cannot read the {}", table.limit()));
    let mut incomplete = Incomplete {
        links: !is_whole(Table::LINKS)?,
        routes: !is_whole(Table::NEXTHOPS)?,
        ..Incomplete::default()
    };
    for family in [AF_INET, AF_INET6] {
        incomplete.addresses |= !is_whole(Table { kind: RTM_NEWADDR, family })?;
        incomplete.routes |= !is_whole(Table { kind: RTM_NEWROUTE, family })?;
        incomplete.rules |= !is_whole(Table { kind: RTM_NEWRULE, family })?;
    }
    anyhow::ensure!(
        !pass.reading.network.links.is_empty(),
        "the kernel listed no links, not even loopback"
    );
    keep_routes_within_limit(&mut pass.reading.network, pass.scope)
        .context("cannot read the routes")?;
    if reread.is_none() {
        pass.reading.network.compact_routes();
    }
    Ok(incomplete)
}
