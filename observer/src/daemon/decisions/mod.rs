//! What the daemon does next. Inputs and the time go in and effects come out, with no I/O.

mod accepts;
mod actor_names;
mod baseline;
pub(super) mod controller;
mod downtime;
pub(super) mod effect;
pub(super) mod input;
mod logins;
mod moments;
mod paths;
mod reload;
pub(super) mod state;

#[cfg(test)]
mod tests;
