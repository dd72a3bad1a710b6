//! The lines of a file of snapshots.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::edit::Edit;
use crate::model::facts::snapshot::Snapshot;
use crate::model::words::words;
use crate::store::history::line::{FORMAT, format_of};

/// How much of a file is read. It is above what two networks at every limit take.
const MAX_BYTES: u64 = 256 << 20;

words! {
    /// Why the network is not known between two snapshots.
    GapReason {
        Changing = "changing", Stopped = "stopped", Unread = "unread", Dropped = "dropped",
        ClockSet = "clock_set"
    }
}

/// A snapshot that waits to be written.
#[derive(Clone)]
pub struct DatedSnapshot {
    /// The last time at which the previous snapshot was valid. `None` means the end of the last
    /// run.
    pub from: Option<Timestamp>,
    /// The time from which this snapshot is valid.
    pub time: Timestamp,
    /// The time of boot by the clock of `time`. How long the snapshot holds is counted from there,
    /// so that setting the clock cannot stretch it.
    pub boot_time: Timestamp,
    pub why: GapReason,
    pub snapshot: Arc<Snapshot>,
}

/// The id of a record, and the time until which its snapshot is known to have been valid.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Validity {
    pub(super) id: u64,
    pub(super) until: Timestamp,
}

/// One line of a file. `E` is `Edit`, or `IgnoredAny` for a reader that needs only the times.
#[derive(Serialize, Deserialize)]
pub(super) struct Record<E> {
    /// The id is random, so that no record from another folder passes for this one's neighbour.
    pub(super) id: u64,
    pub(super) time: Timestamp,
    /// The previous record, and until when it was valid.
    pub(super) after: Option<Validity>,
    pub(super) why: GapReason,
    /// Whether the edit starts from an empty snapshot rather than the previous one.
    pub(super) whole: bool,
    pub(super) edit: E,
}

/// Reads a file's records. A damaged line is left out, and the next record's `after` shows the
/// loss.
pub(super) fn records<E: DeserializeOwned>(
    file: File,
) -> io::Result<impl Iterator<Item = io::Result<Record<E>>>> {
    let length = if format_of(&file)? == Some(FORMAT) { MAX_BYTES } else { 0 };
    let lines = BufReader::new(file.take(length)).split(b'\n');
    Ok(lines.filter_map(|line| line.map(|line| serde_json::from_slice(&line).ok()).transpose()))
}

/// Rebuilds the snapshot of the record with the id `wanted`. Returns `None` if that record, or one
/// that it builds on, is missing or damaged.
pub(super) fn rebuild(file: File, wanted: u64) -> io::Result<Option<Snapshot>> {
    let mut last: Option<(u64, Snapshot)> = None;
    for record in records::<Edit>(file)? {
        let Record { id, after, whole, edit, .. } = record?;
        let before = last.take().filter(|(id, _)| after.is_some_and(|after| after.id == *id));
        let start =
            if whole { Some(Snapshot::default()) } else { before.map(|(_, snapshot)| snapshot) };
        let snapshot = start.and_then(|start| edit.apply(start));
        if id == wanted {
            return Ok(snapshot);
        }
        last = snapshot.map(|snapshot| (id, snapshot));
    }
    Ok(None)
}
