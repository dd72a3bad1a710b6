//! Compares the steps since the last read with what the next read found, to give each change its
//! cause.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::actor::Cause;
use super::cause::{Causes, cause_of};
use super::timeline::{Step, Timeline};
use crate::model::facts::diff::{Change, distinct_changes, join_replacements};
use crate::model::facts::key::{Key, Object};
use crate::model::facts::value::{Facts, Value};
use crate::model::history::Entry;
use crate::model::network::name::Name;
use crate::model::pair::Pair;

/// What happened between two reads.
#[derive(Debug, Default)]
pub struct SettledChanges {
    /// Settled and transient changes, oldest first.
    pub entries: Vec<Entry>,
    pub causes: Causes,
    /// The steps of each detail of a link or route, in order. Those of a new link have no entries.
    pub details: Vec<DetailStep>,
    /// The old and the new name of each link that was renamed.
    pub renamed: Vec<Pair<Name>>,
    /// How often a fact left its value and came back, for each kind of object.
    pub blips: HashMap<Object, u64>,
    /// Whether there were too many events to follow, so that the changes have no actor.
    pub overwhelmed: bool,
}

/// One step of a fact that is a detail of a link or route.
#[derive(Clone, Debug)]
pub struct DetailStep {
    pub key: Key,
    pub values: Pair<Option<Value>>,
    pub cause: Cause,
}

/// Returns the changes from `old` to `new`, with their causes. `read` is the number of the read
/// that found `new`. Only the steps that came too late for that read stay in `timelines`.
pub(super) fn explain(
    timelines: &mut HashMap<Key, Timeline>,
    Pair { old, new }: Pair<&Facts>,
    read: u64,
    cause_without_steps: impl Fn(&Change) -> Cause,
    now: Timestamp,
) -> SettledChanges {
    let (mut settled, mut disputed): (SettledChanges, Vec<Key>) = Default::default();
    let followers = followers(timelines);
    for (key, mut timeline) in std::mem::take(timelines) {
        let Some(mut seen) = timeline.take_until(new.get(&key), read) else {
            // Something that sent no event has had the last word.
            let (value, cause) = (new.get(&key).cloned(), Cause::unknown(now));
            timeline.steps.push(Step { value, cause, reads_begun: read });
            settled.details.extend(detail_steps(&key, &timeline));
            if old.get(&key) != new.get(&key) {
                disputed.push(key);
            }
            continue;
        };
        settled.details.extend(detail_steps(&key, &seen));
        if old.get(&key) != new.get(&key)
            && let Some(last) = seen.steps.pop()
        {
            settled.causes.insert(key.clone(), last.cause);
        }
        if has_blips_of_its_own(&key, Pair::new(old, new)) && !followers.contains(&key) {
            *settled.blips.entry(key.object()).or_default() +=
                seen.into_transients(&key, &mut settled.entries);
        }
        if !timeline.steps.is_empty() {
            timelines.insert(key, timeline);
        }
    }
    // The kernel announces what a write to a leader changes as the work of the same process.
    let is_set_by_itself = |key: &Key| {
        let actor_of = |key: &Key| settled.causes.get(key).map(|cause| &cause.actor);
        let leaders = key.leaders();
        actor_of(key)
            .is_some_and(|actor| leaders.iter().filter_map(actor_of).all(|leader| leader != actor))
    };
    let changes = distinct_changes(old, new, is_set_by_itself);
    for change in &changes {
        settled.causes.entry(change.key.clone()).or_insert_with(|| cause_without_steps(change));
    }
    // Where the events and the read disagree, the actor is recorded as unknown. With no cause at
    // all, a new link's property would be blamed on whoever made the link.
    for key in disputed {
        settled.causes.entry(key).or_insert(Cause::unknown(now));
    }
    for change in join_replacements(changes) {
        let cause = cause_of(&change, &settled.causes).cloned().unwrap_or(Cause::unknown(now));
        settled.entries.push(Entry::from_change(change, cause, false));
    }
    settled.entries.sort_by_key(|entry| entry.time);
    settled
}

fn detail_steps(key: &Key, timeline: &Timeline) -> Vec<DetailStep> {
    let steps = key.whole().into_iter().flat_map(|_| &timeline.steps);
    let mut old = timeline.start.clone();
    let detail = |step: &Step| {
        let values = Pair::new(std::mem::replace(&mut old, step.value.clone()), step.value.clone());
        DetailStep { key: key.clone(), values, cause: step.cause.clone() }
    };
    steps.map(detail).collect()
}

/// Adds a step for each detail that a new link did not start with, and that no event announced. A
/// link starts with the values of its last leaders, such as the `default` sysctls.
pub(super) fn add_silent_steps(
    settled: &mut SettledChanges,
    new_links: &HashSet<&Name>,
    facts: Pair<&Facts>,
    now: Timestamp,
) {
    if new_links.is_empty() {
        return;
    }
    let announced: HashSet<Key> = settled.details.iter().map(|step| step.key.clone()).collect();
    for (key, value) in facts.new {
        if key.device().is_some_and(|link| new_links.contains(link))
            && !announced.contains(key)
            && let Some(leader) = key.leaders().pop()
            && let Some(start) = facts.new.get(&leader)
            && facts.into_iter().all(|facts| facts.get(&leader) != Some(value))
        {
            let values = Pair::new(start, value).map(|value| Some(value.clone()));
            let cause = settled.causes.get(key).cloned().unwrap_or(Cause::unknown(now));
            settled.details.push(DetailStep { key: key.clone(), values, cause });
        }
    }
}

/// Whether the passing values of a fact count as blips. They do not while its link or route is
/// being set up or torn down, since that is part of the link's or route's coming or going.
fn has_blips_of_its_own(key: &Key, facts: Pair<&Facts>) -> bool {
    match key {
        Key::Property(name, _) | Key::Setting(name, _) => {
            facts.into_iter().all(|facts| facts.contains_key(&Key::Link(name.clone())))
        }
        _ => !matches!(key, Key::RouteOptions(_)),
    }
}

/// Returns the facts whose steps only copy those of another fact, as a link's sysctl may copy that
/// of `all`.
fn followers(timelines: &HashMap<Key, Timeline>) -> HashSet<Key> {
    let follows_a_leader = |(key, timeline): &(&Key, &Timeline)| {
        key.leaders().into_iter().filter_map(|leader| timelines.get(&leader)).any(|leader| {
            leader
                .steps
                .iter()
                .map(|step| &step.value)
                .eq(timeline.steps.iter().map(|step| &step.value))
        })
    };
    timelines.iter().filter(follows_a_leader).map(|(key, _)| key.clone()).collect()
}
