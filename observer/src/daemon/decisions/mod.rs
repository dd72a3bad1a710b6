//! What the daemon does next. Inputs and the time go in and effects come out, with no I/O.

mod accepts;
mod actor_names;
mod baseline;
pub(super) mod controller;
mod downtime;
mod drifting_slots;
pub(super) mod effect;
pub(super) mod finished_read;
pub(super) mod input;
mod logins;
mod moments;
mod paths;
mod publishing;
mod reload;
mod settling;
pub(super) mod state;
mod summarised;

#[cfg(test)]
mod tests;
