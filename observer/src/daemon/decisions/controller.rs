//! Decides when to read, whether to believe a read, and which requests it answers.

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
use crate::model::limits::LimitExceeded;
use crate::model::reads::batching::Batching;
use crate::model::reads::debounce::{Debounce, PERIODIC_READ};
use crate::model::reads::incomplete::Incomplete;
use crate::model::reads::notifier_calls::NotifierCalls;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::Reply;
use crate::view::View;

/// A read that takes this long is stuck, as when the kernel never frees its network lock.
const MAX_READ: Duration = Duration::from_secs(20);

/// What waits for a read that began after it was asked for.
#[derive(Default)]
struct Requests {
    accepts: Vec<AcceptRequest>,
    config: Option<Arc<Config>>,
}

pub struct Controller {
    state: State,
    debounce: Debounce,
    notifier_calls: NotifierCalls,
    batching: Batching,
    reload: Reload,
    for_next_read: Requests,
    for_this_read: Requests,
    /// A read that came early, and when its quiet time ends.
    early_read: Option<(Instant, FinishedRead)>,
    /// As of the last read that settled.
    full_dumps: FullDumps,
    /// Of the read in progress. Once thorough, it stays so until a read has settled.
    effort: Effort,
    /// When the read in progress counts as stuck.
    stuck_at: Option<Instant>,
    baseline_due: Option<Instant>,
    /// Since the last read that settled.
    lost_events: u64,
    /// The size of the batch of events in progress, and whether any of them changed something.
    batch: (usize, bool),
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
            early_read: None,
            full_dumps: FullDumps::default(),
            effort: Effort::Quick,
            stuck_at: None,
            baseline_due: None,
            lost_events: 0,
            batch: (0, false),
        }
    }

    pub fn view(&self) -> &View {
        &self.state.view
    }

    /// When to call `tick`, if nothing happens before.
    pub fn next_deadline(&self) -> Option<Instant> {
        let read = self.early_read_due().or(self.debounce.next_read());
        [read, self.notifier_calls.next_deadline(), self.baseline_due, self.stuck_at]
            .into_iter()
            .flatten()
            .min()
    }

    fn early_read_due(&self) -> Option<Instant> {
        let (due, _) = self.early_read.as_ref()?;
        Some(self.state.names.logins.answers_due().map_or(*due, |until| until.max(*due)))
    }

    /// Since when the view may be out of date.
    pub fn unsettled_since(&self) -> Option<Timestamp> {
        self.state.moments.unsettled_since()
    }

    /// Events should be left in the kernel's queue until then.
    pub fn pause_until(&self) -> Option<Instant> {
        self.batching.until()
    }

    /// Call `end_batch` after the last of the events that were waiting.
    pub fn observe(&mut self, event: &Event, now: Instant) {
        let (count, any_change) = &mut self.batch;
        *count += 1;
        match event.content {
            // With no subscription there are no messages to wait for.
            Content::Notifier { .. } if self.state.view.events.source == EventSource::Notifier => {
                *any_change = true
            }
            Content::Notifier { .. } => self.notifier_calls.note_call(event.process, now),
            Content::Message(_) | Content::Unrelated | Content::Sysctl(_) => {
                self.notifier_calls.note_message(event.process, now)
            }
            Content::Unreadable => self.lost_events += 1,
        }
        let relevance = self.state.tracker.observe(event);
        self.state.moments.window.note_event(event.time, relevance);
        if let Some(uid) = event.task.login_uid {
            self.state.names.logins.note(uid, now);
        }
        match relevance {
            Relevance::Change => *any_change = true,
            Relevance::Detail => self.debounce.read_lazily(),
            Relevance::None => {}
        }
    }

    /// `lost` is how many events the kernel had no room for.
    pub fn end_batch(&mut self, lost: u64, now: Instant) {
        let (count, mut any_change) = std::mem::take(&mut self.batch);
        if lost > 0 {
            self.lost_events += lost;
            self.state.tracker.lose_events();
            self.state.moments.window.note_loss();
            any_change = true;
        }
        if any_change {
            self.debounce.note_change(now);
        }
        self.batching.note_wakeup(count, any_change, now);
    }

    /// Something changed, and no event says what or who.
    pub fn note_hint(&mut self, now: Now) {
        self.debounce.note_change(now.instant);
        self.state.moments.window.note_hint(now.time);
    }

    pub fn handle(&mut self, input: Input, now: Now) -> Vec<Effect> {
        match input {
            Input::Read(read) => {
                self.stuck_at = None;
                self.early_read = Some((self.debounce.note_answer(now.instant), *read));
            }
            Input::Reload => self.state.effects.extend(self.reload.ask()),
            Input::Config(config) => {
                if let Some(config) = config {
                    // Or a long quiet time would hold up the reload that shortens it.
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
            Input::BaselineSaved(result) => {
                self.state.baseline_saved(result, now);
                if !self.for_next_read.accepts.is_empty() {
                    self.debounce.read_at_once();
                }
            }
            Input::LoginName(uid, name) => self.state.names.logins.answer(uid, name),
            Input::Scheduler(source, report) => self.state.take_report(source, *report),
        }
        self.take_effects()
    }

    pub fn note_history_overflow(&mut self, overflows: bool) -> Vec<Effect> {
        if std::mem::replace(&mut self.state.history_overflows, overflows) != overflows {
            self.state.publish();
        }
        self.take_effects()
    }

    /// Events that are still queued may put a read off or spoil it, so when this is true they must
    /// be observed before `tick`.
    pub fn is_due(&self, now: Instant) -> bool {
        self.next_deadline().is_some_and(|due| due <= now)
    }

    /// Ends a read, or else begins one, if that is due. It fails if the daemon cannot go on.
    pub fn tick(&mut self, now: Now) -> Result<Vec<Effect>> {
        if self.notifier_calls.take_unexplained(now.instant) {
            self.state.tracker.doubt_all_links();
            self.debounce.read_lazily();
        }
        if self.baseline_due.take_if(|due| *due <= now.instant).is_some() {
            self.debounce.note_change(now.instant);
        }
        if self.stuck_at.take_if(|due| *due <= now.instant).is_some() {
            self.for_this_read.accepts.append(&mut self.for_next_read.accepts);
            self.fail(&anyhow!("the kernel has not answered a read for {MAX_READ:?}"), now);
        }
        self.state.effects.extend(self.state.names.logins.ask(now.instant));
        let is_due = self.early_read_due().is_some_and(|due| due <= now.instant);
        if let Some((_, read)) = self.early_read.take_if(|_| is_due) {
            self.end_read(read, now)?;
        } else if self.debounce.next_read().is_some_and(|due| due <= now.instant) {
            self.begin_read(now.instant);
        }
        Ok(self.take_effects())
    }

    pub fn free_outdated(&mut self) {
        self.state.tracker.free_outdated();
    }

    fn is_stuck(&self) -> bool {
        self.debounce.is_reading() && self.stuck_at.is_none() && self.early_read.is_none()
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.state.effects)
    }

    fn begin_read(&mut self, now: Instant) {
        // A walk that is due waits a while for a read that no change is waiting for.
        let patience = if self.debounce.is_settling() { PERIODIC_READ } else { Duration::ZERO };
        self.debounce.begin_read(now);
        self.state.tracker.begin_read();
        self.state.moments.window.begin_read();
        self.for_this_read.config =
            self.for_next_read.config.take().or(self.for_this_read.config.take());
        if !self.state.baseline.is_accepting() {
            self.for_this_read.accepts.append(&mut self.for_next_read.accepts);
        }
        // With nothing to hold it against, a read has to be right by itself.
        if self.state.tracker.is_stale() || self.for_this_read.config.is_some() {
            self.effort = Effort::Thorough;
        }
        self.stuck_at = Some(now + MAX_READ);
        let scope =
            self.for_this_read.config.as_ref().unwrap_or(&self.state.view.config).scope.clone();
        let dumps_all = self.effort == Effort::Thorough
            || self.state.view.events.source == EventSource::Notifier
            || !self.for_this_read.accepts.is_empty()
            || self.full_dumps.are_due(now, patience);
        let reread = (!dumps_all).then(|| self.state.tracker.reread());
        let request =
            ReadRequest { scope, effort: self.effort, reread, full_dumps: self.full_dumps.clone() };
        self.state.effects.push(Effect::Read(Box::new(request)));
    }

    fn end_read(&mut self, read: FinishedRead, now: Now) -> Result<()> {
        let FinishedRead { result, full_dumps, counts } = read;
        let undisturbed = self.debounce.end_read(now.instant);
        self.state.effects.push(Effect::CountRead(counts));
        match result {
            Ok(_) if !undisturbed => {}
            Ok(read)
                if self.effort == Effort::Thorough
                    || self.state.tracker.confirms(&read.network, &read.read_slots) =>
            {
                self.full_dumps = full_dumps;
                self.settle(read, now)
            }
            Ok(_) => {
                self.effort = Effort::Thorough;
                self.debounce.read_again();
            }
            // What kept changing is read again at the pace of changes.
            Err(error) if error.is::<Incomplete>() && counts.undecodable == 0 => {
                self.debounce.note_change(now.instant);
                self.fail(&error, now);
            }
            // A node that is past a limit can still say so; one with no netlink has nothing to serve.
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
        read.network.paths.may_be_ahead = self.debounce.is_settling();
        let (Requests { accepts, config }, state) =
            (std::mem::take(&mut self.for_this_read), &mut self.state);
        if let lost @ 1.. = std::mem::take(&mut self.lost_events) {
            state.note_gap(
                format!("{lost} events were lost, so the next changes have no actor"),
                now,
            );
        }
        self.baseline_due = state.settle(read, config, now).map(|wait| now.instant + wait);
        self.effort = Effort::Quick;
        state.view.last_attempt = Some(now.instant);
        state.publish();
        let later = state.baseline.accept(accepts, &state.view, now, &mut state.effects);
        self.for_next_read.accepts.splice(..0, later);
    }

    fn fail(&mut self, error: &anyhow::Error, now: Now) {
        let state = &mut self.state;
        for request in self.for_this_read.accepts.drain(..) {
            state.effects.push(Effect::Reply(request.reply, Reply::Error(format!("{error:#}"))));
        }
        state.fail(error);
        state.view.last_attempt = Some(now.instant);
        state.publish();
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Reload {
    #[default]
    Idle,
    Loading,
    /// The file may have changed after the load in progress read it.
    LoadingAndAskedAgain,
}

impl Reload {
    pub(super) fn ask(&mut self) -> Option<Effect> {
        let was_idle = *self == Self::Idle;
        *self = if was_idle { Self::Loading } else { Self::LoadingAndAskedAgain };
        was_idle.then_some(Effect::LoadConfig)
    }

    pub(super) fn end(&mut self) -> Option<Effect> {
        if std::mem::take(self) == Self::LoadingAndAskedAgain { self.ask() } else { None }
    }
}
