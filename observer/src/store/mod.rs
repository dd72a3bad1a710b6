//! The state folder. `docs/architecture.md` describes its files.
//!
//! `folder` locks it, `restore` loads what the last run left, and `writer` keeps the files up to
//! date. `baseline` and `findings` are each one JSON file, which `file` replaces atomically. Both
//! store a network in the types of `network` and `paths`. `history` holds the entries and
//! snapshots, in files that are appended to.

pub mod baseline;
pub mod file;
pub mod findings;
mod folder;
pub mod history;
mod network;
mod paths;
mod restore;
pub mod writer;

#[cfg(test)]
mod tests;

pub use self::file::{Loaded, StoredFile};
pub use self::folder::Folder;
