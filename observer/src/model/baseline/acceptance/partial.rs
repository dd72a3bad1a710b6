//! Builds the baseline that results from accepting some findings.

use std::collections::HashSet;

use super::copy::copy_facts;
use crate::model::baseline::lifecycle::Present;
use crate::model::baseline::{Baseline, drift};
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::findings::kind::Source;
use crate::model::findings::{Finding, FindingKey};
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::setting::Setting;
use crate::model::pair::Pair;
use crate::model::paths::affected::AffectedPaths;
use crate::model::paths::causes::PathCauses;
use crate::model::paths::moves::{KnownChanges, Move, moves};
use crate::model::paths::path::PathKey;

/// How often to look for facts that an accepted finding hid. A new link hides its settings, and
/// those hide nothing, so the further rounds are only a margin.
const MAX_ROUNDS: usize = 4;

/// An accepted baseline, the present network, and the open findings that their differences give.
#[derive(Clone, Copy)]
pub struct OpenDrift<'a> {
    pub baseline: &'a Baseline,
    pub present: Present<'a>,
    /// The open findings of the sources `baseline` and `path`.
    pub findings: &'a [&'a Finding],
    pub path_causes: &'a PathCauses,
}

/// The result of accepting some findings.
pub struct PartialAccept {
    pub baseline: Baseline,
    pub accepted: Vec<Finding>,
    /// The subjects that were chosen but stay open, each with the new link that has to be accepted
    /// first.
    pub waiting: Vec<(String, Name)>,
}

/// What to accept.
pub(super) struct Choice<'a> {
    pub(super) findings: Vec<&'a Finding>,
    /// Further facts to copy, whether or not they have a finding. A floating address has none.
    pub(super) other_facts: Vec<Key>,
    /// Decides whether to accept a moved path too, if only accepted changes can have moved it.
    pub(super) takes_path: &'a dyn Fn(&Finding) -> bool,
}

