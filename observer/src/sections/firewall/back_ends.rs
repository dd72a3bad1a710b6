//! Reads each back end, and repeats as little as it can of what is costly.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::kernel::budget::Budget;
use crate::kernel::clock::thread_time;
use crate::kernel::netfilter::channel::SharedChannel;
use crate::kernel::netfilter::ipset;
use crate::kernel::netfilter::legacy::{self, Info, Interrupted, MAX_TRIES};
use crate::kernel::netfilter::nftables::{self, ChainList};
use crate::model::facts::pattern::NamePattern;
use crate::model::firewall::facts::Content;
use crate::model::firewall::ownership::interest;
use crate::model::firewall::ruleset::{Interest, Ipset, Table};
use crate::model::firewall::subject::{Family, Item, Subject, TableName};
use crate::model::firewall::text::words::Names;
use crate::model::network::name::Name;

/// Listing many chains takes at most one part in this many of a core.
const LARGE_LIST_PARTS: u32 = 500;
/// A large table of iptables-legacy gets the same share. But the child copies it, which takes longer
/// than this thread does, and is not on this thread's clock.
const LARGE_TABLE_PARTS: u32 = 1250;
const LARGE_WORK_CREDIT: Duration = Duration::from_secs(20);
/// A family with fewer chains, rules and jumps is listed after every commit.
const LARGE_LIST_SIZE: usize = 2000;
/// A smaller table of iptables-legacy is read whenever it may have changed. A larger one is read when
/// its size has changed, and otherwise only this often.
const LARGE_TABLE_BYTES: usize = 1 << 20;
const LARGE_TABLE_AGE: Duration = Duration::from_secs(300);

/// The chains of one family, as they were last listed.
struct Listed {
    list: ChainList,
    generation: u32,
    tables: Vec<TableName>,
    budget: Budget,
    /// Whether a read has made do with this list though it was old.
    is_late: bool,
}

/// A large table of iptables-legacy, as it was last read.
struct LargeTable {
    table: Table,
    info: Info,
    time: Instant,
    budget: Budget,
    /// Whether a read has made do with this table though it had changed.
    is_late: bool,
}

/// What a read found.
#[derive(Default)]
pub(super) struct Found {
    pub(super) content: Content,
    /// When the work that the read has put off may be done.
    pub(super) rest_at: Option<Instant>,
    /// The facts that an earlier read put off, so that their changes can be older than that read.
    pub(super) late: Vec<Name>,
}

impl Found {
    fn put_off_until(&mut self, time: Instant) {
        self.rest_at = self.rest_at.into_iter().chain([time]).min();
    }
}

pub(super) struct BackEnds {
    pub(super) channel: SharedChannel,
    ignored: Vec<NamePattern>,
    /// What each table of iptables-legacy was at the last read.
    pub(super) legacy_infos: BTreeMap<TableName, Info>,
    listed: BTreeMap<Family, Listed>,
    /// The generation of nftables that the last read saw.
    pub(super) generation: Option<u32>,
    large_tables: BTreeMap<TableName, LargeTable>,
}

impl BackEnds {
    pub(super) fn new(channel: SharedChannel) -> Self {
        let (ignored, legacy_infos, listed, generation, large_tables) = Default::default();
        Self { channel, ignored, legacy_infos, listed, generation, large_tables }
    }

    pub(super) fn ignore(&mut self, patterns: &[NamePattern]) {
        if self.ignored != patterns {
            self.ignored = patterns.to_vec();
            self.listed.clear();
            self.large_tables.clear();
        }
    }

    /// The number of chains, rules and jumps in nftables, compared or not.
    pub(super) fn size(&self) -> usize {
        self.listed.values().map(|listed| listed.list.size).sum()
    }

    pub(super) fn has_new_generation(&mut self) -> bool {
        nftables::is_present()
            && nftables::generation(&mut *self.channel.lock()).ok() != self.generation
    }

    fn content_of(&mut self, tables: &[Table]) -> Result<Content> {
        let sets = if tables.is_empty() {
            Vec::new()
        } else {
            ipset::list_if_loaded(&mut *self.channel.lock())?
        };
        let ipset =
            |index: u16| sets.iter().find(|set| set.index == index).map(|set| set.name.clone());
        let link = |index: u32| {
            rustix::net::netdevice::index_to_name(&*self.channel.lock(), index)
                .ok()
                .map(String::into_bytes)
        };
        Ok(Content::of_tables(tables, Names { link: &link, ipset: &ipset }, &self.ignored))
    }

    /// With `is_thorough`, nothing is put off.
    pub(super) fn read_nftables(&mut self, is_thorough: bool) -> Result<Found> {
        let (mut found, mut earlier): (Found, Option<Content>) = Default::default();
        if !nftables::is_present() {
            return Ok(found);
        }
        for _ in 0..MAX_TRIES {
            let generation = nftables::generation(&mut *self.channel.lock())?;
            let mut tables = nftables::tables(&mut *self.channel.lock())?;
            for family in Family::ALL {
                let names = tables.iter().map(|table| table.name.clone());
                let names = names.filter(|name| name.family == *family).collect();
                self.list_chains(*family, names, (generation, is_thorough), &mut found)?;
            }
            let listed = |table: &TableName| {
                let chains = self
                    .listed
                    .get(&table.family)
                    .and_then(|listed| listed.list.wanted.get(&table.name));
                chains.into_iter().flatten().cloned().collect()
            };
            nftables::fill(&mut *self.channel.lock(), &mut tables, &listed, &|subject| {
                interest(subject, &self.ignored)
            })?;
            found.content = self.content_of(&tables)?;
            // A commit that ran into the read can have hidden rules from it. It has not if the next
            // read finds the same, as when the commits are all of a program's churn.
            let last = nftables::generation(&mut *self.channel.lock())?;
            if last == generation
                || earlier.is_some_and(|earlier| earlier.facts == found.content.facts)
            {
                self.generation = Some(last);
                for listed in self.listed.values_mut().filter(|listed| listed.generation != last) {
                    listed.is_late = true;
                    found.put_off_until(listed.budget.free_at());
                }
                return Ok(found);
            }
            earlier = Some(std::mem::take(&mut found.content));
        }
        Err(Interrupted.into())
    }

