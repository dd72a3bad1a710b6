//! The `firewall` thread. It reads a back end when that may have changed, and wakes the daemon's loop
//! only once something that is compared has changed and settled. Of a program's churn the loop gets
//! only a hint, on which it acts seldom.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use super::back_ends::{BackEnds, Found};
use crate::kernel::budget::Budget;
use crate::kernel::clock::thread_time;
use crate::kernel::ebpf::WriterHooks;
use crate::kernel::netfilter::channel::CHILD_HAS_ENDED;
use crate::kernel::netfilter::commits::Commits;
use crate::kernel::netfilter::legacy::Interrupted;
use crate::kernel::netfilter::nftables;
use crate::kernel::sys;
use crate::kernel::waker::Waker;
use crate::model::attribution::actor::Cause;
use crate::model::event::{Content, Event};
use crate::model::facts::pattern::NamePattern;
use crate::model::firewall::settling::Settling;
use crate::model::firewall::subject::BackEnd;
use crate::model::firewall::writers::Window;
use crate::model::pair::Pair;
use crate::model::reads::debounce::PERIODIC_READ;

/// How often a back end is looked at if no hook or event tells of its changes. Polling is most of what
/// an idle daemon costs, so it slows down once nothing has changed for `IDLE_AFTER`.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const IDLE_POLL_INTERVAL: Duration = Duration::from_secs(10);
const IDLE_AFTER: Duration = Duration::from_secs(60);
/// The shortest time between two reads of a back end.
const MIN_GAP: Duration = Duration::from_millis(100);
/// For how long writes may run into every read before that is an error.
const MAX_INTERRUPTED: Duration = Duration::from_secs(5);
/// Reads that find nothing take at most one part in this many of a core. Those that find a change
/// may take more.
const IDLE_PARTS: u32 = 200;
const BUSY_PARTS: u32 = 10;
const CREDIT: Duration = Duration::from_secs(60);
/// The largest ruleset, in chains, rules and jumps, whose events are subscribed to.
const MAX_SUBSCRIBED_SIZE: usize = 2000;
/// A commit with more events ends the subscription. In a small ruleset it must have filled a large
/// set, which is often done once a day.
const MAX_EVENTS: usize = 10_000;
const PAUSE_AFTER_FLOOD: Duration = Duration::from_secs(25 * 3600);
/// How long after the child's end a supervised daemon ends too. The wait keeps restarts rare, and lets
/// a scrape see the failed check.
const RESTART_AFTER: Duration = Duration::from_secs(30);

/// What the thread shares with the collector and the event loop.
pub(super) struct Shared {
    state: Mutex<State>,
    wake_watcher: OwnedFd,
    wake_loop: OwnedFd,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) settling: Settling,
    pub(super) order: Option<Order>,
    /// The back ends that a hook has seen a write to.
    written: [bool; BackEnd::ALL.len()],
    /// When the changes began that have settled and that the loop has not taken yet.
    pub(super) untaken_since: Option<Timestamp>,
    /// Whether a write has changed nothing that is compared, and the loop has not heard of it yet.
    has_churn: bool,
    needs_restart: bool,
}

/// What the collector asks of the thread.
pub(super) enum Order {
    /// Read everything now, without what these patterns match, and then answer.
    Read(Vec<NamePattern>, SyncSender<()>),
    /// The section is switched off.
    Rest,
    End,
}

fn signal(counter: &OwnedFd) {
    let _ = rustix::io::write(counter, &1_u64.to_ne_bytes());
}

fn reset(counter: &OwnedFd) {
    let _ = rustix::io::read(counter, &mut [0; 8]);
}

impl Shared {
    pub(super) fn new() -> std::io::Result<Arc<Self>> {
        let counter = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Arc::new(Self {
            state: Mutex::default(),
            wake_watcher: counter()?,
            wake_loop: counter()?,
        }))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn order(&self, order: Order) {
        self.lock().order = Some(order);
        signal(&self.wake_watcher);
    }
}

