//! Finds the snapshot that was valid at a given time, or says why none is known.

use std::io;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::record::{GapReason, Record, Validity, rebuild, records};
use super::shared::Snapshots;
use crate::model::facts::snapshot::Snapshot;
use crate::store::history::files::{Age, FileId};

/// The period around a requested time for which the network is not known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotOnRecord {
    pub known_until: Option<Timestamp>,
    pub known_from: Option<Timestamp>,
    /// The reason, or `None` for a time before the first snapshot or after the last.
    pub why: Option<GapReason>,
}

impl Snapshots {
    /// Returns the snapshot that was valid at `time`. `newest` says until when the last record is
    /// known to have been valid.
    pub fn at(
        &self,
        time: Timestamp,
        newest: Option<Validity>,
    ) -> io::Result<Result<Snapshot, NotOnRecord>> {
        let mut found: Option<(FileId, Record<IgnoredAny>)> = None;
        let mut next: Option<Record<IgnoredAny>> = None;
        for id in self.folders.list_of(Age::Recent)? {
            for record in self.folders.open(id)?.map(records).transpose()?.into_iter().flatten() {
                let record = record?;
                // After the clock was set back, a time means its later occurrence.
                if record.time <= time {
                    (found, next) = (Some((id, record)), None);
                } else {
                    next.get_or_insert(record);
                }
            }
        }
        let known_from = next.as_ref().map(|next| next.time);
        let Some((file, record)) = found else {
            return Ok(Err(NotOnRecord { known_until: None, known_from, why: None }));
        };
        let held =
            next.as_ref().map_or(newest, |next| next.after).filter(|held| held.id == record.id);
        let until = held.map_or(record.time, |held| held.until.max(record.time));
        if time > until {
            let why = next.map(|next| if held.is_some() { next.why } else { GapReason::Dropped });
            return Ok(Err(NotOnRecord { known_until: Some(until), known_from, why }));
        }
        let snapshot = self.folders.open(file)?.map(|file| rebuild(file, record.id)).transpose()?;
        let damaged =
            NotOnRecord { known_until: None, known_from: None, why: Some(GapReason::Dropped) };
        Ok(snapshot.flatten().ok_or(damaged))
    }
}
