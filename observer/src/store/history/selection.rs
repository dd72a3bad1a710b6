//! Reads the part of the history that `netdrift log` asks for, and gives each entry its cursor.

use std::fmt;
use std::io;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::blockage::Blockage;
use super::cursor::Cursor;
use crate::model::facts::key::Object;
use crate::model::history::Entry;

/// Orders the entries of one history.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Ordinal {
    serial: u64,
    /// Counts the entries with no serial since the last entry that had one.
    count: u64,
}

impl Ordinal {
    const START: Self = Self { serial: 0, count: 0 };
}

/// An entry's position in the history, which users see as its `cursor`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Position {
    ordinal: Ordinal,
    /// The entry's time in microseconds. It tells this history from an earlier one, whose serials
    /// started at 1 as well.
    time: u64,
}

impl Position {
    const START: Self = Self { ordinal: Ordinal::START, time: 0 };

    fn new(ordinal: Ordinal, entry: &Entry) -> Self {
        Self { ordinal, time: entry.time.as_microsecond().unsigned_abs() }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{:013x}", self.ordinal.serial, self.ordinal.count, self.time)
    }
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || match text.trim().trim_matches('"').split('-').collect::<Vec<&str>>()[..] {
            [serial, count, time] if time.len() >= 13 => Some(Self {
                ordinal: Ordinal { serial: serial.parse().ok()?, count: count.parse().ok()? },
                time: u64::from_str_radix(time, 16).ok()?,
            }),
            _ => None,
        };
        parse().ok_or("give the `cursor` of an entry, as `netdrift log --json` prints it")
    }
}

impl From<Position> for String {
    fn from(position: Position) -> Self {
        position.to_string()
    }
}

impl TryFrom<String> for Position {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Which entries to select.
#[derive(Clone)]
pub struct Wanted {
    pub since: Option<Timestamp>,
    /// The names of one link. An empty list selects every link.
    pub device: Vec<String>,
    pub after: Option<Position>,
}

pub struct SelectedEntries {
    cursor: Cursor,
    /// The selection. Its `after` is cleared once that position has been passed.
    wanted: Wanted,
    /// The position of the last entry that was read, whether or not it was wanted.
    position: Position,
    blockage: Blockage,
    /// The position at which a blockage was last reported.
    blocked_at: Option<Position>,
}

impl SelectedEntries {
    pub(super) fn new(cursor: Cursor, blockage: Blockage, mut wanted: Wanted) -> Self {
        wanted.after.take_if(|after| after.ordinal == Ordinal::START);
        Self { cursor, wanted, position: Position::START, blockage, blocked_at: None }
    }

    /// Returns the next selected entries, or `None` at the end. A later call returns any entries
    /// that were added meanwhile.
    pub fn next_batch(&mut self) -> io::Result<Option<Vec<Entry>>> {
        let batch = self.cursor.next_numbered()?;
        if batch.is_empty() {
            return Ok(match self.wanted.after {
                Some(_) => Some(self.start_again()),
                None => self.gap_for_blockage().map(|gap| vec![gap]),
            });
        }
        let mut entries: Vec<Entry> = Vec::new();
        for (serial, entry) in batch {
            let last = self.position.ordinal;
            let count = if serial == last.serial { last.count + 1 } else { 0 };
            let position = Position::new(Ordinal { serial, count }, &entry);
            self.position = position;
            match self.wanted.after.take_if(|after| after.ordinal <= position.ordinal) {
                Some(after) if after.ordinal < position.ordinal => {}
                // A gap may have replaced the entry that the position names.
                Some(after) if after == position || entry.object == Object::Gap => continue,
                Some(_) => return Ok(Some(self.start_again())),
                None if self.wanted.after.is_some() => continue,
                None => {}
            }
            if self.is_wanted(&entry) {
                entries.push(Entry { cursor: Some(position.to_string()), ..entry });
            }
        }
        Ok(Some(entries))
    }

    /// Returns a gap, once, if entries could not be written after the last one. It has that one's
    /// cursor, so a reader who resumes from it gets them once they are written.
    fn gap_for_blockage(&mut self) -> Option<Entry> {
        let why = self.blockage.after(self.position.ordinal.serial)?;
        let is_new = self.blocked_at.replace(self.position) != Some(self.position);
        let cursor = Some(self.position.to_string());
        is_new.then(|| Entry { cursor, ..Entry::gap(why, Timestamp::now()) })
    }

    /// Rewinds because `after` belongs to another history, and returns a gap that says so.
    fn start_again(&mut self) -> Vec<Entry> {
        (self.wanted.after, self.position) = (None, Position::START);
        self.cursor.rewind();
        let why = "the cursor is not of this history, which therefore follows from its start";
        let gap = Entry::gap(why.into(), Timestamp::now());
        vec![Entry { cursor: Some(self.position.to_string()), ..gap }]
    }

    fn is_wanted(&self, entry: &Entry) -> bool {
        let Wanted { since, device, .. } = &self.wanted;
        // A gap concerns every device.
        let on_device = device.is_empty()
            || entry.object == Object::Gap
            || entry.devices().any(|name| device.iter().any(|wanted| wanted == name));
        on_device && since.is_none_or(|since| entry.last_time() >= since)
    }
}
