//! Builds the baseline that results from accepting some findings.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::copy::{copy_facts, set_back};
use super::hidden::{Covers, HiddenChange, HiddenChanges};
use crate::model::attribution::actor::Actor;
use crate::model::baseline::drift::Precomputed;
use crate::model::baseline::lifecycle::Present;
use crate::model::baseline::route_causes::RouteCauses;
use crate::model::baseline::{Baseline, drift};
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::findings::kind::FindingKind;
use crate::model::findings::{Finding, FindingKey};
use crate::model::harm::findings::groups;
use crate::model::harm::following::Harms;
use crate::model::harm::watchlist::Watchlist;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::setting::Setting;
use crate::model::pair::Pair;
use crate::model::paths::affected::AffectedPaths;
use crate::model::paths::causes::PathCauses;
use crate::model::paths::detached_ports::DetachedPorts;
use crate::model::paths::moves::{KnownChanges, Move, moves};
use crate::model::paths::path::PathKey;
use crate::model::words::words;

/// How often to look for facts that an accepted finding hid. A new link hides its settings, and
/// those hide nothing, so the further rounds are only a margin.
const MAX_ROUNDS: usize = 4;

/// A baseline, the present network, and the open findings that their differences give.
#[derive(Clone, Copy)]
pub struct OpenDrift<'a> {
    pub baseline: &'a Baseline,
    pub present: Present<'a>,
    /// The open findings of the sources `baseline` and `path`.
    pub findings: &'a [&'a Finding],
    /// Whether `findings` has them all, which it has not past the limit.
    pub is_all_listed: bool,
    pub path_causes: &'a PathCauses,
    pub route_causes: &'a RouteCauses,
    pub hidden: &'a HiddenChanges,
    /// The open faults of the health checks. No accept clears them, but one could take in their causes.
    pub faults: &'a [Finding],
    pub watchlist: &'a Watchlist,
}

/// The result of an accept.
pub struct Accepted {
    pub baseline: Arc<Baseline>,
    /// Whether the whole present network has become the baseline, including its ignored parts.
    pub is_whole: bool,
    pub findings: Vec<Finding>,
    pub waiting: Vec<Waiting>,
    pub refused: Vec<Refusal>,
}

impl Accepted {
    pub fn whole(baseline: Baseline, findings: &[&Finding]) -> Self {
        let findings = findings.iter().copied().cloned().collect();
        Self {
            baseline: baseline.into(),
            is_whole: true,
            findings,
            waiting: Vec::new(),
            refused: Vec::new(),
        }
    }

    /// Forgets the detached ports and the harm that were accepted. They are no part of the baseline.
    pub fn clear(&self, ports: &mut DetachedPorts, harms: &mut Harms) {
        let mut accepted = groups(&harms.list);
        accepted.retain(|group| {
            self.is_whole || self.findings.iter().any(|finding| group.is_reported_by(finding))
        });
        let targets =
            accepted.iter().flat_map(|group| &group.members).map(|(target, _)| (*target).clone());
        harms.accept(targets.collect());
        let bridge = |finding: &Finding| match (&finding.kind, &finding.key) {
            (FindingKind::PortDetached, Some(FindingKey::Fact(Key::Link(name)))) => {
                Some(name.clone())
            }
            _ => None,
        };
        match self.is_whole {
            true => ports.accept(),
            false => {
                ports.accept_ports_of(&self.findings.iter().filter_map(bridge).collect::<Vec<_>>())
            }
        }
    }
}

/// A finding that was chosen but stays open, since it needs a new link that was not chosen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub subject: String,
    pub link: Name,
}

