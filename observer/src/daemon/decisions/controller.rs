//! Decides when to read the kernel, whether to use a read, and which requests a read answers.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::effect::{Effect, ReadRequest};
use super::finished_read::{FinishedRead, WholeRead};
use super::input::{Input, Now};
use super::state::State;
use crate::config::Config;
use crate::kernel::dump::{Effort, FullDumps};
use crate::kernel::event_status::EventSource;
use crate::model::attribution::relevance::Relevance;
use crate::model::event::{Content, Event};
use crate::model::findings::kind::Source;
use crate::model::limits::LimitExceeded;
use crate::model::pair::Pair;
use crate::model::paths::survey::Surveyed;
use crate::model::reads::batching::Batching;
use crate::model::reads::debounce::{Debounce, PERIODIC_READ};
use crate::model::reads::harm_checks::HarmChecks;
use crate::model::reads::incomplete::Incomplete;
use crate::model::reads::notifier_calls::NotifierCalls;
use crate::reader::Earlier;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::Reply;
use crate::store::baseline::Stored;
use crate::view::View;

/// A read that takes this long is stuck, as when the kernel never frees its network lock.
const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// On a node with at most this many objects, facts, paths and probes, a poll is so cheap that every read is one.
const MAX_ALWAYS_POLLED: usize = 1000;

/// Requests that only a read which began after them can answer.
#[derive(Default)]
struct Requests {
    accepts: Vec<AcceptRequest>,
    config: Option<Arc<Config>>,
    /// The baseline that a revert has stored. It can have destinations that no read has looked up.
    reverted: Option<Stored>,
}

/// The events that have been observed since the last call of `end_batch`.
#[derive(Default)]
struct EventBatch {
    count: usize,
    any_change: bool,
}

/// The progress of the read that a stopping daemon makes.
#[derive(Clone, Copy, PartialEq)]
enum LastRead {
    Wanted,
    Begun,
    Ended,
}

/// Makes all of the daemon's decisions. Events, inputs and the time go in, and effects come out.
pub struct Controller {
    state: State,
    debounce: Debounce,
    notifier_calls: NotifierCalls,
    batching: Batching,
    reload: Reload,
    for_next_read: Requests,
    for_this_read: Requests,
    /// A read that the kernel has answered, with the end of the quiet time until which it is held.
    answered_read: Option<(Instant, FinishedRead)>,
    /// What full dumps cost and when they were made, as of the last read that settled.
    full_dumps: FullDumps,
    /// The paths of that read.
    surveyed: Arc<Surveyed>,
    /// When the next poll is due, or `None` if it is. A poll is a read that also looks for what changes with
    /// no event.
    poll_due: Option<Instant>,
    /// Whether the read in progress is a poll.
    is_polling: bool,
    /// The effort of the read in progress. Once thorough, it stays so until a read has settled.
    effort: Effort,
    /// When the read in progress counts as stuck.
    stuck_at: Option<Instant>,
    /// When the baseline or its findings can change by time alone, which calls for a read.
    baseline_due: Option<Instant>,
    harm_checks: HarmChecks,
    /// The number of events lost since the last read that settled.
    lost_events: u64,
    batch: EventBatch,
    last_read: Option<LastRead>,
}

impl Controller {
    pub fn new(state: State, now: Instant) -> Self {
        Self {
            debounce: Debounce::new(state.view.config.timing, now),
            state,
            notifier_calls: NotifierCalls::default(),
            batching: Batching::default(),
            reload: Reload::default(),
            for_next_read: Requests::default(),
            for_this_read: Requests::default(),
            answered_read: None,
            full_dumps: FullDumps::default(),
            surveyed: Arc::default(),
            poll_due: None,
            is_polling: false,
            effort: Effort::Quick,
            stuck_at: None,
            baseline_due: None,
            harm_checks: HarmChecks::default(),
            lost_events: 0,
            batch: EventBatch::default(),
            last_read: None,
        }
    }

    pub fn view(&self) -> &View {
        &self.state.view
    }

