//! The daemon: one loop that owns all state, and the threads that do the slow work for it.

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