    /// Lists a family's chains anew, unless the last list is up to date or has to do for now.
    fn list_chains(
        &mut self,
        family: Family,
        tables: Vec<TableName>,
        (generation, is_thorough): (u32, bool),
        found: &mut Found,
    ) -> Result<()> {
        let will_do = |listed: &Listed| {
            listed.tables == tables
                && (listed.generation == generation || !(is_thorough || listed.budget.is_free()))
        };
        if self.listed.get(&family).is_some_and(will_do) {
            return Ok(());
        }
        let (earlier, started) = (self.listed.remove(&family), thread_time());
        if tables.is_empty() {
            return Ok(());
        }
        let list = nftables::list_chains(&mut *self.channel.lock(), family, &|subject| {
            interest(subject, &self.ignored)
        })?;
        if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.is_late) {
            for table in &tables {
                let known = |chain: &&Name| {
                    earlier.list.wanted.get(&table.name).is_some_and(|known| known.contains(*chain))
                };
                let new = list
                    .wanted
                    .get(&table.name)
                    .into_iter()
                    .flatten()
                    .filter(|chain| !known(chain));
                let new = new.map(|chain| table.subject(Item::Chain(chain.clone())));
                // A built-in chain is asked for by its name at every read.
                found
                    .late
                    .extend(new.filter(|chain| !chain.is_built_in()).map(|chain| chain.to_name()));
            }
        }
        let mut budget = earlier.map_or(Budget::new(LARGE_WORK_CREDIT), |listed| listed.budget);
        if !is_thorough && list.size > LARGE_LIST_SIZE {
            budget.pay(started, LARGE_LIST_PARTS);
        }
        self.listed.insert(family, Listed { list, generation, tables, budget, is_late: false });
        Ok(())
    }

    /// Returns `None` if the child may not list the tables.
    pub(super) fn read_legacy(&mut self, is_thorough: bool) -> Result<Option<Found>> {
        let Some(names) = legacy::table_names(&mut self.channel.lock())? else {
            return Ok(None);
        };
        let mut found = Found::default();
        let tables = names.iter().map(|name| self.legacy_table(name, is_thorough, &mut found));
        let tables: Vec<Table> = tables.collect::<Result<_>>()?;
        Ok(Some(Found { content: self.content_of(&tables)?, ..found }))
    }

    /// Reads a table, unless it is large and its last read seems up to date or has to do for now.
    fn legacy_table(
        &mut self,
        name: &TableName,
        is_thorough: bool,
        found: &mut Found,
    ) -> Result<Table> {
        let info = legacy::info(&mut self.channel.lock(), name)?;
        self.legacy_infos.insert(name.clone(), info.clone());
        if let Some(known) = self
            .large_tables
            .get_mut(name)
            .filter(|_| !is_thorough && info.size() > LARGE_TABLE_BYTES)
        {
            if known.info == info && known.time.elapsed() < LARGE_TABLE_AGE {
                return Ok(known.table.clone());
            } else if !known.budget.is_free() {
                known.is_late = true;
                found.put_off_until(known.budget.free_at());
                return Ok(known.table.clone());
            }
        }
        let started = thread_time();
        let (raw, info) = legacy::read(
            &mut self.channel.lock(),
            name,
            Some(&|subject| interest(subject, &self.ignored)),
        )?;
        let table = raw.decode_all()?;
        let earlier = self.large_tables.remove(name);
        if let Some(earlier) =
            earlier.as_ref().filter(|earlier| earlier.is_late || earlier.info == info)
        {
            let chains = earlier.table.chains.iter().chain(&table.chains);
            found.late.extend(
                chains.map(|chain| name.subject(Item::Chain(chain.name.clone())).to_name()),
            );
        }
        if info.size() > LARGE_TABLE_BYTES {
            let mut budget = earlier.map_or(Budget::new(LARGE_WORK_CREDIT), |known| known.budget);
            budget.pay(started, if is_thorough { 0 } else { LARGE_TABLE_PARTS });
            let known = LargeTable {
                table: table.clone(),
                info,
                time: Instant::now(),
                budget,
                is_late: false,
            };
            self.large_tables.insert(name.clone(), known);
        }
        Ok(table)
    }

    /// `rules` are those of the other back ends. If they fill a set with members that do not
    /// expire, none of its members is compared.
    pub(super) fn read_ipsets(&mut self, rules: &[Arc<Content>]) -> Result<Found> {
        let mut sets = ipset::list_if_loaded(&mut *self.channel.lock())?;
        sets.retain(|set| {
            interest(&Subject::Ipset(set.name.clone()), &self.ignored) != Interest::Nothing
        });
        let is_filled = |set: &&mut Ipset| {
            set.timeout.unwrap_or(0) == 0 && rules.iter().any(|content| content.fills(&set.name))
        };
        for set in sets.iter_mut().filter(is_filled) {
            set.members = Some(Vec::new());
        }
        ipset::fill(&mut *self.channel.lock(), &mut sets)?;
        sets.sort_by_key(|set| set.index);
        Ok(Found { content: Content::of_ipsets(&sets), ..Found::default() })
    }
}
