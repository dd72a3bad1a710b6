//! Keeps the state folder as the daemon means it to be, whatever else is done to it.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::file::{Stamp, StoredFile};
use super::findings::SavedFindings;
use super::folder::Folder;
use super::history::snapshots::writer::SnapshotWriter;
use super::history::{self, History};
use super::restore::{Restored, restore};
use super::{baseline, findings};
use crate::kernel::machine::host_name;
use crate::model::attribution::actor::Cause;
use crate::model::baseline::Baseline;
use crate::model::baseline::lifecycle::StoredBaseline;
use crate::model::facts::key::Object;
use crate::model::facts::last_seen::LastSeen;
use crate::model::history::Entry;

/// A network with more would take a megabyte at each change, so it is stored only when the daemon stops.
const MAX_LINKS_AND_ROUTES: usize = 4000;

/// A file that is replaced whole.
struct WholeFile<T> {
    /// What it should hold.
    content: Option<T>,
    is_due: bool,
    /// Of the file that this release read or wrote. Any other is kept when it is replaced.
    stamp: Option<Stamp>,
}

impl<T> WholeFile<T> {
    fn set(&mut self, content: T, changed: bool) {
        (self.content, self.is_due) = (Some(content), self.is_due || changed);
    }

    /// Returns whether something else has deleted or changed the file, which is then due.
    fn notice_loss(&mut self, path: &Path) -> io::Result<bool> {
        let is_lost =
            self.content.is_some() && self.stamp.is_some() && Stamp::at(path)? != self.stamp;
        if is_lost {
            (self.stamp, self.is_due) = (None, true);
        }
        Ok(is_lost)
    }
}

pub struct StateWriter {
    folder: Folder,
    machine: Option<String>,
    baseline: WholeFile<Arc<Baseline>>,
    /// The stored baseline is of format 1, and is kept for a return to that release.
    keep_old_format: bool,
    findings: WholeFile<SavedFindings>,
    is_stopping: bool,
    /// When the baseline on the disk was taken.
    stored_baseline: Option<Timestamp>,
    history: history::Writer,
    snapshots: SnapshotWriter,
    /// Whether the last `flush` did.
    pub wrote_snapshot: bool,
    /// Not yet written.
    pub entries: VecDeque<Entry>,
}

