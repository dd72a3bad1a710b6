//! Copies into a baseline what is looked at for the first time, without erasing or freezing drift.

pub mod details;
pub mod links;
pub mod routes;
