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

/// Above what two networks at every limit take.
const MAX_BYTES: u64 = 256 << 20;

words! {
    /// Why the network is not known between two snapshots.
    Break { Changing = "changing", Stopped = "stopped", Unread = "unread", Dropped = "dropped" }
}

/// A snapshot on its way to the disk.
#[derive(Clone)]
pub struct DatedSnapshot {
    /// The last moment of the snapshot before. `None` is the end of the last run.
    pub from: Option<Timestamp>,
    pub time: Timestamp,
    pub why: Break,
    pub snapshot: Arc<Snapshot>,
}

/// A snapshot, by its number, and until when it is known to have held.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Held {
    pub(super) id: u64,
    pub until: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record<E> {
    /// Random, so that no record of another folder passes for a neighbour.
    pub(super) id: u64,
    pub(super) time: Timestamp,
    pub(super) after: Option<Held>,
    pub(super) why: Break,
    /// The edit starts from an empty snapshot.
    pub(super) whole: bool,
    pub(super) edit: E,
}

/// Damaged lines are left out: the next record then shows that one is missing.
pub(super) fn records<E: DeserializeOwned>(
    file: File,
) -> io::Result<impl Iterator<Item = io::Result<Record<E>>>> {
    let length = if format_of(&file)? == Some(FORMAT) { MAX_BYTES } else { 0 };
    let lines = BufReader::new(file.take(length)).split(b'\n');
    Ok(lines.filter_map(|line| line.map(|line| serde_json::from_slice(&line).ok()).transpose()))
}

/// The snapshot of the record with this id. `None` if damage is in the way.
pub(super) fn rebuild(file: File, wanted: u64) -> io::Result<Option<Snapshot>> {
    let mut last: Option<(u64, Snapshot)> = None;
    for record in records::<Edit>(file)? {
        let Record { id, after, whole, edit, .. } = record?;
        let before = last.take().filter(|(id, _)| after.is_some_and(|after| after.id == *id));
        let start = if whole { Some(Snapshot::default()) } else { before.map(|(_, own)| own) };
        let snapshot = start.and_then(|start| edit.apply(start));
        if id == wanted {
            return Ok(snapshot);
        }
        last = snapshot.map(|snapshot| (id, snapshot));
    }
    Ok(None)
}
