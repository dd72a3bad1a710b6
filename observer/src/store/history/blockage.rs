//! Tells readers of the history that its newest entries could not be written, as on a full disk.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::store::file;

#[derive(Clone)]
pub(super) struct Blockage {
    /// A file that exists while entries are unwritten, for readers and runs that come after this
    /// process. It is empty, so that a full disk still has room for it.
    marker: PathBuf,
    /// The serial of the last entry that was written, and the error that keeps the next one out.
    error: Arc<Mutex<Option<(u64, String)>>>,
}

impl Blockage {
    pub(super) fn in_state(state: &Path) -> Self {
        Self { marker: state.join("history.incomplete"), error: Arc::default() }
    }

    fn error(&self) -> MutexGuard<'_, Option<(u64, String)>> {
        self.error.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_marked(&self) -> bool {
        self.marker.exists()
    }

    /// Sets or clears the blockage. The marker is only tried, since the disk may refuse that too.
    pub(super) fn set(&self, error: Option<(u64, String)>) {
        match error {
            Some(_) => drop(file::private().write(true).create(true).open(&self.marker)),
            None if self.is_marked() => drop(fs::remove_file(&self.marker)),
            None => {}
        }
        *self.error() = error;
    }

    /// Says why entries are missing after the one with this serial, if any are.
    pub(super) fn after(&self, serial: u64) -> Option<String> {
        let error = self.error().clone();
        match error {
            Some((written, error)) => (serial <= written)
                .then(|| format!("later entries are missing until they can be written: {error}")),
            None => self.is_marked().then(|| "later entries could not be written".into()),
        }
    }
}
