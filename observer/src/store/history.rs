//! The history: numbered files of JSON lines, of which the oldest is dropped.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::file::{self, Version};
use crate::model::attribution::cause::Cause;
use crate::model::facts::key::Object;
use crate::model::history::Entry;

const FORMAT: u32 = 1;
const SEGMENT_BYTES: u64 = 4 << 20;
const SEGMENTS: usize = 8;
/// A route with hundreds of hops fits; a longer line is damage.
const LONGEST_LINE: u64 = 256 << 10;
const BATCH: usize = 256;

#[derive(Clone)]
pub struct History {
    folder: PathBuf,
}

impl History {
    pub fn in_folder(state: &Path) -> Self {
        Self { folder: state.join("history") }
    }

    /// The numbers of the files, oldest first.
    fn segments(&self) -> io::Result<Vec<u64>> {
        let files = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?,
        };
        let mut numbers: Vec<u64> = files
            .flatten()
            .filter_map(|file| file.file_name().to_str()?.strip_suffix(".jsonl")?.parse().ok())
            .collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:08}.jsonl"))
    }

    pub fn writer(&self) -> Writer {
        Writer { history: self.clone(), open: None, segment_bytes: SEGMENT_BYTES }
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { history: self.clone(), number: None, offset: 0, last_time: Timestamp::default() }
    }
}

pub struct Writer {
    history: History,
    /// The newest file, and where its last whole line ends.
    open: Option<(File, u64)>,
    segment_bytes: u64,
}

impl Writer {
    /// Takes entries off the queue as they are written, so that a retry repeats none.
    pub fn append(&mut self, entries: &mut VecDeque<Entry>) -> io::Result<()> {
        while let Some(entry) = entries.front() {
            let (file, end) = match self.open.take() {
                Some((file, end)) if end >= self.segment_bytes => {
                    file.sync_data()?;
                    self.start_segment()?
                }
                Some(open) => open,
                None => self.resume()?,
            };
            let (file, end) = self.open.insert((file, end));
            *end = write_line(file, *end, entry)?;
            entries.pop_front();
        }
        self.open.as_ref().map_or(Ok(()), |(file, _)| file.sync_data())
    }

    fn resume(&self) -> io::Result<(File, u64)> {
        let Some(newest) = self.history.segments()?.pop() else {
            return self.start_segment();
        };
        let file = File::options().read(true).write(true).open(self.history.path(newest))?;
        let (mut end, mut last) = (file.metadata()?.len(), [0]);
        if end == 0 {
            end = write_line(&file, 0, &Version { format: FORMAT })?;
        }
        if end >= self.segment_bytes || format_of(&file)? != Some(FORMAT) {
            return self.start_segment();
        }
        file.read_exact_at(&mut last, end - 1)?;
        // A power cut can leave half a line, which must not swallow the next.
        if last != *b"\n" {
            file.write_all_at(b"\n", end)?;
            end += 1;
        }
        Ok((file, end))
    }

    fn start_segment(&self) -> io::Result<(File, u64)> {
        DirBuilder::new().recursive(true).mode(0o750).create(&self.history.folder)?;
        let numbers = self.history.segments()?;
        let path = self.history.path(numbers.last().map_or(1, |newest| newest.saturating_add(1)));
        let file = file::private().write(true).create_new(true).open(path)?;
        let end = write_line(&file, 0, &Version { format: FORMAT })?;
        for old in &numbers[..numbers.len().saturating_sub(SEGMENTS - 1)] {
            fs::remove_file(self.history.path(*old))?;
        }
        Ok((file, end))
    }
}

fn write_line(file: &File, end: u64, content: &impl serde::Serialize) -> io::Result<u64> {
    let mut line = serde_json::to_vec(content)?;
    line.push(b'\n');
    file.write_all_at(&line, end).inspect_err(|_| drop(file.set_len(end)))?;
    Ok(end + line.len() as u64)
}

fn format_of(file: &File) -> io::Result<Option<u32>> {
    let mut start = [0; 64];
    let length = file.read_at(&mut start, 0)?;
    let line = start[..length].split(|byte| *byte == b'\n').next().unwrap_or_default();
    Ok(serde_json::from_slice::<Version>(line).ok().map(|version| version.format))
}

/// Reads the history from its start, and on as it grows. What it cannot read becomes a gap.
pub struct Cursor {
    history: History,
    number: Option<u64>,
    offset: u64,
    last_time: Timestamp,
}

