//! Finds the snapshot that was valid at a given time, or says why none is known.

use std::io;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::record::{GapReason, Record, Validity, rebuild, records};
use super::shared::Snapshots;
use crate::model::facts::snapshot::Snapshot;
use crate::store::history::files::{Age, FileId};

/// A time that the clock has shown more often than this is not looked up.
const MAX_OCCURRENCES: usize = 8;

/// The period around a requested time for which the network is not known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotOnRecord {
    pub known_until: Option<Timestamp>,
    pub known_from: Option<Timestamp>,
    /// The reason, or `None` for a time before the first snapshot or after the last.
    pub why: Option<GapReason>,
}

/// The time for which one snapshot is known to have been valid, with both ends included.
struct Span {
    from: Timestamp,
    until: Timestamp,
    /// What lies between the span before and this one.
    why: GapReason,
    content: Content,
}

enum Content {
    Stored(FileId, u64),
    Waiting(Arc<Snapshot>),
}

impl Span {
    /// Extends the span as far as `validity` says. Returns false if that is about another record.
    fn extend(&mut self, validity: Option<Validity>) -> bool {
        let own = validity
            .filter(|validity| matches!(self.content, Content::Stored(_, id) if id == validity.id));
        own.inspect(|validity| self.until = validity.until.max(self.from)).is_some()
    }
}

impl Snapshots {
    /// Returns the snapshot that was valid at `time`. A clock that was set back shows some times
    /// twice, and nothing says which was right, so all of their snapshots must agree.
    pub fn at(
        &self,
        time: Timestamp,
        since_boot: SignedDuration,
    ) -> io::Result<Result<Snapshot, NotOnRecord>> {
        let spans = self.spans(since_boot)?;
        // At the very time of a change, the later of its two snapshots is the valid one.
        let is_replaced = |index: usize| {
            spans.get(index + 1).is_some_and(|next| {
                matches!(next.why, GapReason::Changing | GapReason::Unread) && next.from <= time
            })
        };
        let covering = spans.iter().enumerate().filter(|(index, span)| {
            (span.from..=span.until).contains(&time) && !is_replaced(*index)
        });
        let unknown =
            |why| Ok(Err(NotOnRecord { known_until: None, known_from: None, why: Some(why) }));
        let mut found: Option<Snapshot> = None;
        for (count, (_, span)) in covering.enumerate() {
            let Some(snapshot) = self.snapshot_of(span)? else {
                return unknown(GapReason::Dropped);
            };
            if count == MAX_OCCURRENCES || found.is_some_and(|found| found != snapshot) {
                return unknown(GapReason::ClockSet);
            }
            found = Some(snapshot);
        }
        Ok(found.ok_or_else(|| gap_around(time, &spans)))
    }

    /// Lists the stored snapshots and then those that wait for the disk, in the order of recording.
    fn spans(&self, since_boot: SignedDuration) -> io::Result<Vec<Span>> {
        let (live, mut spans): (_, Vec<Span>) = (self.live().clone(), Vec::new());
        for file in self.folders.list_of(Age::Recent)? {
            for record in self.folders.open(file)?.map(records).transpose()?.into_iter().flatten() {
                let Record::<IgnoredAny> { id, time, after, why, .. } = record?;
                let is_linked = spans.last_mut().is_some_and(|last| last.extend(after));
                let why = if is_linked { why } else { GapReason::Dropped };
                spans.push(Span {
                    from: time,
                    until: time,
                    why,
                    content: Content::Stored(file, id),
                });
            }
        }
        if let Some(last) = spans.last_mut() {
            last.extend(live.held(since_boot).or_else(|| self.stored_validity()));
        }
        let ends = live.waiting.iter().skip(1).map(|next| next.from);
        for (dated, end) in live.waiting.iter().zip(ends.chain([live.known_until(since_boot)])) {
            let (from, content) = (dated.time, Content::Waiting(dated.snapshot.clone()));
            spans.push(Span {
                from,
                until: end.unwrap_or(from).max(from),
                why: dated.why,
                content,
            });
        }
        Ok(spans)
    }

    fn snapshot_of(&self, span: &Span) -> io::Result<Option<Snapshot>> {
        match &span.content {
            Content::Stored(file, id) => {
                self.folders.open(*file)?.map_or(Ok(None), |file| rebuild(file, *id))
            }
            Content::Waiting(snapshot) => Ok(Some(Snapshot::clone(snapshot))),
        }
    }
}

/// Finds the nearest known times on both sides of a time that no span covers.
fn gap_around(time: Timestamp, spans: &[Span]) -> NotOnRecord {
    let before = spans.iter().map(|span| span.until).zip(0..).filter(|(until, _)| *until < time);
    let after = spans.iter().map(|span| span.from).zip(0..).filter(|(from, _)| *from > time);
    let (before, after) = (before.max(), after.min());
    let why =
        before.zip(after).map(
            |((_, earlier), (_, later)): ((_, usize), (_, usize))| {
                if earlier < later { spans[later].why } else { GapReason::ClockSet }
            },
        );
    let [known_until, known_from] = [before, after].map(|end| end.map(|(time, _)| time));
    NotOnRecord { known_until, known_from, why }
}
