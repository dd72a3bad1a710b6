//! Real programs that run beside the daemon.

mod alertmanager;
pub mod nomad;
mod prometheus;
mod webhook;

pub use alertmanager::Alertmanager;
pub use prometheus::{Prometheus, shipped_rules};
pub use webhook::Webhook;
