//! Notices writes to the files that the last read looked at, through inotify.
//!
//! A notification only makes the next read come sooner. A file that cannot be watched is still read
//! once a minute.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::waker::Waker;

/// The most requests to watch a folder that one read may make. The kernel limits each user's
/// watches, and the user's other programs need some too.
pub const MAX_FOLDERS: usize = 512;

/// A shared handle to the watches. The default value watches nothing.
#[derive(Clone, Default)]
pub struct FileWatch(Option<Arc<Watches>>);

struct Watches {
    inotify: OwnedFd,
    /// The watched folders, by watch descriptor.
    folders: Mutex<HashMap<i32, Folder>>,
    /// How many times the read in progress has asked to watch a folder.
    request_count: AtomicUsize,
}

struct Folder {
    path: PathBuf,
    /// The names of the watched files. A sysctl is stored with its value, so that a write of the
    /// same value can be ignored: runtimes make such a write for each container.
    files: Vec<(OsString, Option<String>)>,
    /// Whether the read in progress has asked to watch this folder.
    is_wanted: bool,
    /// Whether a sysctl here has got another value since the last poll began.
    is_written: bool,
}

impl FileWatch {
    pub fn open() -> Self {
        match inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK) {
            Ok(inotify) => Self(Some(Arc::new(Watches {
                inotify,
                folders: Mutex::default(),
                request_count: 0.into(),
            }))),
            Err(error) => {
                log::warn!(
                    "resolv.conf and most sysctls are read only once a minute: inotify: {error}"
                );
                Self(None)
            }
        }
    }

    /// Returns `None` if nothing is watched.
    pub fn waker(&self) -> Option<Box<dyn Waker>> {
        Some(Box::new(self.0.clone()?))
    }

    /// Watches `file`. Call this before reading the file, so that no write is missed. If the file
    /// does not exist, the first missing part of its path is watched.
    pub fn add(&self, file: &Path) {
        let _ = file.ancestors().any(|part| {
            let (folder, name) = (part.parent(), part.file_name().unwrap_or_default());
            folder.is_none_or(|folder| self.add_in(folder, [(name, None)]))
        });
    }

    /// Watches `files` in `folder`. Each is a name and, for a sysctl, its present value. Returns
    /// false if inotify refuses the folder, as it does when the folder is missing.
    ///
    /// Every poll adds its watches again, because the kernel may drop a folder of `/proc` from its
    /// cache, and the watch with it.
    pub fn add_in<'a>(
        &self,
        folder: &Path,
        files: impl IntoIterator<Item = (&'a OsStr, Option<&'a str>)>,
    ) -> bool {
        let has_room = |watches: &&Arc<Watches>| {
            watches.request_count.fetch_add(1, Ordering::Relaxed) < MAX_FOLDERS
        };
        let Some(watches) = self.0.as_ref().filter(has_room) else {
            return true;
        };
        let flags = WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::MOVE_SELF
            | WatchFlags::ONLYDIR;
        let Ok(descriptor) = inotify::add_watch(&watches.inotify, folder, flags) else {
            return false;
        };
        let mut folders = watches.lock();
        let new = || Folder {
            path: folder.to_owned(),
            files: Vec::new(),
            is_wanted: false,
            is_written: false,
        };
        let watched = folders.entry(descriptor).or_insert_with(new);
        if !std::mem::replace(&mut watched.is_wanted, true) {
            // A symbolic link may lead to another name in each read, so forget the earlier names.
            watched.files.retain(|(_, value)| value.is_some());
        }
        for (name, value) in files {
            watched.files.retain(|(known, _)| known != name);
            watched.files.push((name.to_owned(), value.map(str::to_owned)));
        }
        true
    }

    /// The folders in which a sysctl has got another value. A poll reads all that they can have set, and
    /// so forgets them.
    pub fn written_folders(&self, is_poll: bool) -> Vec<PathBuf> {
        let mut written: Vec<PathBuf> = Vec::new();
        if let Some(watches) = &self.0 {
            for folder in watches.lock().values_mut().filter(|folder| folder.is_written) {
                folder.is_written = !is_poll;
                written.push(folder.path.clone());
            }
        }
        written
    }

    /// Ends the watches that the read has not asked for. Only a poll asks for those of sysctls.
    pub fn drop_unwanted(&self, is_poll: bool) {
        if let Some(watches) = &self.0 {
            watches.request_count.store(0, Ordering::Relaxed);
            watches.lock().retain(|descriptor, folder| {
                let has_sysctls = folder.files.iter().any(|(_, value)| value.is_some());
                let is_wanted = std::mem::take(&mut folder.is_wanted) || (has_sysctls && !is_poll);
                if !is_wanted {
                    // This fails for a deleted folder, whose watch has already ended.
                    let _ = inotify::remove_watch(&watches.inotify, *descriptor);
                }
                is_wanted
            });
        }
    }
}

impl Waker for Arc<Watches> {
    fn fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// Returns whether a watched file may have changed.
    fn take_events(&mut self) -> bool {
        let (mut buffer, mut any_changed) = ([MaybeUninit::uninit(); 4096], false);
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            let mut folders = self.lock();
            any_changed |= event.events().contains(ReadFlags::QUEUE_OVERFLOW)
                || folders.get_mut(&event.wd()).is_some_and(|folder| folder.has_changed(name));
        }
        any_changed
    }
}

impl Watches {
    fn lock(&self) -> MutexGuard<'_, HashMap<i32, Folder>> {
        self.folders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Folder {
    /// Whether an event about the file `name` means that a watched file has changed. An event with
    /// no name is about the folder itself, and always counts.
    fn has_changed(&mut self, name: Option<&OsStr>) -> bool {
        match self.files.iter_mut().find(|(known, _)| Some(known.as_os_str()) == name) {
            Some((name, Some(known))) => {
                let value = read_sysctl(&self.path.join(name)).unwrap_or_default();
                let has_changed = std::mem::replace(known, value) != *known;
                self.is_written |= has_changed;
                has_changed
            }
            Some((_, None)) => true,
            None => name.is_none(),
        }
    }
}

/// Reads a sysctl's value. The kernel puts tabs between several numbers, and each becomes a space.
pub fn read_sysctl(file: &Path) -> std::io::Result<String> {
    Ok(fs::read_to_string(file)?.split_whitespace().collect::<Vec<&str>>().join(" "))
}
