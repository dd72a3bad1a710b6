//! The config's `[[accept]]` rules, which let a change join the baseline as soon as it settles,
//! because of who made it or because its new value was planned.

use std::collections::{HashMap, HashSet};

use super::guard;
use super::guard::Consent;
use super::partial::{Accepted, Choice, OpenDrift};
use super::planned::PlannedValue;
use crate::model::attribution::actor::Actor;
use crate::model::attribution::explanation::SettledChanges;
use crate::model::baseline::dependency::SharedSubnets;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::text::subject_of;
use crate::model::facts::value::Value;
use crate::model::findings::Finding;
use crate::model::network::name::Name;
use crate::model::pair::Pair;
use crate::model::paths::moves::{Move, Outcome};

/// One `[[accept]]` rule. It has at least a login, a unit or a value. A process name would prove
/// nothing, since anyone can choose one.
#[derive(Clone, Debug, PartialEq)]
pub struct AcceptRule {
    pub login: Option<String>,
    pub unit: Option<String>,
    pub subjects: Option<Vec<NamePattern>>,
    pub value: Option<PlannedValue>,
}

/// The condition under which a rule accepts a change. The stricter condition sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Permit {
    IfNoPathMoves,
    /// The rule names the subject, so paths may move with it.
    Named,
}

impl AcceptRule {
    fn matches_actor(&self, actor: &Actor) -> bool {
        // A login's jobs and services match only a rule that names their unit too.
        let login_counts = self.unit.is_some() || !actor.is_unattended();
        (actor.is_process() || (self.login.is_none() && self.unit.is_none()))
            && self.login.as_ref().is_none_or(|login| login_counts && actor.has_login(login))
            && self.unit.as_ref().is_none_or(|unit| actor.has_unit(unit))
    }

    fn permit(&self, actor: &Actor, subject: &str) -> Option<Permit> {
        match &self.subjects {
            _ if !self.matches_actor(actor) => None,
            None => Some(Permit::IfNoPathMoves),
            Some(subjects) => {
                subjects.iter().any(|pattern| pattern.matches(subject)).then_some(Permit::Named)
            }
        }
    }
}

/// Returns the most generous permit that any rule gives this actor for this subject, whatever the value.
fn permit(rules: &[AcceptRule], actor: &Actor, subject: &str) -> Option<Permit> {
    let by_actor = rules.iter().filter(|rule| rule.value.is_none());
    by_actor.filter_map(|rule| rule.permit(actor, subject)).max()
}

/// What the rules need to know about how the open drift came about.
#[derive(Default)]
pub struct MatchedSteps {
    /// The drifted facts and paths for which every change since the baseline's value has matched a rule.
    /// Each has the strictest permit among those changes.
    permits: HashMap<Key, Permit>,
    /// The facts that a revert has opened again, and that have not changed since.
    reverted: HashSet<Key>,
}

impl MatchedSteps {
    /// No rule may take back what a person has just reverted, so these findings match none.
    pub fn after_revert(reopened: &[Finding]) -> Self {
        let reverted = reopened.iter().filter_map(|finding| Some(finding.change()?.key)).collect();
        Self { permits: HashMap::new(), reverted }
    }

    /// Whether a rule plans the value that the finding reports. How the fact got that value does not
    /// matter, so this also holds for a finding that is older than the rule.
    fn is_planned(&self, rules: &[AcceptRule], finding: &Finding) -> bool {
        let plans = |rule: &AcceptRule| {
            rule.value.as_ref().is_some_and(|value| {
                rule.permit(&finding.actor, &finding.subject).is_some()
                    && value.is_reported_by(finding)
            })
        };
        rules.iter().any(plans)
            && finding.change().is_some_and(|change| !self.reverted.contains(&change.key))
    }

    /// Updates the matched facts after a read. The pair holds the open drift before and
    /// after that read, and `settled` holds the changes that the read found.
    pub fn follow(
        &mut self,
        rules: &[AcceptRule],
        Pair { old: before, new: findings }: Pair<&[Finding]>,
        settled: &SettledChanges,
    ) {
        let keys_of = |finding: &Finding| -> Vec<Key> {
            match finding.change() {
                Some(change) => change.keys().cloned().collect(),
                None => finding.path().map(Key::Path).into_iter().collect(),
            }
        };
        let was_open: HashSet<Key> = before.iter().flat_map(keys_of).collect();
        let (steps, earlier) = (actors_by_key(settled), std::mem::take(&mut self.permits));
        self.reverted.retain(|key| !steps.contains_key(key));
        for finding in findings {
            for key in &keys_of(finding) {
                let actors = steps.get(key).into_iter().flatten();
                let permits = actors.map(|actor| permit(rules, actor, &finding.subject));
                let so_far = was_open.contains(key).then(|| earlier.get(key).copied());
                let narrowest = permits.chain(so_far).min().flatten();
                self.permits.extend(narrowest.map(|permit| (key.clone(), permit)));
            }
        }
    }

