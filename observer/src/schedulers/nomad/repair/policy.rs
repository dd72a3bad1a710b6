//! When to reload or restart the agent, when not to, and whether it worked.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::meta::REPAIRED;
use super::remedy::Remedy;
use crate::model::words::words;
use crate::schedulers::nomad::compare::problem::Topic;
use crate::schedulers::nomad::state::{Offers, Record};

/// SIGHUP kills an agent that answers HTTP and has yet to install its signal handler.
const AGENT_AGE: Duration = Duration::from_secs(3);
/// A registration reaches the servers within 10 s.
pub const CONFIRM_WITHIN: Duration = Duration::from_secs(45);
/// After the first and the second failure in a row. The third is the last.
const BACK_OFF: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(120)];
/// After so many reloads in a row that drop a network, a restart is tried.
const MAX_DROPS: usize = 2;
pub const HOUR: Duration = Duration::from_secs(3600);

words! {
    RepairResult { Ok = "ok", Failed = "failed", Refused = "refused" }
}

/// An open problem.
pub struct Need {
    pub topic: Topic,
    /// `None` if no permitted repair would end it.
    pub remedy: Option<Remedy>,
    /// Its addresses have stopped coming and going.
    pub steady: bool,
    /// It is a missing network that any reload may leave out again.
    pub reload_may_drop: bool,
}

/// The outcome of a check that succeeded.
pub struct Situation<'a> {
    pub needs: &'a [Need],
    pub record: &'a Record,
    /// Since when the agent has been registered and answering without a break.
    pub agent_seen: Instant,
    pub hazards: BTreeMap<Remedy, String>,
}

#[derive(Debug, PartialEq)]
pub struct RepairOutcome {
    pub remedy: Remedy,
    pub result: RepairResult,
    pub detail: String,
}

#[derive(Debug, PartialEq)]
pub enum RepairStep {
    /// Run the command, then call `Policy::ran`.
    Run(Remedy),
    Record(RepairOutcome),
    /// Look again then, if nothing happens before.
    Wait(Option<Instant>),
}

pub struct Policy {
    jitter: Duration,
    tracks: BTreeMap<Remedy, Track>,
    attempt: Option<Attempt>,
    wake_due: bool,
    /// Attempts in a row that harmed the record.
    harmful: usize,
}

#[derive(Default)]
struct Track {
    /// The open problems that this remedy would end, and since when.
    topics: BTreeMap<Topic, Instant>,
    jitter: Duration,
    /// The problems that the failures in a row were about.
    failed_on: BTreeSet<Topic>,
    failures: usize,
    not_before: Option<Instant>,
    runs: VecDeque<Instant>,
    /// Recorded once, and not again while it stands.
    refusal: Option<String>,
}

struct Attempt {
    remedy: Remedy,
    topics: BTreeSet<Topic>,
    deadline: Instant,
    record_before: Record,
    /// What the record offered when the wake-up first showed in it.
    offers_at_wake: Option<Offers>,
}

impl Policy {
    pub fn new(jitter: Duration) -> Self {
        let tracks = Remedy::ALL.iter().map(|remedy| (*remedy, Track::default())).collect();
        Self { jitter, tracks, attempt: None, wake_due: false, harmful: 0 }
    }

    /// Call it again after anything but `Wait`. `random_share` is random, from 0 to 1.
    pub fn step(&mut self, situation: &Situation, random_share: f64, now: Instant) -> RepairStep {
        for (remedy, track) in &mut self.tracks {
            track.follow(*remedy, situation.needs, self.jitter.mul_f64(random_share), now);
        }
        if self.attempt.is_some() {
            return self.confirm(situation, now);
        }
        let mut next: Option<Instant> = None;
        for remedy in Remedy::ALL.iter().copied().filter(|_| situation.record.ready) {
            let Some(due) = self.tracks[&remedy].due(remedy, situation) else {
                continue;
            };
            let wait_until = if due > now {
                Some(due)
            } else {
                let Some(reason) = self.objection(remedy, situation) else {
                    return RepairStep::Run(remedy);
                };
                let track = self.track(remedy);
                if track.refusal.replace(reason.clone()).as_ref() != Some(&reason) {
                    let detail = format!("{reason} ({})", listed(track.topics.keys()));
                    return RepairStep::Record(RepairOutcome {
                        remedy,
                        result: RepairResult::Refused,
                        detail,
                    });
                }
                track.runs.front().map(|run| *run + HOUR)
            };
            next = next.into_iter().chain(wait_until).min();
        }
        RepairStep::Wait(next)
    }

    /// For while the check fails: nothing is started, and an attempt can only run out of time.
    pub fn step_without_check(&mut self, why: &str, now: Instant) -> RepairStep {
        match &self.attempt {
            Some(attempt) if attempt.deadline <= now => {
                RepairStep::Record(self.fail(&format!("it could not be confirmed: {why}"), now))
            }
            attempt => RepairStep::Wait(attempt.as_ref().map(|attempt| attempt.deadline)),
        }
    }

