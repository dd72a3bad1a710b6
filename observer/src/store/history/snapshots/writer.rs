//! Writes the waiting snapshots, and makes room for them.

use std::sync::Arc;
use std::{fs, io};

use jiff::SignedDuration;
use serde::de::IgnoredAny;

use super::edit::Edit;
use super::record::{DatedSnapshot, GapReason, Record, Validity, rebuild, records};
use super::shared::Snapshots;
use crate::model::facts::snapshot::Snapshot;
use crate::store::history::files::{Age, FileId, OpenFile};
use crate::store::history::line;

/// Ids stay below this, because every JSON reader keeps such numbers exact.
const MAX_ID: u64 = 1 << 53;

pub struct SnapshotWriter {
    shared: Snapshots,
    /// The file being written, and the length of its first record. Its last record is that of
    /// `last`.
    open: Option<(OpenFile, u64)>,
    /// The last record's id and validity, and its snapshot.
    last: Option<(Validity, Arc<Snapshot>)>,
    has_resumed: bool,
}

impl SnapshotWriter {
    pub fn new(shared: Snapshots) -> Self {
        Self { shared, open: None, last: None, has_resumed: false }
    }

    /// Writes the waiting snapshots, and returns whether it wrote any record.
    pub fn flush(&mut self, since_boot: SignedDuration) -> io::Result<bool> {
        if !self.has_resumed {
            self.resume()?;
            self.has_resumed = true;
        }
        if let Some((open, _)) = &self.open
            && !self.shared.folders.is_intact(open)?
        {
            self.open = None;
        }
        let mut wrote = false;
        while let Some(dated) = self.next_waiting() {
            let (boot_time, id) = (dated.boot_time, self.write(dated)?);
            let mut live = self.shared.live();
            live.waiting.pop_front();
            (live.written, wrote) = (Some((id, boot_time)), true);
        }
        // The file was deleted or replaced, so write the present snapshot again to a new file.
        let live = self.shared.live().clone();
        if let (None, Some((_, snapshot)), Some(held), Some((_, boot_time))) =
            (&self.open, &self.last, live.held(since_boot), live.written)
        {
            let (time, why, snapshot) = (held.until, GapReason::Dropped, snapshot.clone());
            let id =
                self.write(DatedSnapshot { from: Some(time), time, boot_time, why, snapshot })?;
            (self.shared.live().written, wrote) = (Some((id, boot_time)), true);
        }
        if let Some((open, _)) = self.open.as_ref().filter(|_| wrote) {
            open.sync()?;
        }
        // If this write fails, the last record is merely known to be valid for a shorter time.
        let held = self.shared.live().held(since_boot);
        let _ = held.map(|held| self.shared.store_held(held));
        Ok(wrote)
    }

    fn next_waiting(&self) -> Option<DatedSnapshot> {
        self.shared.live().waiting.front().cloned()
    }

    /// Continues from the last run's last record, so that a restart needs no whole snapshot.
    fn resume(&mut self) -> io::Result<()> {
        let folders = &self.shared.folders;
        let Some(newest) = folders.list_of(Age::Recent)?.pop() else {
            return Ok(());
        };
        let last = folders.open(newest)?.map(records::<IgnoredAny>).transpose()?;
        let Some(Record { id, time, .. }) = last.and_then(Iterator::last).transpose()? else {
            return Ok(());
        };
        let held = self.shared.stored_validity().filter(|held| held.id == id);
        if let Some(snapshot) =
            folders.open(newest)?.map(|file| rebuild(file, id)).transpose()?.flatten()
        {
            self.open = folders.resume(newest)?.map(|open| (open, 0));
            self.last = Some((held.unwrap_or(Validity { id, until: time }), Arc::new(snapshot)));
        }
        Ok(())
    }

    fn write(
        &mut self,
        DatedSnapshot { from, time, why, snapshot, .. }: DatedSnapshot,
    ) -> io::Result<u64> {
        let size = self.shared.folders.sizes.file;
        // A file is full once its edits exceed both the size limit and its first, whole record.
        let open = self
            .open
            .as_mut()
            .filter(|(open, first_bytes)| open.end < first_bytes + size.max(*first_bytes));
        let last = self.last.as_ref();
        let start = last.filter(|_| open.is_some()).map(|(_, snapshot)| snapshot.clone());
        let (whole, start) = (start.is_none(), start.unwrap_or_default());
        let record = Record {
            id: fastrand::u64(..MAX_ID),
            time,
            after: last.map(|(held, _)| Validity { until: from.unwrap_or(held.until), ..*held }),
            why,
            whole,
            edit: Edit::between(&start, &snapshot),
        };
        let mut bytes: Vec<u8> = Vec::new();
        line::encode(&record, &mut bytes)?;
        match open {
            Some((open, _)) => open.append(&bytes)?,
            None => self.start_file(&bytes)?,
        }
        self.last = Some((Validity { id: record.id, until: time }, snapshot.clone()));
        Ok(record.id)
    }

    fn start_file(&mut self, line: &[u8]) -> io::Result<()> {
        self.open.as_ref().map_or(Ok(()), |(open, _)| open.sync())?;
        let folders = &self.shared.folders;
        let earlier = folders.list_of(Age::Recent)?;
        let mut total = line.len() as u64;
        for (newer, id) in earlier.iter().rev().enumerate() {
            total += fs::metadata(folders.path(*id))?.len();
            if newer > 0 && total > folders.sizes.older {
                folders.remove(*id)?;
            }
        }
        let number = earlier.last().map_or(1, |id| id.number.saturating_add(1));
        let open = folders.create(FileId { age: Age::Recent, number }, line)?;
        self.open = Some((open, line.len() as u64));
        Ok(())
    }
}