    /// Accepts what the rules permit. Returns `None` if they accept nothing.
    pub fn accept(&self, rules: &[AcceptRule], drift: &OpenDrift) -> Option<Accepted> {
        let mut findings = self.permitted(rules, drift);
        keep_links_that_others_need(&mut findings, drift);
        // A path can move although no covered fact has changed, as when a workload's network takes
        // a prefix.
        if drift.findings.iter().all(|finding| finding.change().is_none()) {
            findings.extend(drift.findings.iter().filter(|finding| {
                finding.path().and_then(|path| self.permits.get(&Key::Path(path)))
                    == Some(&Permit::Named)
            }));
        }
        if findings.is_empty() {
            return None;
        }
        let covers = |key: &Key, actor: &Actor| {
            let mut keys = key.whole().into_iter().chain([key.clone()]);
            keys.any(|key| permit(rules, actor, &subject_of(&key)).is_some())
        };
        let choice =
            Choice { paths_follow: true, covers: &covers, ..Choice::new(findings.into_iter()) };
        Some(guard::accept(drift, choice, Consent::default()))
            .filter(|accepted| !accepted.findings.is_empty())
    }

    /// Returns the findings whose facts have matched a rule, and whose effect on paths is within
    /// their permit, and those with a planned value.
    fn permitted<'a>(&self, rules: &[AcceptRule], drift: &OpenDrift<'a>) -> Vec<&'a Finding> {
        let all = drift.findings.iter().copied();
        if self.permits.is_empty() {
            return all.filter(|finding| self.is_planned(rules, finding)).collect();
        }
        let mut moved: Vec<Move> = drift.moves();
        moved.retain(|moved| moved.outcome != Outcome::Regained);
        let shared = SharedSubnets::new(drift.networks());
        let is_permitted = |change: Change| match change
            .keys()
            .map(|key| self.permits.get(key).copied())
            .min()
            .flatten()
        {
            Some(Permit::IfNoPathMoves) => {
                !guard::may_explain_any(&change, &moved, self.permits.len(), &shared)
            }
            permit => permit.is_some(),
        };
        all.filter(|finding| {
            self.is_planned(rules, finding) || finding.change().is_some_and(is_permitted)
        })
        .collect()
    }
}

/// Returns everyone who changed each fact or moved each path.
fn actors_by_key(settled: &SettledChanges) -> HashMap<&Key, Vec<&Actor>> {
    let last = settled.causes.iter().map(|(key, cause)| (key, &cause.actor));
    let entries = settled.entries.iter();
    let entries = entries.filter_map(|entry| Some((entry.key.as_ref()?, &entry.actor)));
    let mut actors: HashMap<&Key, Vec<&Actor>> = HashMap::new();
    last.chain(entries).for_each(|(key, actor)| actors.entry(key).or_default().push(actor));
    actors
}

/// Drops the removal of a link from `chosen` while a finding that was not chosen involves that
/// link. A link that leaves the baseline takes its addresses and routes along, and no rule may have
/// accepted their loss.
fn keep_links_that_others_need(chosen: &mut Vec<&Finding>, drift: &OpenDrift) {
    let chosen_pointers: HashSet<*const Finding> =
        chosen.iter().map(|finding| std::ptr::from_ref(*finding)).collect();
    let others = drift
        .findings
        .iter()
        .filter(|finding| !chosen_pointers.contains(&std::ptr::from_ref(**finding)));
    let mut needed: HashSet<Name> = HashSet::new();
    for change in others.filter_map(|finding| finding.change()) {
        needed.extend(change.keys().flat_map(Key::devices).cloned());
        if let Key::Property(_, Property::Master) = change.key {
            needed.extend(change.values.old.as_ref().and_then(Value::named_link).cloned());
        }
    }
    chosen.retain(|finding| {
        !matches!(finding.change(), Some(Change { key: Key::Link(name), action: Action::Removed, .. })
            if needed.contains(&name))
    });
}
