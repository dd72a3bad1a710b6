//! Writes the state folder, and repairs it when something else deletes or replaces its files.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::baseline::{AcceptWrite, Stored};
use super::file::{Loaded, Stamp, StoredFile};
use super::findings::SavedFindings;
use super::folder::Folder;
use super::history::snapshots::writer::SnapshotWriter;
use super::history::{self, History, Pins};
use super::restore::{Restored, restore};
use super::{baseline, findings};
use crate::kernel::clock;
use crate::kernel::machine::{boot_id, host_name, may_be_same_machine};
use crate::model::attribution::actor::Cause;
use crate::model::baseline::lifecycle::StoredBaseline;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::facts::key::Object;
use crate::model::facts::last_seen::LastSeen;
use crate::model::history::Entry;
use crate::model::network::name::Name;

/// A last-seen network with more objects, facts and paths than this is stored only when the daemon stops,
/// because it would take a megabyte at each change.
const MAX_LAST_SEEN: usize = 4000;

/// A file that is replaced whole.
struct WholeFile<T> {
    /// What the file should hold.
    content: Option<T>,
    needs_write: bool,
    /// The stamp of the file that this process loaded or wrote. Any other file is kept as a copy
    /// when it is replaced.
    stamp: Option<Stamp>,
}

impl<T> WholeFile<T> {
    fn set(&mut self, content: T, changed: bool) {
        (self.content, self.needs_write) = (Some(content), self.needs_write || changed);
    }

    /// Returns whether something else has deleted or changed the file, and if so marks it for
    /// writing.
    fn notice_loss(&mut self, path: &Path) -> io::Result<bool> {
        let is_lost =
            self.content.is_some() && self.stamp.is_some() && Stamp::at(path)? != self.stamp;
        if is_lost {
            (self.stamp, self.needs_write) = (None, true);
        }
        Ok(is_lost)
    }
}

/// Holds what each stored file should contain, and writes it at each `flush`.
pub struct StateWriter {
    folder: Folder,
    machine: Option<String>,
    boot: Name,
    baseline: WholeFile<Arc<Baseline>>,
    /// The baseline from before the last accept, until it is written with the next baseline.
    before_accept: Option<Stored>,
    /// Whether the stored baseline is of format 1. A copy of it is then kept, for a downgrade.
    keep_old_format: bool,
    findings: WholeFile<SavedFindings>,
    is_stopping: bool,
    /// When the baseline on the disk was taken.
    stored_baseline_taken: Option<Timestamp>,
    history: history::Writer,
    snapshots: SnapshotWriter,
    /// Whether the last `flush` wrote a snapshot.
    pub wrote_snapshot: bool,
    /// The history entries that are not yet written.
    pub entries: VecDeque<Entry>,
}

