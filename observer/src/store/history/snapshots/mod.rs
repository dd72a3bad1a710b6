//! Every settled snapshot, for `snapshot --at`. Each file starts with a whole one, and goes on with edits.
//!
//! The entries of the history could not rebuild one: they leave consequences out, and are condensed.

mod edit;
mod record;
pub mod search;
mod shared;
pub mod writer;

#[cfg(test)]
mod tests;

pub use self::record::{Break, DatedSnapshot};
pub use self::shared::Snapshots;
