//! Decides when to reload or restart the agent, and judges whether an attempt worked.
//!
//! An attempt runs a command, and is confirmed when the servers' record has changed and the problem
//! is gone. A repair alone leaves blocked jobs blocked, so it comes with a *wake-up*: a write of
//! the metadata key `REPAIRED`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::meta::REPAIRED;
use super::remedy::Remedy;
use crate::model::words::words;
use crate::schedulers::nomad::compare::problem::Topic;
use crate::schedulers::nomad::state::{Offers, Record};

/// How long the agent must have been up before a repair. SIGHUP kills an agent that already answers
/// HTTP but has not yet installed its signal handler.
const MIN_AGENT_AGE: Duration = Duration::from_secs(3);
/// How long an attempt may take to show in the servers' record. The agent's registration normally
/// arrives within 10 s.
pub(super) const CONFIRM_WITHIN: Duration = Duration::from_secs(45);
/// The pauses after the first and the second failure in a row. After the third, netdrift gives up.
const BACK_OFF: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(120)];
/// After this many reloads in a row that drop a network, a restart is tried.
const MAX_DROPS: usize = 2;
pub(super) const HOUR: Duration = Duration::from_secs(3600);

words! {
    RepairResult { Ok = "ok", Failed = "failed", Refused = "refused" }
}

/// An open problem, reduced to what the policy needs to know.
pub struct Need {
    pub topic: Topic,
    /// The repair that would resolve the problem, if there is one and the config permits it.
    pub remedy: Option<Remedy>,
    /// The problem's addresses have stopped coming and going.
    pub steady: bool,
    /// The problem is a missing network that any reload may leave out again.
    pub reload_may_drop: bool,
}

/// The outcome of a check that succeeded.
pub struct Situation<'a> {
    pub needs: &'a [Need],
    pub record: &'a Record,
    /// Since when the agent has been registered and answering without a break.
    pub agent_up_since: Instant,
    /// Why each unsafe remedy must not run.
    pub hazards: BTreeMap<Remedy, String>,
}

#[derive(Debug, PartialEq)]
pub struct RepairOutcome {
    pub remedy: Remedy,
    pub result: RepairResult,
    pub detail: String,
}

/// What the task should do next.
#[derive(Debug, PartialEq)]
pub enum RepairStep {
    /// Run the command, then call `RepairPolicy::ran`.
    Run(Remedy),
    /// Report this outcome.
    Record(RepairOutcome),
    /// Ask again at this time, or earlier if something changes.
    Wait(Option<Instant>),
}

/// The state of repairs: what is waiting, what is being confirmed, and what has failed.
pub struct RepairPolicy {
    /// The longest random delay before a repair.
    jitter: Duration,
    states: BTreeMap<Remedy, RemedyState>,
    attempt: Option<Attempt>,
    wake_due: bool,
    /// How many attempts in a row have left the record with a new problem.
    harmful_attempts: usize,
}

/// The policy's state for one remedy.
#[derive(Default)]
struct RemedyState {
    /// The open problems that this remedy would resolve, each with the time when it first would.
    topics: BTreeMap<Topic, Instant>,
    /// The random delay that was drawn for the current problems.
    jitter: Duration,
    /// The problems that the failures in a row were about.
    failed_on: BTreeSet<Topic>,
    failures: usize,
    not_before: Option<Instant>,
    /// When the command ran in the last hour.
    runs: VecDeque<Instant>,
    /// The last reason for refusing the remedy, kept so that each reason is recorded only once.
    refusal: Option<String>,
}

/// A repair whose command has run, and whose effect is not yet confirmed.
struct Attempt {
    remedy: Remedy,
    topics: BTreeSet<Topic>,
    deadline: Instant,
    record_before: Record,
    /// What the record offered when the wake-up first showed in it.
    offers_at_wake: Option<Offers>,
}

impl RepairPolicy {
    pub fn new(jitter: Duration) -> Self {
        let states = Remedy::ALL.iter().map(|remedy| (*remedy, RemedyState::default())).collect();
        Self { jitter, states, attempt: None, wake_due: false, harmful_attempts: 0 }
    }

