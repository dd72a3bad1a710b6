//! The state folder itself, and its lock.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::file::{self, Stamp};

const LOCK: &str = "lock";

/// A state folder that this process alone uses.
pub struct Folder {
    path: PathBuf,
    lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let unwritable = || format!("cannot write to the state folder {}", path.display());
        let open = || {
            DirBuilder::new().recursive(true).mode(0o750).create(path)?;
            file::private().create(true).append(true).open(path.join(LOCK))
        };
        let lock = open().with_context(unwritable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another netdrift is using the state folder {}", path.display())
            }
            locked => locked
                .with_context(|| format!("cannot lock the state folder {}", path.display()))?,
        }
        Ok(Self { path: path.to_owned(), lock })
    }

    /// Makes and locks the folder again, if it was deleted or swapped for another.
    pub(super) fn keep_lock(&mut self) -> io::Result<()> {
        let locked = Stamp::new(&self.lock.metadata()?);
        if Stamp::at(&self.path.join(LOCK))?.is_none_or(|found| found.identity != locked.identity) {
            *self =
                Self::open(&self.path).map_err(|error| io::Error::other(format!("{error:#}")))?;
        }
        Ok(())
    }

    /// Checks that files can be created in the folder. Call this after dropping capabilities, when
    /// even root needs the folder's permission.
    pub fn check_writable(&self) -> Result<()> {
        let probe = self.path.join("lock.probe");
        match File::create(&probe).and_then(|_| fs::remove_file(&probe)) {
            // A full disk does not stop the start. The running daemon reports it.
            Err(error)
                if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
            {
                Err(error).with_context(|| {
                    let user = rustix::process::geteuid().as_raw();
                    format!(
                        "cannot write to the state folder {} as user {user} without capabilities",
                        self.path.display()
                    )
                })
            }
            _ => Ok(()),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}
