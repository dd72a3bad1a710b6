//! The one loop that owns the state. It decides when to read, and waits for nothing slow.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use sd_notify::NotifyState;
use tokio::sync::mpsc::Receiver;

use super::state::State;
use super::worker::Job;
use super::{Input, Signals};
use crate::config::Config;
use crate::kernel::event_status::EventSource;
use crate::kernel::events::Events;
use crate::kernel::reader::Reading;
use crate::kernel::sys;
use crate::model::attribution::event::Content;
use crate::model::attribution::relevance::Relevance;
use crate::model::checks::finding::Source;
use crate::model::facts::scope::Scope;
use crate::model::limits::LimitExceeded;
use crate::model::network::Network;
use crate::model::reads::batching::Batching;
use crate::model::reads::debounce::Debounce;
use crate::model::reads::notifier_calls::NotifierCalls;
use crate::model::reads::unexplained_loss::UnexplainedLoss;
use crate::schedulers::report::Report;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::Reply;

/// How many events are handled before timers and requests get their turn.
const BATCH: usize = 512;
/// More than the kernel can queue, so it reaches every event from before the call.
const BACKLOG: usize = 50_000;

pub struct Inboxes {
    pub inputs: Receiver<Input>,
    pub accepts: Receiver<AcceptRequest>,
    pub reports: Receiver<(Source, Report)>,
}

/// What is to happen on the strength of one read.
#[derive(Default)]
struct Errands {
    accepts: Vec<AcceptRequest>,
    config: Option<Arc<Config>>,
}

pub struct EventLoop {
    state: State,
    events: Events,
    jobs: Sender<Job>,
    config_path: Option<PathBuf>,
    debounce: Debounce,
    hits: NotifierCalls,
    rest: Batching,
    /// They wait for a read that begins after they came.
    for_next_read: Errands,
    for_this_read: Errands,
    /// A read that came early, and when its quiet time ends.
    answer: Option<(Instant, Result<Reading>)>,
    /// The last read, while a loss in it waits for a second opinion.
    doubted: Option<Network>,
    baseline_due: Option<Instant>,
    lost_events: u64,
    /// A reload is under way, and whether another has been asked for.
    reloading: Option<bool>,
}

impl EventLoop {
    pub fn new(
        state: State,
        events: Events,
        jobs: Sender<Job>,
        config_path: Option<PathBuf>,
    ) -> Self {
        Self {
            debounce: Debounce::new(state.view.config.timing, Instant::now()),
            state,
            events,
            jobs,
            config_path,
            hits: NotifierCalls::default(),
            rest: Batching::default(),
            for_next_read: Errands::default(),
            for_this_read: Errands::default(),
            answer: None,
            doubted: None,
            baseline_due: None,
            lost_events: 0,
            reloading: None,
        }
    }

    /// Runs until it is told to stop. `serve` is called once the first read has been published.
    pub async fn run(
        mut self,
        mut inboxes: Inboxes,
        signals: &mut Signals,
        serve: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let ready = sys::readiness(&self.events)?;
        let feed_every = sd_notify::watchdog_enabled().map(|limit| limit / 2);
        let mut next_feed = feed_every.map(|every| Instant::now() + every);
        let mut serve = Some(serve);
        loop {
            let read = self.answer.as_ref().map(|(due, _)| *due).or(self.debounce.next_read());
            let timers = [read, self.hits.next_deadline(), self.baseline_due, next_feed];
            let wake = timers
                .into_iter()
                .flatten()
                .min()
                .unwrap_or_else(|| Instant::now() + Duration::from_secs(3600));
            if let Some(until) = self.rest.until() {
                // A wait in the runtime would still be woken by each event.
                std::thread::sleep(until.min(wake).saturating_duration_since(Instant::now()));
            }
            tokio::select! {
                guard = ready.readable() => if self.drain(BATCH)? {
                    guard?.clear_ready();
                } else {
                    tokio::task::yield_now().await;
                },
                () = tokio::time::sleep_until(wake.into()) => {}
                Some(input) = inboxes.inputs.recv() => self.handle(input),
                Some(request) = inboxes.accepts.recv() => {
                    self.for_next_read.accepts.push(request);
                    self.debounce.read_at_once();
                }
                Some((source, report)) = inboxes.reports.recv() => self.state.take_report(source, report),
                _ = signals.hangup.recv() => self.reload(),
                _ = signals.terminate.recv() => return Ok(()),
                _ = signals.interrupt.recv() => return Ok(()),
            }
            let now = Instant::now();
            self.act_on_timers(now)?;
            if next_feed.is_some_and(|due| due <= now) {
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
                next_feed = feed_every.map(|every| now + every);
            }
            if let Some(serve) = serve.take_if(|_| self.state.view.last_attempt.is_some()) {
                serve()?;
            }
        }
    }

