//! Adds the missing policy rules and deletes the extra ones, one priority at a time.
//!
//! The kernel puts a new rule last among those of its priority, and `ip rule del` takes the first
//! rule that fits its words. So other rules may have to go and come back.

use std::collections::{BTreeMap, HashMap};
use std::mem::discriminant;

use super::commands::{self, Written};
use super::plan::{FindingIndex, Plan};
use crate::model::facts::key::Key;
use crate::model::network::Network;
use crate::model::network::attributes::RuleAttributes;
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
        let mut priorities: BTreeMap<(bool, u32), Vec<(&Rule, FindingIndex)>> = BTreeMap::new();
        let mut left: Vec<&Rule> = Vec::new();
        // A key has no attributes, so each rule is taken from its network.
        for (rule, finding) in missing {
            let rule = self.drift.accepted.rules.get(rule).unwrap_or(rule);
            let unwritable = || rule.twins().find_map(|twin| commands::rule("add", &twin).err());
            match self.why_rule_is_held(rule, finding).or_else(unwritable) {
                Some(why) => {
                    left.push(rule);
                    self.leave(finding, why)
                }
                None => {
                    priorities.entry((rule.ipv6, rule.priority)).or_default().push((rule, finding))
                }
            }
        }
        for (rule, finding) in extra {
            let rule = self.drift.present.rules.get(rule).unwrap_or(rule);
            let stands_in = (left.iter().any(|other| other.action == rule.action))
                .then(|| "the baseline's rule cannot come back in its place".to_owned());
            match self.why_rule_is_held(rule, finding).or(stands_in) {
                Some(why) => self.leave(finding, why),
                None => {
                    priorities.entry((rule.ipv6, rule.priority)).or_default().push((rule, finding))
                }
            }
        }
        // A rule that was renumbered is added before it is deleted.
        let mut priorities: Vec<Vec<(&Rule, FindingIndex)>> = priorities.into_values().collect();
        priorities.sort_by_key(|drifted| self.work.rules.contains(drifted[0].0));
        priorities.iter().for_each(|drifted| self.restore_priority(drifted));
    }

    /// Undoes the drift of these rules, which all have one family and priority.
    fn restore_priority(&mut self, drifted: &[(&Rule, FindingIndex)]) {
        let (first, first_finding) = drifted[0];
        let findings: HashMap<&Rule, FindingIndex> = drifted.iter().copied().collect();
        let mut list = RuleList { rules: in_order(&self.work, first), commands: Vec::new() };
        let (extra, mut wanted): (Vec<Rule>, Vec<Rule>) =
            list.rules.iter().cloned().partition(|rule| findings.contains_key(rule));
        let accepted = in_order(self.drift.accepted, first);
        for (at, rule) in accepted.iter().enumerate() {
            if findings.contains_key(rule) {
                let next = wanted.iter().position(|other| accepted[at + 1..].contains(other));
                wanted.insert(next.unwrap_or(wanted.len()), rule.clone());
            }
        }
        if let Err(why) = list.change_to(&wanted, &extra) {
            let why = format!("a rule of its priority would have to go and come back, and {why}");
            return drifted.iter().for_each(|(_, finding)| self.leave(*finding, why.clone()));
        }
        for (rule, command) in list.commands {
            self.run(findings.get(&rule).copied().unwrap_or(first_finding), command);
        }
        self.work.rules.retain(|rule| !has_same_priority(rule, first));
        for (mut rule, rank) in list.rules.into_iter().zip(0..) {
            rule.attributes.0.iter_mut().for_each(|attributes| attributes.rank = rank);
            self.work.add_dumped_rule(rule);
        }
    }
}

fn has_same_priority(one: &Rule, other: &Rule) -> bool {
    (one.ipv6, one.priority) == (other.ipv6, other.priority)
}

/// Lists the kernel's rules that have the family and priority of `like`, in the kernel's order.
fn in_order(network: &Network, like: &Rule) -> Vec<Rule> {
    let rules = network.rules.iter().filter(|rule| has_same_priority(rule, like));
    let mut rules: Vec<Rule> = rules.flat_map(Rule::twins).collect();
    rules.sort_by_key(Rule::rank);
    rules
}

/// The rules of one priority as the commands so far leave them.
struct RuleList {
    rules: Vec<Rule>,
    commands: Vec<(Rule, String)>,
}

