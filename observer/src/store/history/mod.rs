//! The history: numbered files of JSON lines, in two folders.
//!
//! `writer` adds new entries to the recent files. When the oldest recent file has to go, `condense`
//! picks the entries worth keeping, and those move to the older files, which noise therefore cannot
//! fill. `cursor` reads both folders in order, and `selection` filters the entries for `netdrift
//! log`. `files` and `line` define the storage, which `snapshots` uses too.

mod condense;
mod cursor;
mod files;
mod line;
pub mod selection;
pub mod snapshots;
mod writer;

#[cfg(test)]
mod tests;

use std::path::Path;

use self::files::{Folders, Sizes};
use self::selection::{SelectedEntries, Wanted};
use self::snapshots::Snapshots;

pub use self::cursor::Cursor;
pub use self::writer::Writer;

/// A handle to the entries and snapshots in one state folder.
#[derive(Clone)]
pub struct History {
    folders: Folders,
    snapshots: Snapshots,
}

impl History {
    pub fn in_folder(state: &Path) -> Self {
        Self::with_sizes(state, Sizes::DEFAULT)
    }

    fn with_sizes(state: &Path, sizes: Sizes) -> Self {
        Self {
            folders: Folders::at(state.join("history"), sizes),
            snapshots: Snapshots::in_state(state, sizes),
        }
    }

    /// A history whose files hold only a few entries, so that tests soon rotate them.
    #[cfg(test)]
    pub(super) fn with_small_files(state: &Path) -> Self {
        Self::with_sizes(state, Sizes { file: 4000, older: 20_000 })
    }

    pub(super) fn exists(&self) -> bool {
        self.folders.list().is_ok_and(|files| !files.is_empty())
    }

    pub fn writer(&self) -> Writer {
        Writer::new(self.folders.clone())
    }

    pub fn cursor(&self) -> Cursor {
        Cursor::new(self.folders.clone())
    }

    pub fn select(&self, wanted: Wanted) -> SelectedEntries {
        SelectedEntries::new(self.cursor(), wanted)
    }

    pub fn snapshots(&self) -> &Snapshots {
        &self.snapshots
    }
}