    fn act_on_timers(&mut self, now: Instant) -> Result<()> {
        if let Some((_, reading)) = self.answer.take_if(|(due, _)| *due <= now) {
            self.end_read(reading)?;
        }
        if self.hits.take_unexplained(now) {
            self.debounce.read_lazily();
        }
        if self.baseline_due.take_if(|due| *due <= now).is_some() {
            self.debounce.note_change(now);
        }
        let is_due = |debounce: &Debounce| debounce.next_read().is_some_and(|due| due <= now);
        if is_due(&self.debounce) {
            // Events that are still waiting may put it off.
            self.drain(BACKLOG)?;
            if is_due(&self.debounce) {
                self.begin_read();
            }
        }
        Ok(())
    }

    /// Returns whether no event is left.
    fn drain(&mut self, most: usize) -> Result<bool> {
        let Self { state: State { tracker, counters, .. }, debounce, hits, rest, events, .. } =
            self;
        let (now, hits_are_all) = (Instant::now(), events.status().source == EventSource::Notifier);
        let (mut count, mut any_change): (usize, bool) = (0, false);
        let drained = events.drain(most, |event| {
            count += 1;
            log::debug!("{event:?}");
            if let Some(kind) = event.content.kind() {
                counters.events.with_label_values(&[kind.as_str()]).inc();
            }
            match event.content {
                Content::Notifier { .. } if hits_are_all => any_change = true,
                Content::Notifier { .. } => hits.note_call(event.process, now),
                Content::Unreadable => counters.decode_errors.inc(),
                Content::Message(_) | Content::Unrelated => hits.note_message(event.process, now),
            }
            match tracker.observe(&event) {
                Relevance::Change => any_change = true,
                Relevance::Detail => debounce.read_lazily(),
                Relevance::None => {}
            }
        })?;
        if let lost @ 1.. = events.take_lost()? {
            counters.events_lost.inc_by(lost);
            self.lost_events += lost;
            tracker.lose_events();
            any_change = true;
        }
        if any_change {
            debounce.note_change(now);
        }
        rest.note_wakeup(count, any_change, now);
        Ok(drained)
    }

    fn begin_read(&mut self) {
        self.debounce.begin_read(Instant::now());
        self.state.tracker.begin_read();
        self.for_this_read.config =
            self.for_next_read.config.take().or(self.for_this_read.config.take());
        if !self.state.keeper.is_saving() {
            self.for_this_read.accepts.append(&mut self.for_next_read.accepts);
        }
        let present = &self.state.view.config.scope;
        let scope: Scope = match &self.for_this_read.config {
            // Changes are still told under the old rules, so both sets of routes are needed.
            Some(config) => Scope {
                watched_routes: [&present.watched_routes[..], &config.scope.watched_routes]
                    .concat(),
                ..config.scope.clone()
            },
            None => present.clone(),
        };
        let _ = self.jobs.send(Job::Read(Box::new(scope)));
    }

