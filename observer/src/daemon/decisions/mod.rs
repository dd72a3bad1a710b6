//! What the daemon does next. Inputs and the time go in and effects come out, with no I/O.

mod accepts;
mod baseline;
pub(super) mod controller;
mod downtime;
pub(super) mod effect;
pub(super) mod finished_read;
pub(super) mod input;
mod logins;
mod paths;
mod publishing;
mod settling;
pub mod snapshot_times;
pub(super) mod state;

#[cfg(test)]
mod tests;
