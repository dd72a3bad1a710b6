//! Compares the steps since the last read with what the next read found, to give each change its
//! cause.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::actor::Cause;
use super::cause::{Causes, cause_of};
use super::timeline::{Step, Timeline};
use crate::model::facts::diff::{Change, Values, diff, distinct_changes, join_replacements};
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
    /// The facts that could have followed a leader, but got their value in another way: they were
    /// written by themselves, or their link was made anew.
    pub distinct: Vec<Key>,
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
    let changes = diff(old, new);
    let details = changes.iter().filter(|change| change.key.whole().is_some());
    let details = details.map(|Change { key, values: Values { old, new, .. }, .. }| {
        (key, Pair::new(old.as_ref(), new.as_ref()))
    });
    add_unannounced(&mut settled, details, new, now);
    // The kernel announces what a write to a leader changes as the work of the same process.
    let is_set_by_itself = |key: &Key| {
        let actor_of = |key: &Key| settled.causes.get(key).map(|cause| &cause.actor);
        let leaders = key.leaders();
        actor_of(key)
            .is_some_and(|actor| leaders.iter().filter_map(actor_of).all(|leader| leader != actor))
    };
    let changes = distinct_changes(changes, Pair::new(old, new), is_set_by_itself);
    for change in &changes {
        settled.distinct.extend(change.key.has_leaders().then(|| change.key.clone()));
        settled.causes.add(&change.key, || cause_without_steps(change));
    }
    // Where the events and the read disagree, the actor is recorded as unknown. With no cause at
    // all, a new link's property would be blamed on whoever made the link.
    for key in disputed {
        settled.causes.add(&key, || Cause::unknown(now));
    }
    let changes = join_replacements(changes);
    // There is room for the paths that these changes move, so that a vector of thousands need not double.
    settled.entries.reserve_exact(changes.len() + 16);
    for change in changes {
        let cause = cause_of(&change, &settled.causes).cloned().unwrap_or(Cause::unknown(now));
        settled.entries.push(Entry::from_change(change, cause, false));
    }
    settled.entries.sort_by_cached_key(|entry| entry.time);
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

/// Adds a step for each of these changed details that no event announced. A value that a leader has
/// just got is the work of whoever changed that leader.
fn add_unannounced<'a>(
    settled: &mut SettledChanges,
    details: impl Iterator<Item = (&'a Key, Pair<Option<&'a Value>>)>,
    present: &Facts,
    now: Timestamp,
) {
    let announced: HashSet<Key> = settled.details.iter().map(|step| step.key.clone()).collect();
    for (key, values) in details.filter(|(key, _)| !announced.contains(key)) {
        let leader = key.leaders().pop().filter(|leader| present.get(leader) == values.new);
        let cause = settled.causes.get(leader.as_ref().unwrap_or(key));
        let cause = cause.cloned().unwrap_or(Cause::unknown(now));
        let values = values.map(|value| value.cloned());
        settled.details.push(DetailStep { key: key.clone(), values, cause });
    }
}

/// Notes the details of new links that have leaders. A link starts with the values that its last
/// leaders, such as the `default` sysctls, had at the last read. Any other value is a step.
pub(super) fn follow_new_links(
    settled: &mut SettledChanges,
    new_links: &HashSet<Name>,
    Pair { old, new }: Pair<&Facts>,
    now: Timestamp,
) {
    if new_links.is_empty() {
        return;
    }
    let is_new = |key: &Key| key.device().is_some_and(|link| new_links.contains(link));
    let mut details: Vec<(&Key, Pair<Option<&Value>>)> = Vec::new();
    for (key, value) in new.iter().filter(|(key, _)| is_new(key)) {
        if let Some(start) = key.leaders().last().and_then(|leader| old.get(leader)) {
            settled.distinct.push(key.clone());
            details.extend((start != value).then_some((key, Pair::new(start, value).map(Some))));
        }
    }
    add_unannounced(settled, details.into_iter(), new, now);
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
