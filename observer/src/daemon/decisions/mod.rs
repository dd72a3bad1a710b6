//! Decides what the daemon does next. Inputs and the time go in and effects come out, with no I/O.
//!
//! `controller` is the entry point: it decides when to read the kernel and whether to use a read.
//! `state` holds what the daemon knows. `settling` turns a read into the next view, with the help
//! of `baseline`, `paths` and, at the first read, `downtime`. `publishing` then hands the view to
//! the rest of the daemon.

mod accepts;
mod automatic_accepts;
mod baseline;
pub(super) mod controller;
mod downtime;
pub(super) mod effect;
pub(super) mod finished_read;
mod health;
pub(super) mod input;
mod learning;
mod names;
mod paths;
mod publishing;
mod settling;
pub mod snapshot_times;
pub(super) mod state;

#[cfg(test)]
mod tests;
