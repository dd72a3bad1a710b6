//! Decides when to stop a stranded allocation, and judges whether the stop worked.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::policy::{CONFIRM_WITHIN, HOUR, RepairResult};
use crate::model::network::name::Name;
use crate::schedulers::nomad::state::{Allocation, JobType};

const MAX_PER_HOUR: usize = 200;
/// The limit for one `Lineage`, which ends a loop of stopping and replacing the same allocation.
const MAX_PER_NAME_PER_HOUR: usize = 6;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

/// An allocation to stop, and the reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub allocation: Allocation,
    /// The addresses that have left the node or their host network.
    pub lost: Vec<IpAddr>,
}

/// A stranded allocation.
pub struct Stranded {
    pub stop: Stop,
    /// Nothing forbids the stop, and the lost addresses have stopped coming and going.
    pub may_stop: bool,
    /// When one of the lost addresses last came or went, if that is known.
    pub last_moved: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub struct StopOutcome {
    pub result: RepairResult,
    pub detail: String,
}

/// What the task should do next.
#[derive(Debug, Default, PartialEq)]
pub struct StopStep {
    /// The stops to request from Nomad. Pass each answer to `StopPolicy::asked`.
    pub due: Vec<Stop>,
    pub outcomes: Vec<StopOutcome>,
    /// When to ask the policy again, if nothing changes earlier.
    pub next: Option<Instant>,
}

/// The state of stops: which are waiting, which are being confirmed, and how many were requested.
pub struct StopPolicy {
    stranded_after: Duration,
    /// The stranded allocations, by id.
    waiting: BTreeMap<Name, Waiting>,
    /// The stops that Nomad has accepted, by allocation id, each with its deadline for
    /// confirmation.
    unconfirmed: BTreeMap<Name, (Stop, Instant)>,
    /// The stop requests of the last hour, oldest first.
    requests: VecDeque<(Instant, Lineage)>,
    evaluation_due: bool,
}

struct Waiting {
    not_before: Instant,
    /// A refusal has been recorded, and is not recorded again.
    refused: bool,
}

/// What an allocation shares with the allocations that replace it.
#[derive(PartialEq)]
struct Lineage {
    namespace: Name,
    name: Name,
}

impl From<&Allocation> for Lineage {
    fn from(allocation: &Allocation) -> Self {
        Self { namespace: allocation.namespace.clone(), name: allocation.name.clone() }
    }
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

    /// Decides which stops are due. Call it only after a check that succeeded.
    pub fn step(&mut self, stranded: &[Stranded], live: &[Allocation], now: Instant) -> StopStep {
        let mut step = StopStep { outcomes: self.confirm(live, now), ..StopStep::default() };
        self.requests.retain(|(time, _)| now - *time < HOUR);
        self.waiting
            .retain(|id, _| stranded.iter().any(|stranded| stranded.stop.allocation.id == *id));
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

    /// Records Nomad's answer to a stop request, and returns the outcome if it failed. An accepted
    /// stop has yet to be confirmed.
    pub fn asked(
        &mut self,
        stop: Stop,
        answer: Result<(), String>,
        now: Instant,
    ) -> Option<StopOutcome> {
        self.requests.push_back((now, Lineage::from(&stop.allocation)));
        if let Err(why) = answer {
            return Some(self.fail(&stop, &why, now));
        }
        self.unconfirmed.insert(stop.allocation.id.clone(), (stop, now + CONFIRM_WITHIN));
        None
    }

    /// Whether the node must be evaluated. Nomad replaces a system job's stopped allocation only at
    /// the node's next evaluation.
    pub fn evaluation_due(&self) -> bool {
        self.evaluation_due
    }

    pub fn evaluated(&mut self) {
        self.evaluation_due = false;
    }

    pub fn awaits_confirmation(&self) -> bool {
        !self.unconfirmed.is_empty()
    }

    /// Returns the outcomes of the requested stops that have taken effect or timed out.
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

    /// Names the hourly limit that forbids this stop, if any does. `due` is the number of stops
    /// that are about to be requested.
    fn limit_reached(&self, allocation: &Allocation, due: usize) -> Option<String> {
        let lineage = Lineage::from(allocation);
        if self.requests.iter().filter(|(_, other)| *other == lineage).count()
            >= MAX_PER_NAME_PER_HOUR
        {
            Some(format!("the limit of {MAX_PER_NAME_PER_HOUR} in an hour for one name is reached"))
        } else {
            (self.requests.len() + due >= MAX_PER_HOUR)
                .then(|| format!("the limit of {MAX_PER_HOUR} in an hour is reached"))
        }
    }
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
