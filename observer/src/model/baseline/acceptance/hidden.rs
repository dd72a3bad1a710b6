//! The changes that the finding of a new link or route hides, and that its actor did not make.
//!
//! A new link is one finding, whatever its MTU and sysctls are. An accept that covers only one
//! actor must not take in what another did to that link, so such changes are remembered here.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::model::attribution::actor::{Actor, Cause};
use crate::model::attribution::cause::Causes;
use crate::model::attribution::explanation::{DetailStep, SettledChanges};
use crate::model::facts::diff::{Action, Values};
use crate::model::facts::key::Key;
use crate::model::findings::kind::{FindingKind, Source};
use crate::model::findings::{Finding, FindingKey};
use crate::model::pair::Pair;

/// Whether an accept covers what this actor did to this fact.
pub type Covers<'a> = &'a dyn Fn(&Key, &Actor) -> bool;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HiddenChange {
    pub key: Key,
    /// The value that the finding's actor left, and the present one.
    pub values: Values,
    pub cause: Cause,
}

impl HiddenChange {
    /// The key of the finding that hides the change.
    pub fn whole(&self) -> Key {
        self.key.whole().unwrap_or_else(|| self.key.clone())
    }
}

/// There is at most one change for each fact of a listed finding's link or route.
#[derive(Clone, Default)]
pub struct HiddenChanges(BTreeMap<Key, HiddenChange>);

impl HiddenChanges {
    pub fn restore(saved: &[HiddenChange]) -> Self {
        let typed = saved.iter().cloned().map(|mut change| {
            change.values.restore_types(&change.key);
            (change.key.clone(), change)
        });
        Self(typed.collect())
    }

    pub fn to_saved(&self) -> Vec<HiddenChange> {
        self.0.values().cloned().collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    /// Who made each change. Its finding needs that once the link or route is accepted.
    pub fn causes(&self) -> Causes {
        self.0.values().map(|change| (change.key.clone(), change.cause.clone())).collect()
    }

    /// Follows one read. The pair holds the baseline's findings before and after it.
    pub fn follow(&mut self, findings: Pair<&[Finding]>, settled: &SettledChanges) {
        let open: HashMap<&Key, &Finding> =
            findings.new.iter().filter_map(|finding| Some((fact_of(finding)?, finding))).collect();
        let hiding = |key: &Key| {
            let finding = open.get(&key.whole()?).filter(|_| !open.contains_key(key))?;
            (!matches!(finding.kind, FindingKind::Drift(_, Action::Removed))).then_some(finding)
        };
        for DetailStep { key, values, cause } in settled.details.iter().cloned() {
            let Some(finding) = hiding(&key) else {
                continue;
            };
            let old = self.0.remove(&key).map_or(values.old, |earlier| earlier.values.old);
            let is_change = old != values.new && (old.is_some() || !key.is_dependent());
            if is_change && !finding.actor.is_same_program(&cause.actor) {
                let values = Values { old, new: values.new, replaced: None };
                self.0.insert(key.clone(), HiddenChange { key, values, cause });
            }
        }
        self.follow_renames(findings.old, &open, settled);
        self.0.retain(|key, _| match key {
            Key::Link(_) => open.contains_key(key),
            _ => hiding(key).is_some(),
        });
    }

    /// A renamed link is one link removed and one added, and the new one carries all the drift of
    /// the old. If some of that is another actor's, it hides behind both names.
    fn follow_renames(
        &mut self,
        before: &[Finding],
        open: &HashMap<&Key, &Finding>,
        settled: &SettledChanges,
    ) {
        for names in &settled.renamed {
            let Some(renamer) = open.get(&Key::Link(names.new.clone())) else {
                continue;
            };
            let found = before.iter().filter_map(|finding| {
                let cause = Cause { time: finding.time(), actor: finding.actor.clone() };
                Some((fact_of(finding)?, cause))
            });
            let hidden = self.0.values().map(|change| (&change.key, change.cause.clone()));
            let blips = settled.entries.iter().filter_map(|entry| {
                Some((entry.key.as_ref()?, Cause { time: entry.time, actor: entry.actor.clone() }))
            });
            let steps = settled.details.iter().map(|step| (&step.key, step.cause.clone()));
            let by_other = found.chain(hidden).chain(blips).chain(steps).find(|(key, cause)| {
                key.devices().contains(&names.old)
                    && cause.actor.is_process()
                    && !renamer.actor.is_same_program(&cause.actor)
            });
            let Some((_, cause)) = by_other else {
                continue;
            };
            for key in names.clone().map(Key::Link) {
                let values = Values { old: None, new: None, replaced: None };
                self.0.insert(key.clone(), HiddenChange { key, values, cause: cause.clone() });
            }
        }
    }

    /// The changes that an accept does not cover.
    pub(super) fn uncovered(&self, covers: Covers) -> impl Iterator<Item = &HiddenChange> {
        self.0.values().filter(move |change| !covers(&change.key, &change.cause.actor))
    }

    /// The keys of the findings that cannot be accepted without a change that the accept does not
    /// cover. Only a link's own details can be set back in the baseline one by one.
    pub(super) fn inseparable(&self, covers: Covers) -> impl Iterator<Item = Key> {
        self.uncovered(covers).filter(|change| !change.key.is_dependent()).map(HiddenChange::whole)
    }
}

/// The fact that a finding of the source `baseline` is about.
fn fact_of(finding: &Finding) -> Option<&Key> {
    match &finding.key {
        Some(FindingKey::Fact(key)) if finding.source == Source::Baseline => Some(key),
        _ => None,
    }
}
