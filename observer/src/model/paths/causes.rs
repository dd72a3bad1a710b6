//! Remembers who moved each path, and turns moves into history entries and findings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use jiff::Timestamp;

use super::detached_ports::DetachedPort;
use super::evidence::PathEvidence;
use super::findings;
use super::path::{Destination, PathKey, describe_route};
use crate::model::attribution::actor::{Actor, Cause};
use crate::model::attribution::explanation::SettledChanges;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::diff::{Change, Values};
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::facts::value::Value;
use crate::model::findings::Finding;
use crate::model::history::Entry;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::pair::Pair;
use crate::model::paths::moves::{KnownChanges, Move, Outcome, moves};
use crate::model::shared::SharedMap;

/// One change's cause, with the paths that the change moved.
pub type MovedBy = (Cause, Vec<PathKey>);

/// Who last moved each path that differs from the baseline's.
#[derive(Default)]
pub struct PathCauses(SharedMap<PathKey, Cause>);

/// The result of comparing the present paths with the baseline's.
pub struct PathDrift {
    pub findings: Vec<Finding>,
    /// Whether some path has yet to come up after boot.
    pub is_coming_up: bool,
}

impl PathCauses {
    pub fn restore(saved: &[MovedBy]) -> Self {
        let pairs =
            saved.iter().flat_map(|(cause, keys)| keys.iter().map(|key| (*key, cause.clone())));
        Self(pairs.collect())
    }

    pub fn to_saved(&self) -> Vec<MovedBy> {
        by_cause(self.0.iter().map(|(key, cause)| (cause.clone(), *key)))
    }

    pub fn actors_mut(&mut self) -> impl Iterator<Item = &mut Actor> {
        self.0.values_mut().map(|cause| &mut cause.actor)
    }

    /// Returns these paths, and all others that the same changes moved.
    pub fn moved_with(&self, keys: impl Iterator<Item = PathKey>) -> HashSet<PathKey> {
        let causes = keys.filter_map(|key| self.0.get(&key));
        let causes: HashSet<(Timestamp, &Actor)> =
            causes.map(|cause| (cause.time, &cause.actor)).collect();
        let alike = self.0.iter().filter(|(_, cause)| causes.contains(&(cause.time, &cause.actor)));
        alike.map(|(key, _)| *key).collect()
    }

    /// Forgets the causes of the paths that moved while the daemon was down, since nobody saw who
    /// moved them. Returns an entry for the worst move, if there is any.
    pub fn follow_downtime(
        &mut self,
        networks: Pair<&Network>,
        scope: &Scope,
        changes: &[Change],
        now: Timestamp,
    ) -> Option<Entry> {
        let (mut moved, known) = (moves(networks, scope), KnownChanges::new(changes.to_vec()));
        moved.iter().for_each(|moved| drop(self.0.remove(&moved.key)));
        // A new part may only mean that the config has become wider, so it is no move here.
        moved.retain(|moved| !moved.is_new_part && !known.already_explain(moved));
        let worst = moved.iter().min_by_key(|moved| (moved.outcome, moved.new.purpose, moved.key));
        worst.map(|moved| history_entry(moved, Cause::unknown(now)))
    }

    /// Notes who moved each path between two reads. Returns one entry for each change that moved a
    /// path.
    pub fn follow(
        &mut self,
        networks: Pair<&Network>,
        scope: &Scope,
        (evidence, changes): (&PathEvidence, &SettledChanges),
        now: Timestamp,
    ) -> Vec<Entry> {
        let mut moved = moves(networks, scope);
        // A new part that no event explains was there before, and has only just been looked up.
        moved.retain(|moved| {
            !moved.is_new_part || evidence.steps.has_step_for(moved.key.destination.prefix())
        });
        if moved.is_empty() {
            return Vec::new();
        }
        // One command can send several messages, so all moves by one actor get the same time.
        let mut times: HashMap<Actor, Timestamp> = HashMap::new();
        for moved in &moved {
            let cause = evidence.cause_of(moved, networks, &changes.causes);
            let Cause { time, actor } = cause.cloned().unwrap_or(Cause::unknown(now));
            self.0.insert(
                moved.key,
                Cause { time: *times.entry(actor.clone()).or_insert(time), actor },
            );
        }
        let settled = changes.entries.iter().filter(|entry| !entry.transient);
        let known = settled
            .filter_map(|entry| Some(Change::new(entry.key.clone()?, entry.values.clone()?)));
        let groups = self.group(moved, &KnownChanges::new(known));
        groups.into_iter().map(|(cause, moved)| history_entry(&moved[0], cause)).collect()
    }

