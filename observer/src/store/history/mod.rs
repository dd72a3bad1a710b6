//! The history: numbered files of JSON lines, in two folders.
//!
//! New entries go to the recent files. When the oldest of those has to go, what matters in it moves
//! on to the older files, which noise therefore cannot fill.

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

#[derive(Clone)]
pub struct History(Folders, Snapshots);

impl History {
    pub fn in_folder(state: &Path) -> Self {
        Self::with_sizes(state, Sizes::REAL)
    }

    fn with_sizes(state: &Path, sizes: Sizes) -> Self {
        Self(Folders::at(state.join("history"), sizes), Snapshots::in_state(state, sizes))
    }

    /// Files that hold only a few entries.
    #[cfg(test)]
    pub(super) fn with_small_files(state: &Path) -> Self {
        Self::with_sizes(state, Sizes { file: 4000, older: 20_000 })
    }

    pub(super) fn exists(&self) -> bool {
        self.0.list().is_ok_and(|files| !files.is_empty())
    }

    pub fn writer(&self) -> Writer {
        Writer::new(self.0.clone())
    }

    pub fn cursor(&self) -> Cursor {
        Cursor::new(self.0.clone())
    }

    pub fn select(&self, wanted: Wanted) -> SelectedEntries {
        SelectedEntries::new(self.cursor(), wanted)
    }

    pub fn snapshots(&self) -> &Snapshots {
        &self.1
    }
}
