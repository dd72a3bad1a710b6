//! The history: numbered files of JSON lines, in two folders.
//!
//! New entries go to the recent files. When the oldest of those has to go, what matters in it moves
//! on to the older files, which noise therefore cannot fill.

mod condense;
mod cursor;
mod files;
mod line;
mod writer;

#[cfg(test)]
mod tests;

use std::path::Path;

pub use self::cursor::Cursor;
use self::files::{Folders, Sizes};
pub use self::writer::Writer;

#[derive(Clone)]
pub struct History(Folders);

impl History {
    pub fn in_folder(state: &Path) -> Self {
        Self(Folders::in_state(state, Sizes::REAL))
    }

    /// Files that hold only a few entries.
    #[cfg(test)]
    pub(super) fn with_small_files(state: &Path) -> Self {
        Self(Folders::in_state(state, Sizes { file: 4000, older: 20_000 }))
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
}