impl Waker for Arc<Shared> {
    fn fd(&self) -> BorrowedFd<'_> {
        self.wake_loop.as_fd()
    }

    fn take_events(&mut self) -> bool {
        reset(&self.wake_loop);
        self.lock().untaken_since.take().is_some()
    }

    fn take_churn(&mut self) -> bool {
        std::mem::take(&mut self.lock().has_churn)
    }

    fn note_event(&mut self, event: &Event) {
        match event.content {
            Content::Firewall(write) => {
                let mut state = self.lock();
                state
                    .settling
                    .writers
                    .note_write(write, Cause { time: event.time, actor: event.task.clone() });
                // The thread hears of a commit with a generation by itself, from its subscription.
                if write.generation.is_none() {
                    state.written[write.back_end as usize] = true;
                    signal(&self.wake_watcher);
                }
            }
            Content::Unreadable => {
                let mut state = self.lock();
                state.settling.writers.note_loss(event.time);
                state.written.fill(true);
                signal(&self.wake_watcher);
            }
            _ => {}
        }
    }

    fn unsettled_since(&self) -> Option<Timestamp> {
        let state = self.lock();
        state.untaken_since.or(state.settling.unsettled_since())
    }

    fn needs_restart(&self) -> bool {
        self.lock().needs_restart
    }
}

/// When one back end was read, and when it is read next.
struct Schedule {
    /// The earliest time at which there is a reason to read.
    wanted_at: Instant,
    last_end: Instant,
    last_start: Timestamp,
    budget: Budget,
    /// Since when writes have run into every read.
    interrupted_since: Option<Instant>,
}

impl Schedule {
    fn due(&self) -> Instant {
        self.wanted_at.max(self.last_end + MIN_GAP).max(self.budget.free_at())
    }

    fn want(&mut self, time: Instant) {
        self.wanted_at = self.wanted_at.min(time);
    }
}

pub(super) struct Watcher {
    shared: Arc<Shared>,
    back_ends: BackEnds,
    /// A copy of the channel's descriptor, which hangs up when the child ends.
    hang_up: OwnedFd,
    pub(super) hooks: WriterHooks,
    schedules: [Schedule; BackEnd::ALL.len()],
    commits: Option<Commits>,
    had_flood: bool,
    may_subscribe_at: Instant,
    next_poll: Instant,
    last_change: Instant,
}

impl Watcher {
    pub(super) fn new(shared: Arc<Shared>, back_ends: BackEnds) -> std::io::Result<Self> {
        let (now, hang_up) =
            (Instant::now(), back_ends.channel.lock().as_fd().try_clone_to_owned()?);
        let schedule = |_| Schedule {
            wanted_at: now,
            last_end: now,
            last_start: Timestamp::now(),
            budget: Budget::new(CREDIT),
            interrupted_since: None,
        };
        let (hooks, schedules) = (WriterHooks::None, std::array::from_fn(schedule));
        Ok(Self {
            shared,
            back_ends,
            hang_up,
            hooks,
            schedules,
            commits: None,
            had_flood: false,
            may_subscribe_at: now,
            next_poll: now,
            last_change: now,
        })
    }

    /// Reads everything, and takes it as settled.
    pub(super) fn read_now(&mut self, ignored: &[NamePattern]) {
        self.back_ends.ignore(ignored);
        for back_end in BackEnd::ALL {
            self.read(*back_end, true);
            while self.schedules[*back_end as usize].interrupted_since.is_some() {
                std::thread::sleep(MIN_GAP);
                self.read(*back_end, true);
            }
        }
        self.shared.lock().settling.settle();
    }

    pub(super) fn run(mut self) {
        let mut is_resting = true;
        while self.wait((!is_resting).then(|| self.next_deadline())) {
            let (order, written) = {
                let mut state = self.shared.lock();
                (state.order.take(), std::mem::take(&mut state.written))
            };
            self.take_commits();
            match order {
                Some(Order::Read(ignored, answer)) => {
                    is_resting = false;
                    self.read_now(&ignored);
                    let _ = answer.send(());
                }
                Some(Order::Rest) => (is_resting, self.commits) = (true, None),
                Some(Order::End) => return,
                None => {}
            }
            if !is_resting {
                let written =
                    self.schedules.iter_mut().zip(written).filter(|(_, is_written)| *is_written);
                written.for_each(|(schedule, _)| schedule.want(Instant::now()));
                self.do_what_is_due();
            }
        }
        self.report_end_of_child();
    }

