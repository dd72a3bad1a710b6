//! Fetches the firewall's chains and sets as a walk reaches them, and keeps them for as long as they can be
//! taken as unchanged.
//!
//! This is apart from the reads that make facts. Those leave out the rules that programs manage, while a
//! packet has to pass them all.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::channel::SharedChannel;
use super::legacy::{self, RawTable};
use super::{ipset, nftables};
use crate::model::firewall::ownership::claim;
use crate::model::firewall::rule::{ElementValue, SET_DYNAMIC, SET_TIMEOUT, Statement, Verdict};
use crate::model::firewall::ruleset::Ipset;
use crate::model::firewall::subject::{BackEnd, Item, Subject, TableName};
use crate::model::owners::table::ChainRole;
use crate::model::walk::rules::{BaseChain, Frame, IndexedChain, Part, Rules, Snapshot};

/// A chain or a set is large from this many rules or elements on, and a legacy table from this many bytes.
const LARGE_SIZE: usize = 500;
const LARGE_TABLE_BYTES: usize = 1 << 20;
/// For how long something large may stand in for its present state.
const MAX_AGE: Duration = Duration::from_secs(300);
/// The most chains and sets that are kept from one use to the next.
const MAX_KEPT: usize = 5000;
/// The most rules that are fetched though no walk has reached them.
const MAX_PREFETCHED: usize = 2000;

pub const LEGACY_IS_HIDDEN: &str =
    "The tables of iptables-legacy are not watched: netdrift lacks CAP_DAC_READ_SEARCH";

#[derive(Clone, Copy)]
pub enum Freshness<'a> {
    /// Everything is as it is now, and what cannot be read leaves a gap.
    Exact,
    /// A large chain, set or table that passes this test need not be fetched again. kube-proxy changes its
    /// own every second, and they say nothing about harm. Tables that may not be listed count as empty.
    Enough(&'a dyn Fn(&Subject) -> bool),
}

/// What is kept between two uses.
#[derive(Default)]
pub struct RuleCache {
    parts: HashMap<Subject, (Part, Instant)>,
    /// The generation of nftables, with its base chains at that time.
    nftables: Option<(u32, Vec<BaseChain>)>,
    /// The base chains of each large legacy table, and when it was read.
    large_tables: HashMap<TableName, (Vec<BaseChain>, Instant)>,
}

/// The firewall for one read, or for one `netdrift why`.
pub struct LiveRules<'a> {
    channel: &'a SharedChannel,
    cache: RefCell<&'a mut RuleCache>,
    frame: Frame,
    ipsets: Vec<Ipset>,
    /// The legacy tables that were read for this use.
    tables: RefCell<HashMap<TableName, RawTable>>,
    /// The large parts of the last use. Snapshots still hold them, so an unchanged one is shared with them.
    earlier: HashMap<Subject, Part>,
}

impl<'a> LiveRules<'a> {
    pub fn open(
        channel: &'a SharedChannel,
        cache: &'a mut RuleCache,
        freshness: Freshness,
    ) -> Self {
        let (frame, ipsets, tables) = Default::default();
        let large = cache.parts.iter().filter(|(_, (part, _))| part.size() >= LARGE_SIZE);
        let earlier = large.map(|(subject, (part, _))| (subject.clone(), part.clone())).collect();
        let mut rules = Self { channel, cache: cache.into(), frame, ipsets, tables, earlier };
        if let Err(error) = rules.read_frame(freshness) {
            **rules.cache.get_mut() = RuleCache::default();
            rules.frame = Frame {
                gap: Some(format!("The firewall cannot be read: {error:#}")),
                ..Frame::default()
            };
        }
        rules
    }

    fn read_frame(&mut self, freshness: Freshness) -> Result<()> {
        let may_reuse =
            |subject: &Subject| matches!(freshness, Freshness::Enough(test) if test(subject));
        let (channel, cache) = (&mut *self.channel.lock(), self.cache.get_mut());
        let generation =
            nftables::is_present().then(|| nftables::generation(channel)).transpose()?;
        let is_same_generation = cache.nftables.as_ref().map(|(known, _)| *known) == generation;
        if let Some(generation) = generation.filter(|_| !is_same_generation) {
            cache.nftables = Some((generation, nftables::base_chains(channel)?));
        }
        self.frame
            .base_chains
            .extend(cache.nftables.iter().flat_map(|(_, chains)| chains).cloned());

        let (names, mut earlier) =
            (legacy::table_names(channel)?, std::mem::take(&mut cache.large_tables));
        self.frame.gap = (names.is_none() && matches!(freshness, Freshness::Exact))
            .then(|| LEGACY_IS_HIDDEN.into());
        for name in names.into_iter().flatten() {
            let is_large = legacy::info(channel, &name)?.size() > LARGE_TABLE_BYTES;
            let will_do = |(_, time): &(_, Instant)| {
                is_large && time.elapsed() < MAX_AGE && may_reuse(&name.subject(Item::Table))
            };
            let known = match earlier.remove(&name).filter(will_do) {
                Some(known) => known,
                None => {
                    let table = legacy::read(channel, &name, None)?.0;
                    (
                        self.tables.get_mut().entry(name.clone()).or_insert(table).base_chains(),
                        Instant::now(),
                    )
                }
            };
            self.frame.base_chains.extend(known.0.iter().cloned());
            cache.large_tables.extend(is_large.then_some((name, known)));
        }
        if !self.frame.base_chains.is_empty() {
            self.ipsets = ipset::list_if_loaded(channel)?;
            self.frame.ipsets =
                self.ipsets.iter().map(|set| (set.index, set.name.clone())).collect();
        }

        let (is_full, just_read) = (cache.parts.len() > MAX_KEPT, self.tables.get_mut());
        cache.parts.retain(|subject, (part, time)| {
            let is_current = match (subject, &*part) {
                (Subject::InTable(table, _), _) if table.is_legacy => {
                    return !is_full
                        && cache.large_tables.contains_key(table)
                        && !just_read.contains_key(table);
                }
                // Elements come and expire with no new generation.
                (_, Part::Set(set)) => {
                    is_same_generation && set.flags & (SET_DYNAMIC | SET_TIMEOUT) == 0
                }
                _ => is_same_generation && subject.back_end() == BackEnd::Nftables,
            };
            let will_do =
                part.size() >= LARGE_SIZE && time.elapsed() < MAX_AGE && may_reuse(subject);
            !is_full && (is_current || will_do)
        });
        Ok(())
    }