    /// Decides the next step. Call it again after any step but `Wait`. `random_share` is a random
    /// number from 0 to 1, which scales the jitter.
    pub fn step(&mut self, situation: &Situation, random_share: f64, now: Instant) -> RepairStep {
        for (remedy, state) in &mut self.states {
            state.follow(*remedy, situation.needs, self.jitter.mul_f64(random_share), now);
        }
        if self.attempt.is_some() {
            return self.confirm(situation, now);
        }
        let mut next: Option<Instant> = None;
        for remedy in Remedy::ALL.iter().copied().filter(|_| situation.record.ready) {
            let Some(due) = self.states[&remedy].due(remedy, situation) else {
                continue;
            };
            let wait_until = if due > now {
                Some(due)
            } else {
                let Some(reason) = self.objection(remedy, situation) else {
                    return RepairStep::Run(remedy);
                };
                let state = self.state(remedy);
                if state.refusal.replace(reason.clone()).as_ref() != Some(&reason) {
                    let detail = format!("{reason} ({})", listed(state.topics.keys()));
                    return RepairStep::Record(RepairOutcome {
                        remedy,
                        result: RepairResult::Refused,
                        detail,
                    });
                }
                state.runs.front().map(|run| *run + HOUR)
            };
            next = next.into_iter().chain(wait_until).min();
        }
        RepairStep::Wait(next)
    }

    /// Replaces `step` while the check fails. It starts nothing, and an attempt can only time out.
    pub fn step_without_check(&mut self, why: &str, now: Instant) -> RepairStep {
        match &self.attempt {
            Some(attempt) if attempt.deadline <= now => {
                RepairStep::Record(self.fail(&format!("it could not be confirmed: {why}"), now))
            }
            attempt => RepairStep::Wait(attempt.as_ref().map(|attempt| attempt.deadline)),
        }
    }

    /// Records that a command has ended, and returns the outcome if it failed. A command that
    /// succeeded has yet to be confirmed.
    pub fn ran(
        &mut self,
        remedy: Remedy,
        record_before: Record,
        result: Result<(), String>,
        now: Instant,
    ) -> Option<RepairOutcome> {
        let state = self.state(remedy);
        state.runs.push_back(now);
        state.refusal = None;
        let topics = state.topics.keys().cloned().collect();
        self.attempt = Some(Attempt {
            remedy,
            topics,
            deadline: now + CONFIRM_WITHIN,
            record_before,
            offers_at_wake: None,
        });
        // A wake-up that is written at once reaches the servers in the same registration as the
        // reload, instead of waiting for another.
        self.wake_due |= result.is_ok() && remedy == Remedy::Reload;
        result.err().map(|why| self.fail(&why, now))
    }

    /// Whether blocked evaluations have yet to be woken.
    pub fn wake_due(&self) -> bool {
        self.wake_due
    }

    /// Records that any due wake-up has been written.
    pub fn woke(&mut self) {
        self.wake_due = false;
    }

    /// Whether so many reloads have dropped a network that a restart should be tried instead.
    pub fn reloads_keep_dropping(&self) -> bool {
        self.harmful_attempts >= MAX_DROPS
    }

    /// Judges the current attempt by the servers' record, or waits for the record to change.
    fn confirm(&mut self, situation: &Situation, now: Instant) -> RepairStep {
        let record = situation.record;
        let Some(attempt) = &mut self.attempt else {
            return RepairStep::Wait(None);
        };
        if record.meta.get(REPAIRED) != attempt.record_before.meta.get(REPAIRED) {
            attempt.offers_at_wake.get_or_insert_with(|| record.offers.clone());
        }
        let (harm, others): (Vec<&Need>, Vec<&Need>) =
            situation.needs.iter().partition(|need| attempt.caused(need, &record.offers));
        let open = others.iter().any(|need| attempt.topics.contains(&need.topic));
        if open || !record.ready || record.index == attempt.record_before.index {
            return if now < attempt.deadline {
                RepairStep::Wait(Some(attempt.deadline))
            } else {
                RepairStep::Record(self.fail(
                    "the servers' record of the node was not mended; see the agent's log",
                    now,
                ))
            };
        }
        // Evaluations that were woken before the networks arrived are blocked again.
        let woke_early =
            attempt.offers_at_wake.as_ref().is_some_and(|offers| *offers != record.offers);
        let (remedy, detail) = (attempt.remedy, listed(attempt.topics.iter()));
        self.wake_due |= woke_early || remedy == Remedy::Restart;
        self.attempt = None;
        let state = self.state(remedy);
        // The command itself works, so any harm that it did can be repaired without a pause.
        (state.failures, state.not_before) = (0, None);
        if harm.is_empty() {
            self.harmful_attempts = 0;
            return RepairStep::Record(RepairOutcome { remedy, result: RepairResult::Ok, detail });
        }
        self.harmful_attempts += 1;
        let harm = listed(harm.iter().map(|need| &need.topic));
        let detail = format!("it left the record with {harm} ({detail})");
        RepairStep::Record(RepairOutcome { remedy, result: RepairResult::Failed, detail })
    }