impl StateWriter {
    pub fn open(folder: Folder, machine: Option<String>, history: &History) -> (Self, Restored) {
        let stamp = |path: &Path| Stamp::at(path).ok().flatten();
        let [baseline_stamp, findings_stamp] =
            [baseline::path(folder.path()), findings::path(folder.path())].map(|path| stamp(&path));
        let boot = boot_id();
        let mut restored = restore(folder.path(), (machine.as_ref(), &boot), history);
        let usable = match &restored.baseline {
            StoredBaseline::Usable(baseline) => Some(baseline.clone()),
            _ => None,
        };
        let mut writer = Self {
            keep_old_format: usable.as_ref().is_some_and(|baseline| baseline.named_links.is_none()),
            stored_baseline_taken: usable
                .as_ref()
                .map(|baseline| baseline.taken)
                .or(restored.findings.baseline_taken),
            baseline: WholeFile {
                stamp: baseline_stamp.filter(|_| usable.is_some()),
                content: usable,
                needs_write: false,
            },
            findings: WholeFile {
                stamp: findings_stamp.filter(|_| !restored.findings_unreadable),
                content: None,
                needs_write: false,
            },
            history: history.writer().continuing(restored.findings.history_serial),
            snapshots: SnapshotWriter::new(history.snapshots().clone()),
            before_accept: None,
            wrote_snapshot: false,
            is_stopping: false,
            entries: VecDeque::new(),
            folder,
            machine,
            boot,
        };
        writer.set_pins(Pins::new(restored.findings.findings.iter()));
        restored.notes.drain(..).for_each(|(object, text)| writer.note(object, text));
        (writer, restored)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn history_serial(&self) -> u64 {
        self.history.serial()
    }

    /// Sets the baseline to store. Each `flush` tries to write it until one succeeds.
    pub fn set_baseline(&mut self, baseline: Arc<Baseline>) {
        self.baseline.set(baseline, true);
    }

    /// Sets what `accept --revert` will bring back once the next baseline is stored.
    pub fn keep_for_revert(&mut self, before: Stored) {
        self.before_accept = Some(before);
    }

    /// Unchanged findings are written only if their file gets lost.
    pub fn set_findings(&mut self, findings: SavedFindings, changed: bool) {
        self.findings.set(findings, changed);
    }

    /// Sets which entries of the history are kept when their file has to go.
    pub fn set_pins(&mut self, pins: Pins) {
        self.history.pins = pins;
    }

    /// Writes a baseline at once. If that fails, the previous baseline stays in force.
    pub fn accept(&mut self, write: AcceptWrite) -> io::Result<Stored> {
        let result = match write {
            AcceptWrite::Replace(baseline) => self.replace(baseline.into()),
            AcceptWrite::Revert => self.revert(),
        };
        // An accept that failed needs no revert.
        let in_force = self.baseline.content.as_ref();
        self.before_accept
            .take_if(|before| in_force.is_some_and(|it| Arc::ptr_eq(it, &before.baseline)));
        result
    }

    fn replace(&mut self, new: Stored) -> io::Result<Stored> {
        self.folder.keep_lock()?;
        self.notice_lost_baseline()?;
        // After a failure the file may hold either baseline, so the previous one is written again.
        self.write_baseline(new.baseline.clone())
            .inspect_err(|_| self.baseline.needs_write = true)?;
        Ok(new)
    }

    fn revert(&mut self) -> io::Result<Stored> {
        self.flush_baseline()?;
        let mut before = match baseline::load_before(self.folder.path()) {
            Loaded::Found((before, machine))
                if may_be_same_machine(machine.as_ref(), self.machine.as_ref()) =>
            {
                before
            }
            Loaded::Unreadable(why) => return Err(io::Error::other(why)),
            _ => return Err(io::Error::other("there is no accept to revert")),
        };
        // Learning would accept everything again.
        Arc::make_mut(&mut before.baseline).state = BaselineState::Accepted;
        let before = self.replace(before)?;
        // If the file stays, a second revert only brings back the same baseline.
        let _ = baseline::remove_before(self.folder.path());
        Ok(before)
    }

    /// Writes every file that has changed or been lost. The findings come last, because they record
    /// how far the baseline and the history got.
    pub fn flush(&mut self) -> [(StoredFile, io::Result<()>); 3] {
        let locked = self.folder.keep_lock();
        [StoredFile::Baseline, StoredFile::History, StoredFile::Findings].map(|file| {
            let result = match (&locked, file) {
                (Err(error), _) => Err(io::Error::new(error.kind(), error.to_string())),
                (_, StoredFile::Baseline) => self.flush_baseline(),
                (_, StoredFile::History) => self.flush_history(),
                (_, StoredFile::Findings) => self.flush_findings(),
            };
            if file == StoredFile::History {
                let error = result.as_ref().err();
                self.history.set_blocked(error.filter(|_| !self.entries.is_empty()));
            }
            (file, result)
        })
    }

    /// Makes the last `flush` write the findings, so that the next run can tell whether the history
    /// has lost its end.
    pub fn prepare_to_stop(&mut self) {
        (self.findings.needs_write, self.is_stopping) = (true, true);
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
        let due = self.baseline.content.clone().filter(|_| self.baseline.needs_write);
        due.map_or(Ok(()), |baseline| self.write_baseline(baseline))
    }

    fn write_baseline(&mut self, new: Arc<Baseline>) -> io::Result<()> {
        let keep_old = self.keep_old_format || self.baseline.stamp.is_none();
        let (folder, machine) = (self.folder.path(), self.machine.as_deref());
        if let Some(before) = &self.before_accept {
            baseline::save_before(folder, before, machine)?;
            self.before_accept = None;
        }
        let stamp = baseline::save(folder, &new, machine, keep_old)?;
        self.findings.needs_write |=
            self.stored_baseline_taken.replace(new.taken) != Some(new.taken);
        self.baseline = WholeFile { content: Some(new), needs_write: false, stamp: Some(stamp) };
        self.keep_old_format = false;
        Ok(())
    }

    fn flush_history(&mut self) -> io::Result<()> {
        let host = host_name();
        self.entries.iter_mut().for_each(|entry| entry.host = Some(host.clone()));
        let entries = self.history.append(&mut self.entries);
        let snapshots = self.snapshots.flush(clock::since_boot());
        self.wrote_snapshot = matches!(snapshots, Ok(true));
        entries.and(snapshots.map(drop))
    }

    fn flush_findings(&mut self) -> io::Result<()> {
        let (file, folder) = (&mut self.findings, self.folder.path());
        if file.notice_loss(&findings::path(folder))? {
            log::warn!("findings.json was deleted or replaced, and is written again");
        }
        if let Some(saved) = file.content.as_mut().filter(|_| file.needs_write) {
            (saved.baseline_taken, saved.history_serial) =
                (self.stored_baseline_taken, self.history.serial());
            let is_costly =
                |LastSeen { network, .. }: &mut LastSeen| network.size() > MAX_LAST_SEEN;
            let left_out = saved.last_seen.take_if(|seen| !self.is_stopping && is_costly(seen));
            let held_back = (!self.is_stopping).then(|| std::mem::take(&mut saved.last_watchlist));
            saved.boot = self.boot.clone();
            let written = findings::save(folder, saved, file.stamp.is_none());
            saved.last_watchlist.extend(held_back.into_iter().flatten());
            saved.last_seen = saved.last_seen.take().or(left_out);
            file.stamp = Some(written?);
            file.needs_write = false;
        }
        Ok(())
    }
}
