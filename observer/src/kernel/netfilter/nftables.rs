//! Fetches the wanted part of the nftables ruleset, chain by chain.
//!
//! A ruleset can have tens of thousands of chains that nobody compares. Even their list is costly, so
//! it is kept between reads, and each wanted chain is asked for by its name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};

use super::channel::{Each, Queries};
use super::decode::{self, Bound};
use super::expressions::{self, INLINE_CHAIN, References};
use super::message::Attributes;
use crate::kernel::modules::{ModuleState, any_line, is_loaded, module_state};
use crate::kernel::sys::confined::Query;
use crate::model::firewall::rule::{Element, Rule, SET_ANONYMOUS, SET_DYNAMIC, Set};
use crate::model::firewall::ruleset::{
    Chain, Interest, MAX_ELEMENTS, MAX_ELEMENTS_READ, MAX_ELEMENTS_WALKED, MAX_ITEMS, MAX_LINES,
    Table, Wanted,
};
use crate::model::firewall::subject::{BUILT_IN_CHAINS, Family, Item, TableName};
use crate::model::network::name::{Name, unescape};
use crate::model::walk::rules::BaseChain;

/// The most chains of one family, wanted or not, that are listed.
const MAX_LISTED: usize = 500_000;
/// The kernel's own limit on how deep jumps go.
const MAX_DEPTH: usize = 16;
const ANY_FAMILY: u8 = 0;

/// Whether the kernel has nftables without loading a module. Any request would load it.
pub fn is_present() -> bool {
    static IS_BUILT_IN: LazyLock<bool> = LazyLock::new(is_built_in);
    is_loaded("nf_tables") || *IS_BUILT_IN
}

fn is_built_in() -> bool {
    let has_symbol = || any_line("/proc/kallsyms".as_ref(), |line| line.ends_with(" nft_do_chain"));
    !is_loaded("nf_tables")
        && match module_state("nf_tables") {
            ModuleState::Loaded => true,
            ModuleState::Loadable => false,
            ModuleState::Unlisted => has_symbol(),
        }
}

/// The number that rises with each commit.
pub fn generation(kernel: &mut dyn Queries) -> Result<u32> {
    let mut generation: Option<u32> = None;
    kernel.ask(Query::Generation, ANY_FAMILY, &[], &mut |_, message| {
        generation = message.u32(1);
        Ok(true)
    })?;
    generation.context("the kernel gave no generation")
}

/// The tables, with nothing in them yet.
pub fn tables(kernel: &mut dyn Queries) -> Result<Vec<Table>> {
    let mut tables: Vec<Table> = Vec::new();
    kernel.ask(Query::Tables, ANY_FAMILY, &[], &mut |family, message| {
        tables.extend(decode::table(family, &message));
        check_items(tables.len())
    })?;
    Ok(tables)
}

pub(super) fn check_items(count: usize) -> Result<bool> {
    ensure!(count <= MAX_ITEMS, "it is past the limit of {MAX_ITEMS} chains and sets to compare");
    Ok(true)
}

/// The chains of one family.
#[derive(Default)]
pub struct ChainList {
    /// The names of the wanted chains, by table.
    pub wanted: BTreeMap<Name, BTreeSet<Name>>,
    /// The number of all chains, rules and jumps, wanted or not.
    pub size: usize,
}

pub fn list_chains(kernel: &mut dyn Queries, family: Family, wanted: Wanted) -> Result<ChainList> {
    let (mut list, mut listed, mut kept): (ChainList, usize, usize) = Default::default();
    kernel.ask(Query::Chains, family.number(), &[], &mut |family, message| {
        let (table, chain) =
            message.table(family).zip(message.name(3)).context("a chain has no name")?;
        (list.size, listed) = (list.size + 1 + message.u32(6).unwrap_or(0) as usize, listed + 1);
        ensure!(listed <= MAX_LISTED, "it is past the limit of {MAX_LISTED} chains");
        if !chain.starts_with(INLINE_CHAIN)
            && wanted(&table.subject(Item::Chain(chain.clone()))) != Interest::Nothing
        {
            list.wanted.entry(table.name).or_default().insert(chain);
            kept += 1;
        }
        check_items(kept)
    })?;
    Ok(list)
}