impl<'a> OpenDrift<'a> {
    pub(super) fn networks(&self) -> Pair<&'a Network> {
        Pair::new(&self.baseline.network, self.present.network)
    }

    fn changes_from(&self, accepted: &Network) -> Vec<Change> {
        drift::changes(
            Pair::new(accepted, self.present.network),
            self.present.scope,
            &self.baseline.deferred,
        )
    }

    pub(super) fn accept(&self, choice: Choice) -> PartialAccept {
        let before = self.changes_from(&self.baseline.network);
        let mut chosen: Vec<Change> =
            choice.findings.iter().filter_map(|finding| finding.change()).collect();
        let waiting = self.hold_back(&mut chosen, &choice.other_facts, &before);
        let mut network = self.baseline.network.clone();
        let keys = chosen.iter().flat_map(Change::keys).chain(&choice.other_facts);
        copy_facts(keys, self.present.network, &mut network);
        let remaining = self.copy_what_was_hidden(&mut network, &before);

        let still_open: HashSet<&Key> = remaining.iter().map(|change| &change.key).collect();
        let resolved: Vec<Change> =
            before.iter().filter(|change| !still_open.contains(&change.key)).cloned().collect();
        let paths = self.copy_paths(&mut network, &choice, &resolved, &remaining);
        let is_accepted = |finding: &&&Finding| match (&finding.key, finding.source) {
            (Some(FindingKey::Fact(Key::Path(key))), _) => paths.contains(key),
            (Some(FindingKey::Fact(key)), Source::Baseline) => !still_open.contains(key),
            _ => choice.findings.iter().any(|chosen| std::ptr::eq(*chosen, **finding)),
        };
        let accepted = self.findings.iter().filter(is_accepted).copied().cloned().collect();
        let baseline = Baseline { network, taken: self.present.time, ..self.baseline.clone() };
        let wider = baseline.widened(self.present.network, self.present.scope);
        PartialAccept { baseline: wider.unwrap_or(baseline), accepted, waiting }
    }

    /// Removes from `chosen` each change that needs a new link which is not being accepted, since
    /// the baseline cannot hold a fact without its link. Returns each such subject with its link.
    fn hold_back(
        &self,
        chosen: &mut Vec<Change>,
        other_facts: &[Key],
        drift: &[Change],
    ) -> Vec<(String, Name)> {
        let mut waiting: Vec<(String, Name)> = Vec::new();
        loop {
            let keys = chosen.iter().map(|change| &change.key).chain(other_facts);
            let taken: HashSet<&Key> = keys.collect();
            let added = drift.iter().filter(|change| change.action == Action::Added);
            let unaccepted: HashSet<&Name> = added
                .filter(|change| matches!(change.key, Key::Link(_)) && !taken.contains(&change.key))
                .filter_map(|change| change.key.device())
                .collect();
            let count = waiting.len();
            chosen.retain(|change| {
                let mut needed = links_needed(change, self.present.network).into_iter();
                let missing = needed.find(|link| unaccepted.contains(link));
                waiting.extend(missing.clone().map(|link| (change.subject(), link)));
                missing.is_none()
            });
            if waiting.len() == count {
                return waiting;
            }
        }
    }

    /// Copies the differences that show only once a finding is accepted, such as a new link's
    /// settings. They had no findings of their own, so they count as part of the accepted one.
    /// Returns the drift that remains.
    fn copy_what_was_hidden(&self, network: &mut Network, before: &[Change]) -> Vec<Change> {
        let known: HashSet<&Key> = before.iter().flat_map(Change::keys).collect();
        for _ in 0..MAX_ROUNDS {
            let remaining = self.changes_from(network);
            let mut hidden =
                remaining.iter().flat_map(Change::keys).filter(|key| !known.contains(key));
            let Some(first) = hidden.next() else {
                drop(hidden);
                return remaining;
            };
            copy_facts(std::iter::once(first).chain(hidden), self.present.network, network);
        }
        self.changes_from(network)
    }

    /// Copies the paths that were chosen, or that moved only because of the `resolved` changes.
    /// `remaining` is the drift that stays open. Returns the keys of the accepted paths.
    fn copy_paths(
        &self,
        network: &mut Network,
        choice: &Choice,
        resolved: &[Change],
        remaining: &[Change],
    ) -> HashSet<PathKey> {
        let moved: Vec<Move> = moves(self.networks(), self.present.scope);
        let [by_resolved, by_remaining] = [resolved, remaining]
            .map(|changes| AffectedPaths::by_changes(changes, self.networks()));
        let follows = |key: &PathKey| {
            let found = moved.iter().find(|moved| moved.key == *key);
            found.is_some_and(|moved| {
                by_resolved.may_explain(moved) && !by_remaining.may_explain(moved)
            })
        };
        let chosen = choice.findings.iter().filter_map(|finding| finding.path());
        let following = self.findings.iter().filter(|finding| (choice.takes_path)(finding));
        let following = following.filter_map(|finding| finding.path()).filter(follows);
        let mut paths: HashSet<PathKey> = self.path_causes.moved_with(chosen.chain(following));

        let [said_by_resolved, said_by_remaining] =
            [resolved, remaining].map(|changes| KnownChanges::new(changes.to_vec()));
        let is_repeat = |moved: &&Move| {
            said_by_resolved.already_explain(moved) && !said_by_remaining.already_explain(moved)
        };
        paths.extend(moved.iter().filter(is_repeat).map(|moved| moved.key));

        // Forget the destinations that are gone, if only the resolved changes affect them.
        let answers = &mut network.paths.answers;
        answers.retain(|key, path| {
            self.present.network.paths.answers.contains_key(key)
                || key.from.is_some()
                || !by_resolved.includes(*key, path)
                || by_remaining.includes(*key, path)
        });
        let accepted = moved.iter().filter(|moved| paths.contains(&moved.key));
        answers.extend(accepted.map(|moved| (moved.key, moved.new.clone())));
        paths
    }
}

/// The links that must be in the baseline before this change can be accepted.
fn links_needed(change: &Change, present: &Network) -> Vec<Name> {
    match (&change.key, &change.values.new) {
        (_, None) => Vec::new(),
        (Key::Link(name), _) => {
            let link = present.link_named(name);
            let master = link.and_then(|link| present.name_of(link.master?));
            let parent = link.and_then(|link| present.setting_of(link, Setting::Parent));
            master.cloned().into_iter().chain(parent).collect()
        }
        (Key::Property(_, Property::Master) | Key::Setting(_, Setting::Parent), Some(other)) => {
            other.named_link().cloned().into_iter().collect()
        }
        (key, _) => key.devices().to_vec(),
    }
}