    /// When to call `tick`, if nothing happens earlier.
    pub fn next_deadline(&self) -> Option<Instant> {
        let read = self.answered_read_due().or(self.debounce.next_read());
        [
            read,
            self.notifier_calls.next_deadline(),
            self.baseline_due,
            self.poll_due,
            self.harm_checks.next_deadline(),
            self.stuck_at,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// When to end the answered read: after its quiet time, and after any wait for actors' names.
    fn answered_read_due(&self) -> Option<Instant> {
        let (due, _) = self.answered_read.as_ref()?;
        Some(self.state.names.answers_due().map_or(*due, |until| until.max(*due)))
    }

    /// The time since which the view may be out of date, if it may be.
    pub fn unsettled_since(&self) -> Option<Timestamp> {
        self.state.snapshot_times.unsettled_since()
    }

    /// The time until which events should be left in the kernel's queue, to be taken as a batch.
    pub fn pause_until(&self) -> Option<Instant> {
        self.batching.until()
    }

    /// Takes one event. Call `end_batch` after the last of the events that were waiting.
    pub fn observe(&mut self, event: &Event, now: Instant) {
        let EventBatch { count, any_change } = &mut self.batch;
        *count += 1;
        match event.content {
            // With only the notifier hooks, no message will follow to describe the change.
            Content::Notifier { .. } if self.state.view.events.source == EventSource::Notifier => {
                *any_change = true
            }
            Content::Notifier { .. } => self.notifier_calls.note_call(event.process, now),
            Content::Message(_)
            | Content::Unrelated
            | Content::Sysctl(_)
            | Content::Controls(..)
            | Content::Neighbour { .. } => self.notifier_calls.note_message(event.process, now),
            Content::Unreadable => self.lost_events += 1,
            Content::Firewall(_) | Content::AnySysctl { .. } | Content::Claim { .. } => {}
        }
        let relevance = self.state.tracker.observe(event);
        self.state.snapshot_times.window.note_event(event.time, relevance);
        event.task.unnamed_ids().for_each(|id| self.state.names.note(id, now));
        match relevance {
            Relevance::Change => *any_change = true,
            Relevance::Detail => self.debounce.read_lazily(),
            Relevance::None => {}
        }
    }

    /// Ends a batch of events. `lost` is the number of events that the kernel had no room for.
    pub fn end_batch(&mut self, lost: u64, now: Instant) {
        let EventBatch { count, mut any_change } = std::mem::take(&mut self.batch);
        if lost > 0 {
            self.lost_events += lost;
            self.state.tracker.lose_events();
            self.state.snapshot_times.window.note_loss();
            any_change = true;
        }
        if any_change {
            self.debounce.note_change(now);
        }
        if !self.state.tracker.plumbing.is_empty() {
            self.harm_checks.note_plumbing(now);
        }
        self.batching.note_wakeup(count, any_change, now);
    }

    /// Notes that something changed, though no event says what or who. `since` is when that began,
    /// if it was held back.
    pub fn note_hint(&mut self, since: Option<Timestamp>, now: Now) {
        self.debounce.note_change(now.instant);
        let since = since.map(|since| since.max(self.state.view.last_read).min(now.time));
        for time in since.into_iter().chain([now.time]) {
            self.state.snapshot_times.window.note_hint(time);
        }
    }

    /// Notes that a program has written firewall rules that are not compared.
    pub fn note_churn(&mut self, now: Instant) {
        self.harm_checks.note_churn(now);
    }

    pub fn handle(&mut self, input: Input, now: Now) -> Vec<Effect> {
        match input {
            Input::Read(read) => {
                self.stuck_at = None;
                self.answered_read = Some((self.debounce.note_answer(now.instant), *read));
            }
            Input::Reload => self.state.effects.extend(self.reload.ask()),
            Input::Config(config) => {
                if let Some(config) = config {
                    // The new timing applies at once. Otherwise a long quiet time would delay the
                    // reload that shortens it.
                    self.debounce.timing = config.timing;
                    self.for_next_read.config = Some(config);
                    self.debounce.read_at_once();
                }
                self.state.effects.extend(self.reload.end());
            }
            Input::Accept(request) if self.is_stuck() => {
                let why = "nothing was accepted: the kernel does not answer";
                self.state.effects.push(Effect::Reply(request.reply, Reply::Error(why.into())));
            }
            Input::Accept(request) => {
                self.for_next_read.accepts.push(request);
                self.debounce.read_at_once();
            }
            Input::BaselineSaved(Ok(stored)) if stored.findings.is_some() => {
                self.for_next_read.reverted = Some(stored);
                self.debounce.read_at_once();
            }
            Input::BaselineSaved(result) => self.finish_accept(result, now),
            Input::Name(id, name) => self.state.learn_name(id, name),
            Input::Scheduler(source, report) => self.state.apply_report(source, *report),
        }
        self.take_effects()
    }

    /// Takes the time of boot by the present clock, which shows whether the clock was set. Call it
    /// before handing in any time.
    pub fn follow_clock(&mut self, boot_time: Timestamp, now: Timestamp) -> Vec<Effect> {
        self.state.snapshot_times.follow_clock(&mut self.state.view, boot_time, now)
    }

    /// Begins to stop. The network is read once more, without a quiet time, because the next run
    /// could not tell who made the changes that are still settling.
    pub fn stop(&mut self, now: Instant) {
        let can_read = self.state.view.last_attempt.is_some() && !self.is_stuck();
        self.last_read = Some(if can_read { LastRead::Wanted } else { LastRead::Ended });
        self.debounce.skip_quiet_time(now);
        if let Some((due, _)) = &mut self.answered_read {
            *due = now;
        }
    }

    /// Whether the last read has ended, and no `accept` is left half done.
    pub fn has_stopped(&self) -> bool {
        self.last_read == Some(LastRead::Ended) && !self.state.baseline.is_accepting()
    }

    /// Notes whether history entries are being dropped, and publishes the view if that changed.
    pub fn note_history_overflow(&mut self, overflows: bool) -> Vec<Effect> {
        if std::mem::replace(&mut self.state.history_overflows, overflows) != overflows {
            self.state.publish();
        }
        self.take_effects()
    }

    /// Whether it is time to call `tick`. Observe all queued events first, since they may postpone
    /// a read or make it unusable.
    pub fn is_due(&self, now: Instant) -> bool {
        self.next_deadline().is_some_and(|due| due <= now)
    }

    /// Ends a read or begins one, if either is due. An error means that the daemon cannot go on.
    pub fn tick(&mut self, now: Now) -> Result<Vec<Effect>> {
        if self.notifier_calls.take_unexplained(now.instant) {
            self.state.tracker.reread_all_links();
            self.debounce.read_lazily();
        }
        if self.baseline_due.take_if(|due| *due <= now.instant).is_some() {
            self.debounce.note_change(now.instant);
        }
        if self.poll_due.take_if(|due| *due <= now.instant).is_some() {
            self.debounce.read_at_once();
        }
        let age = |time: Timestamp| now.time.duration_since(time).unsigned_abs();
        if self.harm_checks.take_due(now.instant, || self.state.tracker.plumbing.oldest().map(age))
        {
            self.debounce.read_lazily();
        }
        if self.stuck_at.take_if(|due| *due <= now.instant).is_some() {
            self.for_this_read.accepts.append(&mut self.for_next_read.accepts);
            self.fail(&anyhow!("the kernel has not answered a read for {READ_TIMEOUT:?}"), now);
        }
        self.state.effects.extend(self.state.names.ask(now.instant));
        let is_due = self.answered_read_due().is_some_and(|due| due <= now.instant);
        if let Some((_, read)) = self.answered_read.take_if(|_| is_due) {
            self.end_read(read, now)?;
        } else if self.debounce.next_read().is_some_and(|due| due <= now.instant) {
            self.begin_read(now.instant);
        }
        Ok(self.take_effects())
    }

    /// Whether the read in progress is past `READ_TIMEOUT` and still has no answer.
    fn is_stuck(&self) -> bool {
        self.debounce.is_reading() && self.stuck_at.is_none() && self.answered_read.is_none()
    }

    fn advance_last_read(&mut self, from: LastRead, to: LastRead) {
        if self.last_read == Some(from) {
            self.last_read = Some(to);
        }
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.state.effects)
    }

    fn finish_accept(&mut self, result: io::Result<Stored>, now: Now) {
        self.state.baseline_saved(result, now);
        if !self.for_next_read.accepts.is_empty() {
            self.debounce.read_at_once();
        }
    }

    fn begin_read(&mut self, now: Instant) {
        // A full dump is slow, so one that is due waits a while for a read that no change is
        // waiting for.
        let allowed_delay =
            if self.debounce.is_settling() { PERIODIC_READ } else { Duration::ZERO };
        self.debounce.begin_read(now);
        self.advance_last_read(LastRead::Wanted, LastRead::Begun);
        self.state.learn_from_events();
        self.state.tracker.begin_read();
        self.state.snapshot_times.window.begin_read();
        self.for_this_read.config =
            self.for_next_read.config.take().or(self.for_this_read.config.take());
        self.for_this_read.reverted =
            self.for_next_read.reverted.take().or(self.for_this_read.reverted.take());
        if !self.state.baseline.is_accepting() {
            self.for_this_read.accepts.append(&mut self.for_next_read.accepts);
        }
        // After lost events or under a new config, there is no expected network to compare the read
        // with, so the read has to be reliable by itself.
        if self.state.tracker.is_stale() || self.for_this_read.config.is_some() {
            self.effort = Effort::Thorough;
        }
        self.stuck_at = Some(now + READ_TIMEOUT);
        let in_force = &self.state.view.config;
        let mut scope = self.for_this_read.config.as_ref().unwrap_or(in_force).scope.clone();
        scope.learnt = in_force.scope.learnt.clone();
        let is_final = !self.for_this_read.accepts.is_empty() || self.last_read.is_some();
        let reads_all = self.effort == Effort::Thorough
            || self.state.view.events.source == EventSource::Notifier
            || !self.for_this_read.accepts.is_empty();
        // Paths that were looked up during a change can show what no read's tables ever did.
        let (last, watches) = (&self.state.view.network, &self.state.view.watchlist.watches);
        let probes: usize = watches.values().map(|watch| watch.probes.len()).sum();
        self.is_polling = (reads_all || is_final || self.poll_due.is_none())
            || (last.size() + probes <= MAX_ALWAYS_POLLED || last.paths.may_be_ahead);
        let dumps_all = self.full_dumps.are_due(now, allowed_delay);
        let earlier = Earlier {
            reread: (!reads_all).then(|| self.state.tracker.reread(self.is_polling, dumps_all)),
            full_dumps: self.full_dumps.clone(),
            surveyed: self.surveyed.clone(),
        };
        let reverted = self.for_this_read.reverted.as_ref().map(|stored| stored.baseline.clone());
        let baseline = reverted.or_else(|| self.state.baseline.current());
        let (watchlist, plumbing) =
            (self.state.baseline.paths.harms.list.clone(), self.state.tracker.plumbing.deeds());
        let open = self
            .state
            .view
            .checks
            .iter()
            .filter(|(source, _)| matches!(source, Source::Kernel | Source::Path));
        let open_faults = open
            .flat_map(|(_, check)| &*check.findings)
            .filter(|finding| finding.is_harm() || finding.is_from_a_check())
            .cloned()
            .collect();
        let request = ReadRequest {
            scope,
            baseline,
            effort: self.effort,
            earlier,
            summaries: Pair::new(&self.state.baseline.accepted, &self.state.view.summary)
                .map(Arc::clone),
            is_final,
            watchlist,
            plumbing,
            open_faults,
        };
        self.state.effects.push(Effect::Read(Box::new(request)));
    }

    /// Settles the read, drops it, or records its failure.
    fn end_read(&mut self, read: FinishedRead, now: Now) -> Result<()> {
        let FinishedRead { result, full_dumps, counts } = read;
        let undisturbed = self.debounce.end_read(now.instant);
        self.state.effects.push(Effect::CountRead(counts));
        match result {
            // A change or the stop ran into the read, and the debounce has scheduled another.
            Ok(_) if !undisturbed || self.last_read == Some(LastRead::Wanted) => {}
            Ok(read)
                if self.effort == Effort::Thorough
                    || self.state.tracker.confirms(&read.network) =>
            {
                (self.full_dumps, self.surveyed) = (full_dumps, read.surveyed.clone());
                if self.is_polling {
                    self.poll_due = Some(now.instant + PERIODIC_READ);
                }
                self.settle(read, now)
            }
            Ok(_) => {
                // The read lacks something that no event removed, so a dump may have skipped it.
                self.effort = Effort::Thorough;
                self.debounce.read_again();
            }
            // A table kept changing during its dump. That counts as a change, so the next read
            // comes after the quiet time.
            Err(error) if error.is::<Incomplete>() && counts.undecodable == 0 => {
                self.debounce.note_change(now.instant);
                self.fail(&error, now);
            }
            // Only a first read that fails outright is fatal: a daemon without netlink has nothing
            // to serve, while one that is past a limit can still report that.
            Err(error)
                if self.state.view.last_attempt.is_some()
                    || error.is::<LimitExceeded>()
                    || error.is::<Incomplete>() =>
            {
                self.debounce.read_lazily();
                self.fail(&error, now);
            }
            Err(error) => return Err(error),
        }
        self.state.tracker.abandon_read();
        Ok(())
    }

    fn settle(&mut self, mut read: WholeRead, now: Now) {
        self.advance_last_read(LastRead::Begun, LastRead::Ended);
        read.network.paths.may_be_ahead = self.debounce.is_settling();
        let (Requests { mut accepts, config, reverted }, state) =
            (std::mem::take(&mut self.for_this_read), &mut self.state);
        if let lost @ 1.. = std::mem::take(&mut self.lost_events) {
            state.note_gap(
                format!("{lost} events were lost, so the next changes have no actor"),
                now,
            );
        }
        self.baseline_due = state.settle(read, config, now).map(|wait| now.instant + wait);
        let waits = [
            state.baseline.paths.harms.due(now.time),
            state.view.config.scope.learnt.next_judgement(now.time),
        ];
        self.harm_checks.note_read(waits.into_iter().flatten().min(), now.instant);
        self.effort = Effort::Quick;
        state.view.last_attempt = Some(now.instant);
        state.publish();
        for request in accepts.extract_if(.., |request| request.options.retire.is_some()) {
            if let Some(address) = request.options.retire {
                state.retire(address, request, now);
            }
        }
        let present = (&state.view, &state.tracker.detached_ports);
        let later = state.baseline.accept(accepts, present, now, &mut state.effects);
        self.for_next_read.accepts.splice(..0, later);
        reverted.into_iter().for_each(|stored| self.finish_accept(Ok(stored), now));
    }

    fn fail(&mut self, error: &anyhow::Error, now: Now) {
        self.advance_last_read(LastRead::Begun, LastRead::Ended);
        if let Some(stored) =
            self.for_this_read.reverted.take().or(self.for_next_read.reverted.take())
        {
            self.finish_accept(Ok(stored), now);
        }
        let state = &mut self.state;
        for request in self.for_this_read.accepts.drain(..) {
            state.effects.push(Effect::Reply(request.reply, Reply::Error(format!("{error:#}"))));
        }
        state.fail(error);
        state.view.last_attempt = Some(now.instant);
        state.publish();
    }
}

/// Keeps to one load of the config at a time. Requests that come during a load share one more.
#[derive(Clone, Copy, Default, PartialEq)]
enum Reload {
    #[default]
    Idle,
    Loading,
    /// The file may have changed after the load in progress read it.
    LoadingAndAskedAgain,
}

impl Reload {
    fn ask(&mut self) -> Option<Effect> {
        let was_idle = *self == Self::Idle;
        *self = if was_idle { Self::Loading } else { Self::LoadingAndAskedAgain };
        was_idle.then_some(Effect::LoadConfig)
    }

    fn end(&mut self) -> Option<Effect> {
        if std::mem::take(self) == Self::LoadingAndAskedAgain { self.ask() } else { None }
    }
}
