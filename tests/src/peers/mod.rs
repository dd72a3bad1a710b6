//! Real programs that run beside the daemon.

mod alertmanager;
mod dhclient;
mod docker;
mod firewalls;
mod frr;
mod keepalived;
pub mod kubernetes;
pub mod nomad;
pub mod prometheus;
mod sshd;
mod webhook;

pub use alertmanager::Alertmanager;
pub use dhclient::dhclient;
pub use docker::{DOCKER_HOST, dockerd};
pub use firewalls::{Fail2ban, Firewalld, Ufw, install_iptables};
pub use frr::Frr;
pub use keepalived::keepalived;
pub use prometheus::{Prometheus, shipped_rules, shipped_rules_with};
pub use sshd::{Sshd, add_user};
pub use webhook::Webhook;
