//! JSON files that carry a format version, and are replaced whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Above what a network at every limit takes.
const MOST_BYTES: u64 = 256 << 20;

#[derive(Debug, PartialEq)]
pub enum Loaded<T> {
    Absent,
    Found(T),
    /// It is there, and must not be overwritten.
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

/// Who did what is not for every local user.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o640);
    options
}

/// `parse` is given the file's format, from 1 to `newest`, and its content.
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
    ensure!(file.metadata()?.len() <= MOST_BYTES, "it is larger than the limit of 256 MiB");
    let mut bytes: Vec<u8> = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    match serde_json::from_slice::<Version>(&bytes).context("it is damaged")?.format {
        0 => bail!("it is damaged: there is no format 0"),
        format if format > newest => {
            bail!("it has format {format}, from a newer netdrift; this one reads up to {newest}")
        }
        format => Ok((format, bytes)),
    }
}

/// Returns once the content would survive a power cut.
pub fn save(path: &Path, format: u32, content: &impl Serialize, keep_old: bool) -> io::Result<()> {
    let partial = path.with_added_extension("partial");
    let write = || -> io::Result<()> {
        let mut writer =
            BufWriter::new(private().write(true).create(true).truncate(true).open(&partial)?);
        serde_json::to_writer(&mut writer, &Versioned { format, content })?;
        writer.into_inner()?.sync_all()?;
        if keep_old {
            keep(path)?;
        }
        fs::rename(&partial, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&partial)))?;
    File::open(path.parent().unwrap_or(Path::new(".")))?.sync_all()
}

/// Gives a file a second name, so that replacing it loses nothing.
fn keep(path: &Path) -> io::Result<()> {
    let modified = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        metadata => Timestamp::try_from(metadata?.modified()?).unwrap_or_default(),
    };
    // Named by its own time, so that a retry makes no further copy.
    let kept =
        path.with_added_extension(format!("kept-{}", modified.strftime("%Y%m%dT%H%M%S%.fZ")));
    match fs::hard_link(path, &kept) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        // Not every file system links, nor every user another's file.
        Err(_) => fs::rename(path, &kept)?,
        Ok(()) => {}
    }
    log::warn!("the replaced file is kept as {}", kept.display());
    Ok(())
}
