//! The state folder. `docs/architecture.md` describes its files.

pub mod baseline;
mod file;
pub(crate) mod findings;
pub mod history;
mod network;

#[cfg(test)]
mod tests;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub use self::file::Loaded;
use crate::model::words::words;
#[doc(hidden)]
pub use crate::released::store::memory;

words! {
    StoredFile { Baseline = "baseline", Findings = "findings", History = "history" }
}

/// A state folder that this process alone uses.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let unwritable = || format!("cannot write to the state folder {}", path.display());
        DirBuilder::new().recursive(true).mode(0o750).create(path).with_context(unwritable)?;
        let lock = file::private()
            .create(true)
            .append(true)
            .open(path.join("lock"))
            .with_context(unwritable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another netdrift is using the state folder {}", path.display())
            }
            locked => locked
                .with_context(|| format!("cannot lock the state folder {}", path.display()))?,
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// For after the capabilities are gone, when even root needs the folder's permission.
    pub fn check_writable(&self) -> Result<()> {
        let probe = self.path.join("lock.probe");
        match File::create(&probe).and_then(|_| fs::remove_file(&probe)) {
            // A full disk passes, and is reported while serving.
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
