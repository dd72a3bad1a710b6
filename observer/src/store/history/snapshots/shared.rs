//! The state that the event loop, the snapshot writer and the snapshots' readers share.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::{DatedSnapshot, GapReason, Validity};
use crate::store::file;
use crate::store::history::files::{Folders, Sizes};
use crate::store::history::line::FORMAT;

/// The most links, routes and other facts in all the snapshots that wait for a full or slow disk.
const MAX_WAITING_FACTS: usize = 200_000;
/// `held.json` is padded to this size, so that it can be overwritten in place even on a full disk.
const HELD_BYTES: usize = 128;

/// A shared handle to the stored snapshots, and to those that wait to be written.
#[derive(Clone)]
pub struct Snapshots {
    pub(super) folders: Folders,
    held_file: PathBuf,
    live: Arc<Mutex<Live>>,
}

/// The state that exists only in the running daemon's memory.
#[derive(Default)]
pub(super) struct Live {
    pub(super) waiting: VecDeque<DatedSnapshot>,
    /// The id of the last record that this process wrote.
    pub(super) written: Option<u64>,
    /// When a change that has not yet settled began. The network is unknown from then on.
    unsettled_since: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct StoredHeld {
    format: u32,
    #[serde(flatten)]
    held: Validity,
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

    /// Queues a snapshot for writing. If too much is waiting, it replaces the last one in the
    /// queue.
    pub fn queue(&self, mut dated: DatedSnapshot) {
        let waiting = &mut self.live().waiting;
        if waiting.len() > 1 && waiting.len() * dated.snapshot.size() > MAX_WAITING_FACTS {
            dated.from = waiting.pop_back().and_then(|dropped| dropped.from);
            dated.why = GapReason::Dropped;
        }
        waiting.push_back(dated);
    }

    pub fn set_unsettled_since(&self, time: Option<Timestamp>) {
        self.live().unsettled_since = time;
    }

    pub fn unsettled_since(&self) -> Option<Timestamp> {
        self.live().unsettled_since
    }

    /// Until when the last record that this process wrote is known to be valid.
    pub fn held(&self, now: Timestamp) -> Option<Validity> {
        let live = self.live();
        let next = live.waiting.front().and_then(|dated| dated.from);
        let until = [next, live.unsettled_since].into_iter().flatten().fold(now, Timestamp::min);
        Some(Validity { id: live.written?, until })
    }

    /// Until when the last record was valid, as the daemon last noted in `held.json`.
    pub fn stored_validity(&self) -> Option<Validity> {
        let size = fs::metadata(&self.held_file).ok()?.len();
        let bytes = (size <= HELD_BYTES as u64).then(|| fs::read(&self.held_file))?.ok()?;
        let stored: StoredHeld = serde_json::from_slice(&bytes).ok()?;
        (stored.format == FORMAT).then_some(stored.held)
    }

    pub(super) fn store_held(&self, held: Validity) -> io::Result<()> {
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
