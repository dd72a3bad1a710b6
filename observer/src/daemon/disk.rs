//! The thread that writes the state folder, so that a slow or full disk holds nothing up.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use prometheus::IntGaugeVec;
use tokio::sync::{mpsc, watch};

use super::Input;
use crate::model::attribution::cause::Cause;
use crate::model::checks::baseline::Baseline;
use crate::model::facts::key::Object;
use crate::model::history::Entry;
use crate::model::limits::Limit;
use crate::store::history::{self, History};
use crate::store::memory::Memory;
use crate::store::{self, Folder, StoredFile};

const RETRY: Duration = Duration::from_secs(2);
const LAST_WRITES: Duration = Duration::from_secs(5);

pub struct BaselineWrite {
    pub baseline: Arc<Baseline>,
    /// The file that it replaces could not be read, or is another machine's.
    pub keep_old: bool,
    /// Someone waits to hear: tried once, and answered with `Input::BaselineSaved`.
    pub awaited: bool,
}

/// Of a whole file only the newest content waits.
#[derive(Default)]
struct Pending {
    baseline: Option<BaselineWrite>,
    memory: Option<Memory>,
    entries: VecDeque<Entry>,
    /// Waiting here or in the writer's hands.
    backlog: usize,
    dropped: usize,
    news: bool,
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
        pending.news = true;
        self.0.1.notify_all();
    }

    pub fn save_baseline(&self, write: BaselineWrite) {
        self.update(|pending| pending.baseline = Some(write));
    }

    pub fn save_memory(&self, memory: Memory) {
        self.update(|pending| pending.memory = Some(memory));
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

pub struct Writer {
    pub folder: Folder,
    pub machine: Option<String>,
    /// `findings.json` could not be read.
    pub keep_old_memory: bool,
    pub success: IntGaugeVec,
    pub history_grew: watch::Sender<()>,
    pub inbox: mpsc::Sender<Input>,
}

impl Writer {
    pub fn run(mut self, disk: &Disk) {
        let mut history = History::in_folder(self.folder.path()).writer();
        // What is left in it after a round has failed, and is tried again.
        let mut work = Pending::default();
        while !work.stopping {
            let failing =
                work.baseline.is_some() || work.memory.is_some() || !work.entries.is_empty();
            let (wait, no_news) =
                (if failing { RETRY } else { Duration::MAX }, |pending: &mut Pending| {
                    !pending.news
                });
            let (mut pending, _) = disk
                .0
                .1
                .wait_timeout_while(disk.lock(), wait, no_news)
                .unwrap_or_else(PoisonError::into_inner);
            work.baseline = pending.baseline.take().or(work.baseline);
            work.memory = pending.memory.take().or(work.memory);
            work.entries.append(&mut std::mem::take(&mut pending.entries));
            (work.stopping, pending.news) = (pending.stopping, false);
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
                write.keep_old,
            );
            let failed = !self.report(StoredFile::Baseline, &saved);
            if write.awaited {
                let _ = self.inbox.blocking_send(Input::BaselineSaved(saved));
            } else if failed {
                work.baseline = Some(write);
            }
        }
        if let Some(memory) = &work.memory
            && self.report(
                StoredFile::Findings,
                &store::memory::save(folder, memory, self.keep_old_memory),
            )
        {
            (work.memory, self.keep_old_memory) = (None, false);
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
            pending.news = true;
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
