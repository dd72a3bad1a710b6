//! Finds, creates and appends to the history's numbered files.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::line::{self, FORMAT};
use crate::store::file::{self, Version, unless_missing};

/// The size limits of the history, in bytes.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// A file of this size is full, and the next line starts a new file.
    pub(super) file: u64,
    /// The limit for all older files together. The snapshots' files have the same limit.
    pub(super) older: u64,
}

impl Sizes {
    pub(super) const DEFAULT: Self = Self { file: 4 << 20, older: 20 << 20 };
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Age {
    /// What open findings still need of the older files that have gone.
    Pinned,
    Older,
    Recent,
}

/// Identifies a file. Ids sort in the order of the files' entries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileId {
    pub(super) age: Age,
    pub(super) number: u64,
}

/// The folder of recent files, and the folders `older` and `pinned` inside it.
#[derive(Clone)]
pub(super) struct Folders {
    recent: PathBuf,
    pub(super) sizes: Sizes,
    /// The serial of the last entry that this process wrote.
    pub(super) last_written_serial: Arc<AtomicU64>,
}

impl Folders {
    pub(super) fn at(folder: PathBuf, sizes: Sizes) -> Self {
        Self { recent: folder, sizes, last_written_serial: Arc::default() }
    }

    fn folder(&self, age: Age) -> PathBuf {
        match age {
            Age::Pinned => self.recent.join("pinned"),
            Age::Older => self.recent.join("older"),
            Age::Recent => self.recent.clone(),
        }
    }

    pub(super) fn path(&self, id: FileId) -> PathBuf {
        self.folder(id.age).join(format!("{:08}.jsonl", id.number))
    }

    /// Lists the files of one age, oldest first.
    pub(super) fn list_of(&self, age: Age) -> io::Result<Vec<FileId>> {
        let names = unless_missing(fs::read_dir(self.folder(age)))?.into_iter().flatten().flatten();
        let mut ids: Vec<FileId> = names
            .filter_map(|file| file.file_name().to_str()?.strip_suffix(".jsonl")?.parse().ok())
            .map(|number| FileId { age, number })
            .filter(|id| self.path(*id).is_file())
            .collect();
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    /// Lists all files, oldest first. The newer folders are read first, so that entries which move
    /// on meanwhile are not missed.
    pub(super) fn list(&self) -> io::Result<Vec<FileId>> {
        let (recent, older) = (self.list_of(Age::Recent)?, self.list_of(Age::Older)?);
        Ok([self.list_of(Age::Pinned)?, older, recent].concat())
    }

    pub(super) fn open(&self, id: FileId) -> io::Result<Option<File>> {
        unless_missing(File::open(self.path(id)))
    }

    pub(super) fn remove(&self, id: FileId) -> io::Result<()> {
        unless_missing(fs::remove_file(self.path(id))).map(drop)
    }

    /// The highest serial that any of these files ends with, or 0 if none has a serial.
    pub(super) fn last_serial(&self, ids: &[FileId]) -> io::Result<u64> {
        ids.iter().try_fold(0, |highest: u64, id| {
            let last = self.open(*id)?.map(|file| line::last_serial(&file, self.sizes.file));
            Ok(highest.max(last.transpose()?.unwrap_or(0)))
        })
    }

    /// Opens a file for appending. Returns `None` if the file has another format.
    pub(super) fn resume(&self, id: FileId) -> io::Result<Option<OpenFile>> {
        let file = File::options().read(true).write(true).open(self.path(id))?;
        if line::format_of(&file)? != Some(FORMAT) {
            return Ok(None);
        }
        let (mut open, mut last) = (OpenFile { id, end: file.metadata()?.len(), file }, [0]);
        open.file.read_exact_at(&mut last, open.end - 1)?;
        // A power cut can leave half a line, which must not swallow the next.
        if last != *b"\n" {
            open.append(b"\n")?;
        }
        Ok(Some(open))
    }

    /// Creates a file with these lines. If they cannot be written the file is removed, because
    /// empty files would push full ones out of the history.
    pub(super) fn create(&self, id: FileId, lines: &[u8]) -> io::Result<OpenFile> {
        DirBuilder::new().recursive(true).mode(0o750).create(self.folder(id.age))?;
        let mut header: Vec<u8> = Vec::new();
        line::encode(&Version { format: FORMAT }, &mut header)?;
        let file = file::private().write(true).create_new(true).open(self.path(id))?;
        let mut open = OpenFile { id, file, end: 0 };
        let written = open.append(&header).and_then(|()| open.append(lines));
        written.inspect_err(|_| drop(self.remove(id)))?;
        File::open(self.folder(id.age))?.sync_all()?;
        Ok(open)
    }

    /// Whether the open file is still at its path, and nothing else has changed its length.
    pub(super) fn is_intact(&self, open: &OpenFile) -> io::Result<bool> {
        let (opened, found) =
            (open.file.metadata()?, unless_missing(fs::metadata(self.path(open.id)))?);
        Ok(found.is_some_and(|found| {
            (found.dev(), found.ino(), found.len()) == (opened.dev(), opened.ino(), open.end)
        }))
    }
}

pub(super) struct OpenFile {
    pub(super) id: FileId,
    file: File,
    /// The offset at which the file's last whole line ends.
    pub(super) end: u64,
}

impl OpenFile {
    /// Writes all of the lines or none.
    pub(super) fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.file
            .write_all_at(lines, self.end)
            .inspect_err(|_| drop(self.file.set_len(self.end)))?;
        self.end += lines.len() as u64;
        Ok(())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}
