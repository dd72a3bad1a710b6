//! Brings back chains, with their policies and their rules in order.

use std::collections::{HashMap, HashSet};

use super::commands::{braces, iptables, iptables_rule, nft};
use super::{Phase, Plan, Planned, cannot_write};
use crate::model::firewall::context::Place;
use crate::model::firewall::ownership::{Claim, claim, target_of};
use crate::model::firewall::subject::{Item, Subject, TableName};
use crate::model::firewall::text::definitions::built_in_chain;
use crate::model::firewall::text::line::{drops, is_exact, is_hooked, is_iptables};
use crate::model::network::listing::{Edit, Listing, edits};
use crate::model::network::name::Name;
use crate::model::network::section::FIREWALL;
use crate::model::pair::Pair;

/// A chain's definition with the policy that accepts.
fn opened(chain: &str, definition: &Name) -> String {
    match definition.strip_suffix("drop;") {
        _ if is_iptables(definition) => built_in_chain(chain, false).to_string(),
        Some(start) => format!("{start}accept;"),
        None => definition.to_string(),
    }
}

/// Whether iptables can delete the rule by its text. It compares bytes, and those of an address mask
/// that was left at its default differ from those of the mask that it prints.
fn is_found_by_text(rule: &str) -> bool {
    is_exact(rule) && ![" --mask ", " --connlimit-mask "].iter().any(|mask| rule.contains(mask))
}

