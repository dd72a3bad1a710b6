//! Reads the part of the history that `netdrift log` asks for, and gives each entry its cursor.

use std::fmt;
use std::io;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use crate::model::facts::key::Object;
use crate::model::history::Entry;

/// An entry's place. Lines with no serial are counted from the last that had one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Position {
    place: (u64, u64),
    /// Tells this history from an earlier one, whose serials started at 1 as well.
    time: u64,
}

impl Position {
    fn new(place: (u64, u64), entry: &Entry) -> Self {
        Self { place, time: entry.time.as_microsecond().unsigned_abs() }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{:013x}", self.place.0, self.place.1, self.time)
    }
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || match text.trim().trim_matches('"').split('-').collect::<Vec<&str>>()[..] {
            [serial, count, time] if time.len() >= 13 => Some(Self {
                place: (serial.parse().ok()?, count.parse().ok()?),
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

#[derive(Clone)]
pub struct Wanted {
    pub since: Option<Timestamp>,
    /// One link's names. With none, it is every link.
    pub device: Vec<String>,
    pub after: Option<Position>,
}

pub struct SelectedEntries {
    cursor: Cursor,
    /// Its `after` is taken once that place is passed.
    wanted: Wanted,
    place: (u64, u64),
}

impl SelectedEntries {
    pub(super) fn new(cursor: Cursor, mut wanted: Wanted) -> Self {
        wanted.after.take_if(|after| after.place == (0, 0));
        Self { cursor, wanted, place: (0, 0) }
    }

    /// `None` at the end, which moves on as the history grows.
    pub fn next_batch(&mut self) -> io::Result<Option<Vec<Entry>>> {
        let batch = self.cursor.next_numbered()?;
        if batch.is_empty() {
            return Ok(self.wanted.after.is_some().then(|| self.start_again()));
        }
        let mut entries: Vec<Entry> = Vec::new();
        for (serial, entry) in batch {
            self.place = (serial, if serial == self.place.0 { self.place.1 + 1 } else { 0 });
            let position = Position::new(self.place, &entry);
            match self.wanted.after.take_if(|after| after.place <= self.place) {
                Some(after) if after.place < self.place => {}
                // A gap can have taken the place of the entry.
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

    fn start_again(&mut self) -> Vec<Entry> {
        (self.wanted.after, self.place) = (None, (0, 0));
        self.cursor.rewind();
        let why = "the cursor is not of this history, which therefore follows from its start";
        let gap = Entry::gap(why.into(), Timestamp::now());
        vec![Entry { cursor: Some(Position::new(self.place, &gap).to_string()), ..gap }]
    }

    fn is_wanted(&self, entry: &Entry) -> bool {
        let Wanted { since, device, .. } = &self.wanted;
        // A gap concerns every device.
        let on_device = device.is_empty()
            || entry.object == Object::Gap
            || entry.devices().any(|own| device.iter().any(|wanted| wanted == own));
        on_device && since.is_none_or(|since| entry.last_time() >= since)
    }
}