    /// Takes note of a command's end. One that succeeded has yet to be confirmed.
    pub fn ran(
        &mut self,
        remedy: Remedy,
        record_before: Record,
        result: Result<(), String>,
        now: Instant,
    ) -> Option<RepairOutcome> {
        let track = self.track(remedy);
        track.runs.push_back(now);
        track.refusal = None;
        let topics = track.topics.keys().cloned().collect();
        self.attempt = Some(Attempt {
            remedy,
            topics,
            deadline: now + CONFIRM_WITHIN,
            record_before,
            offers_at_wake: None,
        });
        // Written now, it shares the reload's registration instead of waiting for one of its own.
        self.wake_due |= result.is_ok() && remedy == Remedy::Reload;
        result.err().map(|why| self.fail(&why, now))
    }

    /// Whether blocked evaluations have yet to be woken.
    pub fn wake_due(&self) -> bool {
        self.wake_due
    }

    pub fn woke(&mut self) {
        self.wake_due = false;
    }

    /// Whether a network that reloads may drop had better be left to a restart.
    pub fn reloads_keep_dropping(&self) -> bool {
        self.harmful >= MAX_DROPS
    }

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
        let track = self.track(remedy);
        // The command works, so mending its harm needs no pause.
        (track.failures, track.not_before) = (0, None);
        if harm.is_empty() {
            self.harmful = 0;
            return RepairStep::Record(RepairOutcome { remedy, result: RepairResult::Ok, detail });
        }
        self.harmful += 1;
        let harm = listed(harm.iter().map(|need| &need.topic));
        let detail = format!("it left the record with {harm} ({detail})");
        RepairStep::Record(RepairOutcome { remedy, result: RepairResult::Failed, detail })
    }

    fn fail(&mut self, why: &str, now: Instant) -> RepairOutcome {
        let Attempt { remedy, topics, .. } = self.attempt.take().expect("only an attempt can fail");
        let detail = format!("{why} ({})", listed(topics.iter()));
        let track = self.track(remedy);
        track.not_before = BACK_OFF.get(track.failures).map(|pause| now + *pause);
        track.failures += 1;
        track.failed_on = topics;
        RepairOutcome { remedy, result: RepairResult::Failed, detail }
    }

    fn objection(&self, remedy: Remedy, situation: &Situation) -> Option<String> {
        let track = &self.tracks[&remedy];
        if let Some(hazard) = situation.hazards.get(&remedy) {
            Some(hazard.clone())
        } else if remedy == Remedy::Restart && self.tracks[&Remedy::Reload].failures > 0 {
            // A config file that does not parse makes a reload do nothing, and a start fail.
            Some("the last reload failed, so the agent might not start again".into())
        } else if track.failures > BACK_OFF.len() {
            Some(format!("giving up after {} failures in a row", track.failures))
        } else if track.runs.len() >= remedy.max_per_hour() {
            Some(format!("the limit of {} in an hour is reached", remedy.max_per_hour()))
        } else {
            None
        }
    }

    fn track(&mut self, remedy: Remedy) -> &mut Track {
        self.tracks.entry(remedy).or_default()
    }
}

impl Attempt {
    /// Whether the record, which now has `offers`, is the worse for this attempt.
    fn caused(&self, need: &Need, offers: &Offers) -> bool {
        let before = &self.record_before.offers;
        match &need.topic {
            // The wake-up shares a reload's registration, so it shows that the reload is over.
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

impl Track {
    fn follow(&mut self, remedy: Remedy, needs: &[Need], jitter: Duration, now: Instant) {
        if self.topics.is_empty() {
            self.jitter = jitter;
            self.refusal = None;
        }
        let own = needs.iter().filter(|need| need.remedy == Some(remedy));
        self.topics = own
            .map(|need| (need.topic.clone(), self.topics.get(&need.topic).copied().unwrap_or(now)))
            .collect();
        self.runs.retain(|run| now - *run < HOUR);
        if !needs.iter().any(|need| self.failed_on.contains(&need.topic)) {
            self.failures = 0;
        }
    }

    fn due(&self, remedy: Remedy, situation: &Situation) -> Option<Instant> {
        let steady = situation.needs.iter().filter(|need| need.steady);
        let oldest = steady.filter_map(|need| self.topics.get(&need.topic)).min()?;
        let earliest = (*oldest + remedy.hold()).max(situation.agent_seen + AGENT_AGE);
        Some(self.not_before.map_or(earliest, |time| time.max(earliest)) + self.jitter)
    }
}

fn listed<'a>(topics: impl ExactSizeIterator<Item = &'a Topic>) -> String {
    const MAX_LEN: usize = 5;
    let more = topics.len().saturating_sub(MAX_LEN);
    let text = topics.take(MAX_LEN).map(Topic::to_string).collect::<Vec<_>>().join(", ");
    if more == 0 { text } else { format!("{text} and {more} more") }
}