    fn handle(&mut self, input: Input) {
        match input {
            Input::Read(reading) => {
                self.answer = Some((self.debounce.note_answer(Instant::now()), *reading))
            }
            Input::Config(config) => self.reloaded(*config),
            Input::BaselineSaved(result) => {
                self.state.baseline_saved(result);
                if !self.for_next_read.accepts.is_empty() {
                    self.debounce.read_at_once();
                }
            }
        }
    }

    fn end_read(&mut self, reading: Result<Reading>) -> Result<()> {
        self.drain(BACKLOG)?;
        let (undisturbed, counters) =
            (self.debounce.end_read(Instant::now()), &self.state.counters);
        counters.reads.inc();
        match reading {
            Ok(reading) => {
                counters.dump_retries.inc_by(reading.retries);
                counters.decode_errors.inc_by(reading.undecodable);
                match undisturbed.then(|| self.vet(reading)).flatten() {
                    Some(network) => self.settle(network),
                    None => self.state.tracker.abandon_read(),
                }
            }
            Err(error) => self.fail(error)?,
        }
        Ok(())
    }

    /// Makes sure that what a read lacks is really gone; `None` asks for another.
    fn vet(&mut self, Reading { mut network, incomplete, .. }: Reading) -> Option<Network> {
        let tracker = &self.state.tracker;
        incomplete.fill(&mut network, tracker.expected());
        let unexplained = UnexplainedLoss::find(tracker.settled(), tracker.expected(), &network);
        let patched = match self.doubted.take() {
            None if !unexplained.is_empty() => {
                self.doubted = Some(network);
                self.debounce.read_at_once();
                return None;
            }
            earlier => earlier
                .is_some_and(|earlier| unexplained.restore_unconfirmed(&earlier, &mut network)),
        };
        if patched || incomplete.any() {
            self.debounce.read_lazily();
        }
        Some(network)
    }

    fn settle(&mut self, network: Network) {
        let Errands { accepts, config } = std::mem::take(&mut self.for_this_read);
        if let lost @ 1.. = std::mem::take(&mut self.lost_events) {
            self.state
                .note_gap(format!("{lost} events were lost, so the next changes have no actor"));
        }
        self.baseline_due = self.state.settle(network, config).map(|wait| Instant::now() + wait);
        self.debounce.timing = self.state.view.config.timing;
        self.state.publish_read(Instant::now());
        self.state.keeper.accept(accepts, &self.state.view, Timestamp::now());
        sys::release_free_memory();
    }

    fn fail(&mut self, error: anyhow::Error) -> Result<()> {
        // A node that is past a limit can still say so; one with no netlink has nothing to serve.
        if self.state.view.last_attempt.is_none() && !error.is::<LimitExceeded>() {
            return Err(error);
        }
        for request in self.for_this_read.accepts.drain(..) {
            let _ = request.reply.send(Reply::Error(format!("{error:#}")));
        }
        self.state.counters.read_failures.inc();
        self.state.tracker.abandon_read();
        self.state.fail(&error);
        self.state.publish_read(Instant::now());
        self.debounce.read_lazily();
        sys::release_free_memory();
        Ok(())
    }

    fn reload(&mut self) {
        if self.reloading.replace(self.reloading.is_some()).is_none() {
            let _ = self.jobs.send(Job::Reload(self.config_path.clone()));
        }
    }

    fn reloaded(&mut self, config: Result<Config>) {
        match config.and_then(|config| {
            self.events.watch_routes(&config.scope.watched_routes).map(|()| config)
        }) {
            Ok(config) => {
                self.state.counters.reload_success.set(1);
                self.for_next_read.config = Some(Arc::new(config));
                self.debounce.read_at_once();
            }
            Err(error) => {
                self.state.counters.reload_success.set(0);
                log::error!(
                    "the old config stays in use: {}",
                    format!("{error:#}").lines().next().unwrap_or_default()
                );
            }
        }
        if self.reloading.take() == Some(true) {
            self.reload();
        }
    }
}