/// Fills the tables with what is wanted of them. `listed` gives the chains that a table is known to
/// have. Its built-in chains and those that a rule jumps to are found even if that list is old.
pub fn fill(
    kernel: &mut dyn Queries,
    tables: &mut [Table],
    listed: &dyn Fn(&TableName) -> Vec<Name>,
    wanted: Wanted,
) -> Result<()> {
    let mut counts = Counts::default();
    for query in [Query::Objects, Query::Flowtables] {
        kernel.ask(query, ANY_FAMILY, &[], &mut |family, message| {
            let object = if query == Query::Objects {
                decode::object(&message)
            } else {
                decode::flowtable(&message)
            }?;
            let name = message.table(family);
            let is_wanted = |table: &&mut Table| {
                Some(&table.name) == name.as_ref()
                    && wanted(
                        &table.name.subject(Item::Object(Name::default(), object.name.clone())),
                    ) != Interest::Nothing
            };
            if let Some(table) = tables.iter_mut().find(is_wanted) {
                table.objects.push(object);
                counts.items += 1;
            }
            check_items(counts.items)
        })?;
    }
    for table in tables
        .iter_mut()
        .filter(|table| wanted(&table.name.subject(Item::Table)) != Interest::Nothing)
    {
        let mut reader = TableReader::new(kernel, &table.name, &mut counts);
        // A program's table can have a set for each of its services, and none that is compared.
        if wanted(&table.name.subject(Item::Table)) == Interest::Content {
            table.sets = reader.named_sets(wanted)?;
        }
        let built_in =
            BUILT_IN_CHAINS.into_iter().filter(|_| table.name.is_for_iptables()).map(Name::from);
        table.chains =
            reader.chains(listed(&table.name).into_iter().chain(built_in).collect(), wanted)?;
    }
    Ok(())
}

/// The chains that packets enter, in all tables that are not dormant.
pub fn base_chains(kernel: &mut dyn Queries) -> Result<Vec<BaseChain>> {
    let (tables, mut chains) = (tables(kernel)?, Vec::new());
    kernel.ask(Query::Chains, ANY_FAMILY, &[], &mut |family, message| {
        if let Some(table) = message.bytes(4).and_then(|_| message.table(family))
            && tables.iter().any(|known| known.name == table && !known.is_dormant)
        {
            let (_, Chain { name, hook, .. }) = decode::chain(&message)?;
            chains.extend(hook.map(|hook| BaseChain { table, name, hook }));
        }
        check_items(chains.len())
    })?;
    Ok(chains)
}

/// One chain with its rules, whoever owns it.
pub fn whole_chain(
    kernel: &mut dyn Queries,
    table: &TableName,
    name: &Name,
) -> Result<Option<Chain>> {
    let mut counts = Counts::default();
    let mut reader = TableReader::new(kernel, table, &mut counts);
    reader
        .definition(name)?
        .map(|(_, chain)| Ok(Chain { rules: reader.rules(name)?, ..chain }))
        .transpose()
}

/// One set with all its present elements, unless it has too many.
pub fn whole_set(kernel: &mut dyn Queries, table: &TableName, name: &Name) -> Result<Option<Set>> {
    let (mut counts, mut bounds): (Counts, Vec<Bound>) = Default::default();
    let mut reader = TableReader::new(kernel, table, &mut counts);
    let Some(set) = reader.set(name)? else {
        return Ok(None);
    };
    reader.ask(Query::Elements, Some((2, name)), &mut |_, message| {
        bounds.extend(decode::bounds(&message)?);
        Ok(bounds.len() <= MAX_ELEMENTS_WALKED)
    })?;
    let elements = (bounds.len() <= MAX_ELEMENTS_WALKED).then(|| decode::elements(&set, bounds));
    Ok(Some(Set { elements, ..Set::clone(&set) }))
}

/// How much has been read, which has limits.
#[derive(Default)]
struct Counts {
    items: usize,
    lines: usize,
}

pub(super) fn check_lines(count: usize) -> Result<bool> {
    ensure!(
        count <= MAX_LINES,
        "it is past the limit of {MAX_LINES} rules and elements to compare"
    );
    Ok(true)
}

struct TableReader<'a> {
    kernel: &'a mut dyn Queries,
    name: TableName,
    /// The sets that rules have referred to.
    sets: HashMap<Name, Option<Arc<Set>>>,
    counts: &'a mut Counts,
    /// How many inline chains the rule in hand is inside.
    depth: usize,
}

impl<'a> TableReader<'a> {
    fn new(kernel: &'a mut dyn Queries, name: &TableName, counts: &'a mut Counts) -> Self {
        Self { kernel, name: name.clone(), sets: HashMap::new(), counts, depth: 0 }
    }

    /// A chain with no rules, and its handle.
    fn definition(&mut self, name: &Name) -> Result<Option<(u64, Chain)>> {
        let mut found = None;
        self.ask(Query::Chain, Some((3, name)), &mut |_, message| {
            found = Some(decode::chain(&message)?);
            Ok(true)
        })?;
        Ok(found)
    }

    /// Asks about the table, or about the thing in it that the attribute names.
    fn ask(&mut self, query: Query, item: Option<(u16, &Name)>, each: Each) -> Result<()> {
        let names = [(1, &self.name.name)].into_iter().chain(item);
        let names: Vec<(u16, Vec<u8>)> =
            names.map(|(kind, name)| (kind, [unescape(name), vec![0]].concat())).collect();
        let filter: Vec<(u16, &[u8])> =
            names.iter().map(|(kind, name)| (*kind, &name[..])).collect();
        self.kernel.ask(query, self.name.family.number(), &filter, each)
    }

