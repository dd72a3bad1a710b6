//! The harness of the system tests: nodes made of namespaces, the real daemon, and real peers.
//!
//! Everything here panics on failure, with the cause, and cleans up when dropped.

mod daemon;
pub mod http;
mod metrics;
mod node;
pub mod paths;
pub mod peers;
mod process;
mod switch;
pub mod tools;
pub mod vm;
mod wait;

pub use daemon::{Daemon, Launch, Privilege};
pub use metrics::{Metrics, Sample};
pub use node::Node;
pub use process::{Outcome, Process, Run};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use switch::Switch;
pub use wait::{eventually, eventually_eq, eventually_within, patience};
