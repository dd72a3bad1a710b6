//! Holds the firewall's changes back until it has stood still.
//!
//! A reload can take a hundred commits over some seconds, which is far longer than the daemon's
//! debounce. If it ends with the same rules, it must not have been drift in between.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::facts::{Content, is_of_filtering_chain};
use super::ruleset::MAX_ITEMS;
use super::subject::{BackEnd, Subject};
use super::writers::{Window, Writers, last_of_one_origin};
use crate::model::attribution::actor::Cause;
use crate::model::network::listing::{Listing, diff, differing};
use crate::model::network::name::Name;
use crate::model::network::section::{Blip, SectionValue};
use crate::model::pair::Pair;

/// How long the firewall has to stand still.
pub const QUIET: Duration = Duration::from_secs(2);
/// The longest that further changes may hold the first one back.
pub const MAX_WAIT: Duration = Duration::from_secs(15);
/// How many facts that changed and changed back get into the history, for one reload.
const MAX_BLIPS: usize = 8;

/// What was last found in one back end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// The content of the last read that succeeded.
    pub content: Arc<Content>,
    pub error: Option<String>,
}

/// The firewall as it last stood still.
#[derive(Clone, Debug, Default)]
pub struct Settled {
    pub back_ends: BTreeMap<BackEnd, State>,
    /// Who last changed each fact.
    pub causes: BTreeMap<Name, Cause>,
    pub blips: Arc<[Blip]>,
}

/// One change of a fact between two reads.
struct Step {
    values: Pair<Option<SectionValue>>,
    window: Window,
    /// Whether the earlier read failed or left the fact out, so that the change can be of any age.
    is_late: bool,
}

/// The changes that wait to settle.
struct Burst {
    first: Instant,
    last: Instant,
    /// The time since which the settled firewall is out of date.
    since: Timestamp,
    steps: BTreeMap<Name, Vec<Step>>,
    /// The reads since the first change. `MAX_WAIT` bounds their number.
    reads: Vec<(BackEnd, Window)>,
}

#[derive(Default)]
pub struct Settling {
    pub writers: Writers,
    settled: Arc<Settled>,
    latest: BTreeMap<BackEnd, State>,
    burst: Option<Burst>,
}

impl Settling {
    pub fn settled(&self) -> Arc<Settled> {
        self.settled.clone()
    }

    pub fn latest(&self, back_end: BackEnd) -> Option<&State> {
        self.latest.get(&back_end)
    }

    pub fn unsettled_since(&self) -> Option<Timestamp> {
        self.burst.as_ref().map(|burst| burst.since)
    }

    /// Takes the result of a read, and returns whether it differs from the last. `None` says that the
    /// back end cannot be watched. `late` are the facts that the earlier read left out.
    pub fn observe(
        &mut self,
        back_end: BackEnd,
        result: Option<Result<Content, String>>,
        (window, late): (Window, &[Name]),
        now: Instant,
    ) -> bool {
        self.burst.iter_mut().for_each(|burst| burst.reads.push((back_end, window)));
        let old = self.latest.remove(&back_end);
        let new = result.map(|result| match result {
            Ok(content) => State { content: Arc::new(content), error: None },
            Err(why) => State { error: Some(why), ..old.clone().unwrap_or_default() },
        });
        // The state that is in use already is kept, so that its rules are in memory only once.
        let is_same = old == new;
        self.latest
            .extend(if is_same { &old } else { &new }.clone().map(|state| (back_end, state)));
        if is_same {
            if let Some(seen) = window.generations.filter(|_| self.burst.is_none()) {
                self.writers.forget_touched_until(seen.new);
            }
            return false;
        }
        let since = window.times.new;
        let burst = self.burst.get_or_insert(Burst {
            first: now,
            last: now,
            since,
            steps: BTreeMap::new(),
            reads: Vec::new(),
        });
        burst.last = now;
        let had_failed = old.as_ref().is_none_or(|old| old.error.is_some());
        let contents = Pair::new(old, new).map(|state| state.unwrap_or_default().content);
        let names: HashSet<&Name> =
            contents.old.facts.keys().chain(contents.new.facts.keys()).collect();
        for name in names {
            let values = contents.as_ref().map(|content| content.facts.get(name));
            if values.old != values.new {
                let step = Step {
                    values: values.map(Option::<&SectionValue>::cloned),
                    window,
                    is_late: had_failed || late.contains(name),
                };
                burst.steps.entry(name.clone()).or_default().push(step);
            }
        }
        true
    }

