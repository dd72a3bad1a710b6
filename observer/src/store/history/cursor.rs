//! Reads the history from its start, and on as it grows. Every hole becomes a gap.

use std::io;
use std::sync::atomic::Ordering;

use jiff::Timestamp;

use super::files::{Age, FileId, Folders};
use super::line::{self, Line};
use crate::model::facts::key::Object;
use crate::model::history::Entry;

const BATCH: usize = 256;

/// An entry, and the highest serial that is accounted for with it.
pub(super) type Numbered = (u64, Entry);

/// Which lines are passed over, until one that is new.
#[derive(Clone, Copy, PartialEq)]
enum Skip {
    Nothing,
    /// A recent file stays for a moment after its entries have moved to the older ones.
    Repeated,
    /// After a new start, lines with no serial have been shown as well.
    Shown,
}

pub struct Cursor {
    folders: Folders,
    file: Option<FileId>,
    offset: u64,
    /// Of the last line that was shown.
    serial: u64,
    skip: Skip,
    /// A file's number is missing. That is the only sign of a hole among lines with no serial.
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

    /// Empty at the end.
    pub fn next_batch(&mut self) -> io::Result<Vec<Entry>> {
        Ok(self.next_numbered()?.into_iter().map(|(_, entry)| entry).collect())
    }

    pub(super) fn next_numbered(&mut self) -> io::Result<Vec<Numbered>> {
        let written = self.folders.written.load(Ordering::Acquire);
        let mut entries: Vec<Numbered> = Vec::new();
        // Entries that have moved are looked for among the older ones.
        while !self.read_files(&mut entries)? {
            (self.file, self.skip) =
                (None, if self.serial > 0 { Skip::Shown } else { Skip::Nothing });
        }
        if entries.is_empty() && written > self.serial {
            entries.push(self.missing(written, Timestamp::now()));
            self.serial = written;
        }
        Ok(entries)
    }

    /// Returns false if a recent file that it needs has gone.
    fn read_files(&mut self, entries: &mut Vec<Numbered>) -> io::Result<bool> {
        // Listed first: a file with a successor is complete.
        let (files, start) = (self.folders.list()?, self.file);
        if start.is_some_and(|id| id.age == Age::Recent && !files.contains(&id)) {
            return Ok(false);
        }
        for id in files.into_iter().filter(|id| Some(*id) >= start) {
            let file = match self.folders.open(id)? {
                Some(file) => file,
                None if id.age == Age::Recent => return Ok(false),
                None => continue,
            };
            self.enter(id);
            loop {
                let lines = line::read(&file, &mut self.offset, BATCH)?;
                if lines.is_empty() {
                    break;
                }
                lines.into_iter().for_each(|line| self.show(line, entries));
                if entries.len() >= BATCH {
                    return Ok(true);
                }
            }
        }
        Ok(true)
    }

    fn enter(&mut self, id: FileId) {
        match self.file.replace(id) {
            Some(same) if same == id => return,
            Some(last) if last.age == id.age => self.lacks_file |= id.number - 1 > last.number,
            Some(_) if self.skip == Skip::Nothing => self.skip = Skip::Repeated,
            Some(_) => {}
            None => self.lacks_file = id.number > 1 && self.serial == 0,
        }
        self.offset = 0;
    }

    fn show(&mut self, line: Line, entries: &mut Vec<Numbered>) {
        let (place, entry) = (line.place(), line.entry);
        let lacks_file = std::mem::take(&mut self.lacks_file);
        let was_shown = match place {
            Some(place) => self.skip != Skip::Nothing && place.serial <= self.serial,
            None => self.skip == Skip::Shown,
        };
        if was_shown {
            return;
        }
        let is_gap = entry.object == Object::Gap;
        let after_damage = std::mem::replace(&mut self.after_damage, is_gap && place.is_none());
        // A gap has the time of the entry after it, so `--since` shows it whenever it could matter.
        match place.filter(|place| place.after > self.serial && !after_damage) {
            Some(place) => entries.push(self.missing(place.after, entry.time)),
            None if lacks_file && !is_gap => entries
                .push((self.serial, Entry::gap("earlier entries were dropped".into(), entry.time))),
            None => {}
        }
        if let Some(place) = place {
            (self.serial, self.skip) = (place.serial, Skip::Nothing);
        }
        entries.push((self.serial, entry));
    }

    fn missing(&self, up_to: u64, time: Timestamp) -> Numbered {
        let why = format!("{} earlier entries were dropped or deleted", up_to - self.serial);
        (up_to, Entry::gap(why, time))
    }
}
