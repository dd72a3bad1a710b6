//! Real programs that run beside the daemon.

mod alertmanager;
mod prometheus;
mod webhook;

pub use alertmanager::Alertmanager;
pub use prometheus::{Prometheus, shipped_rules};
pub use webhook::Webhook;