impl Plan<'_> {
    /// Deletes what was added to a program's chain, and has the program write what is missing.
    pub(super) fn restore_skeleton(
        &mut self,
        table: &TableName,
        subject: &Subject,
        claimed: Claim,
        listings: Pair<Option<&Listing>>,
    ) -> Planned {
        let Some(old) = listings.old else {
            return Err(format!("{} wrote it", claimed.owner.program));
        };
        if let Some(new) = listings.new.filter(|new| new.lines.iter().all(|rule| is_iptables(rule)))
            && let Some(places) = self.layout.places.get(&subject.to_name())
        {
            let edits = edits(Pair::new(&new.lines[..], &old.lines[..]));
            self.delete_rules(table, subject, &edits, (&new.lines, places));
            if old.definition == new.definition
                && !edits.iter().any(|edit| matches!(edit, Edit::Add { .. }))
            {
                return Ok(());
            }
        }
        self.rewrite(subject, claimed)
    }

    fn rewrite(&mut self, subject: &Subject, Claim { owner, .. }: Claim) -> Planned {
        let command = owner
            .firewall
            .rewrite
            .map_err(|why| format!("it has lost rules of {}: {why}", owner.program))?;
        let caution = owner.firewall.caution.map(|text| format!("# {text}"));
        for line in caution.into_iter().chain([command.into()]) {
            self.run_once(Phase::Rewrite, subject, line);
        }
        Ok(())
    }

    pub(super) fn restore_chain(
        &mut self,
        table: &TableName,
        chain: &Name,
        listings: Pair<Option<&Listing>>,
    ) -> Planned {
        let subject = &table.subject(Item::Chain(chain.clone()));
        let by_iptables = |listing: &Listing| {
            table.is_for_iptables() && listing.all_lines().all(|line| is_iptables(line))
        };
        let Pair { old, mut new } = listings;
        let is_other_chain = |new: &Listing| {
            old.is_none_or(|old| opened(chain, &old.definition) != opened(chain, &new.definition))
        };
        if let Some(other) = new.filter(|new| is_other_chain(new)) {
            if old.is_some() && self.stays_in_use(subject) {
                return Err("it would have to be made anew, while other rules use it".into());
            }
            if is_hooked(&other.definition) {
                // It goes at once, since its policy might drop everything if it were only emptied.
                self.run(Phase::DeleteRules, subject, nft(format!("delete chain {table} {chain}")));
            } else if by_iptables(other) {
                self.run(Phase::DeleteRules, subject, iptables(table, ["-F", chain]));
                self.run(Phase::DeleteChains, subject, iptables(table, ["-X", chain]));
            } else {
                self.run(Phase::DeleteRules, subject, nft(format!("flush chain {table} {chain}")));
                self.run(
                    Phase::DeleteChains,
                    subject,
                    nft(format!("delete chain {table} {chain}")),
                );
            }
            new = None;
        }
        let Some(old) = old else {
            return Ok(());
        };
        let with_policy = |definition: &str| match is_iptables(definition) {
            true => iptables(table, definition.split(' ')),
            false => nft(format!("add chain {table} {chain} {{ {definition} }}")),
        };
        let open = opened(chain, &old.definition);
        if new.is_none() || !self.exists(subject) {
            match (is_iptables(&open), by_iptables(old)) {
                (true, _) if table.is_legacy => {}
                (true, _) => self.run_once(Phase::Create, subject, with_policy(&open)),
                (false, true) => self.run(Phase::Create, subject, iptables(table, ["-N", chain])),
                (false, false) => self.create_with_nft(
                    table,
                    subject,
                    format!("add chain {table} {chain}{}", braces(&open)),
                ),
            }
        }
        let empty = Listing::default();
        let new = new.unwrap_or(&empty);
        let rewritten = self.restore_rules(table, subject, Pair::new(&old.lines, &new.lines))?;
        match (drops(&old.definition), drops(&new.definition)) {
            (true, false) => self.run(Phase::ClosePolicies, subject, with_policy(&old.definition)),
            (false, true) => self.run(Phase::OpenPolicies, subject, with_policy(&old.definition)),
            _ => {}
        }
        rewritten.into_iter().try_for_each(|claimed| self.rewrite(subject, claimed))
    }

    /// Returns the owners of the jumps that are lost. A jump is not added by hand, since the chain
    /// behind it has most likely been emptied too.
    fn restore_rules(
        &mut self,
        table: &TableName,
        subject: &Subject,
        rules: Pair<&[Name]>,
    ) -> Result<Vec<Claim>, String> {
        let present: HashSet<&Name> = rules.new.iter().collect();
        let owner_of_lost = |rule: &Name| {
            let target = Some(rule)
                .filter(|rule| !present.contains(rule))
                .and_then(|rule| target_of(table, rule));
            claim(&target?).filter(|claimed| claimed.is_skeleton())
        };
        let wanted: Vec<Name> =
            rules.old.iter().filter(|rule| owner_of_lost(rule).is_none()).cloned().collect();
        let edits = edits(Pair::new(rules.new, &wanted[..]));
        let added = edits.iter().filter_map(|edit| match edit {
            Edit::Add { new } => Some(&wanted[*new]),
            _ => None,
        });
        // Without one of its rules, the chain could shut out what it is meant to let in.
        if let Some(inexact) = added.into_iter().find(|rule| !is_exact(rule)) {
            return Err(cannot_write(inexact));
        }
        let layout = self.layout;
        let places = layout.places.get(&subject.to_name()).map_or(&[][..], Vec::as_slice);
        if places.len() < rules.new.len() {
            return Err("the places of its rules are not known".into());
        }
        self.delete_rules(table, subject, &edits, (rules.new, places));

        let chain = subject.short_name();
        // Each rule goes before the next one that stays, whose number the earlier commands have moved.
        let (mut waiting, mut deleted, mut inserted): (Vec<&Name>, usize, usize) =
            Default::default();
        for edit in edits {
            match edit {
                Edit::Remove { .. } => deleted += 1,
                Edit::Add { new } => waiting.push(&wanted[new]),
                Edit::Keep { old: next, .. } => {
                    let Place { number, handle } = places[next];
                    for rule in waiting.drain(..) {
                        let command = match is_iptables(rule) {
                            true => iptables_rule(
                                table,
                                &["-I", chain, &(number - deleted + inserted).to_string()],
                                rule,
                            ),
                            false => {
                                nft(format!("insert rule {table} {chain} position {handle} {rule}"))
                            }
                        };
                        self.run(Phase::AddRules, subject, command);
                        inserted += 1;
                    }
                }
            }
        }
        for rule in waiting {
            let command = match is_iptables(rule) {
                true => iptables_rule(table, &["-A", chain], rule),
                false => nft(format!("add rule {table} {chain} {rule}")),
            };
            self.run(Phase::AddRules, subject, command);
        }
        Ok(rules.old.iter().filter_map(owner_of_lost).collect())
    }

    /// Deletes from the last rule to the first, so that no deletion moves the number of another.
    fn delete_rules(
        &mut self,
        table: &TableName,
        subject: &Subject,
        edits: &[Edit],
        (rules, places): (&[Name], &[Place]),
    ) {
        let (chain, mut copies) = (subject.short_name(), HashMap::<&Name, usize>::new());
        rules.iter().for_each(|rule| *copies.entry(rule).or_default() += 1);
        for edit in edits.iter().rev() {
            if let Edit::Remove { old } = *edit
                && let (Some(rule), Some(Place { number, handle })) =
                    (rules.get(old), places.get(old))
            {
                let command = match is_iptables(rule) {
                    // A rule's text still finds it after a program has added rules of its own.
                    true if is_found_by_text(rule) && copies[rule] == 1 => {
                        iptables_rule(table, &["-D", chain], rule)
                    }
                    true => iptables(table, ["-D", chain, &number.to_string()]),
                    false => nft(format!("delete rule {table} {chain} handle {handle}")),
                };
                self.run(Phase::DeleteRules, subject, command);
            }
        }
    }

    /// Makes and deletes iptables-nft's empty chains and tables. They are no facts and do nothing, but
    /// `nft list ruleset` shows them.
    pub(super) fn restore_empty_chains(&mut self) {
        let Pair { old, new } = self.networks.map(|network| &network.firewall.layout.order);
        for (name, is_wanted) in
            old.iter().map(|name| (name, true)).chain(new.iter().rev().map(|name| (name, false)))
        {
            let subject = Subject::parse(name)
                .filter(|_| self.networks.old.section_fact(FIREWALL, name).is_none());
            let Some(subject @ Subject::InTable(table, item)) = &subject else {
                continue;
            };
            if table.is_legacy || !table.is_for_iptables() {
                continue;
            }
            let is_in_baseline = self.ranks.contains_key(name);
            match item {
                Item::Chain(chain)
                    if subject.is_built_in() && is_wanted && !self.exists(subject) =>
                {
                    self.run_once(Phase::Create, subject, iptables(table, ["-P", chain, "ACCEPT"]))
                }
                // Both commands leave alone what is not empty, as when a program has come to use it.
                Item::Chain(chain) if subject.is_built_in() && !is_in_baseline => self.run(
                    Phase::Tidy,
                    subject,
                    iptables(table, ["-X", chain]) + " 2> /dev/null || true",
                ),
                Item::Table if !is_in_baseline && !self.has_accepted_facts(table) => {
                    let command = format!(
                        "[ \"$(nft list table {table} | wc -l)\" != 2 ] || nft delete table {table}"
                    );
                    self.run(Phase::Tidy, subject, command)
                }
                _ => {}
            }
        }
    }
}
