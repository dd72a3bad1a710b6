//! The daemon: one loop that owns all state, and the threads that do the slow work for it.

mod action_filter;
mod actions;
mod config_loader;
mod config_watch;
mod decisions;
mod disk;
mod event_loop;
mod hints;
mod login_thread;
mod outputs;
mod privileges;
mod reader_thread;
mod services;
pub(crate) mod start;

pub use self::config_loader::load_config;
pub use self::start::{Options, run};
