//! The thread that writes the state folder, so that a slow or full disk delays nothing else.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use prometheus::IntGaugeVec;
use tokio::sync::{mpsc, watch};

use super::decisions::input::Input;
use crate::kernel::sys;
use crate::model::baseline::Baseline;
use crate::model::history::Entry;
use crate::model::limits::Limit;
use crate::store::StoredFile;
use crate::store::baseline::{AcceptWrite, Stored};
use crate::store::findings::SavedFindings;
use crate::store::history::Pins;
use crate::store::writer::StateWriter;
use crate::view::View;

const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// How often the files are checked. A file that another program deleted or replaced is written
/// again.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// How often the files are checked once the network has not changed for `IDLE_AFTER`. The interval
/// is longer because each check wakes the machine.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(30);
const IDLE_AFTER: Duration = Duration::from_secs(60);
/// How soon after writing a snapshot the thread records that the snapshot still holds. If the
/// daemon is killed, the snapshot is known to have held only until the last such record.
const CONFIRM_AFTER: Duration = Duration::from_secs(1);
/// How long a stopping daemon waits for the last writes.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// What waits to be written. Of a file that is replaced whole, only the newest content is kept.
#[derive(Default)]
struct Pending {
    baseline: Option<Arc<Baseline>>,
    /// The baseline of an `accept`, which is newer than `baseline`. Its write is tried only once,
    /// and the controller is told the result.
    accept: Option<AcceptWrite>,
    /// The baseline from before the last accept.
    before_accept: Option<Stored>,
    findings: Option<SavedFindings>,
    findings_changed: bool,
    /// The view whose findings pin entries of the history.
    pinning: Option<Arc<View>>,
    entries: VecDeque<Entry>,
    /// The number of unwritten entries, including those that the writer has already taken.
    backlog: usize,
    /// The number of entries that did not fit in the backlog. A gap in the history reports them.
    dropped: usize,
    has_work: bool,
    stopping: bool,
    stopped: bool,
}

/// The event loop's handle to the disk thread's queue.
#[derive(Clone, Default)]
pub struct Disk(Arc<Shared>);

#[derive(Default)]
struct Shared {
    pending: Mutex<Pending>,
    updated: Condvar,
}

impl Disk {
    fn lock(&self) -> MutexGuard<'_, Pending> {
        self.0.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, edit: impl FnOnce(&mut Pending)) {
        let mut pending = self.lock();
        edit(&mut pending);
        pending.has_work = true;
        self.0.updated.notify_all();
    }

    fn wait_until(&self, timeout: Duration, done: fn(&Pending) -> bool) -> MutexGuard<'_, Pending> {
        let waited =
            self.0.updated.wait_timeout_while(self.lock(), timeout, |pending| !done(pending));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn save_baseline(&self, baseline: Arc<Baseline>) {
        self.update(|pending| pending.baseline = Some(baseline));
    }

    pub fn store_accept(&self, write: AcceptWrite) {
        self.update(|pending| pending.accept = Some(write));
    }

    /// Queues the baseline that the next one replaces. It is written with that one.
    pub fn keep_for_revert(&self, before: Stored) {
        self.lock().before_accept = Some(before);
    }

    pub fn save_findings(&self, findings: SavedFindings, changed: bool) {
        self.update(|pending| {
            pending.findings = Some(findings);
            pending.findings_changed |= changed;
        });
    }

    /// Keeps the entries behind this view's findings in the history. Call it before recording the
    /// view's entries, since there may be enough of them to push each other out.
    pub fn pin(&self, view: Arc<View>) {
        self.lock().pinning = Some(view);
    }

    /// Queues entries for the history. Transient entries may fill only half of the backlog, so that
    /// they never crowd out a settled entry.
    pub fn record(&self, entries: impl IntoIterator<Item = Entry>) {
        self.update(|pending| {
            for entry in entries {
                let capacity = Limit::History.maximum() / if entry.transient { 2 } else { 1 };
                if pending.backlog < capacity {
                    pending.backlog += 1;
                    pending.entries.push_back(entry);
                } else {
                    pending.dropped += 1;
                }
            }
        });
    }

    /// Wakes the thread to write a snapshot. Snapshots wait in a separate queue.
    pub(super) fn wake(&self) {
        self.update(|_| {});
    }

    pub fn is_dropping_entries(&self) -> bool {
        self.lock().dropped > 0
    }

    /// Stops the thread, and waits up to `STOP_TIMEOUT` for its last writes.
    pub fn finish(&self) {
        self.update(|pending| pending.stopping = true);
        let pending = self.wait_until(STOP_TIMEOUT, |pending| pending.stopped);
        if let lost @ 1.. = pending.backlog + pending.dropped {
            log::error!("{lost} history entries could not be written");
        }
    }
}

