//! Copies into a baseline what is looked at for the first time, without erasing or freezing drift.

pub(super) mod details;
pub(super) mod links;
pub(super) mod paths;
pub(crate) mod reach;
pub(crate) mod routes;
