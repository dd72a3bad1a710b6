//! Adds entries to the history, and makes room for them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering;
use std::{fs, io};

use jiff::Timestamp;

use super::blockage::Blockage;
use super::condense::condense;
use super::files::{Age, FileId, Folders, OpenFile};
use super::line::{self, Line, Serials};
use super::pins::Pins;
use crate::model::history::Entry;

/// How many recent files are kept, including the one being written.
const RECENT_FILES: usize = 3;
/// How many lines are condensed together. It is more than a file that netdrift wrote can hold.
const LINES_AT_ONCE: usize = 50_000;

pub struct Writer {
    folders: Folders,
    open: Option<OpenFile>,
    /// The serial of the last entry that was written, whether or not that entry is still on disk.
    serial: u64,
    /// The highest file number so far. No number is used twice, because a `Cursor` knows a file by
    /// it.
    highest_file: u64,
    /// Whether something else has changed the files, and no gap says so yet.
    altered: bool,
    blockage: Blockage,
    pub pins: Pins,
}

impl Writer {
    pub(super) fn new(folders: Folders, blockage: Blockage) -> Self {
        let pins = Pins::default();
        Self { folders, open: None, serial: 0, highest_file: 0, altered: false, blockage, pins }
    }

    /// Continues the numbering of the last run, which wrote at least up to `serial`.
    pub(in crate::store) fn continuing(self, serial: u64) -> Self {
        Self { serial, ..self }
    }

    pub(in crate::store) fn serial(&self) -> u64 {
        self.serial
    }

    /// Tells readers which error keeps entries from being written, or that none does.
    pub(in crate::store) fn set_blocked(&self, error: Option<&io::Error>) {
        self.blockage.set(error.map(|error| (self.serial, error.to_string())));
    }

    /// Writes `entries`, and takes each off the queue once it is written, so that a retry repeats
    /// none. Even with an empty queue, this notices deleted or replaced files and writes a gap.
    pub fn append(&mut self, entries: &mut VecDeque<Entry>) -> io::Result<()> {
        self.reopen_if_altered()?;
        if entries.is_empty() {
            return Ok(());
        }
        while let Some(entry) = entries.front() {
            self.write(entry.clone(), self.serial)?;
            entries.pop_front();
        }
        self.open.as_ref().map_or(Ok(()), OpenFile::sync)
    }

    fn reopen_if_altered(&mut self) -> io::Result<()> {
        if let Some(open) = &self.open {
            if self.folders.is_intact(open)? {
                return Ok(());
            }
            (self.open, self.altered) = (None, true);
        }
        let files = self.folders.list()?;
        let on_disk = self.folders.last_serial(&files)?;
        let lost = self.serial.saturating_sub(on_disk);
        self.serial = self.serial.max(on_disk);
        if lost == 0 && !self.altered {
            if let Some(newest) = files.last().filter(|id| id.age == Age::Recent) {
                self.open = self.folders.resume(*newest)?;
                self.highest_file = self.highest_file.max(newest.number);
            }
            return Ok(());
        }
        let why = match lost {
            0 => "the history's files were changed or replaced, so entries may be missing".into(),
            _ => format!("{lost} entries are gone: the history's files were deleted or replaced"),
        };
        self.write(Entry::gap(why.clone(), Timestamp::now()), on_disk)?;
        self.altered = false;
        log::warn!("{why}");
        Ok(())
    }

    fn write(&mut self, entry: Entry, after: u64) -> io::Result<()> {
        let (serial, mut bytes): (u64, Vec<u8>) = (self.serial + 1, Vec::new());
        line::encode(&Line::new(entry, Some(Serials { serial, after })), &mut bytes)?;
        match &mut self.open {
            Some(open) if open.end < self.folders.sizes.file => open.append(&bytes)?,
            _ => self.start_file(&bytes)?,
        }
        self.serial = serial;
        self.folders.last_written_serial.store(serial, Ordering::Release);
        Ok(())
    }

