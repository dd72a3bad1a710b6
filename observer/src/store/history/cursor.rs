//! Reads the history from its start, and follows it as it grows. Wherever entries are missing, the
//! reader gets a gap entry.

use std::io;
use std::sync::atomic::Ordering;

use jiff::Timestamp;

use super::files::{Age, FileId, Folders};
use super::line::{self, Line};
use crate::model::facts::key::Object;
use crate::model::history::Entry;

const BATCH_ENTRIES: usize = 256;

/// An entry, with the highest serial that has been shown or reported missing up to that entry.
pub(super) type Numbered = (u64, Entry);

/// Which lines the cursor skips until it meets a serial that it has not shown.
#[derive(Clone, Copy, PartialEq)]
enum Skip {
    Nothing,
    /// Lines whose serial was shown are skipped. A file stays briefly after its entries have moved
    /// on, so they can be met twice.
    Repeated,
    /// Lines with no serial are skipped too, because the cursor has started again from the first
    /// file.
    Shown,
}

/// A reader's position in the history.
pub struct Cursor {
    folders: Folders,
    file: Option<FileId>,
    offset: u64,
    /// The serial of the last line that was shown.
    serial: u64,
    skip: Skip,
    /// Whether a file number was skipped. That is the only sign of a hole among lines with no
    /// serial.
    lacks_file: bool,
    /// The last line was a gap for damage, which explains a jump in the serials.
    after_damage: bool,
}

impl Cursor {
    pub(super) fn new(folders: Folders) -> Self {
        let skip = Skip::Nothing;
        Self {
            folders,
            file: None,
            offset: 0,
            serial: 0,
            skip,
            lacks_file: false,
            after_damage: false,
        }
    }

    pub(super) fn rewind(&mut self) {
        *self = Self::new(self.folders.clone());
    }

    /// Returns the next entries, or an empty list at the end of the history.
    pub fn next_batch(&mut self) -> io::Result<Vec<Entry>> {
        Ok(self.next_numbered()?.into_iter().map(|(_, entry)| entry).collect())
    }

    pub(super) fn next_numbered(&mut self) -> io::Result<Vec<Numbered>> {
        let written = self.folders.last_written_serial.load(Ordering::Acquire);
        let mut entries: Vec<Numbered> = Vec::new();
        // If a file has gone, start again and look for its entries where they have moved.
        while !self.read_files(&mut entries)? {
            (self.file, self.skip) =
                (None, if self.serial > 0 { Skip::Shown } else { Skip::Nothing });
        }
        if entries.is_empty() && written > self.serial {
            entries.push(self.gap_up_to(written, Timestamp::now()));
            self.serial = written;
        }
        Ok(entries)
    }

    /// Reads the next batch into `entries`. Returns false if a file that it needs has gone.
    fn read_files(&mut self, entries: &mut Vec<Numbered>) -> io::Result<bool> {
        // List the files before reading any, so that a file with a listed successor is complete.
        let (files, start) = (self.folders.list()?, self.file);
        if start.is_some_and(|id| !files.contains(&id)) {
            return Ok(false);
        }
        for id in files.into_iter().filter(|id| Some(*id) >= start) {
            let Some(file) = self.folders.open(id)? else {
                return Ok(false);
            };
            self.enter(id);
            loop {
                let lines = line::read(&file, &mut self.offset, BATCH_ENTRIES)?;
                if lines.is_empty() {
                    break;
                }
                lines.into_iter().for_each(|line| self.show(line, entries));
                if entries.len() >= BATCH_ENTRIES {
                    return Ok(true);
                }
            }
        }
        Ok(true)
    }

    fn enter(&mut self, id: FileId) {
        // Each pinned file replaces the one before, so its number tells of no missing file.
        let is_in_series = id.age != Age::Pinned;
        match self.file.replace(id) {
            Some(same) if same == id => return,
            Some(last) if last.age == id.age && is_in_series => {
                self.lacks_file |= id.number - 1 > last.number
            }
            Some(_) if self.skip == Skip::Nothing => self.skip = Skip::Repeated,
            Some(_) => {}
            None => self.lacks_file = is_in_series && id.number > 1 && self.serial == 0,
        }
        self.offset = 0;
    }

    /// Adds a line's entry to `entries` unless it was shown already, after a gap if entries are
    /// missing.
    fn show(&mut self, line: Line, entries: &mut Vec<Numbered>) {
        let (serials, entry) = (line.serials(), line.entry);
        let lacks_file = std::mem::take(&mut self.lacks_file);
        let was_shown = match serials {
            Some(serials) => self.skip != Skip::Nothing && serials.serial <= self.serial,
            None => self.skip == Skip::Shown,
        };
        if was_shown {
            return;
        }
        let is_gap = entry.object == Object::Gap;
        let after_damage = std::mem::replace(&mut self.after_damage, is_gap && serials.is_none());
        // A gap has the time of the entry after it, so `--since` shows it whenever it could matter.
        match serials.filter(|serials| serials.after > self.serial && !after_damage) {
            Some(serials) => entries.push(self.gap_up_to(serials.after, entry.time)),
            None if lacks_file && !is_gap => entries
                .push((self.serial, Entry::gap("earlier entries were dropped".into(), entry.time))),
            None => {}
        }
        if let Some(serials) = serials {
            (self.serial, self.skip) = (serials.serial, Skip::Nothing);
        }
        entries.push((self.serial, entry));
    }

    fn gap_up_to(&self, up_to: u64, time: Timestamp) -> Numbered {
        let why = format!("{} earlier entries were dropped or deleted", up_to - self.serial);
        (up_to, Entry::gap(why, time))
    }
}
