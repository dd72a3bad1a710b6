//! The lines of one history file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::history::Entry;
use crate::store::file::Version;

pub(super) const FORMAT: u32 = 1;
/// A route with hundreds of hops fits; a longer line is damage.
const MAX_LINE: u64 = 256 << 10;
/// No history gets this far, so such a number is damage.
const HIGHEST_SERIAL: u64 = 1 << 53;

/// An entry, numbered so that a reader can tell where some are missing.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    #[serde(flatten)]
    pub(super) entry: Entry,
    /// Counts from 1. Release 0.1.0 wrote none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    serial: Option<u64>,
    /// The serial of the line before, unless that is one less than this line's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) serial: u64,
    pub(super) after: u64,
}

impl Line {
    pub(super) fn new(entry: Entry, place: Option<Place>) -> Self {
        let after = place.filter(|place| place.after + 1 != place.serial).map(|place| place.after);
        Self { entry, serial: place.map(|place| place.serial), after }
    }

    pub(super) fn place(&self) -> Option<Place> {
        let serial = self.serial.filter(|serial| (1..HIGHEST_SERIAL).contains(serial))?;
        Some(Place { serial, after: self.after.unwrap_or(serial).min(serial - 1) })
    }
}

pub(super) fn encode(content: &impl Serialize, bytes: &mut Vec<u8>) -> io::Result<()> {
    serde_json::to_writer(&mut *bytes, content)?;
    bytes.push(b'\n');
    Ok(())
}

pub(super) fn format_of(file: &File) -> io::Result<Option<u32>> {
    let mut start = [0; 64];
    let length = file.read_at(&mut start, 0)?;
    let line = start[..length].split(|byte| *byte == b'\n').next().unwrap_or_default();
    Ok(serde_json::from_slice::<Version>(line).ok().map(|version| version.format))
}

/// Reads about `most` lines from `offset` on, and moves that past them. What cannot be read becomes
/// a gap, dated no earlier than what it hides. A line that has no end yet is left for later.
pub(super) fn read(mut file: &File, offset: &mut u64, most: usize) -> io::Result<Vec<Line>> {
    let gap = |why: String, time: Timestamp| Line::new(Entry::gap(why, time), None);
    let damage = |time: Timestamp| gap("damaged entries are not shown".into(), time);
    let modified = Timestamp::try_from(file.metadata()?.modified()?).unwrap_or_default();
    if let Some(format) = format_of(file)?.filter(|format| *format > FORMAT) {
        let why = format!("entries of format {format}, from a newer netdrift, are not shown");
        let is_unread = std::mem::replace(offset, 1) == 0;
        return Ok(Vec::from_iter(is_unread.then(|| gap(why, modified))));
    }
    file.seek(SeekFrom::Start(*offset))?;
    let (mut lines, mut text, mut damaged): (Vec<Line>, Vec<u8>, bool) = Default::default();
    let mut reader = BufReader::new(file);
    while lines.len() < most {
        text.clear();
        let length = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut text)? as u64;
        if !text.ends_with(b"\n") && length < MAX_LINE {
            break;
        }
        let is_header = *offset == 0 && serde_json::from_slice::<Version>(&text).is_ok();
        *offset += length;
        match serde_json::from_slice::<Line>(&text) {
            Ok(line) => {
                lines.extend(std::mem::take(&mut damaged).then(|| damage(line.entry.time)));
                lines.push(line);
            }
            Err(_) => damaged |= !is_header,
        }
    }
    lines.extend(damaged.then(|| damage(modified)));
    Ok(lines)
}

/// Of the last numbered line, or 0. After a return to release 0.1.0 it can be far from the end.
pub(super) fn last_serial(file: &File, file_size: u64) -> io::Result<u64> {
    let length = file.metadata()?.len();
    for most in [MAX_LINE, file_size + MAX_LINE] {
        let mut tail: Vec<u8> = vec![0; length.min(most) as usize];
        file.read_exact_at(&mut tail, length.saturating_sub(most))?;
        let tail = String::from_utf8_lossy(&tail);
        // What follows the last line end is no whole line.
        let mut numbered = tail.rsplit('\n').skip(1).filter(|text| text.contains("\"serial\":"));
        if let Some(place) =
            numbered.find_map(|text| serde_json::from_str::<Line>(text).ok()?.place())
        {
            return Ok(place.serial);
        }
    }
    Ok(0)
}
