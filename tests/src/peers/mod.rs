//! Real programs that run beside the daemon.

mod alertmanager;
mod docker;
mod frr;
pub mod nomad;
mod prometheus;
mod webhook;

pub use alertmanager::Alertmanager;
pub use docker::{DOCKER_HOST, dockerd};
pub use frr::Frr;
pub use prometheus::{Prometheus, shipped_rules};
pub use webhook::Webhook;
