//! The commands that bring the baseline's firewall back.
//!
//! They delete and add only the rules that differ, so the other rules keep their counters and a
//! program's rules stay where they are. What a program has lost, it is made to write again itself.

mod chains;
mod commands;
mod sets;

use std::collections::HashMap;

use self::commands::{braces, nft};
use super::context::Layout;
use super::facts;
use super::ownership::{Claim, claim};
use super::subject::{Item, Subject, TableName};
use super::text::line::{self, is_exact};
use crate::model::network::Network;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::section::FIREWALL;
use crate::model::owners::table::ChainRole;
use crate::model::pair::Pair;
use crate::model::undo::shell::Step;

/// The order of the commands. Nothing can be deleted while a rule or a map uses it, or used before it
/// is made. A policy drops packets only once the rules that accept them are back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Notes,
    OpenPolicies,
    DeleteRules,
    DeleteElements,
    DeleteSets,
    DeleteObjects,
    DeleteChains,
    Create,
    AddElements,
    AddRules,
    ClosePolicies,
    Tidy,
    Rewrite,
}

/// Returns the steps for these facts, in order. Each has the index of the fact that it serves.
pub fn steps(facts: &[&Name], networks: Pair<&Network>) -> Vec<(usize, Step)> {
    let order = networks.old.firewall.layout.order.iter().enumerate();
    let mut plan = Plan {
        networks,
        layout: &networks.new.firewall.layout,
        ranks: order.map(|(rank, name)| (name.clone(), rank)).collect(),
        steps: Vec::new(),
        fact: 0,
    };
    let subjects =
        facts.iter().enumerate().filter_map(|(index, name)| Some((index, Subject::parse(name)?)));
    let mut first_in_nftables: Option<usize> = None;
    for (index, subject) in subjects {
        plan.fact = index;
        match plan.restore(&subject) {
            Err(why) => plan.steps.push((Phase::Notes, 0, index, Step::Leave(why))),
            Ok(()) if matches!(&subject, Subject::InTable(table, _) if !table.is_legacy) => {
                first_in_nftables.get_or_insert(index);
            }
            Ok(()) => {}
        }
    }
    if let Some(index) = first_in_nftables {
        plan.fact = index;
        plan.restore_empty_chains();
    }
    plan.steps.sort_by_key(|(phase, rank, ..)| (*phase, *rank));
    plan.steps.into_iter().map(|(.., index, step)| (index, step)).collect()
}

struct Plan<'a> {
    networks: Pair<&'a Network>,
    /// The layout of the present.
    layout: &'a Layout,
    /// Where each thing stood in the baseline. The kernel lists things in the order of their making.
    ranks: HashMap<Name, usize>,
    steps: Vec<(Phase, usize, usize, Step)>,
    /// The index of the fact that is being restored.
    fact: usize,
}

/// `Err` holds the reason why a fact stays as it is.
type Planned = Result<(), String>;

fn cannot_write(what: &str) -> String {
    format!("netdrift cannot write `{what}` exactly")
}

impl<'a> Plan<'a> {
    fn add(&mut self, phase: Phase, subject: &Subject, step: Step) {
        let rank = self.ranks.get(&subject.to_name()).copied().unwrap_or(usize::MAX);
        self.steps.push((phase, rank, self.fact, step));
    }

    fn run(&mut self, phase: Phase, subject: &Subject, command: String) {
        self.add(phase, subject, Step::Run(command));
    }

    fn run_once(&mut self, phase: Phase, subject: &Subject, command: String) {
        self.add(phase, subject, Step::RunOnce(command));
    }

    fn listings(&self, subject: &Subject) -> Pair<Option<Listing>> {
        let (name, absent) = (subject.to_name(), facts::when_absent(subject));
        self.networks.map(|network| {
            network.section_fact(FIREWALL, &name).or(absent.as_ref())?.listing.clone()
        })
    }

    fn has_accepted_facts(&self, table: &TableName) -> bool {
        let (start, section) =
            (format!("{table} "), self.networks.old.sections.get(&FIREWALL.into()));
        section.is_some_and(|section| section.facts.keys().any(|name| name.starts_with(&start)))
    }