    fn chains(&mut self, mut names: BTreeSet<Name>, wanted: Wanted) -> Result<Vec<Chain>> {
        let (mut waiting, mut chains): (Vec<Name>, Vec<(u64, Chain)>) =
            (names.iter().cloned().collect(), Vec::new());
        while let Some(name) = waiting.pop() {
            let interest = wanted(&self.name.subject(Item::Chain(name.clone())));
            let found = if interest == Interest::Nothing { None } else { self.definition(&name)? };
            let Some((handle, mut chain)) = found else {
                continue;
            };
            if interest == Interest::Content {
                chain.rules = self.rules(&name)?;
                waiting.extend(
                    chain
                        .rules
                        .iter()
                        .filter_map(Rule::target)
                        .filter(|target| names.insert((*target).clone()))
                        .cloned(),
                );
            }
            chains.push((handle, chain));
            self.counts.items += 1;
            check_items(self.counts.items)?;
        }
        chains.sort_by_key(|(handle, _)| *handle);
        Ok(chains.into_iter().map(|(_, chain)| chain).collect())
    }

    fn rules(&mut self, chain: &Name) -> Result<Vec<Rule>> {
        // Decoding a rule takes further queries, which have to wait until this dump has ended.
        let mut messages: Vec<Vec<(u16, Vec<u8>)>> = Vec::new();
        let earlier = self.counts.lines;
        self.ask(Query::Rules, Some((2, chain)), &mut |_, message| {
            messages.push(message.0.iter().map(|(kind, value)| (*kind, value.to_vec())).collect());
            check_lines(earlier + messages.len())
        })?;
        self.counts.lines += messages.len();
        let decode = |message: Vec<(u16, Vec<u8>)>| {
            let attributes = message.iter().map(|(kind, value)| (*kind, &value[..]));
            expressions::rule(&Attributes(attributes.collect()), self)
        };
        messages.into_iter().map(decode).collect()
    }

    fn named_sets(&mut self, wanted: Wanted) -> Result<Vec<Set>> {
        let (mut sets, table, earlier): (Vec<Set>, TableName, usize) =
            (Vec::new(), self.name.clone(), self.counts.items);
        self.ask(Query::Sets, None, &mut |_, message| {
            let set = decode::set(&message)?;
            if set.flags & SET_ANONYMOUS == 0
                && wanted(&table.subject(Item::Set(set.name.clone()))) != Interest::Nothing
            {
                sets.push(set);
            }
            check_items(earlier + sets.len())
        })?;
        self.counts.items += sets.len();
        for set in &mut sets {
            set.elements = self.elements(set, MAX_ELEMENTS)?;
        }
        Ok(sets)
    }

    /// Returns `None` if the set has more than `max` elements that last.
    fn elements(&mut self, set: &Set, max: usize) -> Result<Option<Vec<Element>>> {
        let (mut bounds, mut read, mut lasting): (Vec<Bound>, usize, usize) = Default::default();
        let mut is_within_limits = true;
        if set.flags & SET_DYNAMIC == 0 {
            self.ask(Query::Elements, Some((2, &set.name)), &mut |_, message| {
                for bound in decode::bounds(&message)? {
                    read += usize::from(!bound.ends_range);
                    lasting += usize::from(!bound.ends_range && !bound.expires);
                    bounds.extend((!bound.expires).then_some(bound));
                }
                is_within_limits =
                    lasting <= max && read.max(bounds.len() / 2) <= MAX_ELEMENTS_READ;
                Ok(is_within_limits)
            })?;
        }
        let elements = is_within_limits.then(|| decode::elements(set, bounds));
        self.counts.lines += elements.as_ref().map_or(0, Vec::len);
        check_lines(self.counts.lines)?;
        Ok(elements)
    }
}

impl References for TableReader<'_> {
    fn set(&mut self, name: &Name) -> Result<Option<Arc<Set>>> {
        if !self.sets.contains_key(name) {
            let mut found: Option<Set> = None;
            self.ask(Query::Set, Some((2, name)), &mut |_, message| {
                found = Some(decode::set(&message)?);
                Ok(true)
            })?;
            if let Some(set) = found.as_mut().filter(|set| set.flags & SET_ANONYMOUS != 0) {
                set.elements = self.elements(set, MAX_LINES)?;
            }
            self.sets.insert(name.clone(), found.map(Arc::new));
        }
        Ok(self.sets[name].clone())
    }

    fn inline_rules(&mut self, chain: &Name) -> Result<Vec<Rule>> {
        ensure!(self.depth < MAX_DEPTH, "its chains are nested too deeply");
        self.depth += 1;
        let rules = self.rules(chain);
        self.depth -= 1;
        rules
    }
}