impl Cursor {
    /// Empty at the end.
    pub fn next_batch(&mut self) -> io::Result<Vec<Entry>> {
        let mut entries: Vec<Entry> = Vec::new();
        // Listed first: a file with a successor is complete.
        for number in self.history.segments()? {
            if self.number > Some(number) {
                continue;
            }
            if self.number != Some(number) {
                (self.number, self.offset) = (Some(number), 0);
            }
            match File::open(self.history.path(number)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    entries.push(self.gap("entries were dropped before they were read"))
                }
                file => self.read_lines(file?, &mut entries)?,
            }
            if entries.len() >= BATCH {
                break;
            }
        }
        Ok(entries)
    }

    fn read_lines(&mut self, mut file: File, entries: &mut Vec<Entry>) -> io::Result<()> {
        if let Some(format) = format_of(&file)?.filter(|format| *format > FORMAT) {
            if std::mem::replace(&mut self.offset, 1) == 0 {
                entries.push(self.gap(&format!(
                    "entries of format {format}, from a newer netdrift, are not shown"
                )));
            }
            return Ok(());
        }
        file.seek(SeekFrom::Start(self.offset))?;
        let (mut reader, mut line, mut in_damage) = (BufReader::new(file), Vec::new(), false);
        while entries.len() < BATCH {
            line.clear();
            let length = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") && length < LONGEST_LINE {
                break;
            }
            let is_header = self.offset == 0 && serde_json::from_slice::<Version>(&line).is_ok();
            self.offset += length;
            match serde_json::from_slice::<Entry>(&line) {
                Ok(entry) => {
                    (self.last_time, in_damage) = (entry.time, false);
                    entries.push(entry);
                }
                Err(_) if is_header || std::mem::replace(&mut in_damage, true) => {}
                Err(_) => entries.push(self.gap("damaged entries are not shown")),
            }
        }
        Ok(())
    }

    fn gap(&self, why: &str) -> Entry {
        Entry::note(Object::Gap, why.to_owned(), Cause::unknown(self.last_time))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::fixture::at;

    fn append(writer: &mut Writer, numbers: std::ops::Range<i64>) {
        let entry = |number: i64| {
            Entry::note(Object::Baseline, number.to_string(), Cause::unknown(at(number)))
        };
        writer.append(&mut numbers.map(entry).collect()).unwrap();
    }

    fn read(cursor: &mut Cursor) -> Vec<String> {
        let batches = std::iter::from_fn(|| {
            Some(cursor.next_batch().unwrap()).filter(|batch| !batch.is_empty())
        });
        batches.flatten().map(|entry| entry.value).collect()
    }

    #[test]
    fn the_oldest_entries_go_and_a_follower_misses_none() {
        let folder = tempfile::tempdir().unwrap();
        let history = History::in_folder(folder.path());
        let (mut writer, mut follower) =
            (Writer { segment_bytes: 2000, ..history.writer() }, history.cursor());
        for round in 0..20 {
            let numbers = round * 10..round * 10 + 10;
            append(&mut writer, numbers.clone());
            assert_eq!(
                read(&mut follower),
                numbers.map(|number| number.to_string()).collect::<Vec<_>>()
            );
        }
        assert_eq!(history.segments().unwrap().len(), SEGMENTS);
        let left = read(&mut history.cursor());
        assert!(left.len() < 100 && left.last().unwrap() == "199");
    }

    #[test]
    fn a_newer_format_is_left_alone_and_shown_as_a_gap() {
        let folder = tempfile::tempdir().unwrap();
        let history = History::in_folder(folder.path());
        fs::create_dir(&history.folder).unwrap();
        fs::write(history.path(1), "{\"format\":2}\nanything\n").unwrap();
        append(&mut history.writer(), 0..1);
        assert_eq!(
            read(&mut history.cursor()),
            ["entries of format 2, from a newer netdrift, are not shown", "0"]
        );
        assert_eq!(fs::read_to_string(history.path(1)).unwrap(), "{\"format\":2}\nanything\n");
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn damage_never_costs_later_entries(
            edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..6),
            cut in any::<prop::sample::Index>(),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let history = History::in_folder(folder.path());
            append(&mut history.writer(), 0..4);
            let mut bytes = fs::read(history.path(1)).unwrap();
            edits.iter().for_each(|(at, value)| *at.get_mut(&mut bytes) = *value);
            fs::write(history.path(1), &bytes[..cut.index(bytes.len() + 1)]).unwrap();
            append(&mut history.writer(), 100..102);
            prop_assert!(read(&mut history.cursor()).ends_with(&["100".into(), "101".into()]));
        }
    }
}
