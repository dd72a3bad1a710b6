//! Tells whether a file has changed, without reading it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A path, with the file's metadata at the time when the stamp was made.
#[derive(Clone, PartialEq)]
pub struct FileStamp {
    path: PathBuf,
    /// The inode, the size, and the change time in seconds and nanoseconds. The change time also
    /// moves when permissions are corrected.
    stamp: Option<(u64, u64, i64, i64)>,
}

impl FileStamp {
    pub fn new(path: PathBuf) -> Self {
        let stamp = Self::stamp(&path);
        Self { path, stamp }
    }

    pub fn has_changed(&self) -> bool {
        Self::stamp(&self.path) != self.stamp
    }

    /// A stamp of the same path as it is now.
    pub fn renewed(&self) -> Self {
        Self::new(self.path.clone())
    }

    fn stamp(path: &Path) -> Option<(u64, u64, i64, i64)> {
        let file = fs::metadata(path).ok()?;
        Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }
}
