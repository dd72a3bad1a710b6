//! The state that the event loop, the snapshot writer and the snapshots' readers share.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::record::{DatedSnapshot, GapReason, Validity};
use crate::model::pair::Pair;
use crate::model::reads::change_window::clock_step;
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
    clock_doubt: Arc<Notify>,
}

/// The state that exists only in the running daemon's memory.
#[derive(Clone, Default)]
pub(super) struct Live {
    pub(super) waiting: VecDeque<DatedSnapshot>,
    /// The id of the last record that this process wrote, and its `boot_time`.
    pub(super) written: Option<(u64, Timestamp)>,
    /// When a change that has not yet settled began. The network is unknown from then on.
    unsettled_since: Option<Timestamp>,
}

impl Live {
    /// The `boot_time` of the newest snapshot.
    fn boot_time(&self) -> Option<Timestamp> {
        let written = self.written.map(|(_, boot_time)| boot_time);
        self.waiting.back().map(|dated| dated.boot_time).or(written)
    }

    /// Until when the newest snapshot is known to be valid, whether or not it is written.
    pub(super) fn known_until(&self, since_boot: SignedDuration) -> Option<Timestamp> {
        let now = self.boot_time()? + since_boot;
        Some(self.unsettled_since.map_or(now, |since| since.min(now)))
    }

    /// Until when the last record that this process wrote is known to be valid.
    pub(super) fn held(&self, since_boot: SignedDuration) -> Option<Validity> {
        let until = match self.waiting.front() {
            Some(next) => next.from,
            None => self.known_until(since_boot),
        };
        Some(Validity { id: self.written?.0, until: until? })
    }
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
        Self {
            folders: Folders::at(folder, sizes),
            held_file,
            live: Arc::default(),
            clock_doubt: Arc::default(),
        }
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

    /// Whether the record has reached `time` by the present clock. If the clock was set and the
    /// event loop has not noticed yet, this wakes it.
    pub fn has_reached(
        &self,
        time: Timestamp,
        boot_time: Timestamp,
        since_boot: SignedDuration,
    ) -> bool {
        let live = self.live();
        if live.boot_time().and_then(|old| clock_step(Pair::new(old, boot_time))).is_some() {
            self.clock_doubt.notify_one();
            return false;
        }
        live.known_until(since_boot).is_some_and(|until| until >= time)
    }

    /// Completes when a reader has found that the clock was set.
    pub async fn clock_is_doubted(&self) {
        self.clock_doubt.notified().await
    }

    /// Until when the last record was valid, as the daemon last noted in `held.json`.
    pub(super) fn stored_validity(&self) -> Option<Validity> {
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
