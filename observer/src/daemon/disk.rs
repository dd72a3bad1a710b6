//! The thread that writes the state folder, so that a slow or full disk holds nothing up.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use prometheus::IntGaugeVec;
use tokio::sync::{mpsc, watch};

use super::decisions::input::Input;
use crate::model::attribution::cause::Cause;
use crate::model::checks::lifecycle::BaselineWrite;
use crate::model::facts::key::Object;
use crate::model::history::Entry;
use crate::model::limits::Limit;
use crate::store::findings::SavedFindings;
use crate::store::history::{self, History};
use crate::store::{self, Folder, StoredFile};

const RETRY: Duration = Duration::from_secs(2);
const LAST_WRITES: Duration = Duration::from_secs(5);

/// What waits to be written. For a file that is replaced whole, only the newest content does.
#[derive(Default)]
struct Pending {
    baseline: Option<BaselineWrite>,
    /// Outlasts the write that asked for it, which a newer one may displace.
    keep_old_baseline: bool,
    findings: Option<SavedFindings>,
    entries: VecDeque<Entry>,
    /// How many entries are not yet written, with those that the writer has taken.
    backlog: usize,
    dropped: usize,
    has_work: bool,
    stopping: bool,
    stopped: bool,
}

#[derive(Clone, Default)]
pub struct Disk(Arc<(Mutex<Pending>, Condvar)>);

impl Disk {
    fn lock(&self) -> MutexGuard<'_, Pending> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, edit: impl FnOnce(&mut Pending)) {
        let mut pending = self.lock();
        edit(&mut pending);
        pending.has_work = true;
        self.0.1.notify_all();
    }

    pub fn save_baseline(&self, write: BaselineWrite) {
        self.update(|pending| {
            pending.keep_old_baseline |= write.keep_old;
            pending.baseline = Some(write);
        });
    }

    pub fn save_findings(&self, findings: SavedFindings) {
        self.update(|pending| pending.findings = Some(findings));
    }

    pub fn record(&self, entries: impl IntoIterator<Item = Entry>) {
        self.update(|pending| {
            for entry in entries {
                if pending.backlog < Limit::History.most() {
                    pending.backlog += 1;
                    pending.entries.push_back(entry);
                } else {
                    pending.dropped += 1;
                }
            }
        });
    }

    pub fn is_dropping_entries(&self) -> bool {
        self.lock().dropped > 0
    }

    /// Waits a little for what is still to be written.
    pub fn finish(&self) {
        self.update(|pending| pending.stopping = true);
        let _ = self.0.1.wait_timeout_while(self.lock(), LAST_WRITES, |pending| !pending.stopped);
    }
}

pub struct DiskThread {
    pub folder: Folder,
    pub machine: Option<String>,
    /// `findings.json` could not be read.
    pub keep_old_findings: bool,
    pub success: IntGaugeVec,
    pub history_grew: watch::Sender<()>,
    pub inbox: mpsc::Sender<Input>,
}

impl DiskThread {
    pub fn run(mut self, disk: &Disk) {
        let mut history = History::in_folder(self.folder.path()).writer();
        // What is left in it after a round has failed, and is tried again.
        let mut work = Pending::default();
        while !work.stopping {
            let failing =
                work.baseline.is_some() || work.findings.is_some() || !work.entries.is_empty();
            let (wait, is_idle) =
                (if failing { RETRY } else { Duration::MAX }, |pending: &mut Pending| {
                    !pending.has_work
                });
            let (mut pending, _) = disk
                .0
                .1
                .wait_timeout_while(disk.lock(), wait, is_idle)
                .unwrap_or_else(PoisonError::into_inner);
            work.baseline = pending.baseline.take().or(work.baseline);
            work.keep_old_baseline |= std::mem::take(&mut pending.keep_old_baseline);
            work.findings = pending.findings.take().or(work.findings);
            work.entries.append(&mut std::mem::take(&mut pending.entries));
            (work.stopping, pending.has_work) = (pending.stopping, false);
            drop(pending);
            self.write_history(&mut history, &mut work.entries, disk);
            self.write_files(&mut work);
        }
        disk.update(|pending| pending.stopped = true);
    }

    fn write_files(&mut self, work: &mut Pending) {
        let folder = self.folder.path();
        if let Some(write) = work.baseline.take() {
            let saved = store::baseline::save(
                folder,
                &write.baseline,
                self.machine.as_deref(),
                work.keep_old_baseline,
            );
            let failed = !self.report(StoredFile::Baseline, &saved);
            work.keep_old_baseline &= failed;
            if write.awaited {
                let _ = self.inbox.blocking_send(Input::BaselineSaved(saved));
            } else if failed {
                work.baseline = Some(write);
            }
        }
        if let Some(findings) = &work.findings
            && self.report(
                StoredFile::Findings,
                &store::findings::save(folder, findings, self.keep_old_findings),
            )
        {
            (work.findings, self.keep_old_findings) = (None, false);
        }
    }

    fn write_history(
        &self,
        history: &mut history::Writer,
        entries: &mut VecDeque<Entry>,
        disk: &Disk,
    ) {
        if entries.is_empty() {
            return;
        }
        let written = self.report(StoredFile::History, &history.append(entries));
        self.history_grew.send_replace(());
        entries.shrink_to_fit();
        let mut pending = disk.lock();
        pending.backlog = pending.entries.len() + entries.len();
        if written && pending.dropped > 0 {
            let text = format!(
                "{} entries were dropped while the disk was full or slow",
                std::mem::take(&mut pending.dropped)
            );
            pending.entries.push_back(Entry::note(
                Object::Gap,
                text,
                Cause::unknown(Timestamp::now()),
            ));
            pending.has_work = true;
        }
    }

    /// Logs only the first failure and the recovery.
    fn report(&self, file: StoredFile, result: &io::Result<()>) -> bool {
        let gauge = self.success.with_label_values(&[file.as_str()]);
        match result {
            Err(error) if gauge.get() == 1 => {
                log::error!("cannot write the {file} in {}: {error}", self.folder.path().display())
            }
            Ok(()) if gauge.get() == 0 => log::info!("the {file} can be written again"),
            _ => {}
        }
        gauge.set(result.is_ok().into());
        result.is_ok()
    }
}
