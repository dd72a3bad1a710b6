//! What the loop, the writer and the readers of the snapshots share.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::{Break, DatedSnapshot, Held};
use crate::store::file;
use crate::store::history::files::{Folders, Sizes};
use crate::store::history::line::FORMAT;

/// Links, routes and other facts of all the snapshots that wait for a full or slow disk.
const MAX_WAITING_FACTS: usize = 200_000;
/// `held.json` is padded to this, so that it can be overwritten in place on a full disk too.
const HELD_BYTES: usize = 128;

#[derive(Clone)]
pub struct Snapshots {
    pub(super) folders: Folders,
    held_file: PathBuf,
    live: Arc<Mutex<Live>>,
}

#[derive(Default)]
pub(super) struct Live {
    pub(super) waiting: VecDeque<DatedSnapshot>,
    /// The id of the last record that this process wrote.
    pub(super) written: Option<u64>,
    unsettled_since: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct StoredHeld {
    format: u32,
    #[serde(flatten)]
    held: Held,
}

impl Snapshots {
    pub fn in_state(state: &Path, sizes: Sizes) -> Self {
        let folder = state.join("snapshots");
        let held_file = folder.join("held.json");
        Self { folders: Folders::at(folder, sizes), held_file, live: Arc::default() }
    }

    pub(super) fn live(&self) -> MutexGuard<'_, Live> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Past the limit, the newest takes the place of the one before.
    pub fn queue(&self, mut moment: DatedSnapshot) {
        let waiting = &mut self.live().waiting;
        if waiting.len() > 1 && waiting.len() * moment.snapshot.size() > MAX_WAITING_FACTS {
            moment.from = waiting.pop_back().and_then(|dropped| dropped.from);
            moment.why = Break::Dropped;
        }
        waiting.push_back(moment);
    }

    pub fn set_unsettled_since(&self, time: Option<Timestamp>) {
        self.live().unsettled_since = time;
    }

    pub fn unsettled_since(&self) -> Option<Timestamp> {
        self.live().unsettled_since
    }

    /// Of the last record that this process wrote.
    pub fn held(&self, now: Timestamp) -> Option<Held> {
        let live = self.live();
        let next = live.waiting.front().and_then(|moment| moment.from);
        let until = [next, live.unsettled_since].into_iter().flatten().fold(now, Timestamp::min);
        Some(Held { id: live.written?, until })
    }

    /// As the daemon last noted it.
    pub fn stored_held(&self) -> Option<Held> {
        let size = fs::metadata(&self.held_file).ok()?.len();
        let bytes = (size <= HELD_BYTES as u64).then(|| fs::read(&self.held_file))?.ok()?;
        let stored: StoredHeld = serde_json::from_slice(&bytes).ok()?;
        (stored.format == FORMAT).then_some(stored.held)
    }

    pub(super) fn store_held(&self, held: Held) -> io::Result<()> {
        let text = serde_json::to_string(&StoredHeld { format: FORMAT, held })?;
        let file = file::private().write(true).create(true).open(&self.held_file)?;
        file.write_all_at(format!("{text:HELD_BYTES$}").as_bytes(), 0)?;
        // A truncation costs more than the write, even one that cuts nothing.
        if file.metadata()?.len() > HELD_BYTES as u64 {
            file.set_len(HELD_BYTES as u64)?;
        }
        Ok(())
    }
}