impl RuleList {
    fn position(&self, rule: &Rule) -> Option<usize> {
        self.rules.iter().position(|other| other.is_exactly(rule))
    }

    /// Ends with the `wanted` rules. They are in their order wherever that decides a packet's fate.
    fn change_to(&mut self, wanted: &[Rule], extra: &[Rule]) -> Written<()> {
        // A round can displace rules, which the next one brings back. Few lists need a third.
        const MAX_ROUNDS: usize = 16;
        for _ in 0..MAX_ROUNDS {
            let written = self.commands.len();
            for (at, rule) in wanted.iter().enumerate() {
                let Some(position) = self.position(rule) else {
                    self.add(rule)?;
                    continue;
                };
                let has_overtaken = |later: &Rule| {
                    (later.action != rule.action && later.may_share_packets(rule))
                        && wanted[..at].iter().any(|earlier| earlier.is_exactly(later))
                };
                let mut added = self.commands.iter().map(|(added, _)| added);
                if added.any(|added| has_overtaken(added) && self.position(added) > Some(position))
                {
                    self.delete(rule)?;
                    self.add(rule)?;
                }
            }
            extra.iter().try_for_each(|rule| self.delete(rule))?;
            if self.commands.len() == written {
                return Ok(());
            }
        }
        Err("their order cannot be restored".into())
    }

    fn add(&mut self, rule: &Rule) -> Written<()> {
        while let Some(other) = self.rules.iter().find(|other| counts_as(other, rule)).cloned() {
            self.delete(&other)?;
        }
        self.commands.push((rule.clone(), commands::rule("add", rule)?));
        self.rules.push(rule.clone());
        Ok(())
    }

    fn delete(&mut self, rule: &Rule) -> Written<()> {
        while let Some(at) = self.position(rule) {
            match self.rules[..at].iter().find(|earlier| fits(earlier, rule)).cloned() {
                Some(earlier) => self.delete(&earlier)?,
                None => self.commands.push((self.rules.remove(at), commands::rule("del", rule)?)),
            }
        }
        Ok(())
    }
}

/// The rule's attributes, with the table and `l3mdev` that its action may stand for.
fn attributes(rule: &Rule) -> RuleAttributes {
    let attributes = rule.attributes.0.first().cloned().unwrap_or_default();
    match rule.action {
        RuleAction::Lookup(table) => RuleAttributes { table, ..attributes },
        RuleAction::LookupVrf => RuleAttributes { l3mdev: true, ..attributes },
        _ => attributes,
    }
}

/// Whether `ip rule del`, with the words of `given`, would take `rule`. The kernel compares only
/// what is given, and never `not` or the target of a `goto`.
fn fits(rule: &Rule, given: &Rule) -> bool {
    fn agrees<T: Default + PartialEq>(value: &T, given: &T) -> bool {
        *given == T::default() || value == given
    }
    let (has, asks) = (attributes(rule), attributes(given));
    let has_option = |(word, value): (&String, &String)| {
        rule.options.get(word) == Some(value) || (word == "fwmark" && value.starts_with("0x0"))
    };
    (matches!(given.action, RuleAction::Lookup(_) | RuleAction::LookupVrf)
        || discriminant(&rule.action) == discriminant(&given.action))
        && (agrees(&rule.from, &given.from) && agrees(&rule.to, &given.to))
        && (agrees(&rule.input, &given.input) && agrees(&rule.output, &given.output))
        && (agrees(&has.table, &asks.table) && agrees(&has.l3mdev, &asks.l3mdev))
        && agrees(&has.protocol, &asks.protocol)
        && given.options.iter().all(has_option)
}

/// Whether the kernel refuses `new` as a duplicate of `rule`. It does so even if `rule` also has a
/// prefix, a TOS or realms.
fn counts_as(rule: &Rule, new: &Rule) -> bool {
    let compared = |rule: &Rule| {
        let mut options = rule.options.clone();
        options.retain(|word, _| !matches!(word.as_str(), "tos" | "dscp" | "flowlabel" | "realms"));
        let RuleAttributes { protocol, table, l3mdev, .. } = attributes(rule);
        let devices = (rule.input.clone(), rule.output.clone());
        (discriminant(&rule.action), devices, options, protocol, table, l3mdev)
    };
    fits(rule, new) && compared(rule) == compared(new)
}
