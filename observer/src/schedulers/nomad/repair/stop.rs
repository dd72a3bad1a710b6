//! When to stop a stranded allocation, and whether that worked.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::policy::{CONFIRM_WITHIN, HOUR, RepairResult};
use crate::model::network::name::Name;
use crate::schedulers::nomad::state::{Allocation, JobType};

const MAX_PER_HOUR: usize = 200;
/// Of allocations that replace each other, and so share a name.
const MAX_OF_ONE_PER_HOUR: usize = 6;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub allocation: Allocation,
    /// The addresses that have left.
    pub lost: Vec<IpAddr>,
}

/// An allocation whose address has left.
pub struct Stranded {
    pub stop: Stop,
    /// Nothing spares it, and its addresses have stopped coming and going.
    pub may_stop: bool,
    /// When one of them last came or went, if that is known.
    pub last_moved: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub struct StopOutcome {
    pub result: RepairResult,
    pub detail: String,
}

#[derive(Debug, Default, PartialEq)]
pub struct StopStep {
    /// Ask Nomad for each, and call `StopPolicy::asked`.
    pub due: Vec<Stop>,
    pub outcomes: Vec<StopOutcome>,
    /// Look again then, if nothing happens before.
    pub next: Option<Instant>,
}

pub struct StopPolicy {
    stranded_after: Duration,
    /// By allocation id, as is `unconfirmed`.
    waiting: BTreeMap<Name, Waiting>,
    unconfirmed: BTreeMap<Name, (Stop, Instant)>,
    /// The last hour's, each with its allocation's namespace and name.
    requests: VecDeque<(Instant, [Name; 2])>,
    evaluation_due: bool,
}

struct Waiting {
    not_before: Instant,
    /// A refusal is recorded once.
    refused: bool,
}

impl StopPolicy {
    pub fn new(stranded_after: Duration) -> Self {
        Self {
            stranded_after,
            waiting: BTreeMap::new(),
            unconfirmed: BTreeMap::new(),
            requests: VecDeque::new(),
            evaluation_due: false,
        }
    }

    /// Only for the outcome of a check that succeeded.
    pub fn step(&mut self, stranded: &[Stranded], live: &[Allocation], now: Instant) -> StopStep {
        let mut step = StopStep { outcomes: self.confirm(live, now), ..StopStep::default() };
        self.requests.retain(|(time, _)| now - *time < HOUR);
        self.waiting.retain(|id, _| stranded.iter().any(|it| it.stop.allocation.id == *id));
        let mut deadlines: Vec<Instant> =
            self.unconfirmed.values().map(|(_, time)| *time).collect();
        for Stranded { stop, may_stop, last_moved } in stranded {
            let limit = self.limit_reached(&stop.allocation, step.due.len());
            let new = Waiting { not_before: now + self.stranded_after, refused: false };
            let waiting = self.waiting.entry(stop.allocation.id.clone()).or_insert(new);
            if let Some(moved) = last_moved {
                waiting.not_before = waiting.not_before.max(*moved + self.stranded_after);
            }
            if !may_stop || self.unconfirmed.contains_key(&stop.allocation.id) {
                continue;
            }
            if waiting.not_before > now {
                deadlines.push(waiting.not_before);
            } else if let Some(limit) = limit {
                deadlines.extend(self.requests.front().map(|(time, _)| *time + HOUR));
                if !std::mem::replace(&mut waiting.refused, true) {
                    step.outcomes.push(stop.outcome(RepairResult::Refused, &limit));
                }
            } else {
                step.due.push(stop.clone());
            }
        }
        StopStep { next: deadlines.into_iter().min(), ..step }
    }

    /// Takes note of Nomad's answer. A stop that it took has yet to be confirmed.
    pub fn asked(
        &mut self,
        stop: Stop,
        answer: Result<(), String>,
        now: Instant,
    ) -> Option<StopOutcome> {
        self.requests.push_back((now, lineage(&stop.allocation)));
        if let Err(why) = answer {
            return Some(self.fail(&stop, &why, now));
        }
        self.unconfirmed.insert(stop.allocation.id.clone(), (stop, now + CONFIRM_WITHIN));
        None
    }

    /// Nomad replaces a system job's stopped allocation only when the node is next evaluated.
    pub fn evaluation_due(&self) -> bool {
        self.evaluation_due
    }

    pub fn evaluated(&mut self) {
        self.evaluation_due = false;
    }

    pub fn awaits_confirmation(&self) -> bool {
        !self.unconfirmed.is_empty()
    }

    fn confirm(&mut self, live: &[Allocation], now: Instant) -> Vec<StopOutcome> {
        let mut outcomes = Vec::new();
        for (id, (stop, deadline)) in std::mem::take(&mut self.unconfirmed) {
            if live.iter().all(|allocation| allocation.id != id) {
                self.evaluation_due |= stop.allocation.job_type == JobType::System;
                outcomes.push(StopOutcome { result: RepairResult::Ok, detail: stop.to_string() });
            } else if deadline <= now {
                outcomes.push(self.fail(&stop, "the servers have not stopped it", now));
            } else {
                self.unconfirmed.insert(id, (stop, deadline));
            }
        }
        outcomes
    }

    fn fail(&mut self, stop: &Stop, why: &str, now: Instant) -> StopOutcome {
        if let Some(waiting) = self.waiting.get_mut(&stop.allocation.id) {
            waiting.not_before = waiting.not_before.max(now + PAUSE_AFTER_FAILURE);
        }
        stop.outcome(RepairResult::Failed, why)
    }

    /// `due` stops are about to be asked for.
    fn limit_reached(&self, allocation: &Allocation, due: usize) -> Option<String> {
        let own = lineage(allocation);
        if self.requests.iter().filter(|(_, other)| *other == own).count() >= MAX_OF_ONE_PER_HOUR {
            Some(format!("the limit of {MAX_OF_ONE_PER_HOUR} in an hour for one name is reached"))
        } else {
            (self.requests.len() + due >= MAX_PER_HOUR)
                .then(|| format!("the limit of {MAX_PER_HOUR} in an hour is reached"))
        }
    }
}

fn lineage(allocation: &Allocation) -> [Name; 2] {
    [allocation.namespace.clone(), allocation.name.clone()]
}

impl Stop {
    fn outcome(&self, result: RepairResult, why: &str) -> StopOutcome {
        StopOutcome { result, detail: format!("{why} ({self})") }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lost: Vec<String> = self.lost.iter().map(IpAddr::to_string).collect();
        let Allocation { name, id, .. } = &self.allocation;
        write!(f, "allocation {name} {id}, stranded by {}", lost.join(", "))
    }
}
