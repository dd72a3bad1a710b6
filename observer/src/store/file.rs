//! JSON files that carry a format version, and are replaced whole or not at all.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::words::words;

/// The size limit for a stored file. It is above what a network at every limit takes.
const MAX_BYTES: u64 = 256 << 20;
/// The most `.kept-TIME` copies of one file.
const MAX_COPIES: usize = 16;

words! {
    StoredFile { Baseline = "baseline", Findings = "findings", History = "history" }
}

/// A file's metadata, which changes when the file is edited or replaced.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    /// The file's device and inode.
    pub(super) identity: (u64, u64),
    length: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub(super) fn new(file: &Metadata) -> Self {
        let modified = (file.mtime(), file.mtime_nsec());
        Self { identity: (file.dev(), file.ino()), length: file.len(), modified }
    }

    /// The stamp of the file at `path`, or `None` if there is no such file.
    pub(super) fn at(path: &Path) -> io::Result<Option<Self>> {
        Ok(unless_missing(fs::metadata(path))?.as_ref().map(Self::new))
    }
}

/// Turns a "not found" error into `None`.
pub(super) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Debug, PartialEq)]
pub enum Loaded<T> {
    Absent,
    Found(T),
    /// The file exists but cannot be used, for this reason. It must not be overwritten.
    Unreadable(String),
}

#[derive(Serialize, Deserialize)]
pub struct Version {
    pub format: u32,
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    format: u32,
    #[serde(flatten)]
    content: &'a T,
}

/// Options that create a file which other users cannot read, since the files say who did what.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o640);
    options
}

/// Loads a file. `parse` is given the file's format, from 1 to `newest`, and its content.
pub fn load<T>(
    path: &Path,
    newest: u32,
    parse: impl FnOnce(u32, &[u8]) -> serde_json::Result<T>,
) -> Loaded<T> {
    let parse = |file: File| {
        let (format, bytes) = read(file, newest)?;
        parse(format, &bytes).context("it is damaged")
    };
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Loaded::Absent,
        opened => match opened.context("it cannot be opened").and_then(parse) {
            Ok(content) => Loaded::Found(content),
            Err(error) => {
                Loaded::Unreadable(format!("{} is not usable: {error:#}", path.display()))
            }
        },
    }
}

fn read(file: File, newest: u32) -> Result<(u32, Vec<u8>)> {
    ensure!(file.metadata()?.len() <= MAX_BYTES, "it is larger than the limit of 256 MiB");
    let mut bytes: Vec<u8> = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    match serde_json::from_slice::<Version>(&bytes).context("it is damaged")?.format {
        0 => bail!("it is damaged: there is no format 0"),
        format if format > newest => {
            bail!("it has format {format}, from a newer netdrift; this one reads up to {newest}")
        }
        format => Ok((format, bytes)),
    }
}

/// Replaces a file atomically, and returns once the content would survive a power cut. With
/// `keep_old`, the replaced file stays as a copy.
pub fn save(
    path: &Path,
    format: u32,
    content: &impl Serialize,
    keep_old: bool,
) -> io::Result<Stamp> {
    let partial = path.with_added_extension("partial");
    let write = || -> io::Result<Stamp> {
        let mut writer =
            BufWriter::new(private().write(true).create(true).truncate(true).open(&partial)?);
        serde_json::to_writer(&mut writer, &Versioned { format, content })?;
        let file = writer.into_inner()?;
        file.sync_all()?;
        let stamp = Stamp::new(&file.metadata()?);
        if keep_old {
            keep_copy(path)?;
        }
        fs::rename(&partial, path).map(|()| stamp)
    };
    let stamp = write().inspect_err(|_| drop(fs::remove_file(&partial)))?;
    File::open(folder_of(path))?.sync_all().map(|()| stamp)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// Gives a file the second name `NAME.kept-TIME`, so that replacing it loses nothing.
fn keep_copy(path: &Path) -> io::Result<()> {
    let Some(file) = unless_missing(fs::metadata(path))? else {
        return Ok(());
    };
    let modified = Timestamp::try_from(file.modified()?).unwrap_or_default();
    // The copy is named after the file's modification time, so that a retry makes no further copy.
    let kept =
        path.with_added_extension(format!("kept-{}", modified.strftime("%Y%m%dT%H%M%S%.fZ")));
    match fs::hard_link(path, &kept) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        // Some file systems have no hard links, and linking another user's file may be forbidden.
        Err(_) => fs::rename(path, &kept)?,
        Ok(()) => {}
    }
    log::warn!("the replaced file is kept as {}", kept.display());
    limit_copies(path, &kept)
}

/// Deletes all copies but the first and the latest ones, so that a program which keeps rewriting
/// the file cannot fill the disk.
fn limit_copies(path: &Path, newest: &Path) -> io::Result<()> {
    let start = path.with_added_extension("kept-").into_os_string().into_encoded_bytes();
    let mut copies: Vec<PathBuf> =
        fs::read_dir(folder_of(path))?.flatten().map(|file| file.path()).collect();
    copies.retain(|copy| copy != newest && copy.as_os_str().as_encoded_bytes().starts_with(&start));
    copies.sort();
    for copy in copies.iter().skip(1).rev().skip(MAX_COPIES - 2) {
        fs::remove_file(copy)?;
        log::warn!(
            "{} is deleted, since no more than {MAX_COPIES} copies are kept",
            copy.display()
        );
    }
    Ok(())
}