    fn next_deadline(&self) -> Instant {
        let poll = Some(self.next_poll).filter(|_| !matches!(self.hooks, WriterHooks::Fentry));
        let reads = self.schedules.iter().map(Schedule::due);
        reads.chain(poll).chain(self.shared.lock().settling.due()).min().unwrap_or(self.next_poll)
    }

    /// Waits for an order, a write, a commit or the deadline. Returns false if the child has ended.
    fn wait(&self, deadline: Option<Instant>) -> bool {
        let hang_up = PollFd::new(&self.hang_up, PollFlags::empty());
        let readable = [self.shared.wake_watcher.as_fd()]
            .into_iter()
            .chain(self.commits.as_ref().map(AsFd::as_fd));
        let mut files: Vec<PollFd> = [hang_up]
            .into_iter()
            .chain(readable.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)))
            .collect();
        let timeout = deadline.and_then(|deadline| {
            Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok()
        });
        let _ = poll(&mut files, timeout.as_ref());
        reset(&self.shared.wake_watcher);
        files[0].revents().is_empty()
    }

    fn take_commits(&mut self) {
        let Some(taken) = self.commits.as_mut().map(|commits| commits.take(MAX_EVENTS)) else {
            return;
        };
        if taken.most_events > MAX_EVENTS {
            (self.commits, self.had_flood) = (None, true);
        }
        if taken.any || self.had_flood {
            self.schedules[BackEnd::Nftables as usize].want(Instant::now());
        }
        let writers = &mut self.shared.lock().settling.writers;
        taken
            .commits
            .into_iter()
            .for_each(|(generation, touched)| writers.note_touched(generation, touched));
    }

    /// Marks what has to be polled as wanted. Asking for the generation is enough for nftables.
    fn poll(&mut self) {
        let now = Instant::now();
        let is_idle = now > self.last_change + IDLE_AFTER;
        self.next_poll = now + if is_idle { IDLE_POLL_INTERVAL } else { POLL_INTERVAL };
        for back_end in BackEnd::ALL.iter().filter(|_| !matches!(self.hooks, WriterHooks::Fentry)) {
            if *back_end != BackEnd::Nftables
                || (self.commits.is_none() && self.back_ends.has_new_generation())
            {
                self.schedules[*back_end as usize].want(now);
            }
        }
    }

    fn do_what_is_due(&mut self) {
        let is_due =
            |shared: &Shared| shared.lock().settling.due().is_some_and(|due| due <= Instant::now());
        // Nothing counts as settled only because a read was put off.
        let is_settling = is_due(&self.shared);
        if is_settling || self.next_poll <= Instant::now() {
            self.poll();
        }
        for back_end in BackEnd::ALL {
            let schedule = &self.schedules[*back_end as usize];
            if if is_settling { schedule.wanted_at } else { schedule.due() } <= Instant::now() {
                self.read(*back_end, false);
            }
        }
        if is_settling && is_due(&self.shared) {
            let mut state = self.shared.lock();
            state.untaken_since = state.untaken_since.or(state.settling.unsettled_since());
            state.settling.settle();
            signal(&self.shared.wake_loop);
            sys::release_free_memory();
        }
    }

    fn read(&mut self, back_end: BackEnd, is_thorough: bool) {
        let (start, started, generation) =
            (Timestamp::now(), thread_time(), self.back_ends.generation);
        let legacy_infos = self.back_ends.legacy_infos.clone();
        let found = match back_end {
            BackEnd::Nftables => self.back_ends.read_nftables(is_thorough).map(Some),
            BackEnd::Legacy => self.back_ends.read_legacy(is_thorough),
            BackEnd::Ipset => {
                let state = self.shared.lock();
                let rules = [BackEnd::Nftables, BackEnd::Legacy]
                    .map(|other| state.settling.latest(other).cloned().unwrap_or_default().content);
                drop(state);
                self.back_ends.read_ipsets(&rules).map(Some)
            }
        };
        let (now, schedule) = (Instant::now(), &mut self.schedules[back_end as usize]);
        let since = schedule.interrupted_since.take().unwrap_or(now);
        if found.as_ref().is_err_and(anyhow::Error::is::<Interrupted>)
            && now < since + MAX_INTERRUPTED
        {
            (schedule.interrupted_since, schedule.last_end, schedule.wanted_at) =
                (Some(since), now, now);
            schedule.budget.pay(started, BUSY_PARTS);
            return self.shared.lock().settling.note_activity(now);
        }
        let generations =
            generation.zip(self.back_ends.generation).filter(|_| back_end == BackEnd::Nftables);
        let generations = generations.map(|(old, new)| Pair::new(old, new));
        let times = Pair::new(std::mem::replace(&mut schedule.last_start, start), Timestamp::now());
        // The generation rises when a commit begins to take effect. With no event for its end, a
        // second read has to follow.
        let is_polled = self.commits.is_none() && !matches!(self.hooks, WriterHooks::Fentry);
        let has_moved = generations.is_some_and(|seen| seen.old != seen.new);
        let is_repeated = found.is_err() || (is_polled && has_moved);
        (schedule.last_end, schedule.wanted_at) =
            (now, now + if is_repeated { POLL_INTERVAL } else { PERIODIC_READ });
        let (window, mut late_facts) = (Window { times, generations }, Vec::new());
        let result = found.transpose().map(|found| {
            let Found { content, rest_at, late } = found.map_err(|error| format!("{error:#}"))?;
            rest_at.into_iter().for_each(|time| schedule.want(time));
            late_facts = late;
            Ok(content)
        });
        let mut state = self.shared.lock();
        let was_settled = state.settling.unsettled_since().is_none();
        let has_changed = state.settling.observe(back_end, result, (window, &late_facts), now);
        let is_churn = !has_changed
            && !is_thorough
            && (has_moved || legacy_infos != self.back_ends.legacy_infos);
        state.has_churn |= is_churn;
        drop(state);
        if has_changed {
            (self.last_change, self.next_poll) = (now, self.next_poll.min(now + POLL_INTERVAL));
        }
        if !is_thorough {
            schedule.budget.pay(started, if has_changed { BUSY_PARTS } else { IDLE_PARTS });
            if is_churn || (has_changed && was_settled) {
                signal(&self.shared.wake_loop);
            }
        }
        if back_end == BackEnd::Nftables {
            self.renew_subscription();
        }
    }

    /// Subscribes to the events of nftables while that is the only way to name writers, and cheap.
    fn renew_subscription(&mut self) {
        let is_small = self.back_ends.size() <= MAX_SUBSCRIBED_SIZE;
        if std::mem::take(&mut self.had_flood) && is_small {
            self.may_subscribe_at = Instant::now() + PAUSE_AFTER_FLOOD;
        }
        self.commits.take_if(|_| !is_small);
        if let WriterHooks::Filter(filter) = &self.hooks
            && (self.commits.is_none() && is_small && self.may_subscribe_at <= Instant::now())
            && nftables::is_present()
        {
            self.commits = Commits::subscribe(&mut self.back_ends.channel.lock(), filter).ok();
            if self.back_ends.has_new_generation() {
                self.schedules[BackEnd::Nftables as usize].want(Instant::now());
            }
        }
    }

    /// Fails every back end. No process of the daemon can start another child.
    fn report_end_of_child(self) {
        let Self { shared, back_ends, commits, .. } = self;
        back_ends.channel.lock().end();
        drop((back_ends, commits));
        let (now, mut state) = (Timestamp::now(), shared.lock());
        for back_end in BackEnd::ALL {
            let window = Window { times: Pair::new(now, now), generations: None };
            state.settling.observe(
                *back_end,
                Some(Err(CHILD_HAS_ENDED.into())),
                (window, &[]),
                Instant::now(),
            );
        }
        state.settling.settle();
        (state.untaken_since, state.order) = (Some(now), None);
        drop(state);
        signal(&shared.wake_loop);
        let restart_at = Instant::now() + RESTART_AFTER;
        // An order is answered by dropping it.
        while !matches!(shared.lock().order.take(), Some(Order::End)) {
            let left = restart_at.checked_duration_since(Instant::now());
            if left.is_none() {
                shared.lock().needs_restart = true;
                signal(&shared.wake_loop);
            }
            let timeout = left.and_then(|left| Timespec::try_from(left).ok());
            let _ = poll(&mut [PollFd::new(&shared.wake_watcher, PollFlags::IN)], timeout.as_ref());
            reset(&shared.wake_watcher);
        }
    }
}
