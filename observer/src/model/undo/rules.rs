//! Adds the missing policy rules, then deletes the extra ones.

use super::commands;
use super::holds::EGRESS_DEPENDS_ON_IT;
use super::plan::{FindingIndex, Plan};
use crate::model::facts::key::Key;
use crate::model::network::rule::{Rule, RuleAction};

impl Plan<'_> {
    pub(super) fn restore_rules(&mut self) {
        let drifted = self.drift.findings_by_key.iter().filter_map(|(key, finding)| match key {
            Key::Rule(rule) => Some((&**rule, *finding)),
            _ => None,
        });
        let mut drifted: Vec<(&Rule, FindingIndex)> = drifted.collect();
        drifted.sort();
        let (extra, missing): (Vec<_>, Vec<_>) =
            drifted.into_iter().partition(|(rule, _)| self.work.rules.contains(rule));
        missing.into_iter().for_each(|(rule, finding)| self.add_rule(rule, finding));
        for (rule, finding) in &extra {
            let mut tables = self.egress.slots.iter().map(|slot| RuleAction::Lookup(slot.table));
            if tables.any(|action| action == rule.action) {
                self.leave(*finding, EGRESS_DEPENDS_ON_IT);
            } else {
                self.delete_rule(rule, *finding, &extra);
            }
        }
    }

    fn add_rule(&mut self, rule: &Rule, finding: FindingIndex) {
        let Some(command) = commands::rule("add", rule) else {
            return;
        };
        self.run(finding, command);
        let is_rival = |other: &Rule| {
            (other != rule && other.priority == rule.priority)
                && (other.action != rule.action && other.may_share_packets(rule))
        };
        if self.drift.accepted.rules.iter().any(is_rival) {
            self.leave(finding, "its order among the rules of the same priority is not recorded");
        }
        self.work.rules.insert(rule.clone());
    }

    /// `ip rule del` takes the first rule that has the given selectors, whatever others it has. So
    /// such rules go first, and come back if they belong.
    fn delete_rule(&mut self, rule: &Rule, finding: FindingIndex, extra: &[(&Rule, FindingIndex)]) {
        let mut taken: Vec<Rule> =
            self.work.rules.iter().filter(|candidate| fits(candidate, rule)).cloned().collect();
        taken.sort_by_key(|candidate| std::cmp::Reverse(selectors(candidate)));
        let finding_of = |candidate: &Rule| {
            extra.iter().find(|(other, _)| *other == candidate).map(|(_, finding)| *finding)
        };
        for candidate in &taken {
            if let Some(command) = commands::rule("del", candidate) {
                self.run(finding_of(candidate).unwrap_or(finding), command);
                self.work.rules.remove(candidate);
            }
        }
        taken
            .iter()
            .filter(|candidate| finding_of(candidate).is_none())
            .for_each(|candidate| self.add_rule(candidate, finding));
    }
}

/// Whether `ip rule del`, with the selectors of `given`, would take `rule`.
fn fits(rule: &Rule, given: &Rule) -> bool {
    (rule.ipv6, rule.priority, rule.action) == (given.ipv6, given.priority, given.action)
        && [(rule.from, given.from), (rule.to, given.to)]
            .iter()
            .all(|(selector, asked)| asked.is_none() || selector == asked)
        && [(&rule.input, &given.input), (&rule.output, &given.output)]
            .iter()
            .all(|(selector, asked)| asked.is_none() || selector == asked)
        && given.options.iter().all(|(word, value)| rule.options.get(word) == Some(value))
}

fn selectors(rule: &Rule) -> usize {
    rule.from.iter().chain(&rule.to).count() + rule.devices().count() + rule.options.len()
}
