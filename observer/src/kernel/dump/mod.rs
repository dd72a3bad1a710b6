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
use crate::model::limits::Limit;
use crate::model::network::Network;
use crate::model::reads::incomplete::Incomplete;
use crate::model::reads::touched::Reread;

/// Reads every table. If `reread` is given, a table that `full_dumps` knows to be large is read only in part
/// where that is enough. The result shares whatever it can with the last read, or else with `like`.
pub fn read(
    scope: &Scope,
    effort: Effort,
    reread: Option<&Reread>,
    like: &Network,
    mut full_dumps: FullDumps,
) -> ReadOutcome {
    let (last, reread) =
        (reread.map_or(like, |reread| &reread.last), reread.filter(|reread| !reread.dumps_all));
    if reread.is_none() {
        full_dumps.note_dump_of_all(Instant::now());
    }
    let mut pass = Pass::new(last, scope, effort);
    let incomplete = read_tables(&mut pass, reread, &mut full_dumps);
    let Pass { reading, large_dumps, .. } = pass;
    ReadOutcome {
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
        pass.renew(table, |_| true, |_| true)?;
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
    let network = &mut pass.reading.network;
    anyhow::ensure!(!network.links.is_empty(), "the kernel listed no links, not even loopback");
    // A limit applies to both families together.
    for (limit, count) in
        [(Limit::Addresses, network.addresses.len()), (Limit::Rules, network.rules.len())]
    {
        limit.check(count).with_context(|| format!("cannot read the {limit}"))?;
    }
    let counted = reread.map(|reread| (&*reread.last, full_dumps.route_count));
    full_dumps.route_count =
        keep_routes_within_limit(network, counted, pass.scope).context("cannot read the routes")?;
    Ok(incomplete)
}