    /// Compares the present paths with the baseline's. `drift` is the findings of the source
    /// `baseline`. While `booting`, a path that has not been seen up is not lost.
    pub fn check(
        &mut self,
        networks: Pair<&Network>,
        scope: &Scope,
        drift: &[Finding],
        (now, booting): (Timestamp, bool),
    ) -> PathDrift {
        let (mut moved, mut is_coming_up) = (moves(networks, scope), false);
        moved.retain(|moved| {
            let waits =
                booting && moved.outcome == Outcome::Lost && !self.0.contains_key(&moved.key);
            is_coming_up |= waits;
            moved.outcome != Outcome::Regained && !waits
        });
        let mut known = std::mem::take(&mut self.0);
        let cause =
            |moved: &Move| (moved.key, known.remove(&moved.key).unwrap_or(Cause::unknown(now)));
        self.0 = moved.iter().map(cause).collect();
        let drift = if moved.is_empty() { &[] } else { drift };
        let groups =
            self.group(moved, &KnownChanges::new(drift.iter().filter_map(Finding::change)));
        let finding = |(cause, moved): (Cause, Vec<Move>)| {
            findings::move_finding(&moved[0], &moved[1..], cause)
        };
        PathDrift { findings: groups.into_iter().map(finding).collect(), is_coming_up }
    }

    /// Groups the moves by their cause. No group is empty, and each has its worst move first.
    fn group<'a>(
        &self,
        mut moved: Vec<Move<'a>>,
        known: &KnownChanges,
    ) -> Vec<(Cause, Vec<Move<'a>>)> {
        moved.retain(|moved| !known.already_explain(moved));
        // Only one half of the Internet is reported: the worse one, or else the one that moved
        // last.
        moved.sort_by_key(|moved| {
            let is_half = matches!(moved.key.destination, Destination::Internet(_));
            let time = is_half.then(|| Reverse(self.0[&moved.key].time));
            (moved.outcome, moved.new.purpose, moved.key.from, time, moved.key)
        });
        let mut seen: HashSet<(bool, Option<IpAddr>)> = HashSet::new();
        moved.retain(|moved| match moved.key.destination {
            Destination::Internet(half) => seen.insert((half.addr().is_ipv6(), moved.key.from)),
            _ => true,
        });
        by_cause(moved.into_iter().map(|moved| (self.0[&moved.key].clone(), moved)))
    }
}

/// Groups the items by their cause, and keeps their order.
fn by_cause<T>(items: impl Iterator<Item = (Cause, T)>) -> Vec<(Cause, Vec<T>)> {
    let mut groups: Vec<(Cause, Vec<T>)> = Vec::new();
    let mut positions: HashMap<(Timestamp, Actor), usize> = HashMap::new();
    for (cause, item) in items {
        let position = *positions.entry((cause.time, cause.actor.clone())).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, group)) => group.push(item),
            None => groups.push((cause, vec![item])),
        }
    }
    groups
}

fn history_entry(moved: &Move, cause: Cause) -> Entry {
    let routes = Pair::new(moved.old, moved.new).map(|path| path.route.as_ref());
    let Pair { old, new } =
        routes.map(|route| Some(Value::Text(Name::from_escaped(describe_route(route)))));
    let change = Change::new(Key::Path(moved.key), Values { old, new, replaced: None });
    let device = routes.into_iter().flatten().flat_map(|route| route.devices()).next().cloned();
    Entry { device, ..Entry::from_change(change, cause, false) }
}

/// Returns a finding for each bridge that has detached ports. A bridge that is still missing is
/// left out, since it has a finding of its own.
pub fn detached<'a>(
    ports: impl Iterator<Item = &'a DetachedPort>,
    network: &Network,
    coverage: &Coverage,
) -> Vec<Finding> {
    let mut by_bridge: BTreeMap<&Name, Vec<&DetachedPort>> = BTreeMap::new();
    ports.for_each(|port| by_bridge.entry(&port.bridge).or_default().push(port));
    by_bridge
        .retain(|bridge, _| coverage.has_device(bridge) && network.link_named(bridge).is_some());
    by_bridge.values().map(|ports| findings::detached_ports_finding(ports[0], ports)).collect()
}
