//! What the daemon does next. Inputs and the time go in and effects come out, with no I/O.

mod baseline;
pub(super) mod controller;
pub(super) mod effect;
pub(super) mod input;
mod paths;
mod reload;
pub(super) mod state;

#[cfg(test)]
mod tests;
