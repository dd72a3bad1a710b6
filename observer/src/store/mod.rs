//! The state folder. `docs/architecture.md` describes its files.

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
