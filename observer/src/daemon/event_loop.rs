//! The main thread. It hands events, inputs and the time to the controller, and never waits for
//! anything slow.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use sd_notify::NotifyState;
use tokio::signal::unix::Signal;
use tokio::sync::mpsc::Receiver;

use super::decisions::controller::Controller;
use super::decisions::effect::Effect;
use super::decisions::input::{Input, Now};
use super::hints::Hints;
use super::outputs::Outputs;
use crate::config::Config;
use crate::kernel::events::Events;
use crate::kernel::{clock, sys};
use crate::model::event::{Content, Event};
use crate::model::findings::kind::Source;
use crate::schedulers::interface::Report;
use crate::serve::control::AcceptRequest;

/// How many events are handled before timers and requests get their turn.
const MAX_BATCH: usize = 512;
/// More events than the kernel can queue. Draining this many takes every event that was waiting,
/// and still ends if new events keep coming.
const WHOLE_BACKLOG: usize = 50_000;
/// How long after publishing a view the loop returns free memory to the kernel. That locks the
/// heap, so it waits until the view has been served and stored.
const RELEASE_AFTER: Duration = Duration::from_millis(50);
/// How late the runtime's timers can fire. The loop spends this last part of a wait in a thread
/// sleep, which is more exact.
const TIMER_LAG: Duration = Duration::from_millis(2);
/// How long the loop sleeps when nothing has a deadline.
const MAX_SLEEP: Duration = Duration::from_secs(3600);
/// How long a stopping loop waits for its last read, which can hang.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// Everything that the loop receives from other threads and from signals.
pub(super) struct Inboxes {
    pub(super) inputs: Receiver<Input>,
    pub(super) configs: Receiver<Result<Config>>,
    pub(super) accepts: Receiver<AcceptRequest>,
    pub(super) reports: Receiver<(Source, Report)>,
    pub(super) hangup: Signal,
}

pub(super) struct EventLoop {
    pub(super) controller: Controller,
    pub(super) events: Events,
    pub(super) hints: Hints,
    pub(super) outputs: Outputs,
    /// Whether something starts the daemon again when it ends.
    pub(super) is_supervised: bool,
}

impl EventLoop {
    /// Runs until `stop` has completed and the last read has ended. `serve` is called once the
    /// first read's result is published.
    pub(super) async fn run(
        mut self,
        mut inboxes: Inboxes,
        stop: impl Future<Output = ()>,
        serve: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let ready = sys::readiness(&self.events)?;
        let watchdog_every = sd_notify::watchdog_enabled().map(|limit| limit / 2);
        let mut watchdog_due = watchdog_every.map(|every| Instant::now() + every);
        let (mut stop, mut serve) = (std::pin::pin!(stop), Some(serve));
        let mut release_due: Option<Instant> = None;
        let mut stop_due: Option<Instant> = None;
        while !self.controller.has_stopped() && stop_due.is_none_or(|due| Instant::now() < due) {
            let deadlines = [self.controller.next_deadline(), watchdog_due, release_due, stop_due];
            let is_running = stop_due.is_none();
            let wake = deadlines.into_iter().flatten().min();
            let wake = wake.unwrap_or_else(|| Instant::now() + MAX_SLEEP);
            if let Some(until) = self.controller.pause_until() {
                // The whole thread sleeps, since each event would still wake a wait in the runtime.
                sleep_until(until.min(wake));
            }
            tokio::select! {
                guard = ready.readable() => if self.drain(MAX_BATCH)? {
                    guard?.clear_ready();
                } else {
                    tokio::task::yield_now().await;
                },
                () = self.hints.wait() => {
                    self.take_hints();
                    if is_running && self.must_restart() {
                        stop_due = Some(self.begin_to_stop());
                    }
                }
                () = tokio::time::sleep_until((wake - TIMER_LAG).into()) => sleep_until(wake),
                Some(input) = inboxes.inputs.recv() => self.handle(input),
                Some(config) = inboxes.configs.recv(), if is_running => self.handle_config(config),
                Some(request) = inboxes.accepts.recv(), if is_running => {
                    self.handle(Input::Accept(request));
                }
                Some((source, report)) = inboxes.reports.recv() => {
                    self.handle(Input::Scheduler(source, Box::new(report)));
                }
                () = self.outputs.snapshots.clock_is_doubted() => self.follow_clock(),
                _ = inboxes.hangup.recv() => self.handle(Input::Reload),
                () = &mut stop, if is_running => stop_due = Some(self.begin_to_stop()),
            }
            if self.controller.is_due(Instant::now()) && self.tick()? {
                release_due.get_or_insert(Instant::now() + RELEASE_AFTER);
            }
            if release_due.take_if(|due| *due <= Instant::now()).is_some() {
                sys::release_free_memory();
            }
            let unsettled = self.controller.unsettled_since().into_iter();
            self.outputs
                .snapshots
                .set_unsettled_since(unsettled.chain(self.hints.unsettled_since()).min());
            if watchdog_due.is_some_and(|due| due <= Instant::now()) {
                let _ = sd_notify::notify(&[NotifyState::Watchdog]);
                watchdog_due = watchdog_every.map(|every| Instant::now() + every);
            }
            if let Some(serve) = serve.take_if(|_| self.controller.view().last_attempt.is_some()) {
                serve()?;
            }
        }
        ensure!(!self.must_restart(), "ending, so that a new start can watch the firewall again");
        Ok(())
    }

