//! Stores every settled snapshot, for `snapshot --at`.
//!
//! Each file starts with a whole snapshot, and goes on with one `record` for each change, which
//! holds an `edit`. The event loop queues snapshots in `shared`, `writer` appends them, and
//! `search` rebuilds the snapshot of a given time. The history's entries could not do that, because
//! they leave side effects out and are condensed.

mod edit;
mod record;
pub mod search;
mod shared;
pub mod writer;

#[cfg(test)]
mod tests;

pub use self::record::{DatedSnapshot, GapReason};
pub use self::shared::Snapshots;