pub struct DiskThread {
    pub writer: StateWriter,
    /// The metric that says, for each file, whether its last write succeeded.
    pub success: IntGaugeVec,
    /// Wakes the clients that follow the history, when entries were written or could not be.
    pub history_grew: watch::Sender<()>,
    pub inbox: mpsc::Sender<Input>,
}

impl DiskThread {
    pub fn run(mut self, disk: &Disk) {
        let (mut wait, mut stopping) = (Duration::ZERO, false);
        let (mut last_change, mut was_writing) = (Instant::now(), false);
        while !stopping {
            let accept;
            (accept, stopping) = self.take_work(disk.wait_until(wait, |pending| pending.has_work));
            let accepted = accept.map(|write| self.writer.accept(write));
            let serial = self.writer.history_serial();
            wait = match (self.flush(disk), self.writer.wrote_snapshot) {
                (false, _) => RETRY_INTERVAL,
                (true, true) => {
                    last_change = Instant::now();
                    CONFIRM_AFTER
                }
                (true, false) if last_change.elapsed() < IDLE_AFTER => CHECK_INTERVAL,
                (true, false) => IDLE_CHECK_INTERVAL,
            };
            if let Some(result) = accepted {
                let _ = self.inbox.blocking_send(Input::BaselineSaved(result));
            }
            // This thread is the last to let go of a change, long after the loop if the change is large.
            let is_writing = self.writer.wrote_snapshot || self.writer.history_serial() != serial;
            if std::mem::replace(&mut was_writing, is_writing) && !is_writing {
                sys::release_free_memory();
            }
        }
        disk.update(|pending| pending.stopped = true);
    }

    /// Moves the pending work to the writer. Returns the write of a waiting `accept`, if any,
    /// and whether the daemon is stopping.
    fn take_work(&mut self, mut pending: MutexGuard<Pending>) -> (Option<AcceptWrite>, bool) {
        if let Some(before) = pending.before_accept.take() {
            self.writer.keep_for_revert(before);
        }
        if let Some(baseline) = pending.baseline.take() {
            self.writer.set_baseline(baseline);
        }
        if let Some(findings) = pending.findings.take() {
            self.writer.set_findings(findings, std::mem::take(&mut pending.findings_changed));
        }
        if let Some(view) = pending.pinning.take() {
            self.writer.set_pins(Pins::new(view.checks.findings()));
        }
        self.writer.entries.append(&mut std::mem::take(&mut pending.entries));
        if pending.stopping {
            self.writer.prepare_to_stop();
        }
        pending.has_work = false;
        (pending.accept.take(), pending.stopping)
    }

    /// Writes what the writer holds. Returns whether every write succeeded.
    fn flush(&mut self, disk: &Disk) -> bool {
        let serial = self.writer.history_serial();
        let results = self.writer.flush().map(|(file, result)| self.report(file, &result));
        if self.writer.history_serial() != serial || !self.writer.entries.is_empty() {
            self.history_grew.send_replace(());
        }
        let entries = &mut self.writer.entries;
        entries.shrink_to_fit();
        let mut pending = disk.lock();
        if entries.is_empty() && pending.dropped > 0 {
            let dropped = std::mem::take(&mut pending.dropped);
            let why = format!("{dropped} entries were dropped while the disk was full or slow");
            pending.entries.push_back(Entry::gap(why, Timestamp::now()));
            pending.has_work = true;
        }
        pending.backlog = pending.entries.len() + entries.len();
        results.into_iter().all(|written| written)
    }

    /// Sets a file's metric and returns whether its write succeeded. Only the first failure and the
    /// recovery are logged.
    fn report(&self, file: StoredFile, result: &io::Result<()>) -> bool {
        let gauge = self.success.with_label_values(&[file.as_str()]);
        match result {
            Err(error) if gauge.get() == 1 => {
                log::error!("cannot write the {file} in {}: {error}", self.writer.path().display())
            }
            Ok(()) if gauge.get() == 0 => log::info!("the {file} can be written again"),
            _ => {}
        }
        gauge.set(result.is_ok().into());
        result.is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::at;

    #[test]
    fn transient_entries_leave_room_for_settled_ones() {
        let (disk, settled) = (Disk::default(), Entry::gap(String::new(), at(0)));
        let transient = Entry { transient: true, ..settled.clone() };
        disk.record(std::iter::repeat_n(transient, Limit::History.maximum()));
        disk.record([settled.clone()]);
        assert!(disk.is_dropping_entries());
        assert_eq!(disk.lock().entries.back(), Some(&settled));
    }
}
