//! Every settled snapshot, for `snapshot --at`. Each file starts with a whole one, and goes on with edits.
//!
//! The entries of the history could not rebuild one: they leave consequences out, and are condensed.

mod edit;
mod record;
pub(crate) mod search;
mod shared;
pub(crate) mod writer;

#[cfg(test)]
mod tests;

pub(crate) use self::record::{Break, Moment};
pub(crate) use self::shared::Snapshots;
