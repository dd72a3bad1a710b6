//! The state folder. `docs/architecture.md` describes its files.

pub mod baseline;
pub(crate) mod file;
pub(crate) mod findings;
mod folder;
pub mod history;
mod network;
mod paths;
mod restore;
pub(crate) mod writer;

#[cfg(test)]
mod tests;

pub use self::file::{Loaded, StoredFile};
pub use self::folder::Folder;
#[doc(hidden)]
pub use crate::released::store::memory;