    /// Ends the current attempt as a failure, and starts the back-off.
    fn fail(&mut self, why: &str, now: Instant) -> RepairOutcome {
        let Attempt { remedy, topics, .. } = self.attempt.take().expect("only an attempt can fail");
        let detail = format!("{why} ({})", listed(topics.iter()));
        let state = self.state(remedy);
        state.not_before = BACK_OFF.get(state.failures).map(|pause| now + *pause);
        state.failures += 1;
        state.failed_on = topics;
        RepairOutcome { remedy, result: RepairResult::Failed, detail }
    }

    /// Why a remedy that is due must not run, if there is a reason.
    fn objection(&self, remedy: Remedy, situation: &Situation) -> Option<String> {
        let state = &self.states[&remedy];
        if let Some(hazard) = situation.hazards.get(&remedy) {
            Some(hazard.clone())
        } else if remedy == Remedy::Restart && self.states[&Remedy::Reload].failures > 0 {
            // A config file that does not parse makes a reload do nothing, and a start fail.
            Some("the last reload failed, so the agent might not start again".into())
        } else if state.failures > BACK_OFF.len() {
            Some(format!("giving up after {} failures in a row", state.failures))
        } else if state.runs.len() >= remedy.max_per_hour() {
            Some(format!("the limit of {} in an hour is reached", remedy.max_per_hour()))
        } else {
            None
        }
    }

    fn state(&mut self, remedy: Remedy) -> &mut RemedyState {
        self.states.entry(remedy).or_default()
    }
}

impl Attempt {
    /// Whether this attempt caused the problem. `offers` is what the record offers after it.
    fn caused(&self, need: &Need, offers: &Offers) -> bool {
        let before = &self.record_before.offers;
        match &need.topic {
            // The wake-up arrives in the reload's registration. Once it shows, the reload is over,
            // and has dropped the network again.
            Topic::MissingNetwork(_) if need.reload_may_drop && self.offers_at_wake.is_some() => {
                true
            }
            Topic::MissingNetwork(name) => {
                before.in_network(name).count() > 0 && offers.in_network(name).count() == 0
            }
            Topic::LinkLocalNetwork(name) => {
                before.in_network(name).next() != offers.in_network(name).next()
            }
            Topic::MissedBridge => before.bridge,
            _ => false,
        }
    }
}

impl RemedyState {
    /// Updates the remedy's problems, and forgets the runs and failures that have ceased to count.
    fn follow(&mut self, remedy: Remedy, needs: &[Need], jitter: Duration, now: Instant) {
        if self.topics.is_empty() {
            self.jitter = jitter;
            self.refusal = None;
        }
        let resolvable = needs.iter().filter(|need| need.remedy == Some(remedy));
        self.topics = resolvable
            .map(|need| (need.topic.clone(), self.topics.get(&need.topic).copied().unwrap_or(now)))
            .collect();
        self.runs.retain(|run| now - *run < HOUR);
        if !needs.iter().any(|need| self.failed_on.contains(&need.topic)) {
            self.failures = 0;
        }
    }

    /// When the remedy may run. Returns `None` if it would resolve no steady problem.
    fn due(&self, remedy: Remedy, situation: &Situation) -> Option<Instant> {
        let steady = situation.needs.iter().filter(|need| need.steady);
        let oldest = steady.filter_map(|need| self.topics.get(&need.topic)).min()?;
        let earliest = (*oldest + remedy.hold()).max(situation.agent_up_since + MIN_AGENT_AGE);
        Some(self.not_before.map_or(earliest, |time| time.max(earliest)) + self.jitter)
    }
}

fn listed<'a>(topics: impl ExactSizeIterator<Item = &'a Topic>) -> String {
    const MAX_LISTED: usize = 5;
    let more = topics.len().saturating_sub(MAX_LISTED);
    let text = topics.take(MAX_LISTED).map(Topic::to_string).collect::<Vec<_>>().join(", ");
    if more == 0 { text } else { format!("{text} and {more} more") }
}
