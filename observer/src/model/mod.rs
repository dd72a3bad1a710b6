//! What a network is, how two differ, and who made the difference.
//!
//! Everything here is pure: no I/O and no clock. Time is passed in.

pub mod attribution;
pub mod baseline;
pub mod event;
pub mod facts;
pub mod findings;
pub mod history;
pub mod limits;
pub mod network;
pub mod owners;
pub mod pair;
pub mod paths;
pub mod reads;
pub mod requirements;
pub mod shape;
pub mod side_effects;
pub mod subset;
pub mod undo;
pub mod words;

#[cfg(test)]
pub mod fixture;
#[cfg(test)]
mod tests;
