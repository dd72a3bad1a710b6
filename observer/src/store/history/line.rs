//! Encodes and reads the lines of one history file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::history::Entry;
use crate::store::file::Version;

pub(super) const FORMAT: u32 = 1;
/// A longer line counts as damage. A route with hundreds of hops still fits.
const MAX_LINE_BYTES: u64 = 256 << 10;
/// No history gets this far, so a serial from here on counts as damage.
const MAX_SERIAL: u64 = 1 << 53;

/// An entry, numbered so that a reader can tell where some are missing.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    #[serde(flatten)]
    pub(super) entry: Entry,
    /// The entry's number, counted from 1. A line of format 1 may have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    serial: Option<u64>,
    /// The serial of the line before, unless that is one less than this line's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<u64>,
}

/// A line's serial, and the serial of the line before it.
#[derive(Clone, Copy)]
pub(super) struct Serials {
    pub(super) serial: u64,
    pub(super) after: u64,
}

impl Line {
    pub(super) fn new(entry: Entry, serials: Option<Serials>) -> Self {
        let after = serials
            .filter(|serials| serials.after + 1 != serials.serial)
            .map(|serials| serials.after);
        Self { entry, serial: serials.map(|serials| serials.serial), after }
    }

    pub(super) fn serials(&self) -> Option<Serials> {
        let serial = self.serial.filter(|serial| (1..MAX_SERIAL).contains(serial))?;
        Some(Serials { serial, after: self.after.unwrap_or(serial).min(serial - 1) })
    }
}

pub(super) fn encode(content: &impl Serialize, bytes: &mut Vec<u8>) -> io::Result<()> {
    serde_json::to_writer(&mut *bytes, content)?;
    bytes.push(b'\n');
    Ok(())
}

/// The format that the file's first line declares, or `None` if that line is damaged.
pub(super) fn format_of(file: &File) -> io::Result<Option<u32>> {
    let mut start = [0; 64];
    let length = file.read_at(&mut start, 0)?;
    let line = start[..length].split(|byte| *byte == b'\n').next().unwrap_or_default();
    Ok(serde_json::from_slice::<Version>(line).ok().map(|version| version.format))
}

/// Reads about `max_lines` lines from `offset` on, and advances `offset` past them. Lines that
/// cannot be read become a gap, dated no earlier than the entries that it hides. An unfinished last
/// line is left for a later call.
pub(super) fn read(mut file: &File, offset: &mut u64, max_lines: usize) -> io::Result<Vec<Line>> {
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
    while lines.len() < max_lines {
        text.clear();
        let length = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut text)? as u64;
        if !text.ends_with(b"\n") && length < MAX_LINE_BYTES {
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

/// The serial of the file's last numbered line, or 0. That line can be far from the end, because a
/// downgraded netdrift may have appended lines with no serial.
pub(super) fn last_serial(file: &File, file_size: u64) -> io::Result<u64> {
    let length = file.metadata()?.len();
    for tail_bytes in [MAX_LINE_BYTES, file_size + MAX_LINE_BYTES] {
        let mut tail: Vec<u8> = vec![0; length.min(tail_bytes) as usize];
        file.read_exact_at(&mut tail, length.saturating_sub(tail_bytes))?;
        let tail = String::from_utf8_lossy(&tail);
        // What follows the last line end is no whole line.
        let mut numbered = tail.rsplit('\n').skip(1).filter(|text| text.contains("\"serial\":"));
        if let Some(serials) =
            numbered.find_map(|text| serde_json::from_str::<Line>(text).ok()?.serials())
        {
            return Ok(serials.serial);
        }
    }
    Ok(0)
}
