//! The config's `[[accept]]` rules, which let a change join the baseline as soon as it settles,
//! because of who made it.

use std::collections::{HashMap, HashSet};

use super::partial::{Choice, OpenDrift, PartialAccept};
use crate::model::attribution::actor::Actor;
use crate::model::attribution::explanation::SettledChanges;
use crate::model::baseline::dependency::SharedSubnets;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::value::Value;
use crate::model::findings::Finding;
use crate::model::findings::kind::FindingKind;
use crate::model::network::name::Name;
use crate::model::pair::Pair;
use crate::model::paths::affected::AffectedPaths;
use crate::model::paths::moves::{Move, Outcome, moves};

/// The largest number of pairs of a change and a moved path that are checked one by one. Past this,
/// every change counts as a cause of every move.
const MAX_PAIRS: usize = 1_000_000;

/// One `[[accept]]` rule. It has a login, a unit or both. A process name would prove nothing, since
/// anyone can choose one.
#[derive(Clone, Debug, PartialEq)]
pub struct AcceptRule {
    pub login: Option<String>,
    pub unit: Option<String>,
    pub subjects: Option<Vec<NamePattern>>,
}

/// The condition under which a rule accepts a change. The stricter condition sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Permit {
    IfNoPathMoves,
    IfNoPathIsLost,
}

impl AcceptRule {
    fn matches_actor(&self, actor: &Actor) -> bool {
        actor.is_process()
            && self.login.as_ref().is_none_or(|login| actor.has_login(login))
            && (self.unit.is_some() || !actor.is_unattended())
            && self.unit.as_ref().is_none_or(|unit| actor.has_unit(unit))
    }

    fn permit(&self, actor: &Actor, subject: &str) -> Option<Permit> {
        match &self.subjects {
            _ if !self.matches_actor(actor) => None,
            None => Some(Permit::IfNoPathMoves),
            Some(subjects) => subjects
                .iter()
                .any(|pattern| pattern.matches(subject))
                .then_some(Permit::IfNoPathIsLost),
        }
    }
}

/// Returns the most generous permit that any rule gives this actor for this subject.
fn permit(rules: &[AcceptRule], actor: &Actor, subject: &str) -> Option<Permit> {
    rules.iter().filter_map(|rule| rule.permit(actor, subject)).max()
}

/// The drifted facts for which every change since the baseline's value has matched a rule. Each has
/// the strictest permit among those changes.
#[derive(Default)]
pub struct MatchedSteps(HashMap<Key, Permit>);

impl MatchedSteps {
    /// Updates the matched facts after a read. The pair holds the baseline's findings before and
    /// after that read, and `settled` holds the changes that the read found.
    pub fn follow(
        &mut self,
        rules: &[AcceptRule],
        Pair { old: before, new: findings }: Pair<&[Finding]>,
        settled: &SettledChanges,
    ) {
        let before: Vec<Change> = before.iter().filter_map(Finding::change).collect();
        let was_open: HashSet<&Key> = before.iter().flat_map(Change::keys).collect();
        let (steps, earlier) = (actors_by_fact(settled), std::mem::take(&mut self.0));
        for change in findings.iter().filter_map(Finding::change) {
            let subject = change.subject();
            for key in change.keys() {
                let actors = steps.get(key).into_iter().flatten();
                let permits = actors.map(|actor| permit(rules, actor, &subject));
                let so_far = was_open.contains(key).then(|| earlier.get(key).copied());
                let narrowest = permits.chain(so_far).min().flatten();
                self.0.extend(narrowest.map(|permit| (key.clone(), permit)));
            }
        }
    }

    /// Accepts what the rules permit. Returns `None` if they accept nothing.
    pub fn accept(&self, rules: &[AcceptRule], drift: &OpenDrift) -> Option<PartialAccept> {
        let mut findings = self.permitted(drift);
        keep_links_that_others_need(&mut findings, drift);
        let may_move = |finding: &Finding| {
            finding.kind != FindingKind::PathLost
                && rules.iter().any(|rule| rule.matches_actor(&finding.actor))
        };
        // A path can move although no covered fact has changed, as when a workload's network takes
        // a prefix.
        let is_only_paths = drift.findings.iter().all(|finding| finding.change().is_none());
        let is_named_path = |finding: &&&Finding| {
            finding.path().is_some()
                && is_only_paths
                && may_move(finding)
                && permit(rules, &finding.actor, &finding.subject) == Some(Permit::IfNoPathIsLost)
        };
        findings.extend(drift.findings.iter().filter(is_named_path));
        let choice = Choice { findings, other_facts: Vec::new(), takes_path: &may_move };
        let result = (!choice.findings.is_empty()).then(|| drift.accept(choice));
        result.filter(|result| !result.accepted.is_empty())
    }

    /// Returns the findings whose facts have matched a rule, and whose effect on paths is within
    /// their permit.
    fn permitted<'a>(&self, drift: &OpenDrift<'a>) -> Vec<&'a Finding> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut moved: Vec<Move> = moves(drift.networks(), drift.present.scope);
        moved.retain(|moved| moved.outcome != Outcome::Regained);
        let shared = SharedSubnets::new(drift.networks());
        let has_too_many_pairs = self.0.len() * moved.len() > MAX_PAIRS;
        let is_permitted = |change: Change| {
            let permit = change.keys().map(|key| self.0.get(key).copied()).min().flatten()?;
            let affected = AffectedPaths::by_change(change, &shared);
            let mut forbidden = moved
                .iter()
                .filter(|moved| permit == Permit::IfNoPathMoves || moved.outcome == Outcome::Lost);
            Some(!forbidden.any(|moved| has_too_many_pairs || affected.may_explain(moved)))
        };
        let all = drift.findings.iter().copied();
        all.filter(|finding| finding.change().and_then(is_permitted) == Some(true)).collect()
    }
}

/// Returns everyone who changed each fact. The details of a new link or route have no findings of
/// their own, so a change to a detail also counts as a change to the link or route.
fn actors_by_fact(settled: &SettledChanges) -> HashMap<Key, Vec<&Actor>> {
    let last = settled.causes.iter().map(|(key, cause)| (key, &cause.actor));
    let transient = settled.entries.iter().filter(|entry| entry.transient);
    let transient = transient.filter_map(|entry| Some((entry.key.as_ref()?, &entry.actor)));
    let mut actors: HashMap<Key, Vec<&Actor>> = HashMap::new();
    for (key, actor) in last.chain(transient) {
        let parent = match key {
            Key::Property(_, Property::Carrier) => None,
            Key::Setting(_, setting) if setting.is_negotiated() => None,
            Key::Property(..) | Key::Setting(..) | Key::Section(_) => {
                key.device().cloned().map(Key::Link)
            }
            Key::RouteOptions(route) => Some(Key::Route(route.clone())),
            _ => None,
        };
        for key in parent.into_iter().chain([key.clone()]) {
            actors.entry(key).or_default().push(actor);
        }
    }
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