impl StateWriter {
    pub fn open(folder: Folder, machine: Option<String>, history: &History) -> (Self, Restored) {
        let stamp = |path: &Path| Stamp::at(path).ok().flatten();
        let stamps =
            [baseline::path(folder.path()), findings::path(folder.path())].map(|path| stamp(&path));
        let mut restored = restore(folder.path(), machine.as_ref(), history);
        let usable = match &restored.baseline {
            StoredBaseline::Usable(baseline) => Some(baseline.clone()),
            _ => None,
        };
        let mut writer = Self {
            keep_old_format: usable.as_ref().is_some_and(|baseline| baseline.named_links.is_none()),
            stored_baseline: usable
                .as_ref()
                .map(|baseline| baseline.taken)
                .or(restored.findings.baseline_taken),
            baseline: WholeFile {
                stamp: stamps[0].filter(|_| usable.is_some()),
                content: usable,
                is_due: false,
            },
            findings: WholeFile {
                stamp: stamps[1].filter(|_| !restored.findings_unreadable),
                content: None,
                is_due: false,
            },
            history: history.writer().continuing(restored.findings.history_serial),
            snapshots: SnapshotWriter::new(history.snapshots().clone()),
            wrote_snapshot: false,
            is_stopping: false,
            entries: VecDeque::new(),
            folder,
            machine,
        };
        restored.notes.drain(..).for_each(|(object, text)| writer.note(object, text));
        (writer, restored)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn history_serial(&self) -> u64 {
        self.history.serial()
    }

    /// It is written by a `flush`, however many that takes.
    pub fn set_baseline(&mut self, baseline: Arc<Baseline>) {
        self.baseline.set(baseline, true);
    }

    /// Unchanged findings are written only if their file gets lost.
    pub fn set_findings(&mut self, findings: SavedFindings, changed: bool) {
        self.findings.set(findings, changed);
    }

    /// Writes a baseline at once. If that fails, the one before still counts.
    pub fn accept(&mut self, baseline: Arc<Baseline>) -> io::Result<()> {
        self.folder.keep_lock()?;
        self.notice_lost_baseline()?;
        // The file may be either of the two by then.
        self.write_baseline(baseline).inspect_err(|_| self.baseline.is_due = true)
    }

    /// Writes what is due, and whatever has been lost. The findings come last, since they record
    /// how far the other two got.
    pub fn flush(&mut self) -> [(StoredFile, io::Result<()>); 3] {
        let locked = self.folder.keep_lock();
        [StoredFile::Baseline, StoredFile::History, StoredFile::Findings].map(|file| {
            let result = match (&locked, file) {
                (Err(error), _) => Err(io::Error::new(error.kind(), error.to_string())),
                (_, StoredFile::Baseline) => self.flush_baseline(),
                (_, StoredFile::History) => self.flush_history(),
                (_, StoredFile::Findings) => self.flush_findings(),
            };
            (file, result)
        })
    }

    /// Before the last `flush`, so that the next run can tell whether the history has lost its end.
    pub fn prepare_to_stop(&mut self) {
        (self.findings.is_due, self.is_stopping) = (true, true);
    }

    fn note(&mut self, object: Object, text: String) {
        log::warn!("{text}");
        self.entries.push_back(Entry::note(object, text, Cause::unknown(Timestamp::now())));
    }

    fn notice_lost_baseline(&mut self) -> io::Result<()> {
        if self.baseline.notice_loss(&baseline::path(self.folder.path()))? {
            let text =
                "baseline.json was deleted or replaced, so the baseline in use is written again";
            self.note(Object::Baseline, text.into());
        }
        Ok(())
    }

    fn flush_baseline(&mut self) -> io::Result<()> {
        self.notice_lost_baseline()?;
        let due = self.baseline.content.clone().filter(|_| self.baseline.is_due);
        due.map_or(Ok(()), |baseline| self.write_baseline(baseline))
    }

    fn write_baseline(&mut self, new: Arc<Baseline>) -> io::Result<()> {
        let keep_old = self.keep_old_format || self.baseline.stamp.is_none();
        let stamp = baseline::save(self.folder.path(), &new, self.machine.as_deref(), keep_old)?;
        self.findings.is_due |= self.stored_baseline.replace(new.taken) != Some(new.taken);
        self.baseline = WholeFile { content: Some(new), is_due: false, stamp: Some(stamp) };
        self.keep_old_format = false;
        Ok(())
    }

    fn flush_history(&mut self) -> io::Result<()> {
        let host = host_name();
        self.entries.iter_mut().for_each(|entry| entry.host = Some(host.clone()));
        let entries = self.history.append(&mut self.entries);
        let snapshots = self.snapshots.flush(Timestamp::now());
        self.wrote_snapshot = matches!(snapshots, Ok(true));
        entries.and(snapshots.map(drop))
    }

    fn flush_findings(&mut self) -> io::Result<()> {
        let (file, folder) = (&mut self.findings, self.folder.path());
        if file.notice_loss(&findings::path(folder))? {
            log::warn!("findings.json was deleted or replaced, and is written again");
        }
        if let Some(saved) = file.content.as_mut().filter(|_| file.is_due) {
            (saved.baseline_taken, saved.history_serial) =
                (self.stored_baseline, self.history.serial());
            let is_costly = |LastSeen { network, .. }: &mut LastSeen| {
                network.links.len() + network.routes.len() > MAX_LINKS_AND_ROUTES
            };
            let left_out = saved.last_seen.take_if(|seen| !self.is_stopping && is_costly(seen));
            let written = findings::save(folder, saved, file.stamp.is_none());
            saved.last_seen = saved.last_seen.take().or(left_out);
            file.stamp = Some(written?);
            file.is_due = false;
        }
        Ok(())
    }
}
