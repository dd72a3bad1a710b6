//! What a network is, how two differ, and who made the difference.
//!
//! Everything here is pure: no I/O and no clock. Time is passed in.

pub mod attribution;
pub(crate) mod checks;
pub(crate) mod facts;
pub(crate) mod few;
pub(crate) mod history;
pub mod limits;
pub mod network;
pub(crate) mod paths;
pub(crate) mod reads;
pub(crate) mod shape;
pub(crate) mod undo;
pub(crate) mod words;

#[cfg(test)]
pub(crate) mod fixture;
#[cfg(test)]
mod tests;

#[doc(hidden)]
pub use crate::released::model::*;
