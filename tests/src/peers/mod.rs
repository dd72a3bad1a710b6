//! Real programs that run beside the daemon.

mod alertmanager;
mod docker;
pub mod nomad;
mod prometheus;
mod webhook;

pub use alertmanager::Alertmanager;
pub use docker::{DOCKER_HOST, dockerd};
pub use prometheus::{Prometheus, shipped_rules};
pub use webhook::Webhook;
