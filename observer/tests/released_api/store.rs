//! What `netdrift::store` held in the release.

use std::collections::VecDeque;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use netdrift::model::baseline::Baseline;
use netdrift::model::entry::Entry;
use netdrift::model::finding::Finding;
use netdrift::store::history::{Cursor, History, Writer};
use netdrift::store::memory::{self, Memory};
use netdrift::store::{Folder, Loaded, StoredFile, baseline};
use serde::Serialize;
use serde::de::DeserializeOwned;

module!(netdrift::store);
traits! {
    Loaded<Duration>: Debug, PartialEq, Send, Sync;
    StoredFile: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
    Folder: Send, Sync;
}
variants! {
    Loaded<Duration>::Absent;
    Loaded<Duration>::Found(Duration);
    Loaded<Duration>::Unreadable(String);
    StoredFile::Baseline;
    StoredFile::Findings;
    StoredFile::History;
}
constants! { StoredFile::ALL: &[StoredFile]; }
functions! {
    StoredFile::as_str: fn(StoredFile) -> &'static str;
    Folder::open: fn(&Path) -> anyhow::Result<Folder>;
    Folder::check_writable: fn(&Folder) -> anyhow::Result<()>;
    Folder::path: fn(&Folder) -> &Path;
}

module!(netdrift::store::baseline);
functions! {
    baseline::load: fn(&Path) -> Loaded<(Baseline, Option<String>)>;
    baseline::save: fn(&Path, &Baseline, Option<&str>, bool) -> io::Result<()>;
}

module!(netdrift::store::history);
traits! {
    History: Clone, Send, Sync;
    Writer: Send, Sync;
    Cursor: Send, Sync;
}
functions! {
    History::in_folder: fn(&Path) -> History;
    History::writer: fn(&History) -> Writer;
    History::cursor: fn(&History) -> Cursor;
    Writer::append: fn(&mut Writer, &mut VecDeque<Entry>) -> io::Result<()>;
    Cursor::next_batch: fn(&mut Cursor) -> io::Result<Vec<Entry>>;
}

module!(netdrift::store::memory);
traits! { Memory: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync; }
fields! {
    Memory { machine: Option<String> }
    Memory { fingerprint: String }
    Memory { last_change: Option<Timestamp> }
    Memory { findings: Vec<Finding> }
}
struct_updates! { Memory; }
functions! {
    memory::load: fn(&Path) -> Loaded<Memory>;
    memory::save: fn(&Path, &Memory, bool) -> io::Result<()>;
}