    fn must_restart(&self) -> bool {
        self.is_supervised && self.hints.need_restart()
    }

    /// Returns when to stop at the latest.
    fn begin_to_stop(&mut self) -> Instant {
        self.controller.stop(Instant::now());
        Instant::now() + STOP_TIMEOUT
    }

    /// Hands up to `max_events` events to the controller. Returns whether the queue is then empty.
    fn drain(&mut self, max_events: usize) -> Result<bool> {
        self.follow_clock();
        let (counters, now) = (&self.outputs.counters, Instant::now());
        let drained = self.events.drain(max_events, |event| {
            log::debug!("{event:?}");
            if let Some(kind) = event.content.kind() {
                counters.events.with_label_values(&[kind.as_str()]).inc();
            } else if event.content == Content::Unreadable {
                counters.decode_errors.inc();
            }
            self.hints.note_event(&event);
            self.controller.observe(&event, now);
        })?;
        let lost = self.events.take_lost()?;
        counters.events_lost.inc_by(lost);
        if lost > 0 {
            let (time, task) = (Timestamp::now(), Default::default());
            self.hints.note_event(&Event { time, task, process: 0, content: Content::Unreadable });
        }
        self.controller.end_batch(lost, now);
        Ok(drained)
    }

    fn take_hints(&mut self) {
        let since = self.hints.unsettled_since();
        if self.hints.take() {
            let now = self.now();
            self.controller.note_hint(since, now);
        }
        if self.hints.take_churn() {
            self.controller.note_churn(Instant::now());
        }
    }

    /// Catches up with hints and events, then lets the controller do what is due. Returns whether a
    /// view was published.
    fn tick(&mut self) -> Result<bool> {
        self.take_hints();
        self.drain(WHOLE_BACKLOG)?;
        let now = self.now();
        let effects = self.controller.tick(now)?;
        let published = effects.iter().any(|effect| matches!(effect, Effect::Publish(_)));
        self.carry_out(effects);
        Ok(published)
    }

    fn handle(&mut self, input: Input) {
        let now = self.now();
        let effects = self.controller.handle(input, now);
        self.carry_out(effects);
    }

    /// Hands a reloaded config to the controller. The kernel's filter gets the config's watched
    /// routes first, so that no event about them is missed after the next read.
    fn handle_config(&mut self, config: Result<Config>) {
        let config = config.and_then(|config| {
            self.events.watch_routes(&config.scope.watched_routes).map(|()| Arc::new(config))
        });
        self.outputs.counters.reload_success.set(config.is_ok().into());
        if let Err(error) = &config {
            let why = format!("{error:#}");
            log::error!("the old config stays in use: {}", why.lines().next().unwrap_or_default());
        }
        self.handle(Input::Config(config.ok()));
    }

    fn follow_clock(&mut self) {
        let effects = self.controller.follow_clock(clock::boot_time(), Timestamp::now());
        effects.into_iter().for_each(|effect| self.outputs.carry_out(effect));
    }

    /// Reads the clocks, after telling the controller if the wall clock was set.
    fn now(&mut self) -> Now {
        self.follow_clock();
        Now { instant: Instant::now(), time: Timestamp::now(), uptime: clock::uptime() }
    }

    fn carry_out(&mut self, effects: Vec<Effect>) {
        effects.into_iter().for_each(|effect| self.outputs.carry_out(effect));
        let effects =
            self.controller.note_history_overflow(self.outputs.disk.is_dropping_entries());
        effects.into_iter().for_each(|effect| self.outputs.carry_out(effect));
    }
}

fn sleep_until(end: Instant) {
    std::thread::sleep(end.saturating_duration_since(Instant::now()));
}