words! {
    /// Why a chosen finding was refused.
    Reason {
        Critical = "critical",
        /// The change can have caused an outage, or came with one that can.
        Outage = "outage",
        /// Another actor has changed the same link or route, and the two cannot be taken apart.
        OtherActor = "other_actor",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub subject: String,
    pub reason: Reason,
}

/// What to accept.
pub(super) struct Choice<'a> {
    /// The facts to copy. Some have no finding, such as a floating address.
    pub(super) changes: Vec<Change>,
    /// The chosen findings that are about no fact: moved paths, harm and detached ports.
    pub(super) others: Vec<&'a Finding>,
    /// Whether a moved path is accepted too, if only the accepted changes can have moved it.
    pub(super) paths_follow: bool,
    /// Decides which hidden changes are accepted with their link or route.
    pub(super) covers: Covers<'a>,
}

impl<'a> Choice<'a> {
    pub(super) fn new(findings: impl Iterator<Item = &'a Finding>) -> Self {
        let (mut changes, mut others) = (Vec::new(), Vec::new());
        for finding in findings {
            match finding.change() {
                Some(change) => changes.push(change),
                None => others.push(finding),
            }
        }
        Self { changes, others, paths_follow: false, covers: &|_, _| true }
    }
}

impl<'a> OpenDrift<'a> {
    pub(super) fn networks(&self) -> Pair<&'a Network> {
        Pair::new(&self.baseline.network, self.present.network)
    }

    pub(super) fn moves(&self) -> Vec<Move<'a>> {
        moves(self.networks(), self.present.scope)
    }

    /// The drift of the present network from `accepted`.
    pub(super) fn changes_from(&self, accepted: &Network) -> Vec<Change> {
        let networks = Pair::new(accepted, self.present.network);
        let distinct = self.findings.iter().filter_map(|finding| finding.change());
        let distinct = distinct.map(|change| change.key).chain(self.hidden.keys().cloned());
        let distinct = distinct.filter(Key::has_leaders).collect();
        let known = Precomputed { distinct, coverages: None };
        drift::changes_with(&known, networks, self.present.scope, &self.baseline.deferred)
    }

    /// Copies the choice into the baseline, except for the paths in `kept_paths`. Only the guard
    /// calls this.
    pub(super) fn copy(&self, choice: &Choice, kept_paths: &HashSet<PathKey>) -> Accepted {
        let before = self.changes_from(&self.baseline.network);
        let mut chosen: Vec<&Change> = choice.changes.iter().collect();
        let waiting = self.hold_back(&mut chosen, &before);
        let mut network = self.baseline.network.clone();
        let keys: HashSet<&Key> = chosen.iter().flat_map(|change| change.keys()).collect();
        let in_order = chosen.iter().flat_map(|change| change.keys());
        copy_facts(in_order, self.present.network, &mut network);
        let mut remaining = self.copy_what_was_hidden(&mut network, &before);
        let uncovered = self.hidden.uncovered(choice.covers);
        let uncovered: Vec<&HiddenChange> =
            uncovered.filter(|change| keys.contains(&change.whole())).collect();
        if !uncovered.is_empty() {
            // The baseline has no sysctls of a new link yet, and would adopt their present values.
            let keys = uncovered.iter().map(|change| &change.key);
            copy_facts(keys, self.present.network, &mut network);
            uncovered.iter().for_each(|change| set_back(change, &mut network));
            remaining = self.changes_from(&network);
        }

        let still_open: HashSet<&Key> = remaining.iter().flat_map(Change::keys).collect();
        let is_resolved = |change: &Change| change.keys().any(|key| !still_open.contains(key));
        let resolved: Vec<Change> = before.into_iter().filter(is_resolved).collect();
        let has_resolved = |finding: &&Finding| finding.change().as_ref().is_some_and(is_resolved);
        let actors = self.findings.iter().copied().filter(has_resolved);
        let actors: HashSet<&Actor> = actors.map(|finding| &finding.actor).collect();
        let drift = Pair::new(&resolved[..], &remaining);
        let paths = self.copy_paths(&mut network, choice, drift, &actors, kept_paths);
        let is_accepted = |finding: &&Finding| match finding.path() {
            Some(key) => paths.contains(&key),
            None => {
                has_resolved(finding)
                    || choice.others.iter().any(|chosen| std::ptr::eq(*chosen, *finding))
            }
        };
        let findings = self.findings.iter().copied().filter(is_accepted).cloned().collect();
        let baseline = Baseline { network, taken: self.present.time, ..self.baseline.clone() };
        let baseline =
            baseline.widened(self.present.network, self.present.scope).unwrap_or(baseline);
        Accepted {
            baseline: baseline.into(),
            is_whole: false,
            findings,
            waiting,
            refused: Vec::new(),
        }
    }

    /// Removes from `chosen` each change that needs a new link which is not being accepted, since
    /// the baseline cannot hold a fact without its link.
    fn hold_back(&self, chosen: &mut Vec<&Change>, drift: &[Change]) -> Vec<Waiting> {
        let mut waiting: Vec<Waiting> = Vec::new();
        loop {
            let taken: HashSet<&Key> = chosen.iter().map(|change| &change.key).collect();
            let added = drift.iter().filter(|change| change.action == Action::Added);
            let unaccepted: HashSet<&Name> = added
                .filter(|change| matches!(change.key, Key::Link(_)) && !taken.contains(&change.key))
                .filter_map(|change| change.key.device())
                .collect();
            let count = waiting.len();
            chosen.retain(|change| {
                let mut needed = links_needed(change, self.present.network).into_iter();
                let missing = needed.find(|link| unaccepted.contains(link));
                let subject = change.subject();
                waiting.extend(missing.clone().map(|link| Waiting { subject, link }));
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

    /// Copies the paths that were chosen, or that moved only because of the `resolved` changes,
    /// which `actors` made. `remaining` is the drift that stays open. Returns the accepted paths.
    fn copy_paths(
        &self,
        network: &mut Network,
        choice: &Choice,
        Pair { old: resolved, new: remaining }: Pair<&[Change]>,
        actors: &HashSet<&Actor>,
        kept_paths: &HashSet<PathKey>,
    ) -> HashSet<PathKey> {
        let moved: Vec<Move> = self.moves();
        let [by_resolved, by_remaining] = [resolved, remaining]
            .map(|changes| AffectedPaths::by_changes(changes, self.networks()));
        let follows = |key: &PathKey| {
            let found = moved.iter().find(|moved| moved.key == *key);
            found.is_some_and(|moved| {
                by_resolved.may_explain(moved) && !by_remaining.may_explain(moved)
            })
        };
        let chosen = choice.others.iter().filter_map(|finding| finding.path());
        // Something that is not covered, such as a workload's network, may have moved the path
        // instead. Then it has another actor.
        let following = self.findings.iter().filter(|finding| {
            choice.paths_follow && actors.iter().any(|actor| actor.is_same_account(&finding.actor))
        });
        let following = following.filter_map(|finding| finding.path()).filter(follows);
        let mut paths: HashSet<PathKey> = self.path_causes.moved_with(chosen.chain(following));

        let [said_by_resolved, said_by_remaining] =
            [resolved, remaining].map(|changes| KnownChanges::new(changes.to_vec()));
        let is_repeat = |moved: &&Move| {
            said_by_resolved.already_explain(moved) && !said_by_remaining.already_explain(moved)
        };
        paths.extend(moved.iter().filter(is_repeat).map(|moved| moved.key));
        paths.retain(|key| !kept_paths.contains(key));

        // Forget the destinations that are gone, if only the resolved changes affect them.
        let answers = &mut network.paths.answers;
        answers.retain(|key, path| {
            self.present.network.paths.answers.contains_key(key)
                || key.from.is_some()
                || !by_resolved.includes(*key, path)
                || by_remaining.includes(*key, path)
        });
        // A move that stays open keeps its old path, even if the accepted facts do not lead to it.
        // Otherwise the baseline would forget that path, or adopt the new one.
        for moved in &moved {
            if paths.contains(&moved.key) {
                answers.insert(moved.key, moved.new.clone());
            } else if !moved.is_new_part || kept_paths.contains(&moved.key) {
                answers.insert(moved.key, moved.old.clone());
            }
        }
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
