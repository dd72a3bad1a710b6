//! The daemon: one loop that owns all state, and the threads that do the slow work for it.
//!
//! `start` opens everything and starts the threads. `event_loop` hands the kernel's events and the
//! threads' answers to the controller in `decisions`, which does no I/O and returns effects.
//! `outputs` carries the effects out, and passes the slow ones on to `workers` (reads and actors'
//! names), `config_loader`, `disk` and `actions`. `services` runs everything that talks to other
//! programs.

mod action_filter;
mod actions;
mod config_loader;
mod decisions;
mod disk;
mod event_loop;
#[cfg(test)]
pub mod fixture;
mod hints;
mod outputs;
mod privileges;
mod services;
pub mod start;
pub mod workers;

pub use self::config_loader::load_config;
pub use self::start::{Options, run};