    fn exists(&self, subject: &Subject) -> bool {
        self.layout.order.contains(&subject.to_name())
    }

    fn restore(&mut self, subject: &Subject) -> Planned {
        let (listings, claimed) = (self.listings(subject), claim(subject));
        let listings = listings.as_ref().map(Option::as_ref);
        if self.networks.new.section_error(FIREWALL).is_some() {
            return Err("the firewall cannot be read".into());
        }
        let Subject::InTable(table, item) = subject else {
            return self.restore_set(subject, listings);
        };
        if let Some(claimed) = claimed.filter(|claimed| claimed.covers_content()) {
            return self.restore_skeleton(table, subject, claimed, listings);
        }
        let whole_table = table.subject(Item::Table);
        if self.layout.locked.contains(&whole_table.to_name()) {
            return Err("only the program that made its table may change it".into());
        }
        let is_plain = |name: &str| {
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-./".contains(letter))
        };
        let has_plain_names = is_plain(&table.name) && is_plain(subject.short_name());
        if !table.is_for_iptables() && !has_plain_names {
            return Err("nft cannot take its name".into());
        }
        if let Some(Claim { owner, role: ChainRole::Configured }) = claimed {
            let note = format!(
                "# {} keeps its own copy of these rules. Its next reload writes that copy.",
                owner.program
            );
            self.run_once(Phase::Notes, subject, note);
        }
        if self.listings(&whole_table).old.is_none() && !self.has_accepted_facts(table) {
            self.run_once(Phase::DeleteRules, &whole_table, nft(format!("delete table {table}")));
            return Ok(());
        }
        if let Some(inexact) = listings.old.map(|old| &old.definition).filter(|old| !is_exact(old))
            && listings.new.is_none_or(|new| new.definition != *inexact)
        {
            return Err(cannot_write(inexact));
        }
        match item {
            Item::Table => self.restore_table(table, subject, listings.old),
            Item::Chain(chain) => self.restore_chain(table, chain, listings),
            _ => self.restore_set(subject, listings),
        }
    }

    fn restore_table(
        &mut self,
        table: &TableName,
        subject: &Subject,
        old: Option<&Listing>,
    ) -> Planned {
        let old = &old.ok_or("the baseline has chains or sets in it")?.definition;
        // A table that has slept wakes only when its rules are back.
        let phase = if self.exists(subject) { Phase::ClosePolicies } else { Phase::Create };
        self.run_once(phase, subject, nft(format!("add table {table}{}", braces(old))));
        Ok(())
    }

    /// Makes sure of a table that is no fact. iptables does that by itself, and nft does not.
    fn create_with_nft(&mut self, table: &TableName, subject: &Subject, command: String) {
        let whole_table = table.subject(Item::Table);
        if table.has_iptables_name() && !self.exists(&whole_table) {
            self.run_once(Phase::Create, &whole_table, nft(format!("add table {table}")));
        }
        self.run(Phase::Create, subject, nft(command));
    }

    /// Whether a rule that is in both the baseline and the present names the thing.
    fn stays_in_use(&self, used: &Subject) -> bool {
        let (name, sections) = (
            used.short_name(),
            self.networks.map(|network| network.sections.get(&FIREWALL.into())),
        );
        let names_it = |rule: &&Name| {
            rule.contains(name)
                && line::words(rule)
                    .iter()
                    .any(|word| word.trim_start_matches('@').trim_end_matches(',') == name)
        };
        let table = match used {
            Subject::InTable(table, _) => format!("{table} "),
            Subject::Ipset(_) => String::new(),
        };
        let others = sections.old.into_iter().flat_map(|section| &section.facts);
        others.filter(|(other, _)| other.starts_with(&table) && **other != used.to_name()).any(
            |(other, fact)| {
                let present = self
                    .networks
                    .new
                    .section_fact(FIREWALL, other)
                    .and_then(|value| value.listing.as_ref());
                let mut users =
                    fact.value.listing.iter().flat_map(|listing| &*listing.lines).filter(names_it);
                users.any(|rule| present.is_some_and(|present| present.lines.contains(rule)))
            },
        )
    }
}
