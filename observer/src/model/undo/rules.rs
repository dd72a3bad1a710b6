//! Adds the missing policy rules, then deletes the extra ones.

use super::commands;
use super::holds::WAY_OUT;
use super::plan::{Owner, Plan};
use crate::model::facts::key::Key;
use crate::model::network::rule::{Rule, RuleAction};

impl Plan<'_> {
    pub(super) fn restore_rules(&mut self) {
        let drifted = self.drift.owners.iter().filter_map(|(key, owner)| match key {
            Key::Rule(rule) => Some((&**rule, *owner)),
            _ => None,
        });
        let mut drifted: Vec<(&Rule, Owner)> = drifted.collect();
        drifted.sort();
        let (extra, missing): (Vec<_>, Vec<_>) =
            drifted.into_iter().partition(|(rule, _)| self.work.rules.contains(rule));
        missing.into_iter().for_each(|(rule, owner)| self.add_rule(rule, owner));
        for (rule, owner) in &extra {
            let mut tables = self.way_out.slots.iter().map(|slot| RuleAction::Lookup(slot.table));
            if tables.any(|action| action == rule.action) {
                self.leave(*owner, WAY_OUT);
            } else {
                self.delete_rule(rule, *owner, &extra);
            }
        }
    }

    fn add_rule(&mut self, rule: &Rule, owner: Owner) {
        let Some(command) = commands::rule("add", rule) else {
            return;
        };
        self.run(owner, command);
        let is_rival = |other: &Rule| {
            (other != rule && other.priority == rule.priority)
                && (other.action != rule.action && other.may_share_packets(rule))
        };
        if self.drift.accepted.rules.iter().any(is_rival) {
            self.leave(owner, "its order among the rules of the same priority is not recorded");
        }
        self.work.rules.insert(rule.clone());
    }

    /// `ip rule del` takes the first rule that has the given selectors, whatever others it has. So
    /// such rules go first, and come back if they belong.
    fn delete_rule(&mut self, rule: &Rule, owner: Owner, extra: &[(&Rule, Owner)]) {
        let mut taken: Vec<Rule> =
            self.work.rules.iter().filter(|own| fits(own, rule)).cloned().collect();
        taken.sort_by_key(|own| std::cmp::Reverse(selectors(own)));
        let owner_of =
            |own: &Rule| extra.iter().find(|(other, _)| *other == own).map(|(_, owner)| *owner);
        for own in &taken {
            if let Some(command) = commands::rule("del", own) {
                self.run(owner_of(own).unwrap_or(owner), command);
                self.work.rules.remove(own);
            }
        }
        taken
            .iter()
            .filter(|own| owner_of(own).is_none())
            .for_each(|own| self.add_rule(own, owner));
    }
}

fn fits(rule: &Rule, given: &Rule) -> bool {
    (rule.ipv6, rule.priority, rule.action) == (given.ipv6, given.priority, given.action)
        && [(rule.from, given.from), (rule.to, given.to)]
            .iter()
            .all(|(own, other)| other.is_none() || own == other)
        && [(&rule.input, &given.input), (&rule.output, &given.output)]
            .iter()
            .all(|(own, other)| other.is_none() || own == other)
        && given.options.iter().all(|(word, value)| rule.options.get(word) == Some(value))
}

fn selectors(rule: &Rule) -> usize {
    rule.from.iter().chain(&rule.to).count() + rule.devices().count() + rule.options.len()
}
