//! Tests of the repair policy, on a simulated clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::schedulers::nomad::compare::problem::Topic;
use crate::schedulers::nomad::repair::meta::REPAIRED;
use crate::schedulers::nomad::repair::policy::{Need, RepairPolicy, RepairStep, Situation};
use crate::schedulers::nomad::repair::remedy::Remedy;
use crate::schedulers::nomad::repair::remedy::Remedy::{Reload, Restart};
use crate::schedulers::nomad::state::{Offer, Record};

const NOTHING: [&str; 0] = [];

struct Story {
    policy: RepairPolicy,
    start: Instant,
    second: u64,
    needs: Vec<Need>,
    record: Record,
    agent_up_since: u64,
    hazards: BTreeMap<Remedy, String>,
    command: Result<(), String>,
    check_fails: bool,
}

impl Story {
    fn new(jitter: u64) -> Self {
        Self {
            policy: RepairPolicy::new(Duration::from_secs(jitter)),
            start: Instant::now(),
            second: 100,
            needs: Vec::new(),
            record: Record { ready: true, ..Record::default() },
            agent_up_since: 0,
            hazards: BTreeMap::new(),
            command: Ok(()),
            check_fails: false,
        }
    }

    fn needing(remedy: Remedy) -> Self {
        let mut story = Self::new(0);
        story.need(remedy);
        story
    }

    fn need(&mut self, remedy: Remedy) {
        self.needs.push(Need {
            topic: Topic::StaleDevice(remedy.as_str().into()),
            remedy: Some(remedy),
            steady: true,
            reload_may_drop: false,
        });
    }

    fn mend(&mut self) {
        self.needs.clear();
        self.record.index += 1;
    }

    /// Lets the seconds pass, and returns each event with the second at which it happened. Like the
    /// task, it sleeps until the policy's deadline.
    fn pass(&mut self, seconds: u64) -> Vec<String> {
        let (from, mut events) = (self.second, Vec::new());
        while self.second <= from + seconds {
            let now = self.start + Duration::from_secs(self.second);
            let situation = Situation {
                needs: &self.needs,
                record: &self.record,
                agent_up_since: self.start + Duration::from_secs(self.agent_up_since),
                hazards: self.hazards.clone(),
            };
            let step = if self.check_fails {
                self.policy.step_without_check("down", now)
            } else {
                self.policy.step(&situation, 0.5, now)
            };
            let elapsed = self.second - from;
            let outcome = match step {
                RepairStep::Wait(deadline) => {
                    self.second = deadline.map_or(u64::MAX, |time| (time - self.start).as_secs());
                    None
                }
                RepairStep::Run(remedy) => {
                    events.push(format!("{elapsed} {remedy}"));
                    self.policy.ran(remedy, self.record.clone(), self.command.clone(), now)
                }
                RepairStep::Record(outcome) => Some(outcome),
            };
            events.extend(
                outcome.map(|outcome| format!("{elapsed} {} {}", outcome.remedy, outcome.result)),
            );
        }
        self.second = from + seconds;
        events
    }
}

#[test]
fn a_reload_wakes_evaluations_at_once_and_counts_when_the_record_shows_it() {
    let mut story = Story::needing(Reload);
    assert_eq!(story.pass(8), ["1 reload"]);
    assert!(story.policy.wake_due());
    story.policy.woke();
    story.mend();
    story.record.meta.insert(REPAIRED.into(), "now".into());
    assert_eq!(story.pass(9999), ["0 reload ok"]);
    assert!(!story.policy.wake_due());
}

#[test]
fn a_wake_up_that_reached_the_servers_before_the_networks_is_repeated() {
    let mut story = Story::needing(Reload);
    story.pass(2);
    story.policy.woke();
    story.record.meta.insert(REPAIRED.into(), "now".into());
    story.record.index += 1;
    assert_eq!(story.pass(5), NOTHING);
    story.mend();
    story.record.offers.bridge = true;
    assert_eq!(story.pass(0), ["0 reload ok"]);
    assert!(story.policy.wake_due());
}

