//! The history: numbered files of JSON lines.
//!
//! `writer` adds new entries to the recent files. When the oldest recent file has to go, `condense`
//! picks the entries worth keeping, and those move to the older files, which noise therefore cannot
//! fill. When an older file has to go, `pins` keeps what open findings came from. `cursor` reads
//! all files in order, and `selection` filters the entries for `netdrift log`, ending with a gap if
//! there is a `blockage`. `files` and `line` define the storage, which `snapshots` uses too.

mod blockage;
mod condense;
mod cursor;
mod files;
mod line;
mod pins;
pub mod selection;
pub mod snapshots;
mod writer;

#[cfg(test)]
mod tests;

use std::path::Path;

use self::blockage::Blockage;
use self::files::{Folders, Sizes};
use self::selection::{SelectedEntries, Wanted};
use self::snapshots::Snapshots;

pub use self::cursor::Cursor;
pub use self::pins::Pins;
pub use self::writer::Writer;

/// A handle to the entries and snapshots in one state folder.
#[derive(Clone)]
pub struct History {
    folders: Folders,
    blockage: Blockage,
    snapshots: Snapshots,
}

impl History {
    pub fn in_folder(state: &Path) -> Self {
        Self::with_sizes(state, Sizes::DEFAULT)
    }

    fn with_sizes(state: &Path, sizes: Sizes) -> Self {
        Self {
            folders: Folders::at(state.join("history"), sizes),
            blockage: Blockage::in_state(state),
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

    /// Whether the last run ended with entries that it could not write.
    pub(super) fn lost_its_end(&self) -> bool {
        self.blockage.is_marked()
    }

    pub fn writer(&self) -> Writer {
        Writer::new(self.folders.clone(), self.blockage.clone())
    }

    pub fn cursor(&self) -> Cursor {
        Cursor::new(self.folders.clone())
    }

    pub fn select(&self, wanted: Wanted) -> SelectedEntries {
        SelectedEntries::new(self.cursor(), self.blockage.clone(), wanted)
    }

    pub fn snapshots(&self) -> &Snapshots {
        &self.snapshots
    }
}