    fn fetch(&self, subject: &Subject) -> Result<Option<Part>> {
        let channel = &mut *self.channel.lock();
        let chain = match subject {
            Subject::Ipset(name) => {
                let set = self.ipsets.iter().find(|set| set.name == *name).cloned();
                return set
                    .map(|set| Ok(Part::Ipset(Arc::new(ipset::with_all_members(channel, set)?))))
                    .transpose();
            }
            Subject::InTable(table, Item::Set(name)) => {
                return Ok(
                    nftables::whole_set(channel, table, name)?.map(|set| Part::Set(Arc::new(set)))
                );
            }
            Subject::InTable(table, Item::Chain(name)) if table.is_legacy => {
                let mut tables = self.tables.borrow_mut();
                if !tables.contains_key(table) {
                    tables.insert(table.clone(), legacy::read(channel, table, None)?.0);
                    // What was kept may jump to chains that have gone since.
                    let parts = &mut self.cache.borrow_mut().parts;
                    parts.retain(
                        |known, _| !matches!(known, Subject::InTable(its, _) if its == table),
                    );
                }
                tables[table].chain(name).map(|chain| (table, chain))
            }
            Subject::InTable(table, Item::Chain(name)) => {
                nftables::whole_chain(channel, table, name)?.map(|chain| (table, chain))
            }
            Subject::InTable(..) => None,
        };
        Ok(chain
            .map(|(table, chain)| Part::Chain(Arc::new(IndexedChain::new(table.clone(), chain)))))
    }

    /// The generation of nftables that this firewall is of.
    pub fn generation(&self) -> Option<u32> {
        self.cache.borrow().nftables.as_ref().map(|(generation, _)| *generation)
    }

    /// Whether no commit of nftables has come since this was opened. A walk may else have seen parts of two.
    pub fn is_unchanged(&self) -> bool {
        self.generation().is_none_or(|known| {
            nftables::generation(&mut *self.channel.lock()).is_ok_and(|now| now == known)
        })
    }

    /// Returns all that was fetched, with as much else as is cheap. A later walk through this snapshot can
    /// then reach chains that no walk has reached so far.
    pub fn snapshot(&self) -> Snapshot {
        let mut waiting: Vec<Subject> =
            self.frame.base_chains.iter().map(BaseChain::subject).collect();
        let (mut next, mut rules): (usize, usize) = (0, 0);
        while let Some(subject) = waiting.get(next).filter(|_| rules < MAX_PREFETCHED).cloned() {
            let is_programs_list =
                claim(&subject).is_some_and(|claim| claim.role == ChainRole::Frame);
            if let Some(Part::Chain(indexed)) =
                self.part(&subject).filter(|part| !is_programs_list || part.size() < LARGE_SIZE)
            {
                rules += indexed.chain.rules.len();
                let statements = indexed
                    .chain
                    .rules
                    .iter()
                    .take(MAX_PREFETCHED)
                    .flat_map(|rule| &rule.statements);
                for subject in
                    statements.flat_map(references).map(|item| indexed.table.subject(item))
                {
                    waiting.extend((!waiting.contains(&subject)).then_some(subject));
                }
            }
            next += 1;
        }
        let parts = self
            .cache
            .borrow()
            .parts
            .iter()
            .map(|(subject, (part, _))| (subject.clone(), part.clone()))
            .collect();
        Snapshot {
            frame: self.frame.clone(),
            parts,
            generation: self.generation(),
            ..Snapshot::default()
        }
    }
}

/// The chains and the named sets that a statement leads to.
fn references(statement: &Statement) -> Vec<Item> {
    let chain = |verdict: &Verdict| match verdict {
        Verdict::Jump(name) | Verdict::Goto(name) => Some(Item::Chain(name.clone())),
        _ => None,
    };
    match statement {
        Statement::Verdict(verdict) => chain(verdict).into_iter().collect(),
        Statement::Lookup { set, .. } | Statement::VerdictMap { set, .. } => match &set.elements {
            None => vec![Item::Set(set.name.clone())],
            Some(elements) => (elements.iter())
                .filter_map(|element| match &element.value {
                    Some(ElementValue::Verdict(verdict)) => chain(verdict),
                    _ => None,
                })
                .collect(),
        },
        _ => Vec::new(),
    }
}

impl Rules for LiveRules<'_> {
    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn part(&self, subject: &Subject) -> Option<Part> {
        let known = self.cache.borrow().parts.get(subject).map(|(part, _)| part.clone());
        known.or_else(|| {
            let part = self.fetch(subject).ok()??;
            let part =
                self.earlier.get(subject).filter(|same| **same == part).cloned().unwrap_or(part);
            self.cache.borrow_mut().parts.insert(subject.clone(), (part.clone(), Instant::now()));
            Some(part)
        })
    }
}