#[test]
fn failures_back_off_and_then_stop() {
    let mut story = Story::needing(Reload);
    assert_eq!(
        story.pass(99_999),
        [
            "1 reload",
            "46 reload failed",
            "76 reload",
            "121 reload failed",
            "241 reload",
            "286 reload failed",
            "286 reload refused"
        ]
    );
    story.mend();
    assert_eq!(story.pass(1), NOTHING);
    story.need(Reload);
    assert_eq!(story.pass(1), ["1 reload"]);
}

#[test]
fn a_failed_command_wakes_nothing_and_forbids_a_restart() {
    let mut story = Story::needing(Reload);
    story.need(Restart);
    story.command = Err("exit status: 1".into());
    assert_eq!(story.pass(20), ["1 reload", "1 reload failed", "10 restart refused"]);
    assert!(!story.policy.wake_due());
}

#[test]
fn repairs_that_work_are_still_capped_by_the_hour() {
    let mut story = Story::new(0);
    for _ in 0..3 {
        story.need(Restart);
        assert_eq!(story.pass(10), ["10 restart"]);
        story.mend();
        assert_eq!(story.pass(0), ["0 restart ok"]);
    }
    story.need(Restart);
    assert_eq!(story.pass(3580), ["10 restart refused", "3580 restart"]);
}

#[test]
fn a_hazard_is_recorded_once_and_the_repair_follows_its_end() {
    let mut story = Story::needing(Restart);
    story.hazards.insert(Restart, "it would drain".into());
    assert_eq!(story.pass(100), ["10 restart refused"]);
    assert_eq!(story.pass(100), NOTHING);
    story.hazards.clear();
    assert_eq!(story.pass(0), ["0 restart"]);
}

#[test]
fn nothing_runs_on_a_young_agent_an_unready_node_a_flap_or_a_failed_check() {
    let mut story = Story::needing(Reload);
    story.agent_up_since = story.second;
    assert_eq!(story.pass(3), ["3 reload"]);
    let obstacles: [fn(&mut Story); 4] = [
        |story| story.record.ready = false,
        |story| story.needs[0].steady = false,
        |story| story.needs[0].remedy = None,
        |story| story.check_fails = true,
    ];
    for obstacle in obstacles {
        let mut story = Story::needing(Reload);
        obstacle(&mut story);
        assert_eq!(story.pass(9999), NOTHING);
    }
}

#[test]
fn an_agent_that_does_not_come_back_is_a_failure_and_is_left_alone() {
    let mut story = Story::needing(Restart);
    story.pass(10);
    story.check_fails = true;
    assert_eq!(story.pass(9999), ["45 restart failed"]);
}

#[test]
fn jitter_delays_by_its_random_share() {
    let mut story = Story::new(20);
    story.need(Reload);
    assert_eq!(story.pass(20), ["11 reload"]);
}

#[test]
fn a_reload_that_drops_a_network_fails_and_is_followed_by_another_with_no_pause() {
    let mut story = Story::needing(Reload);
    let offer =
        Offer { network: "own".into(), device: "nomad".into(), ip: [172, 26, 64, 1].into() };
    story.record.offers.addresses.push(offer);
    assert_eq!(story.pass(5), ["1 reload"]);
    story.mend();
    story.record.offers.addresses.clear();
    let topic = Topic::MissingNetwork("own".into());
    story.needs.push(Need { topic, remedy: Some(Reload), steady: true, reload_may_drop: true });
    assert_eq!(story.pass(5), ["0 reload failed", "1 reload"]);
    assert!(!story.policy.reloads_keep_dropping());

    story.record.index += 1;
    story.record.meta.insert(REPAIRED.into(), "now".into());
    assert_eq!(story.pass(5), ["0 reload failed", "0 reload"]);
    assert!(story.policy.reloads_keep_dropping());
    story.mend();
    assert_eq!(story.pass(0), ["0 reload ok"]);
    assert!(!story.policy.reloads_keep_dropping());
}
