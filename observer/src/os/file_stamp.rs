//! Tells whether a file has changed, without reading it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, PartialEq)]
pub struct FileStamp {
    path: PathBuf,
    /// Inode, size and change time; the last also moves when permissions are mended.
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

    pub fn renewed(&self) -> Self {
        Self::new(self.path.clone())
    }

    fn stamp(path: &Path) -> Option<(u64, u64, i64, i64)> {
        let file = fs::metadata(path).ok()?;
        Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }
}