    fn start_file(&mut self, line: &[u8]) -> io::Result<()> {
        self.open.as_ref().map_or(Ok(()), OpenFile::sync)?;
        let recent = self.folders.list_of(Age::Recent)?;
        for old in &recent[..recent.len().saturating_sub(RECENT_FILES - 1)] {
            self.move_to_older(*old)?;
        }
        let number =
            recent.last().map_or(0, |id| id.number).max(self.highest_file).saturating_add(1);
        self.open = Some(self.folders.create(FileId { age: Age::Recent, number }, line)?);
        self.highest_file = number;
        Ok(())
    }

    /// Condenses a recent file into the older files, and deletes it.
    fn move_to_older(&self, id: FileId) -> io::Result<()> {
        let Some(file) = self.folders.open(id)? else {
            return Ok(());
        };
        let older = self.folders.list_of(Age::Older)?;
        // An interrupted move is made again, and must skip the lines that it has already moved.
        let last_moved_serial = self.folders.last_serial(&older)?;
        let mut offset: u64 = 0;
        loop {
            let is_start = offset == 0 && older.is_empty();
            let mut lines = line::read(&file, &mut offset, LINES_AT_ONCE)?;
            let Some(first) = lines.first() else {
                return self.folders.remove(id);
            };
            // If the lines have no serials, only this file's number shows that there were earlier
            // entries. A gap preserves that.
            if is_start && id.number > 1 && first.serials().is_none() {
                let gap = Entry::gap("earlier entries were dropped".into(), first.entry.time);
                lines.insert(0, Line::new(gap, None));
            }
            let mut bytes: Vec<u8> = Vec::new();
            for line in condense(lines) {
                if line.serials().is_none_or(|serials| serials.serial > last_moved_serial) {
                    line::encode(&line, &mut bytes)?;
                }
            }
            self.append_to_older(&bytes)?;
        }
    }

    fn append_to_older(&self, lines: &[u8]) -> io::Result<()> {
        let (folders, sizes) = (&self.folders, self.folders.sizes);
        let newest = folders.list_of(Age::Older)?.pop();
        let has_room = |open: &OpenFile| open.end + lines.len() as u64 <= sizes.file;
        match newest.map(|id| folders.resume(id)).transpose()?.flatten().filter(has_room) {
            Some(mut open) => open.append(lines).and_then(|()| open.sync())?,
            None => {
                let number = newest.map_or(1, |id| id.number.saturating_add(1));
                folders.create(FileId { age: Age::Older, number }, lines)?.sync()?;
            }
        }
        let (mut total, mut excess): (u64, Vec<FileId>) = Default::default();
        for id in folders.list_of(Age::Older)?.into_iter().rev() {
            total += fs::metadata(folders.path(id))?.len();
            if total > sizes.older {
                excess.push(id);
            }
        }
        excess.into_iter().rev().try_for_each(|id| self.evict(id))
    }

    /// Deletes an older file. The entries that are pinned, in it or in the last pinned file, go to
    /// a new pinned file first.
    fn evict(&self, older: FileId) -> io::Result<()> {
        let pinned = self.folders.list_of(Age::Pinned)?;
        let number = pinned.last().map_or(1, |id| id.number.saturating_add(1));
        let outgoing = [pinned, vec![older]].concat();
        let mut lines: BTreeMap<u64, Line> = BTreeMap::new();
        for id in outgoing.iter().filter(|_| !self.pins.is_empty()) {
            if let Some(file) = self.folders.open(*id)? {
                let read = line::read(&file, &mut 0, LINES_AT_ONCE)?.into_iter();
                lines.extend(read.filter_map(|line| Some((line.serials()?.serial, line))));
            }
        }
        let kept = self.pins.pick(&lines, self.folders.sizes.file)?;
        if !kept.is_empty() {
            self.folders.create(FileId { age: Age::Pinned, number }, &kept)?.sync()?;
        }
        outgoing.into_iter().try_for_each(|id| self.folders.remove(id))
    }
}