    /// Notes that the firewall does not stand still, though it is not known what has changed.
    pub fn note_activity(&mut self, now: Instant) {
        self.burst.iter_mut().for_each(|burst| burst.last = now);
    }

    /// When the waiting changes count as settled, if nothing else changes.
    pub fn due(&self) -> Option<Instant> {
        let Burst { first, last, .. } = self.burst.as_ref()?;
        let is_reloading = self.latest.values().any(|state| state.content.is_reloading);
        Some(if is_reloading { *first + MAX_WAIT } else { (*last + QUIET).min(*first + MAX_WAIT) })
    }

    /// Makes the latest reads the settled firewall.
    pub fn settle(&mut self) {
        let Some(Burst { steps, reads, .. }) = self.burst.take() else {
            return;
        };
        let mut causes = self.settled.causes.clone();
        if causes.len() > MAX_ITEMS {
            causes.clear();
        }
        let mut blipped: Vec<(&Name, &[Step])> = Vec::new();
        for (name, steps) in &steps {
            let whole = Pair::new(&steps[0].values.old, &steps[steps.len() - 1].values.new);
            if whole.old == whole.new {
                blipped.push((name, steps));
                continue;
            }
            let lasting = steps_that_last(steps, whole);
            let writers: Option<Vec<&Cause>> =
                lasting.iter().map(|step| self.writer(name, step)).collect();
            let cause = writers.and_then(|writers| last_of_one_origin(&writers).cloned());
            let cause = cause.zip(Subject::parse(name)).and_then(|(cause, subject)| {
                let mut later =
                    reads.iter().filter(|(back_end, _)| *back_end == subject.back_end());
                let is_contested =
                    |window: Window| self.writers.is_contested(&cause, &subject, window);
                (!later.any(|(_, window)| is_contested(*window))).then_some(cause)
            });
            causes
                .insert(name.clone(), cause.unwrap_or(Cause::unknown(lasting[0].window.times.new)));
        }
        // The chains that packets enter say the most about a reload.
        blipped.sort_by_key(|(_, steps)| {
            !steps[0]
                .values
                .as_ref()
                .into_iter()
                .flatten()
                .any(|value| is_of_filtering_chain(&value.text))
        });
        let blips = blipped.into_iter().take(MAX_BLIPS).flat_map(|(name, steps)| {
            [&steps[0], &steps[steps.len() - 1]].map(|step| Blip {
                name: name.clone(),
                values: step.values.clone(),
                cause: self
                    .writer(name, step)
                    .cloned()
                    .unwrap_or(Cause::unknown(step.window.times.new)),
            })
        });
        self.settled =
            Arc::new(Settled { back_ends: self.latest.clone(), causes, blips: blips.collect() });
    }

    fn writer(&self, name: &Name, step: &Step) -> Option<&Cause> {
        self.writers.behind(&Subject::parse(name)?, step.window).filter(|_| !step.is_late)
    }
}

fn listings(values: Pair<&Option<SectionValue>>) -> Pair<Option<&Listing>> {
    values.map(|value| value.as_ref()?.listing.as_ref())
}

/// The steps that last made each line of the `whole` difference. After a flush, the program that puts
/// its own rules back is not to blame for those that stay lost.
fn steps_that_last<'a>(steps: &'a [Step], whole: Pair<&Option<SectionValue>>) -> Vec<&'a Step> {
    let whole = diff(listings(whole));
    let mut unexplained: HashSet<&str> = differing(&whole).collect();
    let explains_any = |step: &&Step| {
        let lines = diff(listings(step.values.as_ref()));
        differing(&lines).filter(|line| unexplained.remove(*line)).count() > 0
    };
    let mut lasting: Vec<&Step> = steps.iter().rev().filter(explains_any).collect();
    lasting.reverse();
    if lasting.is_empty() { steps.iter().collect() } else { lasting }
}
