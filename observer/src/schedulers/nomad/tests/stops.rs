//! Tests of the stop policy, on a simulated clock.

use std::time::{Duration, Instant};

use crate::schedulers::nomad::repair::stop::{Stop, StopPolicy, Stranded};
use crate::schedulers::nomad::state::{Allocation, JobType};

const NOTHING: [&str; 0] = [];

struct Story {
    policy: StopPolicy,
    now: Instant,
    stranded: Vec<Stranded>,
    answer: Result<(), String>,
    servers_stop_it: bool,
}

impl Story {
    fn new() -> Self {
        let policy = StopPolicy::new(Duration::from_secs(10));
        Self {
            policy,
            now: Instant::now(),
            stranded: Vec::new(),
            answer: Ok(()),
            servers_stop_it: true,
        }
    }

    fn strand(&mut self, name: &str, job_type: JobType) {
        let id = fastrand::u64(..).to_string().as_str().into();
        let allocation = Allocation { id, name: name.into(), job_type, ..Allocation::default() };
        let stop = Stop { allocation, lost: Vec::new() };
        self.stranded.push(Stranded { stop, may_stop: true, last_moved: None });
    }

    /// Lets the seconds pass, and returns each event with the second at which it happened. Like the
    /// task, it sleeps until the policy's deadline.
    fn pass(&mut self, seconds: u64) -> Vec<String> {
        let (start, mut events) = (self.now, Vec::new());
        let end = start + Duration::from_secs(seconds);
        loop {
            let live: Vec<_> =
                self.stranded.iter().map(|stranded| stranded.stop.allocation.clone()).collect();
            let mut step = self.policy.step(&self.stranded, &live, self.now);
            let (second, acts) = ((self.now - start).as_secs(), !step.due.is_empty());
            for stop in step.due {
                events.push(format!("{second} stop"));
                if self.answer.is_ok() && self.servers_stop_it {
                    self.stranded.retain(|stranded| stranded.stop != stop);
                }
                step.outcomes.extend(self.policy.asked(stop, self.answer.clone(), self.now));
            }
            events
                .extend(step.outcomes.iter().map(|outcome| format!("{second} {}", outcome.result)));
            match step.next.filter(|next| *next <= end) {
                _ if acts => {}
                Some(next) => self.now = next,
                None => break,
            }
        }
        self.now = end;
        events
    }
}

#[test]
fn a_stop_follows_stranded_after_and_only_a_system_jobs_asks_for_an_evaluation() {
    for (job_type, evaluates) in [(JobType::Service, false), (JobType::System, true)] {
        let mut story = Story::new();
        story.strand("web", job_type);
        assert_eq!(story.pass(99), ["10 stop", "10 ok"]);
        assert_eq!(story.policy.evaluation_due(), evaluates);
    }
}

#[test]
fn each_return_of_the_address_starts_the_wait_again() {
    let mut story = Story::new();
    story.strand("web", JobType::Service);
    for _ in 0..100 {
        story.stranded[0].last_moved = Some(story.now);
        assert_eq!(story.pass(9), NOTHING);
    }
    story.stranded[0].may_stop = false;
    assert_eq!(story.pass(9999), NOTHING);
    story.stranded[0].may_stop = true;
    assert_eq!(story.pass(0), ["0 stop", "0 ok"]);
}

#[test]
fn a_stop_that_is_refused_or_has_no_effect_fails_and_is_tried_again_after_a_pause() {
    let mut story = Story::new();
    story.strand("web", JobType::System);
    story.answer = Err("refused".into());
    assert_eq!(story.pass(39), ["10 stop", "10 failed"]);
    (story.answer, story.servers_stop_it) = (Ok(()), false);
    assert_eq!(story.pass(80), ["1 stop", "46 failed", "76 stop"]);
    assert!(!story.policy.evaluation_due());
}

#[test]
fn stops_are_capped_for_one_name_and_for_the_node() {
    let mut story = Story::new();
    for _ in 0..6 {
        story.strand("web", JobType::Service);
        assert_eq!(story.pass(10), ["10 stop", "10 ok"]);
    }
    story.strand("web", JobType::Service);
    assert_eq!(story.pass(9999), ["10 refused", "3550 stop", "3550 ok"]);

    (0..250).for_each(|number| story.strand(&format!("web[{number}]"), JobType::Service));
    let events = story.pass(3600);
    let count = |event: &str| events.iter().filter(|seen| *seen == event).count();
    assert_eq!((count("10 ok"), count("10 refused"), events.len()), (200, 50, 450));
}
